"""The two ways to write an adaptor: `sender | then(f)` and `then(sender, f)`."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from ._annotations import name_of
from ._completion import EVERY_CHANNEL, VALUE, Completion
from ._env import Env, scheduled_on
from ._frozen import frozen_step
from ._inference import Inferred, TypeChecker
from ._operation import Detour, Outcome
from ._sender import (
    Adaptor,
    AnySender,
    Pipeline,
    Sender,
    Step,
    not_a_sender,
    require_sender,
    spell,
    steps_of,
)

P = ParamSpec("P")
A_co = TypeVar("A_co", bound=Adaptor, covariant=True)


class Pipeable(Protocol[P, A_co]):
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> A_co: ...
    @overload
    def __call__(self, sender: AnySender, /, *args: P.args, **kwargs: P.kwargs) -> AnySender: ...


def pipeable(
    make: Callable[P, A_co], diagnose: Callable[..., TypeError | None] | None = None
) -> Pipeable[P, A_co]:
    """Let a function that makes an adaptor also take the sender, as its first argument.

    `diagnose(make, args, kwargs, has_sender)` may give a better error for a call that failed.
    """
    signature = inspect.signature(make)
    parameters = list(signature.parameters.values())
    takes_sender = bool(parameters) and parameters[0].annotation in (AnySender, "AnySender")

    def is_applied(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return isinstance(args[0], Sender) and not (
            takes_sender and _binds(signature, args, kwargs)
        )

    @functools.wraps(make)
    def either_form(*args: Any, **kwargs: Any) -> Any:
        # `isinstance` on an abstract class is slow, so rule out most arguments with `hasattr`.
        has_sender = args and hasattr(args[0], "connect") and is_applied(args, kwargs)
        try:
            made = make(*args[1:], **kwargs) if has_sender else make(*args, **kwargs)
        except TypeError:
            own = args[1:] if has_sender else args
            if diagnose and (error := diagnose(make, own, kwargs, bool(has_sender))):
                raise error from None
            if (
                args
                and not has_sender
                and not _binds(signature, args, kwargs)
                and _binds(signature, args[1:], kwargs)
            ):
                call = f"{make.__name__}({', '.join(['sender', *map(spell, args[1:])])})"
                raise not_a_sender(args[0], call) from None
            raise
        caller = sys._getframe(1)
        code = caller.f_code
        made._built_at = code.co_filename, caller.f_lineno, code.co_name
        return made(args[0]) if has_sender else made

    either_form._makes_adaptors = True  # type: ignore[attr-defined]
    return cast("Pipeable[P, A_co]", either_form)


def adaptor(function: Callable[Concatenate[Any, P], AnySender]) -> Pipeable[P, Adaptor]:
    """Turn a function of a sender into an adaptor that works with `|`.

    Use it as a decorator. You can then write either `sender | function(...)` or
    `function(sender, ...)`.

    Args:
        function: Takes a sender as its first argument, and returns a new sender.

    >>> from senders import just, sync_wait, then
    >>> @adaptor
    ... def scaled(sender, factor):
    ...     return sender | then(lambda x: x * factor)
    >>> sync_wait(just(2) | scaled(3)), sync_wait(scaled(just(2), 4))
    ((6,), (8,))
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def either_form(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], Sender) and _binds(signature, args, kwargs):
            sender = function(*args, **kwargs)
            require_sender(sender, f"the result of the adaptor {name_of(function)}")
            return sender
        try:
            signature.bind(None, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"sender | {name_of(function)}(...): {error}") from None
        return _Deferred(either_form, args, kwargs)

    either_form._makes_adaptors = True  # type: ignore[attr-defined]
    return cast("Pipeable[P, Adaptor]", either_form)


def _binds(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True


class _Deferred(Adaptor):
    """A user's adaptor that has every argument but the sender."""

    def __init__(
        self, function: Callable[..., AnySender], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._function = function
        self._args = args
        self._kwargs = kwargs

    def __call__(self, sender: AnySender) -> AnySender:
        require_sender(sender, f"{name_of(self._function)}(sender, ...)")
        return self._function(sender, *self._args, **self._kwargs)

    def __repr__(self) -> str:
        keywords = (f"{name}={spell(value)}" for name, value in self._kwargs.items())
        return f"{name_of(self._function)}({', '.join([*map(spell, self._args), *keywords])})"


def body_of(candidate: object, call: str) -> tuple[Step, ...]:
    """The steps of an adaptor that is given to another, such as the body of a loop."""
    if not isinstance(candidate, Adaptor):
        hint = f"then({name_of(candidate)})" if callable(candidate) else "then(f)"
        raise TypeError(f"{call} needs an adaptor, such as {hint}, not {spell(candidate)}")
    placeholder = _Predecessor(None, None)
    first, *rest = steps_of(candidate(Pipeline(placeholder)))
    return tuple(rest) if first is placeholder else (_Wrapping(candidate),)


@frozen_step
class _Predecessor(Step):
    """Stands in for the sender before an adaptor, when only its completion is available."""

    name = "predecessor"
    completion: Completion | None
    expected: Inferred | None

    def receive(self, completion: Completion, env: Env) -> Outcome:
        if self.completion is None:
            raise TypeError("an adaptor inside another cannot keep its sender to run it again")
        return self.completion

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return self.expected or Inferred(frozenset({(Any,)}), place=before.place, counted=False)


@frozen_step
class _Wrapping(Step):
    """An adaptor that wraps its sender instead of adding steps, so it is applied on each run."""

    name = "adaptor"
    channels = EVERY_CHANNEL
    adaptor: Adaptor

    def receive(self, completion: Completion, env: Env) -> Outcome:
        steps = steps_of(self.adaptor(Pipeline(_Predecessor(completion, None))))
        place = completion.place
        return Detour(Completion(VALUE, (), place), steps, scheduled_on(place, env))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        steps = steps_of(self.adaptor(Pipeline(_Predecessor(None, before))))
        return checker.sender(steps, scheduled_on(before.place, env))

    def __repr__(self) -> str:
        return repr(self.adaptor)
