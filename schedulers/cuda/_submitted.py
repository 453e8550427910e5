"""The run behind `submit` on a stream. Nobody need wait for it, and a graph may capture it."""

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
    blame,
    checked,
    deliver,
    failure,
    get_waiter,
    not_handed_back,
)

from ..host._internal import Submission, SubmittedOutcome, with_tensors_for_bfloat16
from ..plan._internal import Bound, PendingArray, Plan, count, needs_host, plans, replaced
from . import _driver
from ._back_end import Refused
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
    holds_memory = True

    def take_apart(self, plan: Plan, bound: Bound, steps: tuple[Step, ...]) -> bool:
        """Set up a run whose plan does not simply cover all the steps.

        Returns False if the work is known to fail.
        """
        if plan.calls_host or plan.is_cut or plan.needs_contents or plan.learns_lengths:
            stages = Stages(self, self.scheduler._device.submitting_back_end)
            stages.take(Route(steps, 0, self.env, None), (), (plan, bound))
            if needs_host(self.values):
                self.errors += (Refused(_HOST_VALUES),)
            return not stages.never_returns
        if plan.obstacle is not None:
            self.errors += (refusal_of(plan.obstacle),)
        elif plan.sends_host_values:
            self.errors += (Refused(_HOST_VALUES),)
        if not (self.errors and type(self.errors[0]) is Refused):
            self.plan, self._bound = plan, bound
        return not plan.never_returns

    def take_error_to_raise(self) -> BaseException | None:
        """Remove and return an interrupt or a refusal.

        `submit` raises it, so it must not also cause a warning as an unseen error.
        """
        raised = next((it for it in self.errors if not isinstance(it, Exception)), None)
        if raised is not None:
            self.request_stop()
        elif type(self.errors[0]) is Refused:
            raised = self.errors[0]
        else:
            return None
        self.errors = ()
        return raised

    def _count_as_work(self) -> None:
        """Do nothing, because the scheduler tracks this run in its list of unwaited runs."""

    def _queue_nothing(self) -> None:
        """Even with no work, order our stream after the caller's, and theirs after ours."""
        self._open()
        self.follow_callers()

    def _join_capture(self, state: RunState) -> None:
        """Join the caller's graph capture by waiting for its stream.

        The graph then clears the error status on each replay.
        """
        self._state, state.emitter.is_captured = state, True
        self.scheduler._is_shared = True  # Its stream stays in the capture until that ends.
        self.need_extras()
        self._callers = tuple(filter(is_capturing, self._callers))
        self.follow_callers()
        state.clean(self.scheduler._handle)
        state.is_clean = False

    def _close(self, state: RunState) -> None:
        self._record_end(state)
        for theirs in self._callers:
            call("cuStreamWaitEvent", theirs, state.event, 0)
        if self.extras is not None:
            if state.emitter.is_captured:
                return
            for view in self.extras.kept:
                if isinstance(view, ForeignView) and (producer := view.producer_stream()):
                    call("cuStreamWaitEvent", producer, state.event, 0)
        # The caller's streams now follow this work, so their pools may reuse its memory at once.
        self._memory = ()
        if (bound := self._bound) is not None:
            kept = not_handed_back(bound[2], self.scheduler._device.ordinal)
            self._bound, self.holds_memory = (bound[0], kept), bool(kept) or self.extras is not None

    def conclude(self) -> None:
        """Record the outcome of a finished run, and free it. A second call does nothing."""
        try:
            self._note_outcome()
        finally:
            self._release()

    def _note_outcome(self) -> None:
        try:
            ending = self._ending()
        except Exception as error:
            ending = failure(error)
        if ending is not None:
            self.outcome = SubmittedOutcome(ending)

    def wait(self) -> None:
        """Wait for the run, and raise what `sync_wait` would."""
        count("host_waits")
        if (state := self._state) is not None and state.emitter.is_captured:
            self._wait_for_replays(state)
        else:
            sync_wait(_Concluded(self))
        if self.outcome is not None:
            self.outcome.unwrap()

    def _wait_for_replays(self, state: RunState) -> None:
        if not self.errors:
            with self.scheduler._device.context.current():
                if is_capturing(self.scheduler._handle):
                    raise CudaError("wait() was called during the capture; call it after a replay")
                call("cuCtxSynchronize")  # The graph may have been launched on any stream.
        self.outcome = None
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
                with (unwaited := run.scheduler._unwaited).lock:
                    if run._state is not None:  # What earlier runs printed comes first.
                        unwaited.conclude_those_done()
                    run.conclude()
                deliver(receiver, Completion(VALUE, ()))

            when_ready(get_waiter(env), run.is_ready, complete)

        return Startable(start, receiver)


class StreamSubmission(Submission):
    """The result of `submit` on a stream. `.values` does not wait for the GPU; `.wait()` does."""

    def __init__(self, scheduler: StreamScheduler, sender: AnySender) -> None:
        env = {get_scheduler: scheduler, get_stop_token: _NEVER_STOPPED}
        steps, form = checked(sender, env)
        back_end, unwaited = scheduler._device.submitting_back_end, scheduler._unwaited
        self._run = run = SubmittedRun(scheduler, env, None, None)
        returns, mode = True, relax_capture_mode()
        try:
            if unwaited.is_due:
                unwaited.conclude_those_done()
            try:
                plan, bound = plans.find_whole(back_end, scheduler, form, steps, env)
            except Exception as error:
                run.errors += (blame(error, None),)
            else:
                if plan.taken == len(steps) and not (plan.sends_host_values or plan.never_returns):
                    run.plan, run._bound = plan, bound
                else:
                    returns = run.take_apart(plan, bound, steps)
            run.begin()
        finally:
            _driver.api.cuThreadExchangeStreamCaptureMode(mode)
        # Only the caller keeps the values alive. None says that the work is known to fail.
        self._sent, run.values = run.values if returns and not run.errors else None, ()
        if run.extras is not None and self._sent:  # Only then can there be numbers.
            self._note_home(self._sent, sender)
        raised = run.take_error_to_raise() if run.errors else None
        if run._state is None:
            run.conclude()
        elif run._state.emitter.is_captured:
            self._captured = _Captured(run)
        else:
            unwaited.add(run)
        if raised is not None:
            raise TypeError(*raised.args) if type(raised) is Refused else raised

    @property
    def values(self) -> tuple[Any, ...]:
        if self._sent is None:
            return self.wait()
        if self._run.extras is None:
            return self._sent
        values: tuple[Any, ...] = replaced(self._sent, _on_device)
        return with_tensors_for_bfloat16(values) if self._is_for_torch else values

    def wait(self) -> tuple[Any, ...]:
        self._run.wait()
        assert self._sent is not None
        return self._sent if self._run.extras is None else self._run.extras.settled(self._sent)


def _on_device(value: Any) -> Any:
    return value.within(value.buffer.array) if isinstance(value, PendingArray) else value
