"""Chooses how a launch goes through its arrays, from their shapes and strides."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from senders._internal import packed_strides

from ..compiler._internal import private_share

if TYPE_CHECKING:
    from ._commands import Launch

_SMALL = 1 << 31
# Private copies are used from this many indices on. Fewer would not repay clearing and merging
# them.
_PRIVATE_FROM = 1 << 16


class Way(enum.IntEnum):
    """How a kernel goes through its arrays. The numbers must match `Way` in `launch.h`."""

    BY_INDEX = 0
    BY_LINES = 1
    AS_ONE_LINE = 2
    WITH_PRIVATE_COPIES = 3
    ACROSS_LINES = 4


class Axes(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    @property
    def is_packed(self) -> bool:
        return self.strides == packed_strides(self.shape, self.itemsize)


class Tiling(NamedTuple):
    """How a fold across lines is cut into tiles. It must match `Tiling` in `launch.h`."""

    width: int = 0
    depth: int = 0
    rounds: int = 0
    across: int = 0
    down: int = 0


class Layout(NamedTuple):
    arrays: tuple[Axes, ...]  # the shape and strides with which the kernel sees each view
    # Whether all arrays are C-contiguous, have fewer than 2**31 elements, and have the shapes that
    # the kernel expects.
    is_packed: bool
    way: Way = Way.BY_INDEX
    line_length: int = 0
    tiling: Tiling = Tiling()


def layout_of(launch: Launch) -> Layout:
    others = launch.views[len(launch.axes) :]
    arrays = (*launch.axes, *(Axes(it.shape, it.strides, it.dtype.itemsize) for it in others))
    if _are_packed(launch, arrays):
        return Layout(arrays, True)
    if not launch.kernel.may_reorder or launch.is_partial:
        return Layout(arrays, False)
    arrays = _in_memory_order(launch, arrays)
    return Layout(arrays, _are_packed(launch, arrays))


def _are_packed(launch: Launch, arrays: Sequence[Axes]) -> bool:
    for array, like in zip(arrays, launch.kernel.shaped_like, strict=True):
        if like is not None and (
            array.shape != arrays[like].shape
            or not array.is_packed
            or not all(it < _SMALL for it in (math.prod(array.shape), *array.shape))
        ):
            return False
    return launch.size < _SMALL


def firm_rows(launch: Launch, arrays: Sequence[Axes]) -> list[Axes]:
    """Return the arrays that the kernel uses at its index, except broadcast ones and counters."""
    return [arrays[it] for it in launch.kernel.rows if it not in launch.kernel.loose]


def _in_memory_order(launch: Launch, arrays: Sequence[Axes]) -> tuple[Axes, ...]:
    """Reorder the columns' axes by the first column's strides, which undoes a transpose."""
    rows = launch.kernel.rows
    strides = (firm_rows(launch, arrays) or [arrays[rows[0]]])[0].strides
    order = sorted(range(len(strides)), key=strides.__getitem__, reverse=True)

    def reordered(array: Axes) -> Axes:
        shape, strides = (tuple(it[axis] for axis in order) for it in array[:2])
        return Axes(shape, strides, array.itemsize)

    return tuple(reordered(it) if slot in rows else it for slot, it in enumerate(arrays))


def by_lines(launch: Launch, layout: Layout, shortest: int) -> Layout | None:
    """Return a layout that goes line by line, or `None` if the arrays do not allow that.

    The arrays at the kernel's index must all be contiguous along the last axis, and that axis must
    have at least `shortest` elements.
    """
    rows = firm_rows(launch, layout.arrays)
    length = layout.arrays[launch.kernel.rows[0]].shape[-1]
    if all(it.shape[-1] == length and it.strides[-1] == it.itemsize for it in rows):
        return layout._replace(way=Way.BY_LINES, line_length=length) if length >= shortest else None
    return None


def as_one_line(launch: Launch, layout: Layout) -> Layout | None:
    rows = [layout.arrays[it] for it in launch.kernel.rows]
    is_flat = not launch.kernel.loose and all(
        it.shape == rows[0].shape and it.is_packed for it in rows
    )
    return layout._replace(way=Way.AS_ONE_LINE) if is_flat else None


def with_private_copies(launch: Launch, layout: Layout) -> Layout | None:
    tallied, views = launch.kernel.tallied, launch.views
    if not tallied or not layout.is_packed or launch.size < _PRIVATE_FROM:
        return None
    for slot in tallied:
        view = views[slot]
        if view.size * view.dtype.itemsize > private_share(len(tallied)):
            return None
        if any(view.overlaps(it) for other, it in enumerate(views) if other not in tallied):
            return None
    return layout._replace(way=Way.WITH_PRIVATE_COPIES)
