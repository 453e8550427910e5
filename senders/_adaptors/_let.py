"""`let_*`: call a function on one channel, and run the sender that it returns."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar, TypeVarTuple, overload

from .._core import (
    ERROR,
    STOPPED,
    UNDECIDED,
    VALUE,
    Adaptor,
    Completion,
    Detour,
    Env,
    Inferred,
    Outcome,
    Query,
    Sender,
    anything,
    checked_steps,
    interruptible,
    name_of,
    pipeable,
    scheduled_on,
    spell,
)
from ._then import Reaction

Ts = TypeVarTuple("Ts")
Us = TypeVarTuple("Us")
F = TypeVar("F", bound=Callable[..., Any])
F_co = TypeVar("F_co", bound=Callable[..., Any], covariant=True)


class _Kept(NamedTuple):
    """The values that enclosing `let_*` steps keep alive, in the inner sender's environment."""

    resources: Any  # a linked list of the context managers among the values
    latest: dict[object, tuple[Any, ...]]  # each function's latest values, keyed by its code


_get_kept = Query("get_kept", _Kept(None, {}))


def _kept(fn: Any, values: tuple[Any, ...], outer: _Kept) -> _Kept:
    """Add `values` to those that are kept alive.

    A function that is called again through `let_*` is a loop. Its new values replace the old ones,
    except for context managers, so that memory does not grow with each round.
    """
    resources = outer.resources
    for value in values:
        if hasattr(type(value), "__exit__"):
            resources = value, resources
    fn = getattr(fn, "func", fn)  # Unwrap a partial.
    return _Kept(resources, {**outer.latest, getattr(fn, "__code__", type(fn)): values})


class Let(Reaction[F_co]):
    @interruptible
    def receive(self, completion: Completion, env: Env) -> Outcome:
        inner = self.fn(*completion.values)
        if inspect.iscoroutine(inner):
            inner.close()
            raise TypeError(
                f"{self.name}: {name_of(self.fn)} is an async function, and must be made a sender: "
                f"write {self.name}(lambda *values: from_async({name_of(self.fn)}, *values))"
            )
        if not isinstance(inner, Sender):
            plain = "then" if self.channels == (VALUE,) else self.name.replace("let", "upon")
            raise TypeError(
                f"{self.name}: {name_of(self.fn)} must return a sender, such as just(value), but "
                f"returned {spell(inner)}; to send a plain result, write "
                f"{plain}({name_of(self.fn)})"
            )
        kept = _kept(self.fn, completion.values, _get_kept(env))
        env = {**scheduled_on(completion.place, env), _get_kept: kept}
        return Detour(Completion(VALUE, (), completion.place), checked_steps(inner, env), env)

    def _after_call(self, place: Any) -> Inferred:
        return anything(UNDECIDED)


class LetValue(Let[F_co]):
    name = "let_value"
    _checks_values: Literal[True]  # type: ignore[assignment]


class LetError(Let[F_co]):
    name = "let_error"
    channels = (ERROR,)


class LetStopped(Let[F_co]):
    name = "let_stopped"
    channels = (STOPPED,)


@overload
def let_value(fn: F) -> LetValue[F]: ...
@overload
def let_value(sender: Sender[*Ts], fn: Callable[[*Ts], Sender[*Us]], /) -> Sender[*Us]: ...
@pipeable
def let_value(fn: Callable[..., Any]) -> Adaptor:
    """Call a function that returns a sender, then run that sender.

    Use it when the next work depends on a result. The new sender starts on the scheduler where the
    previous step completed, and the pipeline continues with whatever it sends. The values are kept
    alive until it completes. If the previous step fails or is stopped, the function is skipped.

    Args:
        fn: Called as `fn(*values)`, always as plain Python. It must return a sender.

    >>> from senders import just, sync_wait
    >>> sync_wait(just(2) | let_value(lambda n: just(*range(n))))
    (0, 1)
    """
    return LetValue(fn)


@pipeable
def let_error(fn: Callable[..., Any]) -> Adaptor:
    """Recover from an error by running another sender.

    The pipeline continues with whatever that sender sends. Values and stops pass through unchanged.

    Args:
        fn: Called as `fn(exception)`, always as plain Python. It must return a sender.

    >>> from senders import just, just_error, sync_wait
    >>> sync_wait(just_error(KeyError()) | let_error(lambda error: just("a default")))
    ('a default',)
    """
    return LetError(fn)


@pipeable
def let_stopped(fn: Callable[..., Any]) -> Adaptor:
    """Recover from a stop by running another sender.

    The pipeline continues with whatever that sender sends. Values and errors pass through
    unchanged.

    Args:
        fn: Called with no arguments, always as plain Python. It must return a sender.

    >>> from senders import just, just_stopped, sync_wait
    >>> sync_wait(just_stopped() | let_stopped(lambda: just("a default")))
    ('a default',)
    """
    return LetStopped(fn)
