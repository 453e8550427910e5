"""One run on a stream, for any consumer: queue the work, mark its end, and read the outcome.

Every call goes through this code, so it must be fast. What only a few runs need is in `Extras`.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from senders import CudaError, Receiver, Sender, get_env
from senders._internal import (
    CUPY,
    STOPPED,
    TORCH,
    VALUE,
    Completion,
    Env,
    Run,
    deliver,
    failure,
    get_starting_streams,
    get_waiter,
    nap_until,
    recorders,
)

from ..plan._internal import (
    LOG_BYTES,
    Bound,
    Plan,
    errors_in,
    failure_of,
    has_failed,
    has_halted,
    is_quiet,
    print_log,
)
from . import _driver
from ._completions import when_ready
from ._driver import NOT_READY, cuda_error, relax_capture_mode
from ._extras import Extras
from ._mirrors import Mirrors, Use
from ._ranges import ranges
from ._state import RunState, bytes_at
from ._streams import StreamEmitter

if TYPE_CHECKING:
    from ._scheduler import StreamScheduler


@functools.lru_cache(maxsize=256)
def _streams_around(
    own: int, is_shared: bool, in_cupy: int, in_torch: int | None, at_start: tuple[int, ...]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the caller's streams other than `own`, and all streams that may be in a capture."""
    callers = tuple(it for it in {in_cupy, in_torch, *at_start} if it is not None and it != own)
    # The legacy stream, which is numbered 0 or 1, cannot be captured.
    return callers, tuple(it for it in (own * is_shared, *callers) if it > 1)


