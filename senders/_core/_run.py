"""The interface between the operation loop and the compiled schedulers."""

from ._completion import Completion, deliver
from ._protocol import OperationState, Receiver
from ._startable import Startable


class Run:
    """Work that a compiled scheduler has taken. Its `lower` returns one as the sender."""

    def begin(self) -> None:
        """Start the work, unless that has been done. A failure is kept for `finish`."""
        raise NotImplementedError

    def is_ready(self) -> bool:
        """Whether `finish` may be called."""
        raise NotImplementedError

    def finish(self) -> Completion:
        """The completion, at the scheduler's place. Call it once."""
        raise NotImplementedError

    def poll(self, seconds: float) -> bool:
        """Begin the work, wait for at most `seconds`, and return whether it is ready."""
        self.begin()
        return self.is_ready()

    def abandon(self) -> None:
        """End the work safely after an interrupt, even if no wait was set up for it."""

    def deliver_when_ready(self, receiver: Receiver) -> None:
        """Begin the work, and complete `receiver` when it ends.

        The default assumes that `begin` does all the work.
        """
        self.begin()
        deliver(receiver, self.finish())

    def connect(self, receiver: Receiver) -> OperationState:
        return Startable(lambda: self.deliver_when_ready(receiver), receiver)
