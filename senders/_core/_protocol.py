"""The roles of the model that need no base class: receiver, operation state and scheduler."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    from ._sender import AnySender


@runtime_checkable
class Receiver(Protocol):
    """Takes exactly one completion. It may also define `get_env()`."""

    def set_value(self, *values: Any) -> None:
        """The work succeeded."""

    def set_error(self, error: BaseException, /) -> None:
        """The work failed."""

    def set_stopped(self) -> None:
        """The work ended early, on request."""


@runtime_checkable
class OperationState(Protocol):
    """Work that is connected to its receiver."""

    def start(self) -> None:
        """Begin the work, once. A failure goes to the receiver; it is never raised here."""


@runtime_checkable
class Scheduler(Protocol):
    """A place where work runs.

    It may also define `lower(steps, values, env)`, to run coming steps in its own way. The
    hook returns `(how many steps it takes, a sender for them)`, or `None` to take none.
    """

    def schedule(self) -> AnySender:
        """A sender that completes at this place, with no values."""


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
