"""Shared schedulers: the best one here, and the one that fits given arrays."""

import functools
import sys
import threading
from typing import Any

from senders import CudaError, Scheduler
from senders._internal import after_fork, view_of

from .cuda._internal import PER_THREAD_STREAM, StreamScheduler, device_numbered, torch_stream
from .native._internal import NativeScheduler


class _Shared:
    def close(self) -> None:
        """It is shared, so it stays open."""

    def __reduce__(self) -> tuple[Any, ...]:
        return default_scheduler, ()


class SharedStream(_Shared, StreamScheduler):
    pass


class SharedNative(_Shared, NativeScheduler):
    pass


_lock = threading.RLock()


@functools.cache
def _native() -> NativeScheduler:
    return SharedNative()


@functools.cache
def _best() -> StreamScheduler | NativeScheduler:
    try:
        return SharedStream()
    except CudaError:
        return _native()


def default_scheduler() -> StreamScheduler | NativeScheduler:
    """A shared `StreamScheduler` where there is a usable GPU, else a shared `NativeScheduler`.

    Closing it does nothing. To learn why no GPU is used, call `StreamScheduler()`.
    """
    with _lock:
        return _best()


def scheduler_for(*arrays: Any) -> Scheduler:
    """A scheduler on the caller's current stream for device arrays, else the shared native one.

    The stream is torch's if the first device array is a tensor, and otherwise CuPy's.
    """
    views = [view for it in arrays if (view := view_of(it)) is not None and view.device is not None]
    if not views:
        with _lock:
            return _native()
    if len(devices := sorted({view.device or 0 for view in views})) > 1:
        raise ValueError(f"the arrays are on several GPUs, {devices}; copy them to one")
    device = device_numbered(devices[0])
    stream = device.current_streams()[0]
    if views[0].library == "torch":
        return _borrowing(device.ordinal, torch_stream(sys.modules["torch"], device.ordinal), None)
    if stream.ptr == PER_THREAD_STREAM:  # It cannot be borrowed, but work is ordered with it.
        return _borrowing(device.ordinal, None, None)
    return _borrowing(device.ordinal, stream.ptr, _Identity(stream._owner))


class _Identity:
    """Tells apart two streams that have had the same handle."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.owner is self.owner

    def __hash__(self) -> int:
        return id(self.owner)


# The same scheduler for the same stream lets a library's steps join its caller's region.
@functools.lru_cache(maxsize=64)
def _borrowing(ordinal: int, handle: int | None, identity: _Identity | None) -> StreamScheduler:
    return SharedStream(identity.owner if identity else handle, device=ordinal)


def _reset_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _best.cache_clear()


after_fork(_reset_in_child)
