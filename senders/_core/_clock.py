"""One thread that serves every timer and timeout."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable

from ._forking import after_fork
from ._queued import Job


class _Clock:
    """Calls each job at its time, from a thread that lives only while there are jobs."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._times: list[tuple[float, int]] = []  # a heap
        self._jobs: dict[int, Job] = {}
        self._numbers = itertools.count()
        self._is_running = False

    def call_after(self, seconds: float, job: Job) -> Callable[[], bool]:
        """Returns a function that cancels the job, and says whether that was in time."""
        with self._changed:
            if not self._is_running:
                threading.Thread(target=self._run, name="senders-clock", daemon=True).start()
                self._is_running = True
            number = next(self._numbers)
            self._jobs[number] = job
            heapq.heappush(self._times, (time.monotonic() + seconds, number))
            self._changed.notify()
        return lambda: self._cancel(number)

    def _cancel(self, number: int) -> bool:
        with self._changed:
            was_due = self._jobs.pop(number, None) is not None
            if len(self._times) > 2 * len(self._jobs):
                self._times = sorted(it for it in self._times if it[1] in self._jobs)
            self._changed.notify()
            return was_due

    def _run(self) -> None:
        while job := self._next_due():
            job()
            del job

    def _next_due(self) -> Job | None:
        with self._changed:
            while self._jobs:
                due, _ = self._times[0]
                if (left := due - time.monotonic()) > 0:
                    self._changed.wait(min(left, threading.TIMEOUT_MAX))
                elif job := self._jobs.pop(heapq.heappop(self._times)[1], None):
                    return job
            self._is_running = False
            return None


clock = _Clock()
after_fork(clock.reset)
