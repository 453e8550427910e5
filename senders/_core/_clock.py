"""One thread that serves every timer and timeout."""

import heapq
import itertools
import math
import threading
import time

from ._forking import after_fork
from ._queued import Job

# After a timeout is set, the thread stays for this many seconds. Starting or waking a thread costs
# more than a short run does.
_LINGER = 1.0


class _Clock:
    """Calls each job at its time, from a thread that ends soon after the last job."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._times: list[tuple[float, int]] = []  # a heap
        self._jobs: dict[int, Job] = {}
        self._numbers = itertools.count()
        self._wakes_at: float | None = None  # None while there is no thread
        self._stays_until = 0.0

    def call_after(self, seconds: float, job: Job, *, is_timeout: bool = False) -> int:
        """Call `job` after a delay. Returns a number to pass to `cancel`."""
        with self._lock:
            now = time.monotonic()
            if is_timeout:
                self._stays_until = now + _LINGER
            if self._wakes_at is None:
                threading.Thread(target=self._run, name="senders-clock", daemon=True).start()
                self._wakes_at = now
            number = next(self._numbers)
            self._jobs[number] = job
            heapq.heappush(self._times, (now + seconds, number))
            if now + seconds < self._wakes_at:
                self._changed.notify()
        return number

    def cancel(self, number: int) -> bool:
        """Cancel a job. Returns False if it is too late."""
        with self._lock:
            was_due = self._jobs.pop(number, None) is not None
            if not self._jobs:
                self._times.clear()
                if time.monotonic() > self._stays_until:
                    self._changed.notify()
            elif len(self._times) > 2 * len(self._jobs):
                self._times = sorted(it for it in self._times if it[1] in self._jobs)
            return was_due

    def _run(self) -> None:
        while job := self._next_due():
            job()
            del job

    def _next_due(self) -> Job | None:
        with self._lock:
            while (now := time.monotonic()) < self._stays_until or self._jobs:
                due = self._times[0][0] if self._times else math.inf
                if due > now:
                    self._wakes_at = min(due, now + _LINGER)
                    self._changed.wait(self._wakes_at - now)
                elif job := self._jobs.pop(heapq.heappop(self._times)[1], None):
                    return job
            self._wakes_at = None
            return None


clock = _Clock()
after_fork(clock.reset)
