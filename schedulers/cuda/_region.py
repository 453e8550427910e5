"""One run on a stream: begin the commands without waiting, then wait once, and settle."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from senders import CudaError, Receiver, get_stop_token
from senders._internal import (
    VALUE,
    Completion,
    Enqueue,
    Env,
    ForeignView,
    View,
    blame,
    deliver,
    failure,
    get_waiter,
    in_library,
    interruptible,
    spell,
    values_of,
    view_of,
)

from ..plan._internal import (
    LOG_BYTES,
    Buffer,
    Command,
    Failed,
    Launch,
    PendingArray,
    Region,
    Tracer,
    assign_memory,
    count,
    failure_of,
    is_quiet,
    launches_in,
    leaves,
    pending_in,
    replaced,
    request_stop,
    settled,
)
from . import _driver
from ._arrays import allocate, allocate_bytes, made_current
from ._completions import when_ready
from ._device import Device, is_capturing
from ._driver import call, is_done
from ._mirrors import Mirrors, Use
from ._ranges import ranges
from ._state import RunState, bytes_at
from ._streams import StreamEmitter
from ._transfers import Download, pinned

if TYPE_CHECKING:
    from ._scheduler import StreamScheduler

_LEGACY_STREAM = 1  # how DLPack spells the handle 0


class StreamRegion(Region):
    def __init__(self, scheduler: StreamScheduler, env: Env) -> None:
        super().__init__(scheduler)
        self.device: Device = scheduler._device
        self.stream: int = scheduler.stream.ptr
        self.waiter = get_waiter(env)
        self.launches = {}
        self._env = env
        self._state: RunState | None = None  # These come with the first work.
        self._mirrors: Mirrors | None = None
        self._log: Any = None
        self._kept: list[Any] = []  # memory that queued work uses
        self._scratch: dict[int, int] = {}  # an address for each branch
        self._downloads: dict[Buffer, Download] = {}
        self._first_undone = math.inf
        self._has_begun_well = True
        self._has_branches = False
        self._is_sound = True  # whether results can be fetched
        self._unlink: Callable[[], object] | None = None

    def require_reachable(self, view: View, adaptor: str) -> None:
        if view.device is not None and view.device != self.device.ordinal and view.size:
            raise ValueError(
                f"{adaptor} got an array on GPU {view.device}, {spell(view.source)}, but runs on "
                f"GPU {self.device.ordinal}; use scheduler_for(array), or copy the array"
            )

    # Beginning work

    def begin(
        self, commands: Sequence[Command], live: Sequence[Any], more: Sequence[Use] = ()
    ) -> None:
        """Queue the commands. `live` are the values that outlast them, `more` other host arrays."""
        device, launches = self.device, launches_in(commands)
        self._has_begun_well = False
        emitter = self._open()
        uses = self._prepare(launches)
        assign_memory(commands, [it.buffer for it in pending_in(live)], partial(allocate, device))
        self._first_undone = min(self._first_undone, launches[0].id if launches else math.inf)
        if uses or more:
            self._mirrors = self._mirrors or Mirrors(device)
            self._mirrors.reserve([*uses, *more])

        # Memory comes from the pools of the caller's streams, whose work may still be using it.
        self._follow_caller(launches)
        branches = [stream for branch, stream in emitter.streams.items() if branch]
        if self._mirrors:
            for stream in branches if self._mirrors.will_move else ():
                emitter.order(stream, self.stream)
            self._mirrors.fill(self.stream)
        if branches:
            emitter.order(self.stream, *branches)
        self._has_branches |= any(launch.branch.number for launch in launches)
        self.launches |= {launch.id: launch for launch in launches}
        self._kept.append(commands)
        emitter.emit(commands, self._pack)
        self._first_undone, self._has_begun_well = math.inf, True

    def _open(self) -> StreamEmitter:
        if self._state is None:
            self._require_no_capture()
            state = self._borrow_state()
            self.scheduler._in_flight.add(self)
            if not state.is_clean:
                state.clean(self.stream)
        return self._emitter

    def _borrow_state(self) -> RunState:
        self._state = state = self.device.borrow_state()
        self._emitter = StreamEmitter(self.device, state, self.stream, self.scheduler._priority)
        return state

    def _require_no_capture(self) -> None:
        if any(map(is_capturing, (self.stream, *self.device.current_handles()))):
            raise CudaError(
                "the stream is being captured, so nothing can wait for it; "
                "use submit(scheduler, sender)"
            )

    def _prepare(self, launches: Sequence[Launch]) -> list[Use]:
        """Compile, and allocate all but the arrays. Returns how host arrays are used."""
        uses = []
        scratch: dict[int, tuple[int, Any]] = {}  # the most that each branch needs, and whose
        for launch in launches:
            kernel = launch.kernel
            if not launch.is_empty:
                self.device.functions(kernel)
            for slot, view in enumerate(launch.views):
                if view.host is not None:
                    is_overwritten = (
                        any(view.source is it.source for it in launch.overwritten)
                        and slot in kernel.written
                    )
                    is_overwritten &= sum(map(view.overlaps, launch.views)) == 1
                    uses.append(Use(view, slot in kernel.written, launch.id * is_overwritten))
            if size := kernel.family.cuda_scratch(launch):
                number, library = launch.branch.number, launch.views[0].library
                scratch[number] = max(scratch.get(number, (0, "")), (size, library))
            if kernel.prints and self._log is None:
                self._log = pinned(LOG_BYTES)
                bytes_at(self._log.ptr, LOG_BYTES).fill(0)
            if launch.ends_round and self._unlink is None:
                self._unlink = get_stop_token(self._env).on_stop(self.request_stop)
        for number, (size, library) in scratch.items():
            memory, self._scratch[number] = allocate_bytes(self.device, size, library)
            self._kept.append(memory)
        return uses

    def request_stop(self) -> None:
        with self.scheduler._changed:  # The controls may be passing to another run.
            if self._state is not None:
                request_stop(self._state.mailbox)

    def _callers_streams(self) -> set[int]:
        streams = *self.device.current_streams(), *self.device.get_starting_streams(self._env)
        return {it.ptr for it in streams} - {self.stream}

    def _is_busy(self, stream: int) -> bool:
        return not is_done("cuStreamQuery", stream)

    def _follow_caller(self, launches: Sequence[Launch]) -> None:
        for theirs in self._callers_streams():
            if self._is_busy(theirs):
                self._emitter.order(theirs, self.stream)
        self._follow_producers((view for it in launches for view in it.views), self.stream)

    def _follow_producers(self, views: Iterable[View], stream: int) -> None:
        for view in views:
            if isinstance(view, ForeignView):
                self._kept.append(view.exported_to(stream or _LEGACY_STREAM))

    def _address_of(self, view: View) -> int:
        if isinstance(view, PendingArray):
            return view.address + view.buffer.address
        return (
            view.address
            if self._mirrors is None or view.host is None
            else self._mirrors.address_of(view)
        )

    def _pack(self, launch: Launch) -> bytes:
        state = self._emitter.state
        header = state.status, state.mailbox_on_device, self._log.ptr if self._log else 0
        return launch.pack(header, self._scratch.get(launch.branch.number, 0), self._address_of)  # type: ignore[arg-type]

    def enqueue(self, step: Enqueue[Any], tracer: Tracer) -> tuple[Any, ...]:
        views = {
            id(it): view
            for it in leaves(tracer.values)
            if not isinstance(it, PendingArray) and (view := view_of(it)) is not None
        }
        for view in views.values():
            self.require_reachable(view, step.name)
        uses = [Use(view, not view.readonly) for view in views.values() if view.host is not None]
        given: dict[int, tuple[Any, Any]] = {}

        def on_device(value: Any) -> Any:
            if isinstance(value, PendingArray):
                array = value.within(value.buffer.array)
            elif id(value) in views and views[id(value)].host is not None:
                assert self._mirrors is not None
                array = self._mirrors.as_cupy(views[id(value)])
            else:
                return value
            given[id(array)] = array, value
            return array

        try:
            with self.device.current():
                commands, tracer.commands[:] = tracer.commands[:], []
                self.begin(commands, (*tracer.values, *tracer.kept), uses)
                self._kept += tracer.values, views
                stream = self._emitter.streams[tracer.branch.number]
                self._follow_producers(views.values(), stream)
                with made_current(self.device, stream), ranges.named(step.name):
                    sent = _call(step, replaced(tracer.values, on_device))
        except BaseException as error:
            raise Failed(blame(error, step)) from None
        self._kept.append(sent)
        # What comes back as it was given is the same value again, with the same home.
        return replaced(sent, lambda it: given.get(id(it), (None, it))[1])  # type: ignore[no-any-return]

    # Ending it

    def run(self, receiver: Receiver) -> None:
        if not self.commands and self._state is None and not pending_in(self.values):
            if self.errors:
                deliver(receiver, failure_of(self.errors))
            else:
                deliver(receiver, Completion(VALUE, settled(self.values, self.array_of)))
            return
        self.launch_all()
        count("host_waits")
        when_ready(self.waiter, self.is_ready, partial(self._complete, receiver))

    def launch_all(self) -> None:
        was_pushed = False
        try:
            was_pushed = self.device.enter()
            self._open()
            try:
                if self._has_begun_well:
                    self.begin(self.commands, self.values)
            except Exception as error:
                self.errors.append(error)
            if self.errors and self._has_branches:  # An error asks the others to stop.
                self.request_stop()
            self._close()
        except Exception as error:
            self._give_up(error)
        finally:
            self.device.leave(was_pushed)

    def _close(self) -> None:
        """Queue the copies back, and the event that marks the end."""
        emitter = self._emitter
        emitter.join_all()
        if self._mirrors:
            self._mirrors.begin_write_back(self.stream)
        for value in () if self.errors else pending_in(self.values):
            if (buffer := value.buffer).device is None and buffer not in self._downloads:
                self._downloads[buffer] = Download(buffer.address, buffer.nbytes, self.stream)
        call("cuEventRecord", emitter.state.event, self.stream)

    def _give_up(self, error: Exception) -> None:
        """With no event to wait for, wait here, so that nothing is freed while it is in use."""
        self.errors.append(error)
        self._is_sound = False
        if self._state is not None:
            self.request_stop()
            for stream in self._emitter.streams.values():
                _driver.api.cuStreamSynchronize(stream)

    def is_ready(self) -> bool:
        try:
            return not self._is_sound or is_done("cuEventQuery", self._emitter.state.event)
        except CudaError as error:
            self._give_up(error)
            return True

    def _complete(self, receiver: Receiver) -> None:
        completion = self.finish()
        with self.scheduler._delivering(self):
            deliver(receiver, completion)

    def finish(self) -> Completion:
        """Once it is ready."""
        try:
            return self._settle()
        except Exception as error:
            return failure(error)
        finally:
            self.release()

    def _settle(self) -> Completion:
        if self._state is None:
            return failure_of(self.errors)
        mailbox = self._state.mailbox
        failures = self.failures(mailbox, self._log and bytes_at(self._log.ptr, LOG_BYTES).data)
        if self._mirrors and self._is_sound:
            self._mirrors.write_back(
                min([self._first_undone, *(launch.id for launch, _ in failures)])
            )
        return self.outcome(failures, mailbox)

    def array_of(self, buffer: Buffer) -> Any:
        if buffer.device is not None:
            return buffer.array
        array = np.empty(buffer.shape, buffer.dtype)
        self._downloads[buffer].into(array.ctypes.data, self.device)
        return in_library(array, buffer.library)

    def release(self) -> None:
        if self._unlink:
            self._unlink()
        with self.scheduler._changed:
            state, self._state = self._state, None
        if state is not None:
            self._emitter.release()
            state.is_clean &= self._log is None and is_quiet(state.mailbox) and self._is_sound
            self.device.give_back_state(state)
        self.commands, self.values, self.errors, self.launches = [], (), [], {}
        self._kept, self._downloads, self._mirrors, self._log = [], {}, None, None


@interruptible
def _call(step: Enqueue[Any], values: tuple[Any, ...]) -> tuple[Any, ...]:
    return values_of(step.fn(*values))
