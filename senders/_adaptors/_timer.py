"""`schedule_after`: wait without holding a scheduler's thread."""

import numbers
import threading

from .._core import (
    STOPPED,
    VALUE,
    Completion,
    Detour,
    Env,
    Foreign,
    Inferred,
    OperationState,
    Outcome,
    Pipeline,
    QueueScheduler,
    Receiver,
    Scheduler,
    Sender,
    Startable,
    Step,
    TypeChecker,
    clock,
    deliver,
    frozen_step,
    get_env,
    get_stop_token,
    require_scheduler,
)
from ._place import ContinuesOn


class _Delay(Sender):
    def __init__(self, seconds: float, *, needs_thread: bool) -> None:
        self._seconds = seconds
        self._needs_thread = needs_thread

    def connect(self, receiver: Receiver) -> OperationState:
        return Startable(lambda: self._begin(receiver), receiver)

    def _begin(self, receiver: Receiver) -> None:
        linked = threading.Lock()

        def expire() -> None:
            with linked:
                unlink()
            deliver(receiver, Completion(VALUE, ()))

        def expire_apart() -> None:
            threading.Thread(target=expire, name="senders-timer", daemon=True).start()

        def stop() -> None:
            if clock.cancel(number):
                deliver(receiver, Completion(STOPPED, ()))

        with linked:
            number = clock.call_after(self._seconds, expire_apart if self._needs_thread else expire)
            unlink = get_stop_token(get_env(receiver)).on_stop(stop)


@frozen_step
class ScheduleAfter(Step):
    name = "schedule_after"
    scheduler: Scheduler
    seconds: float

    def receive(self, completion: Completion, env: Env) -> Outcome:
        # A scheduler that has no threads would run the next steps on the clock's, and block it.
        delay = _Delay(self.seconds, needs_thread=not isinstance(self.scheduler, QueueScheduler))
        return Detour(completion.at(None), (Foreign(delay), ContinuesOn(self.scheduler)), env)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return checker.follow([ContinuesOn(self.scheduler)], before._replace(stopped=True), env)


def schedule_after(scheduler: Scheduler, seconds: float) -> Sender[*tuple[()]]:
    """Make a sender that completes on a scheduler after a delay, with no values.

    The delay blocks none of the scheduler's threads. A stop request ends it at once, and the sender
    then completes as stopped.

    Args:
        scheduler: Where the following steps run.
        seconds: How long to wait, counted from when the sender starts.
    """
    require_scheduler(scheduler, "schedule_after(scheduler, seconds)")
    if not isinstance(seconds, numbers.Real):
        raise TypeError(f"schedule_after needs a number of seconds, not {seconds!r}")
    if not float(seconds) >= 0:
        raise ValueError(f"schedule_after: seconds must be at least 0, not {seconds!r}")
    return Pipeline(ScheduleAfter(scheduler, float(seconds)))
