"""The roles of the model that need no base class: receiver, operation state and scheduler."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    from ._sender import AnySender


@runtime_checkable
class Receiver(Protocol):
    """The protocol for an object that receives a sender's result.

    Exactly one of its three methods is called, once. It may also define `get_env()`, which returns
    the environment that the sender sees. You need not subclass this.
    """

    def set_value(self, *values: Any) -> None:
        """Called when the work succeeds.

        Args:
            *values: The values that the sender sends.
        """

    def set_error(self, error: BaseException, /) -> None:
        """Called when the work fails.

        Args:
            error: The exception.
        """

    def set_stopped(self) -> None:
        """Called when the work is stopped before it has a result."""


@runtime_checkable
class OperationState(Protocol):
    """The protocol for what `connect` returns: work that is ready to start."""

    def start(self) -> None:
        """Start the work. Call this only once.

        If the work fails, the error goes to the receiver, and is not raised here.
        """


@runtime_checkable
class Scheduler(Protocol):
    """The protocol for an object that says where work runs.

    It needs only `schedule()`, and you need not subclass this.

    To run steps in its own way, it may also define `lower(steps, values, env)`. That is called with
    the remaining steps, the values that have reached the first of them, and the environment. It
    returns a pair: how many steps it takes, and a sender that does their work. It returns `None` to
    let the first step run as plain Python.
    """

    def schedule(self) -> AnySender:
        """Return a sender that completes on this scheduler, with no values."""


def require_scheduler(candidate: object, call: str) -> None:
    if isinstance(candidate, type):
        name = candidate.__name__
        raise TypeError(f"{call} needs a scheduler, not the class {name}: write {name}()")
    if not callable(getattr(candidate, "schedule", None)):
        hint = "; did you forget to call it?" if callable(candidate) else ""
        raise TypeError(
            f"{call} needs a scheduler (an object with a schedule() method, such as "
            f"ThreadPoolScheduler()), not {type(candidate).__name__}{hint}"
        )


def require_receiver(candidate: object) -> None:
    for method in ("set_value", "set_error", "set_stopped"):
        if not hasattr(candidate, method):
            raise TypeError(
                "connect(sender, receiver) needs a receiver with set_value, set_error and "
                f"set_stopped, but {type(candidate).__name__} has no {method}"
            )


def require_callable(candidate: object, call: str) -> None:
    if not callable(candidate):
        raise TypeError(
            f"{call} needs a function, not {type(candidate).__name__}; "
            "pass the function itself, without calling it"
        )
