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
    """While it watches, the first Ctrl-C calls `request_stop`, and a second gives up waiting."""

    was_interrupted = False
    _is_watching = False

    def request_stop(self) -> None:
        raise NotImplementedError

    def watch(self, thread: int) -> None:
        is_main = thread == threading.main_thread().ident
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self)
            self._is_watching = True

    def stop_watching(self) -> None:
        if self._is_watching and signal.getsignal(signal.SIGINT) is self:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.was_interrupted:
            raise KeyboardInterrupt
        self.was_interrupted = True
        # Stop callbacks take locks that the interrupted frame may hold, so they get a thread.
        _thread.start_new_thread(self.request_stop, ())
        if _may_raise_in(frame):
            raise KeyboardInterrupt
