"""The ways in which tracing ends before the steps do."""

from senders._internal import Step


class EndOfRegion(Exception):
    """The step cannot be part of the region, and is to run as plain Python."""

    def __init__(self, step: Step, cause: Exception | None = None) -> None:
        self.step = step
        self.cause = cause  # the error of a step inside it, which that will raise again


class NeedsContents(EndOfRegion):
    """The host must first have what an earlier kernel writes."""

    def __init__(self, step: Step, cause: Exception | None = None, need: str = "") -> None:
        super().__init__(step, cause)
        self.need = need or f"size {step!r} by"  # for a message


class NeedsLength(NeedsContents):
    """The host must first learn how many rows an earlier kernel has made."""

    def __init__(self, step: Step) -> None:
        super().__init__(
            step, need=f"wait, inside a loop or a choice, to give {step!r} the length of"
        )


class CallsHost(EndOfRegion):
    """The step is, or holds, an `enqueue`. The run calls that, and goes on with another plan."""


class NeverReturns(Exception):
    """The last kernel always fails, so there are no values to follow. It holds `args[0]` steps."""
