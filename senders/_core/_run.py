"""The interface between the operation loop and the compiled schedulers."""

from ._completion import Completion, deliver
from ._protocol import OperationState, Receiver
from ._startable import Startable


class Run:
    """Work that a compiled scheduler has taken. Its `lower` returns one as the sender."""

    __slots__ = ()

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
        """Wait on this thread for at most so long, and say whether it is ready."""
        return self.is_ready()

    def deliver_when_ready(self, receiver: Receiver) -> None:
        """By default, the work is done as soon as it is begun."""
        deliver(receiver, self.finish())

    def connect(self, receiver: Receiver) -> OperationState:
        def start() -> None:
            self.begin()
            self.deliver_when_ready(receiver)

        return Startable(start, receiver)
