"""Keeps nested operations, each of which starts or completes the next, from using up the stack."""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ._context import SavedContext

_MAX_DEPTH = 6


class _State(threading.local):
    depth = 0
    put_off: deque[Callable[[], object]] | None = None


_state = _State()


def bounce(job: Callable[[], object]) -> None:
    """Run `job` on this thread: now, or if the stack is deep, once it has unwound a little."""
    if _state.put_off is not None:
        _state.put_off.append(partial(SavedContext().run, job))
        return
    jobs = deque([job])
    _state.depth += 1
    _state.put_off = jobs if _state.depth == _MAX_DEPTH else None
    try:
        while jobs:
            jobs.popleft()()
    finally:
        _state.depth -= 1
        _state.put_off = None


def run_blocking(job: Callable[..., object], *args: Any) -> None:
    """Run a `job` that may block. Jobs inside it cannot be deferred to an outer `bounce`."""
    if not _state.depth:
        job(*args)
        return
    outer = _state.depth, _state.put_off
    _state.depth, _state.put_off = 0, None
    try:
        job(*args)
    finally:
        _state.depth, _state.put_off = outer
