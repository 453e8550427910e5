"""`InlineScheduler`: plain Python, with no change of thread."""

from senders._internal import ImmediateScheduler


class InlineScheduler(ImmediateScheduler):
    """Runs plain Python at once, on the calling thread. It is the reference for all others."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return "InlineScheduler()"
