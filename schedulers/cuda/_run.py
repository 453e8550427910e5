"""One run on a stream, for any consumer: queue the plans, mark the end, and read the outcome."""

from __future__ import annotations

import itertools
import math
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from senders import CudaError, Receiver, Sender, get_stop_token
from senders._internal import (
    STOPPED,
    VALUE,
    Completion,
    Env,
    ForeignView,
    Run,
    Step,
    View,
    current_streams,
    deliver,
    failure,
    get_starting_streams,
    get_waiter,
    nap_until,
    view_of,
)

from ..plan._internal import (
    LOG_BYTES,
    Bound,
    Buffer,
    Notes,
    PendingArray,
    Plan,
    count,
    count_run,
    errors_in,
    failure_of,
    has_halted,
    is_quiet,
    leaves,
    number_in,
    pending_in,
    print_log,
    request_stop,
    settled,
)
from . import _driver
from ._back_end import CudaBackEnd
from ._completions import when_ready
from ._driver import call, cuda_error, is_done
from ._loader import SideContext
from ._mirrors import Mirrors, Use
from ._state import RunState, bytes_at
from ._streams import StreamEmitter
from ._transfers import SMALL, Download, pinned

if TYPE_CHECKING:
    from ._scheduler import StreamScheduler

_LEGACY_STREAM = 1  # how DLPack spells the handle 0


