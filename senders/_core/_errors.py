"""The exceptions that the library defines."""

import logging

_log = logging.getLogger("senders")


class Stopped(Exception):
    """Raised when you wait for a sender that completes as stopped.

    Such a sender has neither values to return nor an error to raise.
    """


class CompileError(Exception):
    """Raised when a function cannot be compiled into a kernel.

    The message gives the file and the line, and suggests what to write instead.
    """


class CudaError(RuntimeError):
    """Raised when there is no usable GPU, or when a CUDA call fails."""


def report_undeliverable(error: BaseException, culprit: str) -> None:
    """Log an error that has no receiver to go to."""
    details = type(error), error, error.__traceback__
    _log.error("%s raised, and there is nowhere to send the error", culprit, exc_info=details)
