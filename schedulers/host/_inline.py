"""`InlineScheduler`: plain Python, with no change of thread."""

from senders._internal import ImmediateScheduler


class InlineScheduler(ImmediateScheduler):
    """A scheduler that runs plain Python at once, on the current thread.

    It compiles nothing, so debuggers work in your functions. Its results are the reference that
    every other scheduler must match.
    """

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return "InlineScheduler()"
