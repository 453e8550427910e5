"""Adaptors that turn a stop into a value or an error, or change earlier steps' environment."""

from collections.abc import Mapping
from types import NoneType
from typing import Any

from .._core import (
    STOPPED,
    VALUE,
    Adaptor,
    AnySender,
    Completion,
    Detour,
    Env,
    Form,
    Inferred,
    Outcome,
    Pipeline,
    Step,
    TypeChecker,
    failure,
    form_of,
    form_of_sender,
    frozen_step,
    get_stop_token,
    pipeable,
    require_sender,
    spell,
    steps_of,
)
from ._factories import require_exception


@frozen_step
class StoppedAsOptional(Step):
    name = "stopped_as_optional"
    channels = (STOPPED,)

    def receive(self, completion: Completion, env: Env) -> Outcome:
        return Completion(VALUE, (None,), completion.place)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return before.without(STOPPED).merged(
            Inferred(frozenset({(NoneType,)}), place=before.place)
        )


@frozen_step
class StoppedAsError(Step):
    name = "stopped_as_error"
    channels = (STOPPED,)
    error: BaseException

    def receive(self, completion: Completion, env: Env) -> Outcome:
        return failure(self.error, completion.place)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return before._replace(errors=before.errors | {type(self.error)}, stopped=False)


class WriteEnv(Adaptor):
    def __init__(self, answers: dict[Any, Any], spelling: str) -> None:
        self.answers = answers
        self._spelling = spelling

    def __call__(self, sender: AnySender) -> AnySender:
        require_sender(sender, self._spelling)
        return Pipeline(Under(sender, self))

    def __repr__(self) -> str:
        return self._spelling


@frozen_step
class Under(Step):
    """Runs a sender with extra entries in its environment."""

    name = "write_env"
    sender: AnySender
    adaptor: WriteEnv

    def receive(self, completion: Completion, env: Env) -> Outcome:
        return Detour(completion, steps_of(self.sender), {**env, **self.adaptor.answers})

    def _form(self) -> Form:
        return form_of(Under, form_of_sender(self.sender))

    def expansion(self, place: Any, env: Env) -> list[tuple[Step, Env]]:
        env = {**env, **self.adaptor.answers}
        return [(step, env) for step in steps_of(self.sender)]

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return checker.sender(steps_of(self.sender), {**env, **self.adaptor.answers})

    def __repr__(self) -> str:
        return f"{self.sender!r} | {self.adaptor!r}"


@pipeable
def stopped_as_optional() -> StoppedAsOptional:
    """Turn a stop into the single value `None`.

    Values and errors pass through unchanged.

    >>> from senders import just_stopped, sync_wait
    >>> sync_wait(just_stopped() | stopped_as_optional())
    (None,)
    """
    return StoppedAsOptional()


@pipeable
def stopped_as_error(exception: BaseException) -> StoppedAsError:
    """Turn a stop into an error.

    Values and other errors pass through unchanged.

    Args:
        exception: The exception instance to send if the previous step is stopped.

    >>> from senders import just_stopped, sync_wait
    >>> sync_wait(just_stopped() | stopped_as_error(RuntimeError("gave up")))
    Traceback (most recent call last):
    RuntimeError: gave up
    """
    require_exception(exception, "stopped_as_error")
    return StoppedAsError(exception)


@pipeable
def write_env(mapping: Mapping[Any, Any]) -> WriteEnv:
    """Add entries to the environment that the earlier steps see.

    An environment is passed from the end of a pipeline towards its start, so later steps do not see
    these entries. The earlier steps' result is sent on unchanged.

    Args:
        mapping: The entries, as `{query: answer}`. They replace entries that have the same keys.

    >>> from senders import read_env, sync_wait
    >>> sync_wait(read_env("user") | write_env({"user": "guest"}))
    ('guest',)
    """
    if not isinstance(mapping, Mapping):
        raise TypeError(
            f"write_env needs a mapping such as {{query: answer}}, not {spell(mapping)}"
        )
    return WriteEnv(dict(mapping), f"write_env({spell(mapping)})")


@pipeable
def unstoppable() -> WriteEnv:
    """Hide stop requests from the earlier steps, so that they run to the end.

    Write `sender | unstoppable()`. The sender's result is sent on unchanged.
    """
    return WriteEnv({get_stop_token: get_stop_token({})}, "unstoppable()")
