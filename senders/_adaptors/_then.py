"""`then`, `upon_*` and `enqueue`: call a function on one channel, and send what it returns."""

from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar, TypeVarTuple, overload

from .._core import (
    ERROR,
    STOPPED,
    UNKNOWN,
    VALUE,
    Adaptor,
    AnySender,
    Completion,
    Env,
    Form,
    Inferred,
    Outcome,
    Sender,
    Step,
    TypeChecker,
    form_of,
    frozen_step,
    function_form,
    interruptible,
    pipeable,
    require_accepts,
    require_callable,
    result_of,
    values_of,
)

Ts = TypeVarTuple("Ts")
F = TypeVar("F", bound=Callable[..., Any])
F_co = TypeVar("F_co", bound=Callable[..., Any], covariant=True)


@frozen_step
class Reaction(Step, Generic[F_co]):
    """A step that gives what arrives on its one channel to a function."""

    fn: F_co

    def __post_init__(self) -> None:
        require_callable(self.fn, f"{self.name}(fn)")

    def _after_call(self, place: Any) -> Inferred:
        raise NotImplementedError

    def _form(self) -> Form:
        # Which errors and stops reach a step depends on places, which forms leave out.
        channel = None if self.channels[0] is VALUE else UNKNOWN
        return form_of(type(self), function_form(self.fn), channel)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        (channel,) = self.channels
        if before.counted or channel is not VALUE:
            require_accepts(self.name, self.fn, before.arguments(channel))
        return before.without(channel).merged(self._after_call(before.place))


class Call(Reaction[F_co]):
    @interruptible
    def receive(self, completion: Completion, env: Env) -> Outcome:
        return Completion(VALUE, values_of(self.fn(*completion.values)), completion.place)

    def _after_call(self, place: Any) -> Inferred:
        return result_of(self.fn, place)


class Then(Call[F_co]):
    name = "then"
    _checks_values: Literal[True]  # type: ignore[assignment]


class UponError(Call[F_co]):
    name = "upon_error"
    channels = (ERROR,)


class UponStopped(Call[F_co]):
    name = "upon_stopped"
    channels = (STOPPED,)


class Enqueue(Call[F_co]):
    name = "enqueue"


@overload
def then(fn: F) -> Then[F]: ...
@overload
def then(sender: Sender[*Ts], fn: Callable[[*Ts], Any], /) -> AnySender: ...
@pipeable
def then(fn: Callable[..., Any]) -> Adaptor:
    """Call `fn(*values)` and send its result: nothing for `None`, several for `Values(a, b)`.

    What `fn` raises is sent as an error. Errors and stops go past. On a compiled scheduler
    `fn` is a kernel of one thread.

    >>> from senders import just, sync_wait
    >>> sync_wait(just(2, 3) | then(lambda a, b: a * b))
    (6,)
    """
    return Then(fn)


@pipeable
def upon_error(fn: Callable[..., Any]) -> Adaptor:
    """Turn an error into values: send the result of `fn(exception)`, which is plain Python.

    >>> from senders import just_error, sync_wait
    >>> sync_wait(just_error(ValueError("no")) | upon_error(str))
    ('no',)
    """
    return UponError(fn)


@pipeable
def upon_stopped(fn: Callable[..., Any]) -> Adaptor:
    """Turn a stop into values: send the result of `fn()`, which is plain Python.

    >>> from senders import just_stopped, sync_wait
    >>> sync_wait(just_stopped() | upon_stopped(lambda: "gave up"))
    ('gave up',)
    """
    return UponStopped(fn)


@pipeable
def enqueue(fn: Callable[..., Any]) -> Adaptor:
    """Call `fn(*values)` as plain Python, and send its result, without waiting for a stream.

    On a `StreamScheduler` the stream is current in CuPy and torch meanwhile, so their calls take
    their place in order. Host arrays arrive as their CuPy copies, and numbers that kernels have
    computed as 0-d arrays. It may be called although an earlier kernel fails. On any other
    scheduler it is a `then` that is never compiled.
    """
    return Enqueue(fn)
