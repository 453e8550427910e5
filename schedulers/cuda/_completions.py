"""Waiting for streams. No Python runs in a CUDA callback, where it could deadlock on the GIL."""

import threading
from collections.abc import Callable

from senders._internal import Job, RunLoop, Waiter, after_fork

from ..host._internal import Workers
from ._driver import relax_capture_mode

_MOST_THREADS = 32


class _Watcher:
    """One thread polls CUDA events. Workers run the jobs, which call user code and may block."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._loop: RunLoop | None = None
        self._lock = threading.Lock()
        self._workers = Workers(self, _MOST_THREADS)

    def watch(self, is_ready: Callable[[], bool], job: Job) -> None:
        with self._lock:
            if self._loop is None:
                loop = RunLoop()
                threading.Thread(
                    target=_poll, args=(loop,), name="senders-cuda", daemon=True
                ).start()
                self._loop = loop
        self._loop._watch(is_ready, lambda: self._workers.post(job))


def _poll(loop: RunLoop) -> None:
    relax_capture_mode()
    loop.run()


_watcher = _Watcher()
after_fork(_watcher.reset)


def when_ready(waiter: Waiter | None, is_ready: Callable[[], bool], job: Job) -> None:
    """Run `job` once `is_ready()`. If a thread is blocked on this work, that thread runs it."""
    if waiter is None:
        _watcher.watch(is_ready, job)
        return

    def run_or_hand_over() -> None:  # The consumer of a `split` may leave before its work ends.
        if waiter.has_left:
            _watcher.watch(is_ready, job)
        else:
            job()

    if not waiter.loop._watch(lambda: waiter.has_left or is_ready(), run_or_hand_over):
        _watcher.watch(is_ready, job)
