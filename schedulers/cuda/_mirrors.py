"""Mirrors: device copies of host arrays.

Views that overlap share one mirror, so that each sees the others' writes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from senders._internal import View

from . import _driver
from ._device import Device
from ._driver import call
from ._transfers import Download, upload

_ALIGNMENT = 256


class Use(NamedTuple):
    view: View
    is_written: bool
    overwritten_by: int = 0  # the id of a launch that writes all of it without reading it, or 0
    is_lent: bool = False  # whether it is passed to an `enqueue`, which may not write it after all


class _Mirror:
    """The device copy of a range of host addresses, with the same alignment."""

    def __init__(self, low: int, high: int) -> None:
        self.low, self.high = low, high
        # An atomic update of a narrow element reads the whole word around it.
        self.memory = _driver.cupy.cuda.alloc(high - low + low % _ALIGNMENT + -high % 4)
        self.shift = self.memory.ptr + low % _ALIGNMENT - low


def _is_dense(view: View) -> bool:
    flags = view.host.flags if view.host is not None else None
    return bool(flags and (flags.c_contiguous or flags.f_contiguous))


def _key(view: View) -> tuple[Any, ...]:
    return view.address, view.shape, view.strides, view.dtype.itemsize


def _mirror_of(mirrors: Sequence[_Mirror], view: View) -> _Mirror:
    return next(it for it in mirrors if it.low <= view.address < it.high)


def _address_in(mirrors: Sequence[_Mirror], view: View) -> int:
    return view.address + _mirror_of(mirrors, view).shift if view.size else 0


class Mirrors:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._mirrors: list[_Mirror] = []
        self._reserved: list[_Mirror] = []  # `fill` makes this the new `_mirrors`.
        self._unfilled: list[tuple[_Mirror, list[_Mirror], bool]] = []
        self._planned: dict[tuple[Any, ...], Use] = {}
        self._written: dict[tuple[Any, ...], Use] = {}
        self._kept: list[Any] = []
        self._downloads: list[tuple[Use, Download]] = []

    def reserve(self, uses: Sequence[Use]) -> list[int]:
        """Allocate mirrors for the uses, which are in launch order. Return the device addresses."""
        ranges = [(*use.view.byte_range(), k, use) for k, use in enumerate(uses) if use.view.size]
        parts = sorted(
            [*((it.low, it.high, -1, it) for it in self._mirrors), *ranges], key=lambda it: it[:3]
        )
        groups: list[list[Any]] = []
        reach = 0
        for part in parts:
            if not groups or part[0] >= reach:
                groups.append([])
            groups[-1].append(part)
            reach = max(reach, part[1])
        self._reserved = [self._mirror_for(group) for group in groups]
        return [_address_in(self._reserved, use.view) for use in uses]

    @property
    def are_written(self) -> bool:
        return bool(self._written)

    @property
    def will_move(self) -> bool:
        """Whether `fill` will copy from mirrors that kernels may be using."""
        return any(older for _, older, _ in self._unfilled)

    def _mirror_for(self, group: list[Any]) -> _Mirror:
        low, high = group[0][0], max(part[1] for part in group)
        older: list[_Mirror] = [part[3] for part in group if part[2] < 0]
        uses: list[Use] = [part[3] for part in sorted(group, key=lambda it: it[2]) if part[2] >= 0]
        # The upload can be skipped if the first use overwrites the whole range. If that launch also
        # read the array, the read would be the first use, since inputs come before outputs.
        first = uses[0] if uses and not older else None
        if not (
            first
            and first.overwritten_by
            and _is_dense(first.view)
            and first.view.byte_range() == (low, high)
        ):
            first = None
        for use in uses:
            if use.is_written:
                self._planned[_key(use.view)] = use._replace(
                    overwritten_by=first.overwritten_by if first else self._unsure(use)
                )
        if len(older) == 1 and (older[0].low, older[0].high) == (low, high):
            return older[0]
        mirror = _Mirror(low, high)
        self._unfilled.append((mirror, older, first is None))
        return mirror

    def _unsure(self, use: Use) -> int:
        """Return the id of the launch that must run before this view's mirror holds real data.

        That is an earlier launch for which the upload was skipped, or 0 if there is none.
        """
        overlapping = (it for it in self._written.values() if it.view.overlaps(use.view))
        return max((it.overwritten_by for it in overlapping), default=0)

    def fill(self, stream: int) -> None:
        """Upload what has been reserved."""
        self._kept += self._unfilled
        for mirror, older, is_read in self._unfilled:
            if is_read:
                size = mirror.high - mirror.low
                self._kept.append(
                    upload(self._device, mirror.low + mirror.shift, mirror.low, size, stream)
                )
            for old in older:
                call(
                    "cuMemcpyDtoDAsync",
                    old.low + mirror.shift,
                    old.low + old.shift,
                    old.high - old.low,
                    stream,
                )
        self._mirrors = self._reserved
        self._written |= self._planned
        self._unfilled, self._planned = [], {}

    def as_cupy(self, view: View) -> Any:
        cupy = _driver.cupy
        if not view.size:
            return cupy.empty(view.shape, view.dtype)
        memory = _mirror_of(self._mirrors, view).memory
        pointer = memory + (_address_in(self._mirrors, view) - memory.ptr)
        return cupy.ndarray(view.shape, view.dtype, pointer, view.strides)

    def begin_write_back(self, stream: int) -> None:
        for use in self._written.values():
            low, high = use.view.byte_range()
            self._downloads.append(
                (use, Download(low + _mirror_of(self._mirrors, use.view).shift, high - low, stream))
            )

    def write_back(self, first_undone: float) -> None:
        """Copy the written arrays to the host. Launches from `first_undone` on may not have run."""
        for (view, _, overwritten_by, is_lent), download in self._downloads:
            low, _ = view.byte_range()
            if overwritten_by >= first_undone:
                continue  # The device has never held this array's values.
            assert view.host is not None
            before = view.host.tobytes() if is_lent and view.library.write_marker() else None
            if _is_dense(view):
                download.into(low, self._device)
            else:  # The gaps between its elements may belong to other arrays, and must stay.
                copy = np.empty(download.size, np.uint8)
                download.into(copy.ctypes.data, self._device)
                view.host[...] = np.ndarray(
                    view.shape, view.dtype, copy, view.address - low, view.strides
                )
            if before is not None and before != view.host.tobytes():
                view.mark_written()
