"""A completion as a value: its channel, what it carries, and where it happened."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any, Generic, NamedTuple, TypeVarTuple

from ._errors import Stopped, report_undeliverable
from ._protocol import Receiver, Scheduler
from ._tracebacks import add_note

Ts = TypeVarTuple("Ts")


class Values(Generic[*Ts]):
    """Return `Values(a, b)` from a function to send several values.

    The next step gets them as separate arguments. A tuple would be sent as one value.

    Args:
        *values: The values to send.

    >>> from senders import just, sync_wait, then
    >>> sync_wait(just(7) | then(lambda n: Values(n // 2, n % 2)))
    (3, 1)
    """

    __slots__ = ("_values",)

    def __init__(self, *values: *Ts) -> None:
        self._values = values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Values) and self._values == other._values

    def __hash__(self) -> int:
        return hash(self._values)

    def __repr__(self) -> str:
        return f"Values({', '.join(map(repr, self._values))})"


def values_of(result: object) -> tuple[Any, ...]:
    """What a function sends by returning `result`."""
    if result is None:
        return ()
    return result._values if isinstance(result, Values) else (result,)


class Channel(Enum):
    VALUE = "value"
    ERROR = "error"
    STOPPED = "stopped"


VALUE, ERROR, STOPPED = Channel.VALUE, Channel.ERROR, Channel.STOPPED
EVERY_CHANNEL = (VALUE, ERROR, STOPPED)


class Completion(NamedTuple):
    channel: Channel
    values: tuple[Any, ...]  # on the error channel, the exception alone
    place: Scheduler | None = None  # None: plain Python, on whichever thread completed

    def at(self, place: Scheduler | None) -> Completion:
        return Completion(self.channel, self.values, place)

    def unwrap(self) -> tuple[Any, ...]:
        """Return the values, or raise the error or `Stopped`."""
        if self.channel is VALUE:
            return self.values
        raise self.values[0] if self.channel is ERROR else Stopped("the work was stopped")


def failure(error: BaseException, place: Scheduler | None = None) -> Completion:
    return Completion(ERROR, (error,), place)


def first_of(errors: Sequence[BaseException], others: str) -> BaseException:
    """The first error, with a note for each later one. `others` says where those came from."""
    for later in errors[1:]:
        note = "\n".join([f"{others} also failed: {later!r}", *getattr(later, "__notes__", ())])
        if later is not errors[0]:
            add_note(errors[0], note)
    return errors[0]


class CompletionReceiver:
    """An internal receiver, which gets any completion and its scheduler through `complete`."""

    __slots__ = ()
    lowered_by: Scheduler | None = None  # the scheduler whose `lower` made the sender, if any

    def complete(self, completion: Completion) -> None:
        raise NotImplementedError

    def set_value(self, *values: Any) -> None:
        self.complete(Completion(VALUE, values))

    def set_error(self, error: BaseException, /) -> None:
        if not isinstance(error, BaseException):
            error = TypeError(f"set_error(exception) was given {error!r}, which is no exception")
        self.complete(failure(error))

    def set_stopped(self) -> None:
        self.complete(Completion(STOPPED, ()))


def send(receiver: Receiver, completion: Completion) -> None:
    if completion.channel is VALUE:
        receiver.set_value(*completion.values)
    elif completion.channel is ERROR:
        receiver.set_error(completion.values[0])
    else:
        receiver.set_stopped()


def deliver(receiver: Receiver, completion: Completion) -> None:
    """Complete any receiver. One that raises is logged, and is not completed a second time."""
    try:
        if isinstance(receiver, CompletionReceiver):
            receiver.complete(completion)
        else:
            send(receiver, completion)
    except Exception as error:
        report_undeliverable(error, f"{type(receiver).__name__}.set_{completion.channel.value}")
