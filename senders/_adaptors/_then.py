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
    """A step that calls a function on one kind of completion: values, an error or a stop."""

    fn: F_co

    def __post_init__(self) -> None:
        require_callable(self.fn, f"{self.name}(fn)")

    def _after_call(self, place: Any) -> Inferred:
        raise NotImplementedError

    def _form(self) -> Form:
        # Which errors and stops can arrive depends on the schedulers, and a form omits those.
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
    """Call a function on the previous step's values, and send what it returns.

    If the function raises, the exception is sent as an error. If the previous step fails or is
    stopped, the function is skipped.

    On a compiled scheduler the function becomes a kernel. It runs on one thread, unless it is
    elementwise arithmetic on whole arrays, which runs in parallel.

    Args:
        fn: Called as `fn(*values)`. Return `None` to send no value, or `Values(a, b)` to send
            several. Any other result, even a tuple, is one value.

    >>> from senders import just, sync_wait
    >>> sync_wait(just(2, 3) | then(lambda a, b: a * b))
    (6,)
    """
    return Then(fn)


@pipeable
def upon_error(fn: Callable[..., Any]) -> Adaptor:
    """Recover from an error: call a function on the exception, and send what it returns.

    Values and stops pass through unchanged.

    Args:
        fn: Called as `fn(exception)`, always as plain Python. Its result is sent as in `then`.

    >>> from senders import just_error, sync_wait
    >>> sync_wait(just_error(ValueError("no")) | upon_error(str))
    ('no',)
    """
    return UponError(fn)


@pipeable
def upon_stopped(fn: Callable[..., Any]) -> Adaptor:
    """Recover from a stop: call a function, and send what it returns.

    Values and errors pass through unchanged.

    Args:
        fn: Called with no arguments, always as plain Python. Its result is sent as in `then`.

    >>> from senders import just_stopped, sync_wait
    >>> sync_wait(just_stopped() | upon_stopped(lambda: "gave up"))
    ('gave up',)
    """
    return UponStopped(fn)


@pipeable
def enqueue(fn: Callable[..., Any]) -> Adaptor:
    """Call a library such as CuPy or torch between kernels, and send the result.

    On a `StreamScheduler`, the function is called without waiting for earlier kernels, so it may be
    called even if one of them fails. During the call, the scheduler's stream is the current stream
    in CuPy and torch, so their work is queued after those kernels. On any other scheduler,
    `enqueue` is a `then` that is never compiled.

    Args:
        fn: Called as `fn(*values)`, as plain Python. On a stream, host arrays arrive as CuPy
            copies, and numbers that kernels computed arrive as 0-d arrays.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([3, 1, 2]) | enqueue(sorted))
    ([1, 2, 3],)
    """
    return Enqueue(fn)
