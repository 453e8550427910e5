"""The operation state of a sender that needs no more than a function to start it."""

from collections.abc import Callable

from ._completion import deliver, failure
from ._protocol import Receiver


class Startable:
    """An operation state that calls `begin` once. What that raises goes to the receiver."""

    def __init__(self, begin: Callable[[], object], receiver: Receiver) -> None:
        self._unstarted = [(begin, receiver)]

    def start(self) -> None:
        if not self._unstarted:
            raise started_twice()
        begin, receiver = self._unstarted.pop()
        try:
            begin()
        except Exception as error:
            deliver(receiver, failure(error))


def started_twice() -> RuntimeError:
    return RuntimeError(
        "an operation state starts only once; to run the sender again, "
        "write connect(sender, receiver).start()"
    )