class StreamRun(Run, Sender):
    """A run owns everything that its queued work uses. With no `plan`, `Stages` queues several."""

    def __init__(
        self, scheduler: StreamScheduler, env: Env, plan: Plan | None, bound: Bound | None
    ) -> None:
        self.scheduler = scheduler
        self.env = env
        self.plan = plan
        self._bound: Any = bound
        self._state: RunState | None = None  # held from the first launch until the run ends
        self._callers: tuple[int, ...] = ()
        self._memory: tuple[Any, ...] = ()  # allocated from the pools of the caller's streams
        self._is_begun = False
        self.extras: Extras | None = None
        self.values: tuple[Any, ...] = ()
        self.errors: tuple[BaseException, ...] = ()  # raised on the host, and not by kernels

    _is_sound = True  # whether results can be fetched; false after `_give_up`
    _is_watched = False
    # The thread that queues the run, if the run was added to `_in_flight` before it was all queued.
    _queuer: int | None = None
    completer: int | None = None  # the thread that is delivering its completion

    def need_extras(self) -> Extras:
        if self.extras is None:
            self.extras = Extras(self.scheduler._device)
            self._count_as_work()  # Queueing such a run may take long.
        return self.extras

    def _count_as_work(self) -> None:
        self._queuer = threading.get_ident()
        self.scheduler._in_flight.add(self)

    def need_emitter(self) -> StreamEmitter:
        emitter: StreamEmitter = (self._state or self._open()).emitter
        emitter.priority = self.scheduler._priority
        return emitter

    # What a plan's `pack` may ask for

    @property
    def last_id(self) -> int:
        return self.need_extras().last_id

    def log_address(self) -> int:
        return self.need_extras().log_address()

    def mirror(self, uses: Sequence[tuple[Any, ...]]) -> list[int]:
        extras = self.need_extras()
        extras.mirrors = extras.mirrors or Mirrors(self.scheduler._device)
        return extras.mirrors.reserve(list(itertools.starmap(Use, uses)))

    # Queueing

    def begin(self) -> None:
        if self._is_begun:
            return
        context, was_pushed = self.scheduler._device.context, False
        try:
            was_pushed = context.enter()
            if self.plan is not None:
                try:
                    self.values = self.queue(self.plan, self._bound, 0)
                except BaseException as error:
                    self.errors += (error,)
            if self._state is not None:
                self._close(self._state)
        except BaseException as error:
            self._give_up(error)
        finally:
            self._is_begun = True
            if was_pushed:
                context.leave()

    def _open(self) -> RunState:
        scheduler = self.scheduler
        device, stream = scheduler._device, scheduler._handle
        gpu, started = device.ordinal, self.env.get(get_starting_streams)
        self._callers, capturable = _streams_around(
            stream,
            scheduler._is_shared,
            CUPY.current_stream(gpu).ptr,
            TORCH.current_stream(gpu),
            started[gpu][0] if started and gpu in started else (),
        )
        is_captured = False
        for handle in capturable:
            status, is_capturing = _driver.api.cuStreamIsCapturing(handle)
            if status:
                raise cuda_error("cuStreamIsCapturing", status)
            if is_capturing:
                is_captured = True
        try:
            state = device.spare_states.pop()
        except IndexError:
            state = device.new_state()
        state.emitter.streams[0] = stream
        if is_captured:
            self._join_capture(state)
        else:
            self._state = state
            if not state.is_clean:
                state.clean(stream)
        return state

    def _join_capture(self, state: RunState) -> None:
        self.scheduler._device.spare_states.append(state)
        raise CudaError(
            "the stream is being captured, so nothing can wait for it; "
            "use submit(scheduler, sender)"
        )

    def queue(self, plan: Plan, bound: Bound, branch: int) -> tuple[Any, ...]:
        """Queue a plan's work. Returns the values that it will send."""
        if not plan.has_work:
            if plan.must_settle:
                self.need_extras().must_settle = True
            if plan is self.plan:
                self._queue_nothing()
            return plan.pack(self, None, bound[3])[1]
        state = self._state or self._open()
        arguments, values, memory = plan.pack(self, state, bound[3])
        self._memory += memory
        if self._callers:
            self.follow_callers()
        if self.extras is None and plan.is_routine and not (recorders or ranges.are_shown):
            if calls := plan.instructions.few_calls:
                state.emitter.launch(calls, arguments, self.scheduler._handle)
            else:
                state.emitter.emit(plan, arguments, None)
            return values
        extras = self.need_extras()
        self.need_emitter()
        if plan is not self.plan:
            extras.kept.append(bound[2])
        extras.emit(state, plan, bound, arguments, branch, self.env)
        if self.scheduler._device.context in plan.loaded_in and not plan.has_loops:
            plan.begins_quickly = not plan.end.uses_host_arrays
            is_special = plan.has_foreign_arrays or plan.must_settle
            plan.is_routine = plan.instructions.is_plain and not is_special
        return values

    def _queue_nothing(self) -> None:
        """A hook for a plan with no work. Here there is nothing to wait for, so it does nothing."""

    def follow_callers(self) -> None:
        """Make this run's stream wait for the caller's streams.

        Call it after allocating, since those streams may still be using the pools' memory.
        """
        emitter = self._state.emitter  # type: ignore[union-attr]
        for theirs in self._callers:
            # There is no need to wait for a stream that is known to be idle.
            if emitter.is_captured or _driver.api.cuStreamQuery(theirs)[0]:
                emitter.order(theirs, emitter.streams[0])

    def _close(self, state: RunState) -> None:
        """Mark the end of the work."""
        self._record_end(state)
        self.scheduler._in_flight.add(self)
        state.tally.host_waits += 1

    def _record_end(self, state: RunState) -> None:
        if (extras := self.extras) is not None:
            extras.close(state.emitter, self.values, bool(self.errors))
        if status := _driver.api.cuEventRecord(state.event, self.scheduler._handle)[0]:
            raise cuda_error("cuEventRecord", status)
        if extras is not None and extras.loop is not None:
            extras.loop.is_closed = True

    def request_stop(self) -> None:
        if self.extras is not None and self.extras.loop is not None:
            self.extras.loop.request_stop()

    def _give_up(self, error: BaseException) -> None:
        """Record the error, and synchronize here, so that nothing is freed while it is in use.

        This is for a run that has no event to wait for.
        """
        self.errors += (error,)
        self._is_sound = False
        if (state := self._state) is not None:
            self.request_stop()
            with contextlib.suppress(CudaError), self.scheduler._device.context.current():
                for stream in list(state.emitter.streams.values()):
                    _driver.api.cuStreamSynchronize(stream)

    # Waiting

    def is_ready(self) -> bool:
        if (state := self._state) is None:
            return True
        status = _driver.api.cuEventQuery(state.event)[0]
        if not status or not self._is_sound:
            return True
        if status != NOT_READY:
            self._give_up(cuda_error("cuEventQuery", status))
        return not self._is_sound

    def has_ended(self) -> bool:
        """Whether a kernel that has run so far has failed, or has halted the run."""
        state = self._state
        return state is not None and (has_failed(state.mailbox) or has_halted(state.mailbox))

    def is_ready_beside_captures(self) -> bool:
        """Like `is_ready`, but safe while another task on this thread is capturing a graph.

        A plain query would invalidate that capture.
        """
        mode = relax_capture_mode()
        try:
            return self.is_ready()
        finally:
            _driver.api.cuThreadExchangeStreamCaptureMode(mode)

    def poll(self, seconds: float) -> bool:
        self.begin()
        if self._state is None:
            return True
        if not seconds:
            return False
        deadline = time.perf_counter() + seconds
        while not self.is_ready():
            if time.perf_counter() > deadline:
                return False
        return True

    @property
    def copies_much(self) -> bool:
        """Whether `finish` may take too long for an event loop."""
        return self.extras is not None and self.extras.copies_much

    def holds_up(self, thread: int) -> bool:
        """Whether a thread that closes the scheduler must still wait for this run."""
        if not self._is_begun and self._queuer is not None:
            # A thread cannot wait for a run that it is still queueing. It may be closing the
            # scheduler from an `enqueue` or a signal handler.
            return self._queuer != thread
        if not self._is_watched:  # Its consumer is polling.
            return not self.is_ready_beside_captures()
        # A thread cannot wait for work that it has to complete itself.
        waiter = get_waiter(self.env)
        return (self.completer or (waiter and not waiter.has_left and waiter.thread)) != thread

    def abandon(self) -> None:
        if self._is_watched:
            return
        if self._state is not None:
            self.begin()
            self.request_stop()
            # Wait for this run only, since the stream may hold other work too. A second Ctrl-C ends
            # the wait.
            nap_until(self.is_ready)
        self.finish()

    def leave(self) -> None:
        """Have another thread finish the run, since its consumer no longer waits."""
        self._is_watched = True
        when_ready(None, self.is_ready, self.finish)

    def deliver_when_ready(self, receiver: Receiver) -> None:
        def complete() -> None:
            # The run counts as the scheduler's work until the steps after it have begun.
            self.completer = threading.get_ident()
            try:
                deliver(receiver, self._completion())
            finally:
                self.scheduler._in_flight.discard(self)

        self.env = get_env(receiver)
        self.begin()
        self._is_watched = True
        if self._state is None:
            complete()
        else:
            when_ready(get_waiter(self.env), self.is_ready, complete)

    # Finishing

    def finish(self) -> Completion:
        try:
            return self._completion()
        finally:
            self.scheduler._in_flight.discard(self)

    def values_within(self, seconds: float) -> tuple[Any, ...] | None:
        """A fast `poll`, `finish` and `unwrap`. Returns `None` if the work is not done in time."""
        if not self.poll(seconds):
            return None
        state = self._state
        if state is None or self.extras is not None or self.errors or not is_quiet(state.mailbox):
            return self.finish().unwrap()
        # Release only what is needed: the caller is waiting, and is about to drop this run.
        self._state = None
        self.scheduler._device.spare_states.append(state)
        self.scheduler._in_flight.discard(self)
        return self.values

    def _completion(self) -> Completion:
        try:
            if (ending := self._ending()) is not None:
                return ending
            values = self.values if self.extras is None else self.extras.settled(self.values)
            return Completion(VALUE, values, self.scheduler)
        except Exception as error:
            return failure(error, self.scheduler)
        finally:
            self._release()
            self.values, self.extras = (), None

    def _ending(self) -> Completion | None:
        """Print the kernels' output, and copy host arrays back. Returns any error or stop."""
        state, extras, errors = self._state, self.extras, self.errors
        if state is None or (extras is None and is_quiet(state.mailbox)):
            return failure_of(errors, self.scheduler) if errors else None
        mailbox, failures, has_stopped = state.mailbox, [], False
        begun: Any = extras.begun if extras else [(0, self.plan, self._bound[0])]
        if extras and extras.log is not None:
            state.is_clean = False
            print_log(bytes_at(extras.log.ptr, LOG_BYTES).data, mailbox, begun)
        if not is_quiet(mailbox):
            state.is_clean = False
            failures, has_stopped = errors_in(mailbox, begun), has_halted(mailbox)
        if extras and extras.mirrors and self._is_sound:
            extras.mirrors.write_back(min([extras.first_undone, *(it for it, _ in failures)]))
        if errors := (*(error for _, error in failures), *errors):
            return failure_of(errors, self.scheduler)
        return Completion(STOPPED, (), self.scheduler) if has_stopped else None

    def _release(self) -> None:
        state, self._state = self._state, None
        if state is not None:
            if self.extras is not None:
                self.extras.release(state)
            if self.errors:
                state.is_clean = False
            self.scheduler._device.spare_states.append(state)
        self._bound, self._memory, self.errors = None, (), ()
