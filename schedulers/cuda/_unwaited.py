"""Concludes the runs that nobody waits for: warns of their errors, and frees what they hold.

`submit` concludes the earlier runs that are done, so a busy caller wakes no thread. A thread
concludes the last ones.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import TYPE_CHECKING

from . import _driver
from ._driver import relax_capture_mode

if TYPE_CHECKING:
    from ._submitted import SubmittedRun

_SECONDS_BETWEEN_LOOKS = 0.01
_BATCH = 8  # Runs that hold no memory can wait, and several at once cost much less each.


class Unwaited:
    """One scheduler's, oldest first, which is the order in which its stream ends them."""

    def __init__(self) -> None:
        self.runs: deque[SubmittedRun] = deque()
        self.lock = threading.RLock()
        self.is_due = False  # whether the next `submit` should conclude some
        self._is_watched = False
        self._was_used = False  # since the last look

    def add(self, run: SubmittedRun) -> None:
        self.runs.append(run)
        if run.holds_memory or len(self.runs) % _BATCH == 0:
            self.is_due = True
        self._was_used = True
        if not self._is_watched:
            self._is_watched = True
            try:
                threading.Thread(target=self._watch, name="senders-submit", daemon=True).start()
            except RuntimeError:  # Python starts no thread at exit. The work is queued even so.
                self._is_watched = False

    def conclude_those_done(self) -> None:
        """Unless another thread is at it."""
        if self.lock.acquire(False):
            try:
                runs, self.is_due = self.runs, False
                while runs and runs[0].is_ready():
                    runs.popleft().conclude()
            finally:
                self.lock.release()

    def are_all_concluded(self) -> bool:
        """Conclude those that are done, and say whether that was all."""
        with self.lock:  # Another thread may be concluding the last one.
            if self.runs:
                mode = relax_capture_mode()
                try:
                    self.conclude_those_done()
                finally:
                    _driver.api.cuThreadExchangeStreamCaptureMode(mode)
            return not self.runs

    def _watch(self) -> None:
        relax_capture_mode()
        idle_looks = 0
        while idle_looks < 1 / _SECONDS_BETWEEN_LOOKS:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            was_used, self._was_used = self._was_used, False
            self.is_due = True
            if not was_used:
                self.conclude_those_done()
            idle_looks = 0 if was_used or self.runs else idle_looks + 1
        self._is_watched = False
        if self.runs and not self._is_watched:  # One came while this thread was leaving.
            self._is_watched = True
            self._watch()
