"""`RunLoop`: a queue of jobs, run by whichever thread the user chooses."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from .._core import Closing, Job, QueueScheduler, Waiter, closed_error

# Poll this long before sleeping. A sleeping thread wakes about 0.1 ms late, which slows short work.
SPIN_SECONDS = 0.004
_LONGEST_NAP = 0.001


def _nothing() -> None:
    pass


def _nap(spin_until: float) -> float:
    """How long to sleep between polls: zero at first, then a fraction of the time waited."""
    return min(max((time.perf_counter() - spin_until) / 16, 0), _LONGEST_NAP)


def nap_until(is_ready: Callable[[], bool]) -> None:
    spin_until = time.perf_counter() + SPIN_SECONDS
    while not is_ready():
        if time.perf_counter() > spin_until:
            time.sleep(_nap(spin_until))


class RunLoop(QueueScheduler, Closing):
    """A scheduler that queues work, and runs it as plain Python on the thread that calls `run()`.

    Use it to run work on a thread that you own. Leaving a `with` block closes it. `sync_wait` runs
    a loop like this on the waiting thread.

    >>> from senders import schedule, then, to_future
    >>> with RunLoop() as loop:
    ...     future = to_future(schedule(loop) | then(lambda: "done"))
    >>> future.result()
    ('done',)
    """

    _spin_until = 0.0
    _thread: int | None = None
    _finishing = False
    _closed = False

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._watches: list[tuple[Callable[[], bool], Job]] = []
        self._intake = threading.Lock()
        self._running = threading.Lock()

    def run(self) -> None:
        """Run work on this thread, until `finish()` has been called and the queue is empty."""
        if self._thread == threading.get_ident():
            raise RuntimeError("RunLoop.run() was called from work that the same loop is running")
        with self._running:
            self._thread = threading.get_ident()
            try:
                while not (self._finishing and self._close_if_idle()):
                    self._next_job()()
            finally:
                self._thread = None

    def finish(self) -> None:
        """Tell `run()` to return once the queue is empty. Any thread may call this."""
        self._finishing = True
        if self._thread is not None:  # Otherwise `run` has yet to look at the flag.
            self._jobs.put(_nothing)

    def close(self) -> None:
        """Call `finish()`, and wait for the queued work.

        If no thread is running the loop, this thread runs the remaining work.
        """
        self.finish()
        if self._thread != threading.get_ident():
            self.run()

    def _close_if_idle(self) -> bool:
        with self._intake:
            self._closed = self._closed or (self._jobs.empty() and not self._watches)
            return self._closed

    def _offer(self, job: Job) -> bool:
        with self._intake:
            if not self._closed:
                self._jobs.put(job)
            return not self._closed

    def _post(self, job: Job) -> None:
        if not self._offer(job):
            raise closed_error(self)

    def _owns(self, waiter: Waiter) -> bool:
        return waiter.thread == self._thread

    def _watch(self, is_ready: Callable[[], bool], job: Job) -> bool:
        """Run `job` once `is_ready()`, which is polled between jobs. False if closed."""

        def begin() -> None:
            self._watches.append((is_ready, job))
            self._spin_until = time.perf_counter() + SPIN_SECONDS

        return self._offer(begin)

    def _next_job(self) -> Job:
        while self._watches:
            for position, (is_ready, job) in enumerate(self._watches):
                if is_ready():
                    del self._watches[position]
                    return job
            if not self._jobs.empty():
                break
            if nap := _nap(self._spin_until):
                # Not `get(timeout=nap)`: before Python 3.13, a very short one can block for ever.
                time.sleep(nap)
        return self._jobs.get()

    def __repr__(self) -> str:
        return "RunLoop()"
