"""Threads that run jobs from one queue."""

import os
import threading
import time
import weakref
from queue import SimpleQueue
from typing import Any

from senders._internal import Job, after_fork, as_count, report_undeliverable


def thread_count(threads: Any, scheduler: str) -> int:
    if threads is None:
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    if (count := as_count(threads, f"{scheduler}: threads")) == 0:
        raise ValueError(f"{scheduler}: threads must be at least 1")
    return count


class Workers:
    """A pool that starts threads on demand. They end when it is closed or its owner is freed.

    Unlike an executor, it still accepts jobs from its own jobs while it is closing.
    """

    def __init__(self, owner: object, limit: int) -> None:
        self.limit = limit
        self._name = type(owner).__name__
        self._closing = False
        self._forget_threads()
        _all_workers.add(self)
        weakref.finalize(owner, self._dismiss).atexit = False

    def _forget_threads(self) -> None:
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._lock = threading.RLock()  # The owner may be collected while this is held.
        self._threads: list[threading.Thread] = []
        self._unfinished = 0
        self._guests: list[int] = []  # other threads that are doing a job in a worker's place

    def owns(self, thread: int) -> bool:
        return any(worker.ident == thread for worker in self._threads)

    def post(self, job: Job) -> bool:
        """Queue `job`. Returns False if the pool has closed."""
        with self._lock:
            if self._closing and not self._unfinished:
                return False
            if len(self._threads) < min(self._unfinished + 1, self.limit):
                name = f"{self._name}-{len(self._threads)}"
                thread = threading.Thread(target=self._serve, name=name, daemon=True)
                thread.start()
                self._threads.append(thread)
            self._unfinished += 1
            self._jobs.put(job)
            return True

    def admit_guest(self) -> bool:
        """Let the calling thread run a job itself, as a "guest", if a worker is free to run it.

        A pool of one thread admits no guest. Its jobs must never overlap, and only running them all
        on that thread ensures it.
        """
        with self._lock:
            if self._closing or self.limit == 1 or self._unfinished >= self.limit:
                return False
            self._unfinished += 1
            self._guests.append(threading.get_ident())
            return True

    def dismiss_guest(self) -> None:
        self._guests.remove(threading.get_ident())
        self._end_job()

    def _end_job(self) -> None:
        with self._lock:
            self._unfinished -= 1
            if self._closing:
                self._dismiss()

    def spare(self) -> int:
        """How many threads could take a job now. The caller counts as one busy thread."""
        return max(0, self.limit - max(self._unfinished, 1))

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None:
            try:
                job()
            except BaseException as error:
                report_undeliverable(error, f"a job on {self._name}")
            del job  # An idle thread must not keep the last job's arrays alive.
            self._end_job()

    def _dismiss(self) -> None:
        with self._lock:
            self._closing = True
            if not self._unfinished:
                for _ in self._threads:
                    self._jobs.put(None)

    def close(self) -> None:
        self._dismiss()
        me = threading.get_ident()
        if not self.owns(me) and me not in self._guests:  # A job cannot wait for itself.
            while self._guests:
                time.sleep(0.001)
            for thread in self._threads:
                thread.join()


_all_workers: weakref.WeakSet[Workers] = weakref.WeakSet()


def _reset_in_child() -> None:
    for workers in _all_workers:
        workers._forget_threads()


after_fork(_reset_in_child)
