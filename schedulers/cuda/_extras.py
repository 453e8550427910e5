"""What only some runs need: copies of host arrays, printing, loops, branches, several plans."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from senders import get_stop_token
from senders._internal import Env, ForeignView, recorders

from ..plan._internal import LOG_BYTES, Bound, Buffer, Notes, Plan, number_in, pending_in, settled
from ._driver import call
from ._loader import SideContext
from ._loops import LoopWatch
from ._mirrors import Mirrors
from ._ranges import ranges
from ._state import RunState, bytes_at
from ._streams import StreamEmitter
from ._transfers import SMALL, Download, pinned

if TYPE_CHECKING:
    from ._device import Device

_LEGACY_STREAM = 1  # how DLPack spells the handle 0


class Extras:
    def __init__(self, device: Device) -> None:
        self._device = device
        self.mirrors: Mirrors | None = None
        self.must_settle = False
        self.downloads: dict[Buffer, Download] = {}
        self.kept: list[Any] = []  # keeps alive everything else that queued work uses
        self.begun: list[tuple[int, Plan, Notes]] = []
        self.last_id = 0  # the id of the last launch so far
        self.first_undone = math.inf  # the id of the first launch that may not have been queued
        self.log: Any = None
        self.loop: LoopWatch | None = None
        self._side_emitters: list[StreamEmitter] = []

    def log_address(self) -> int:
        if self.log is None:
            self.log = pinned(LOG_BYTES)
            bytes_at(self.log.ptr, LOG_BYTES).fill(0)
        return self.log.ptr  # type: ignore[no-any-return]

    def wait_for_inputs(self, emitter: StreamEmitter, arrays: Iterable[Any], branch: int) -> None:
        """Make a branch wait for the producers of foreign arrays, and for host arrays' uploads."""
        stream, *others = emitter.streams.values()
        for view in arrays:
            if isinstance(view, ForeignView):
                self.kept += view, view.exported_to(stream or _LEGACY_STREAM)
        if self.mirrors:
            for other in others if self.mirrors.will_move else ():
                emitter.order(other, stream)
            self.mirrors.fill(stream)
        if branch:
            emitter.order(stream, emitter.streams[branch])

    def emit(
        self, state: RunState, plan: Plan, bound: Bound, arguments: Any, branch: int, env: Env
    ) -> None:
        """Queue a plan whose arguments are packed."""
        (notes, steps, arrays, _), emitter = bound, state.emitter
        self.first_undone = self.last_id + 1
        self.begun.append((self.last_id, plan, notes))
        self.last_id += plan.last_id
        self.must_settle |= plan.must_settle
        context, loader = self._device.context, self._device.loader
        if context not in plan.loaded_in:
            context = loader.context_for(plan, is_captured=emitter.is_captured)
        try:
            self.wait_for_inputs(emitter, arrays if plan.has_foreign_arrays else (), branch)
            if plan.has_loops:
                self.loop = self.loop or LoopWatch(state, get_stop_token(env), loader)
                self.loop.begin_emitting()
            shown = steps if recorders or ranges.are_shown else None
            if isinstance(context, SideContext):
                self._emit_beside(context, state, branch, plan, arguments, shown)
            else:
                emitter.emit(plan, arguments, shown)
        finally:
            if self.loop:
                self.loop.is_emitting = False
            if isinstance(context, SideContext):
                context.is_claimed = False
        self.first_undone = math.inf

    def _emit_beside(
        self, side: SideContext, state: RunState, branch: int, plan: Plan, *arguments: Any
    ) -> None:
        """Run a plan in a side context, at this point of the branch's stream."""
        stream = state.emitter.streams[branch]
        call("cuEventRecord", state.event, stream)
        self._side_emitters.append(inner := StreamEmitter(side, state, side.event, branch))
        try:
            with side.current():
                inner.streams[branch] = side.stream = side.stream or side.borrow_stream(0)
                call("cuStreamWaitEvent", side.stream, state.event, 0)
                try:
                    inner.emit(plan, *arguments)
                finally:
                    inner.join_all()
                    call("cuEventRecord", side.event, side.stream)
        finally:
            call("cuStreamWaitEvent", stream, side.event, 0)

    def close(self, emitter: StreamEmitter, values: tuple[Any, ...], has_failed: bool) -> None:
        """Join the branches, and queue the copies back to the host."""
        stream = emitter.streams[0]
        if len(emitter.streams) > 1:
            if has_failed and self.loop:  # An error asks the other branches to stop.
                self.loop.request_stop()
            emitter.join_all()
        if self.mirrors:
            self.mirrors.begin_write_back(stream)
        if self.must_settle and not has_failed:
            buffers = {it.buffer for it in pending_in(values) if it.buffer.array is not None}
            self.downloads = {it: Download(it.address, it.nbytes, stream) for it in buffers}

    @property
    def copies_much(self) -> bool:
        """Whether finishing may take long."""
        return bool(self.mirrors) or any(it.size > SMALL for it in self.downloads.values())

    def settled(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return settled(values, self._fetched) if self.must_settle else values

    def _fetched(self, buffer: Buffer, rows: int | None = None) -> Any:
        if buffer.array is None:
            return number_in(buffer)
        array = np.empty(buffer.shape if rows is None else (rows, *buffer.shape[1:]), buffer.dtype)
        self.downloads[buffer].into(array.ctypes.data, self._device, array.nbytes)
        return buffer.library.from_host(array)

    def release(self, state: RunState) -> None:
        """Free what the run holds, except the downloads, which a submission's `wait` needs."""
        if self.loop:
            self.loop.end()
        for emitter in (state.emitter, *self._side_emitters):
            emitter.release()
        self.mirrors = self.log = None
        self.kept, self.begun = [], []
