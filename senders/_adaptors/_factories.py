"""Senders that complete at once: `just`, `just_error`, `just_stopped` and `read_env`."""

from typing import Any, TypeVarTuple

from .._core import (
    ANY_VALUES,
    STOPPED,
    UNKNOWN,
    VALUE,
    AnySender,
    Completion,
    Env,
    Form,
    Inferred,
    Pipeline,
    Query,
    Sender,
    Step,
    TypeChecker,
    failure,
    form_of,
    frozen_step,
    get_scheduler,
    sending,
    spell,
)

Ts = TypeVarTuple("Ts")


@frozen_step
class Just(Step):
    name = "just"
    values: tuple[Any, ...]

    def receive(self, completion: Completion, env: Env) -> Completion:
        return Completion(VALUE, self.values, env.get(get_scheduler))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return sending(self.values, get_scheduler(env))

    def _form(self) -> Form:
        return form_of(Just, *map(type, self.values))

    def __repr__(self) -> str:
        return f"just({', '.join(map(spell, self.values))})"


@frozen_step
class JustError(Step):
    name = "just_error"
    error: BaseException

    def receive(self, completion: Completion, env: Env) -> Completion:
        return failure(self.error, get_scheduler(env))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return Inferred(errors=frozenset({type(self.error)}), place=get_scheduler(env))


@frozen_step
class JustStopped(Step):
    name = "just_stopped"

    def receive(self, completion: Completion, env: Env) -> Completion:
        return Completion(STOPPED, (), get_scheduler(env))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return Inferred(stopped=True, place=get_scheduler(env))


@frozen_step
class ReadEnv(Step):
    name = "read_env"
    query: Any

    def _form(self) -> Form:
        return form_of(ReadEnv, UNKNOWN)

    def receive(self, completion: Completion, env: Env) -> Completion:
        if self.query in env:
            return Completion(VALUE, (env[self.query],), get_scheduler(env))
        if not callable(self.query):
            raise KeyError(f"the environment has no answer to {self.query!r}; write_env gives one")
        return Completion(VALUE, (self.query(env),), get_scheduler(env))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        if self.query in env or isinstance(self.query, Query):
            answer = env[self.query] if self.query in env else self.query(env)
            return sending((answer,), get_scheduler(env))
        return Inferred(ANY_VALUES, place=get_scheduler(env)).may_raise()


FACTORIES = (Just, JustError, JustStopped, ReadEnv)


def just(*values: *Ts) -> Sender[*Ts]:
    """Make a sender that sends the given values.

    Most pipelines begin with it. It completes at once, on the environment's scheduler.

    Args:
        *values: The values to send. They are not copied.

    >>> from senders import sync_wait
    >>> sync_wait(just(1, "a"))
    (1, 'a')
    """
    return Pipeline(Just(values))


def just_error(exception: BaseException) -> AnySender:
    """Make a sender that completes with an error.

    Args:
        exception: The error to send. It must be an exception instance, not a class.

    >>> from senders import sync_wait
    >>> sync_wait(just_error(ValueError("no")))
    Traceback (most recent call last):
    ValueError: no
    """
    require_exception(exception, "just_error")
    return Pipeline(JustError(exception))


def just_stopped() -> AnySender:
    """Make a sender that completes as stopped, with no values and no error."""
    return Pipeline(JustStopped())


def read_env(query: Any) -> Sender[Any]:
    """Make a sender that looks up `query` in its environment, and sends the answer.

    Args:
        query: `get_scheduler`, `get_stop_token`, `get_stream`, or a key that you set with
            `write_env`. A missing key of your own is sent as a `KeyError`.

    >>> from senders import get_stop_token, sync_wait
    >>> (token,) = sync_wait(read_env(get_stop_token))
    >>> token.stop_requested()
    False
    """
    return Pipeline(ReadEnv(query))


def require_exception(candidate: object, adaptor: str) -> None:
    if not isinstance(candidate, BaseException):
        raise TypeError(
            f"{adaptor} needs an exception instance, as in {adaptor}(ValueError('why')), "
            f"not {candidate!r}"
        )
