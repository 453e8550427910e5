"""Concludes the runs that nobody waits for: warns of their errors, and frees what they hold.

Each `submit` concludes the earlier runs that are done, so no thread need wake while the caller is
busy. A background thread concludes the last runs.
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
# Runs that hold no memory are concluded this many at a time, which costs much less for each.
_BATCH = 8


class Unwaited:
    """One scheduler's unwaited runs, oldest first, which is the order in which they end."""

    def __init__(self) -> None:
        self.runs: deque[SubmittedRun] = deque()
        self.lock = threading.RLock()
        self.is_due = False  # whether the next `submit` should conclude some
        self._is_watched = False
        self._was_used = False  # whether a run was added since the thread last checked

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
        """Conclude the runs that are done, unless another thread is already doing so."""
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
        if self.runs and not self._is_watched:  # A run was added while this thread was ending.
            self._is_watched = True
            self._watch()
