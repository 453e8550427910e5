"""A run that nobody waits for: its results are valid in stream order. It may be captured."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from senders import (
    CudaError,
    OperationState,
    Receiver,
    Sender,
    StopSource,
    get_env,
    get_scheduler,
    get_stop_token,
    sync_wait,
)
from senders._internal import (
    VALUE,
    AnySender,
    Completion,
    ForeignView,
    Route,
    Startable,
    Step,
    adapter_for,
    blame,
    checked_steps,
    deliver,
    failure,
    get_waiter,
)

from ..host._internal import Submission, SubmittedOutcome
from ..plan._internal import PendingArray, count, count_run, needs_host, plans, replaced, settled
from . import _driver
from ._back_end import CudaBackEnd, Refused
from ._completions import when_ready
from ._driver import call, is_capturing, relax_capture_mode
from ._run import StreamRun
from ._stages import Stages, refusal_of
from ._state import RunState

if TYPE_CHECKING:
    from ._scheduler import StreamScheduler

_NEVER_STOPPED = StopSource().get_token()  # `wait` asks the run itself to stop.
_HOST_VALUES = (
    "submit on a stream cannot send what the host must make or choose; "
    "send device arrays, or wait with sync_wait"
)


class SubmittedRun(StreamRun):
    outcome: SubmittedOutcome | None = None  # an error or a stop, once that is known
    is_concluded = False

    @property
    def back_end(self) -> CudaBackEnd:
        return self.device.submitting_back_end

    def submit(self, steps: tuple[Step, ...]) -> tuple[Any, ...] | None:
        """Queue all the work. Returns its values, unless it is known to fail."""
        device, unwaited = self.device, self.scheduler._unwaited
        was_pushed = device.context.enter()
        try:
            mode = relax_capture_mode()
            try:
                unwaited.conclude_those_done()
                returns = self._take(Route(steps, 0, self.env, None))
                self.begin()
            finally:
                _driver.api.cuThreadExchangeStreamCaptureMode(mode)
        finally:
            if was_pushed:
                device.context.leave()
        values, self.values = self.values, ()
        refusal = self.errors[0] if self.errors and type(self.errors[0]) is Refused else None
        if refusal:  # It is raised here, so it is no error that nobody has seen.
            self.errors = ()
        returns = returns and not self.errors
        if self._state is None:
            self.conclude()
        elif not self.is_captured:
            unwaited.add(self)
        if refusal:
            raise TypeError(*refusal.args)
        return values if returns else None

    def _take(self, route: Route) -> bool:
        """False if the work is known to fail."""
        try:
            plan, bound = plans.find(self.device.submitting_back_end, self.scheduler, route, ())
        except Exception as error:
            self.errors += (blame(error, None),)
            return False
        if plan.calls_host or plan.needs_contents:
            returns = not Stages(self).take(route, (), (plan, bound)).never_returns
            if needs_host(self.values):
                self.errors += (Refused(_HOST_VALUES),)
            return returns
        if plan.obstacle is not None:
            self.errors += (refusal_of(plan.obstacle),)
        elif plan.sends_host_values:
            self.errors += (Refused(_HOST_VALUES),)
        if not (self.errors and type(self.errors[0]) is Refused):
            self.hold(plan, bound)
        return not plan.never_returns

    def _join_capture(self) -> None:
        self.is_captured = True
        self._callers = [it for it in self._callers if is_capturing(it)]

    def _enter(self, state: RunState) -> None:
        if self.is_captured:
            # Waiting for a captured stream joins its capture. Each replay then clears the status.
            self.emitter.is_captured = True
            self._wait_for_inputs((), 0)
            state.clean(self.stream)
            state.is_clean = False
        elif not state.is_clean:
            state.clean(self.stream)

    def _close(self) -> None:
        super()._close()
        for theirs in self._callers:
            call("cuStreamWaitEvent", theirs, self._event, 0)
        if self.is_captured:
            return
        for view in self._kept:
            if isinstance(view, ForeignView) and (producer := view.producer_stream()):
                call("cuStreamWaitEvent", producer, self._event, 0)
        # The caller's streams now follow this work, so their pools may reuse its memory at once.
        gpu = self.device.ordinal
        self._memory = ()
        self._arrays = tuple(
            [it for it in self._arrays if not ((by := adapter_for(it)) and by.hand_back(it, gpu))]
        )

    def _count(self, launches: int) -> None:
        count_run(launches, 0)

    def conclude(self) -> None:
        """Once it is ready."""
        if not self.is_concluded:
            try:
                self._note_outcome()
            finally:
                self.is_concluded = True
                self._release()

    def _note_outcome(self) -> None:
        try:
            ending = self._read_mailbox()
        except Exception as error:
            ending = failure(error)
        self.outcome = None if ending is None else SubmittedOutcome(ending)

    def wait(self, values: tuple[Any, ...] | None) -> tuple[Any, ...]:
        """Return `values` as `sync_wait` would, or raise what it would."""
        count("host_waits")
        if self.is_captured and self._state is not None:
            self._wait_for_replays(self._state)
        else:
            sync_wait(_Concluded(self))
        if self.outcome is not None:
            self.outcome.unwrap()
        assert values is not None
        return settled(values, self._fetched) if self.must_settle else values

    def _wait_for_replays(self, state: RunState) -> None:
        if not self.errors:
            with self.device.context.current():
                if is_capturing(self.stream):
                    raise CudaError("wait() was called during the capture; call it after a replay")
                call("cuCtxSynchronize")  # The graph may have been launched on any stream.
        self._note_outcome()
        state.forget_messages()


class _Captured:
    """Gives back a captured run's state when its result is dropped."""

    def __init__(self, run: SubmittedRun) -> None:
        self._run = run

    def __del__(self) -> None:
        self._run._release()


class _Concluded(Sender):
    """Completes once the run has its outcome."""

    def __init__(self, run: SubmittedRun) -> None:
        self._run = run

    def connect(self, receiver: Receiver) -> OperationState:
        run, env = self._run, get_env(receiver)

        def start() -> None:
            unlink = get_stop_token(env).on_stop(run.request_stop)

            def complete() -> None:
                unlink()
                with run.scheduler._unwaited.lock:
                    run.conclude()
                deliver(receiver, Completion(VALUE, ()))

            when_ready(get_waiter(env), run.is_ready, complete)

        return Startable(start, receiver)


class StreamSubmission(Submission):
    def __init__(self, scheduler: StreamScheduler, sender: AnySender) -> None:
        scheduler._require_usable()
        env = {get_scheduler: scheduler, get_stop_token: _NEVER_STOPPED}
        self._run = run = SubmittedRun(scheduler, env)
        self._sent = run.submit(checked_steps(sender, env))
        if run.is_captured:
            self._captured = _Captured(run)

    @property
    def values(self) -> tuple[Any, ...]:
        if self._sent is None:
            return self.wait()
        return replaced(self._sent, _on_device) if self._run.must_settle else self._sent

    def wait(self) -> tuple[Any, ...]:
        return self._run.wait(self._sent)


def _on_device(value: Any) -> Any:
    return value.within(value.buffer.array) if isinstance(value, PendingArray) else value
