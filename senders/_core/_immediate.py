"""The `schedule()` of every scheduler that needs no change of thread."""

from typing import Any

from ._closing import Closing, closed_error
from ._completion import STOPPED, VALUE, Completion
from ._env import Env, get_stop_token
from ._forms import Form, form_of
from ._frozen import frozen_step
from ._inference import NO_VALUES, Inferred, TypeChecker
from ._operation import Outcome
from ._sender import AnySender, Pipeline, Step


class ImmediateScheduler:
    """A scheduler that work moves to without changing threads."""

    _closed = False

    def schedule(self) -> AnySender:
        """Return a sender that completes on this scheduler, with no values."""
        return Pipeline(Enter(self))

    def _entered(self, values: tuple[Any, ...], env: Env) -> Completion:
        if self._closed:
            raise closed_error(self)
        token = env.get(get_stop_token)
        if token is not None and token.stop_requested():
            return Completion(STOPPED, (), self)
        return Completion(VALUE, values, self)


@frozen_step
class Enter(Step):
    name = "schedule"
    scheduler: ImmediateScheduler

    def receive(self, completion: Completion, env: Env) -> Outcome:
        return self.scheduler._entered((), env)

    def _form(self) -> Form:
        return form_of(Enter)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        errors = [RuntimeError] if isinstance(self.scheduler, Closing) else []
        return Inferred(NO_VALUES, frozenset(errors), True, self.scheduler, samples=())
