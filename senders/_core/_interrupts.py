"""Ctrl-C while a thread waits for work.

A `KeyboardInterrupt` at an arbitrary line of the library could lose a completion, and then
nobody could wait for the work to end. So it is raised only inside users' functions.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` itself is ten times as slow
import _thread
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_interruptible: set[CodeType] = set()


def interruptible(function: F) -> F:
    """Mark a function that calls users' code, and whose exceptions are sent as errors."""
    _interruptible.add(function.__code__)
    return function


def _may_raise_in(frame: FrameType | None) -> bool:
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] != "senders":
        frame = frame.f_back
    return frame is not None and frame.f_code in _interruptible


class Interrupts:
    """Within it, the first Ctrl-C calls `request_stop`, and a second gives up waiting."""

    def __init__(self, request_stop: Callable[[], object]) -> None:
        self._request_stop = request_stop
        self._installed = False
        self.happened = False

    def __enter__(self) -> "Interrupts":
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._handle)
            self._installed = True
        return self

    def __exit__(self, *exception: object) -> None:
        if self._installed and signal.getsignal(signal.SIGINT) == self._handle:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.happened:
            raise KeyboardInterrupt
        self.happened = True
        # Stop callbacks take locks that the interrupted frame may hold, so they get a thread.
        _thread.start_new_thread(self._request_stop, ())
        if _may_raise_in(frame):
            raise KeyboardInterrupt
