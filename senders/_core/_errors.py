"""The exceptions that the library defines."""

import logging

_log = logging.getLogger("senders")


class Stopped(Exception):
    """The work was stopped, so it has neither values nor an error."""


class CompileError(Exception):
    """A function cannot become a kernel. The message gives the file, the line and a remedy."""


class CudaError(RuntimeError):
    """CUDA is not usable here, or one of its calls failed."""


def report_undeliverable(error: BaseException, culprit: str) -> None:
    """Log an error that has no receiver to go to."""
    details = type(error), error, error.__traceback__
    _log.error("%s raised, and there is nowhere to send the error", culprit, exc_info=details)
