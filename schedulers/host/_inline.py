"""`InlineScheduler`, and the `schedule()` of every scheduler that needs no change of thread."""

from senders import get_stop_token
from senders._internal import (
    NO_VALUES,
    STOPPED,
    VALUE,
    AnySender,
    Closing,
    Completion,
    Env,
    Inferred,
    Outcome,
    Pipeline,
    Step,
    TypeChecker,
    closed_error,
    frozen_step,
)


class ImmediateScheduler:
    """A place that work enters on the thread where it already is."""

    _closed = False

    def schedule(self) -> AnySender:
        """A sender that completes on this scheduler, with no values."""
        return Pipeline(Enter(self))


@frozen_step
class Enter(Step):
    name = "schedule"
    scheduler: ImmediateScheduler

    def receive(self, completion: Completion, env: Env) -> Outcome:
        if self.scheduler._closed:
            raise closed_error(self.scheduler)
        channel = STOPPED if get_stop_token(env).stop_requested() else VALUE
        return Completion(channel, (), self.scheduler)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        errors = [RuntimeError] if isinstance(self.scheduler, Closing) else []
        return Inferred(NO_VALUES, frozenset(errors), True, self.scheduler, samples=())


class InlineScheduler(ImmediateScheduler):
    """Runs plain Python at once, on the calling thread. It is the reference for all others."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return "InlineScheduler()"