class StreamRun(Run, Sender):
    """It owns all that the queued work uses. Most runs need few of its parts."""

    values: tuple[Any, ...] = ()
    must_settle = False
    errors: tuple[BaseException, ...] = ()  # of the host's, apart from the kernels'
    last_id = 0  # of the launches so far
    is_captured = False
    completer: int | None = None  # the thread that is delivering its completion
    _unbegun: tuple[Plan, Bound] | None = None
    _is_closed = False  # whether all its work has been queued
    _is_sound = True  # whether results can be fetched
    _state: RunState | None = None  # These come with the first work.
    _event: Any = None
    _callers: Collection[int] = ()
    _begun: tuple[tuple[int, Plan, Notes], ...] = ()
    _arrays: tuple[Any, ...] = ()  # the user's, which its kernels use
    _memory: tuple[Any, ...] = ()  # from the pools of the caller's current streams
    _kept: tuple[Any, ...] = ()  # all else that queued work uses
    _mirrors: Mirrors | None = None
    _downloads: Mapping[Buffer, Download] = {}
    _side_emitters: tuple[StreamEmitter, ...] = ()
    _log: Any = None
    _first_undone = math.inf  # the first launch that may not have been queued
    _loop_lock: threading.Lock | None = None  # only in a run with a loop
    _is_emitting = False
    _unlink: Callable[[], object] | None = None

    def __init__(self, scheduler: StreamScheduler, env: Env) -> None:
        self.scheduler = scheduler
        self.device = scheduler._device
        self.stream = scheduler._stream.ptr
        self.env = env

    def hold(self, plan: Plan, bound: Bound) -> None:
        """Make this the run's one plan, which `begin` queues."""
        self._unbegun = plan, bound
        self.must_settle = plan.must_settle

    # Queueing

    def begin(self) -> None:
        if self._is_closed:
            return
        unbegun, self._unbegun = self._unbegun, None
        context, was_pushed = self.device.context, False
        try:
            if self._state is not None or (unbegun is not None and unbegun[0].has_work):
                was_pushed = context.enter()
            if unbegun is not None:
                try:
                    self.values = self.queue(*unbegun)
                except Exception as error:
                    self.errors += (error,)
            if self._state is not None:
                self._close()
        except BaseException as error:
            self._give_up(error)
        finally:
            self._is_closed = True
            if was_pushed:
                context.leave()

    def _open(self) -> RunState:
        device, stream = self.device, self.stream
        handles, self._callers_stream = current_streams(device.ordinal)
        if started := self.env.get(get_starting_streams):
            handles += started.get(device.ordinal, ((),))[0]
        self._callers = callers = {*handles}
        callers.discard(stream)
        for handle in (stream, *callers):
            if handle > _LEGACY_STREAM and call("cuStreamIsCapturing", handle):
                self._join_capture()
                break
        state = device.borrow_state()
        self._state, self._event = state, state.event
        self.emitter = StreamEmitter(
            device.context, state, state.event, 0, stream, self.scheduler._priority
        )
        self._enter(state)
        return state

    def _join_capture(self) -> None:
        raise CudaError(
            "the stream is being captured, so nothing can wait for it; "
            "use submit(scheduler, sender)"
        )

    def _enter(self, state: RunState) -> None:
        self.scheduler._in_flight.add(self)
        if not state.is_clean:
            state.clean(self.stream)

    def queue(self, plan: Plan, bound: Bound, branch: int = 0) -> tuple[Any, ...]:
        """Queue a plan's work. Returns the values that it will send."""
        notes, steps, arrays, inputs = bound
        if not plan.has_work:
            return plan.pack(self, None, inputs)[1]
        state, context = self._state or self._open(), self.device.context
        arguments, values, memory = plan.pack(self, state, inputs)
        self._arrays += arrays
        self._memory += memory
        self._first_undone = self.last_id + 1
        self._begun += ((self.last_id, plan, notes),)
        self.last_id += plan.last_id
        if context not in plan.loaded_in:
            context = self.device.loader.context_for(plan, is_captured=self.is_captured)
        try:
            self._wait_for_inputs(arrays if plan.has_foreign_arrays else (), branch)
            if plan.has_loops:
                self._watch_loops()
            if type(context) is SideContext:
                beside = self.emitter.emit_beside(context, branch, plan, arguments, steps)
                self._side_emitters += (beside,)
            else:
                self.emitter.emit(plan, arguments, steps)
        finally:
            self._is_emitting = False
            if type(context) is SideContext:
                context.is_claimed = False
        self._first_undone = math.inf
        return values

    def log_address(self) -> int:
        if self._log is None:
            self._log = pinned(LOG_BYTES)
            bytes_at(self._log.ptr, LOG_BYTES).fill(0)
        return self._log.ptr  # type: ignore[no-any-return]

    def mirror(self, uses: Sequence[tuple[View, bool, int]]) -> list[int]:
        """Make room for copies of host arrays, and return their addresses."""
        self._mirrors = self._mirrors or Mirrors(self.device)
        return self._mirrors.reserve(list(itertools.starmap(Use, uses)))

    def _wait_for_inputs(self, views: Iterable[Any], branch: int) -> None:
        """It follows the allocations, since the caller's streams may still be using that memory."""
        emitter, stream = self.emitter, self.stream
        for theirs in self._callers:
            if self.is_captured or not is_done("cuStreamQuery", theirs):
                emitter.order(theirs, stream)
        for view in views:
            if isinstance(view, ForeignView):
                self._kept += (view, view.exported_to(stream or _LEGACY_STREAM))
        if self._mirrors:
            for side in self._side_streams() if self._mirrors.will_move else ():
                emitter.order(side, stream)
            self._mirrors.fill(stream)
        if branch:
            emitter.order(stream, emitter.streams[branch])

    def _side_streams(self) -> list[int]:
        return [stream for branch, stream in self.emitter.streams.items() if branch]

    def lend(self, values: tuple[Any, ...], step: Step, branch: int) -> Callable[[Any], Any]:
        """Make `values` ready for a library's calls. Returns what gives each as a device array."""
        views = {
            id(it): view
            for it in leaves(values)
            if not isinstance(it, PendingArray) and (view := view_of(it)) is not None
        }
        for view in views.values():
            self.back_end.require_reachable(view, step.name)
        self.opened()
        self._kept += (values, views)
        if uses := [(it, not it.readonly, 0) for it in views.values() if it.host is not None]:
            self.mirror(uses)
        self._wait_for_inputs(views.values(), branch)

        def on_device(value: Any) -> Any:
            if isinstance(value, PendingArray):
                return value.within(value.buffer.array)
            if self._mirrors and id(value) in views and views[id(value)].host is not None:
                return self._mirrors.as_cupy(views[id(value)])
            return value

        return on_device

    @property
    def back_end(self) -> CudaBackEnd:
        return self.device.back_end

    def opened(self) -> StreamEmitter:
        if self._state is None:
            self._open()
        return self.emitter

    def keep(self, *used: Any) -> None:
        self._kept += used

    def catch_up(self, branch: int) -> bool:
        """Wait here for a branch's work so far, if the host can then read what that has written."""
        if (self._mirrors and self._mirrors.are_written) or self.is_captured:
            return False
        if self._state is not None:
            count("host_waits")
            nap_until(partial(is_done, "cuStreamQuery", self.emitter.streams[branch]))
        return True

    def _close(self) -> None:
        """Queue the copies back, and the event that marks the end."""
        emitter, stream = self.emitter, self.stream
        if len(emitter.streams) > 1:
            if self.errors:  # An error asks the other branches to stop.
                self.request_stop()
            emitter.join_all()
        if self._mirrors:
            self._mirrors.begin_write_back(stream)
        if self.must_settle and not self.errors:
            buffers = {it.buffer for it in pending_in(self.values) if it.buffer.array is not None}
            self._downloads = {it: Download(it.address, it.nbytes, stream) for it in buffers}
        if status := _driver.api.cuEventRecord(self._event, stream)[0]:
            raise cuda_error("cuEventRecord", status)
        self._count(emitter.launches)

    def _count(self, launches: int) -> None:
        count_run(launches, 1)

    def _give_up(self, error: BaseException) -> None:
        """With no event to wait for, wait here, so that nothing is freed while it is in use."""
        self.errors += (error,)
        self._is_sound = False
        if self._state is not None:
            self.request_stop()
            for stream in self.emitter.streams.values():
                _driver.api.cuStreamSynchronize(stream)

    # Loops

    def _watch_loops(self) -> None:
        self._is_emitting = True
        if self._loop_lock is None:
            self._loop_lock = threading.Lock()
            self._unlink = get_stop_token(self.env).on_stop(self.request_stop)
        if not self.is_captured:
            self.device.loader.add_loop(self)

    def request_stop(self) -> None:
        if self._loop_lock is not None:
            with self._loop_lock:  # The state may be passing to another run.
                if self._state is not None:
                    request_stop(self._state.mailbox)

    def may_be_looping(self) -> bool:
        if self._is_closed:
            return self._state is not None and not is_done("cuEventQuery", self._event)
        streams = list(self.emitter.streams.values())
        return self._is_emitting or not all(is_done("cuStreamQuery", it) for it in streams)

    # Waiting

    def is_ready(self) -> bool:
        try:
            return self._state is None or not self._is_sound or is_done("cuEventQuery", self._event)
        except CudaError as error:
            self._give_up(error)
            return True

    def poll(self, seconds: float) -> bool:
        if self._state is None:
            return True
        if not seconds or self._mirrors or any(it.size > SMALL for it in self._downloads.values()):
            return False  # Copying back may take long, which an event loop must not.
        deadline = time.perf_counter() + seconds
        try:
            while not self.is_ready():
                if time.perf_counter() > deadline:
                    return False
        except BaseException:  # A signal's handler has raised, so nobody waits any more.
            self.request_stop()
            when_ready(None, self.is_ready, self.finish)
            raise
        return True

    def deliver_when_ready(self, receiver: Receiver) -> None:
        def complete() -> None:
            # It counts as the scheduler's work until what follows it has begun.
            self.completer = threading.get_ident()
            try:
                deliver(receiver, self._completion())
            finally:
                self.scheduler._in_flight.discard(self)

        if self._state is None:
            deliver(receiver, self._completion())
        else:
            when_ready(get_waiter(self.env), self.is_ready, complete)

    # Finishing

    def finish(self) -> Completion:
        try:
            return self._completion()
        finally:
            self.scheduler._in_flight.discard(self)

    def _completion(self) -> Completion:
        try:
            if (ending := self._read_mailbox()) is not None:
                return ending
            values = settled(self.values, self._fetched) if self.must_settle else self.values
            return Completion(VALUE, values, self.scheduler)
        except Exception as error:
            return failure(error, self.scheduler)
        finally:
            self.values, self._downloads = (), {}
            self._release()

    def _read_mailbox(self) -> Completion | None:
        """Print what the kernels printed, and write back. Returns an error or a stop, if any."""
        errors, has_stopped = self.errors, False
        if self._state is not None:
            mailbox, first_undone = self._state.mailbox, self._first_undone
            if self._log is not None:
                self._state.is_clean = False
                print_log(bytes_at(self._log.ptr, LOG_BYTES).data, mailbox, self._begun)
            if not is_quiet(mailbox):
                self._state.is_clean = False
                failures, has_stopped = errors_in(mailbox, self._begun), has_halted(mailbox)
                errors = *(error for _, error in failures), *errors
                first_undone = min([first_undone, *(launch for launch, _ in failures)])
            if self._mirrors and self._is_sound:
                self._mirrors.write_back(first_undone)
        if errors:
            return failure_of(errors, self.scheduler)
        return Completion(STOPPED, (), self.scheduler) if has_stopped else None

    def _fetched(self, buffer: Buffer) -> Any:
        if buffer.array is None:
            return number_in(buffer)
        array = np.empty(buffer.shape, buffer.dtype)
        self._downloads[buffer].into(array.ctypes.data, self.device)
        return buffer.library.from_host(array)

    def _release(self) -> None:
        state = self._state
        if self._loop_lock is not None and state is not None:
            self.device.loader.loops.discard(self)
            with self._loop_lock:
                self._state = None
            state.is_clean &= is_quiet(state.mailbox)  # A stop request may just have come.
            if self._unlink:
                self._unlink()
        self._state = self._mirrors = self._log = self._unlink = None
        self.errors = self._begun = self._arrays = self._memory = self._kept = ()
        if state is not None:
            self.emitter.release()
            for emitter in self._side_emitters:
                emitter.release()
            state.is_clean &= self._is_sound
            self.device.spare_states.append(state)
