"""The ways in which tracing ends before the steps do."""

from senders._internal import Step


class EndOfRegion(Exception):
    """The step cannot be part of the region, and is to run as plain Python."""

    def __init__(self, step: Step, cause: Exception | None = None) -> None:
        self.step = step
        self.cause = cause  # an inner step's error, which that step raises again when it runs


class NeedsContents(EndOfRegion):
    """The step cannot be planned until the host can read what an earlier kernel writes."""

    def __init__(self, step: Step, cause: Exception | None = None, need: str = "") -> None:
        super().__init__(step, cause)
        self.need = need or f"{step!r} needs a count that depends on an earlier kernel"


class NeedsLength(NeedsContents):
    """The host must first learn how many rows an earlier kernel has made."""

    def __init__(self, step: Step) -> None:
        super().__init__(step, need=f"{step!r} needs to know how many rows an earlier kernel made")


class CallsHost(EndOfRegion):
    """The step is an `enqueue`, or contains one. The run calls it, then starts another plan."""


class NeverReturns(Exception):
    """The last kernel always raises, so no values follow. `args[0]` is its number of steps."""
