"""The shared schedulers that `default_scheduler` and `scheduler_for` return."""

import functools
import threading
from typing import Any

from senders import CudaError, Scheduler
from senders._internal import CUPY, TORCH, after_fork, gpus_in_use, home_of

from .cuda._internal import PER_THREAD_STREAM, StreamScheduler, device_numbered
from .native._internal import NativeScheduler


class _Shared:
    def close(self) -> None:
        """Do nothing, because this scheduler is shared and must stay open."""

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


_best: list[StreamScheduler | NativeScheduler] = []


def _find_best() -> StreamScheduler | NativeScheduler:
    try:
        return SharedStream()
    except CudaError:
        return _native()


def default_scheduler() -> StreamScheduler | NativeScheduler:
    """Return a scheduler that compiles for the GPU if one is usable, and else for the CPU.

    It is a `StreamScheduler` or a `NativeScheduler` that the whole process shares, so closing it
    does nothing. To learn why no GPU is used, call `StreamScheduler()` and read its error.
    """
    if not _best:
        with _lock:
            _best.extend(() if _best else [_find_best()])
    return _best[0]


def scheduler_for(*arrays: Any) -> Scheduler:
    """Return a scheduler that runs where the given arrays are.

    For arrays on a GPU, it uses the caller's current stream. That is torch's stream if the first
    such array is a tensor, and CuPy's otherwise. If no array is on a GPU, it is the shared
    `NativeScheduler`. You need not close it.

    Args:
        *arrays: The arrays that the work will use.

    Raises:
        ValueError: If the arrays are on different GPUs.
    """
    library = gpu = None
    for array in arrays:
        its_library, its_gpu = home_of(array)
        if gpu is None:
            library, gpu = its_library, its_gpu
        elif its_gpu is not None and its_gpu != gpu:
            gpus = sorted({it for _, it in map(home_of, arrays) if it is not None})
            raise ValueError(f"the arrays are on several GPUs, {gpus}; copy them to one")
    if gpu is None:
        with _lock:
            return _native()
    if library is TORCH:
        return scheduler_for_torch(gpu)
    if gpu not in gpus_in_use:
        device_numbered(gpu)  # imports CuPy
    stream = CUPY.current_stream(gpu)
    # The per-thread stream cannot be borrowed, so use another stream that is ordered with it.
    if stream.ptr == PER_THREAD_STREAM:
        return _borrowing(gpu, None, None)
    return _borrowing(gpu, stream.ptr, _Identity(stream) if stream.ptr else None)


def scheduler_for_torch(gpu: int) -> StreamScheduler:
    return _borrowing(gpu, TORCH.current_stream(gpu), None)


class _Identity:
    """Tells apart two streams that have had the same handle."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.owner is self.owner

    def __hash__(self) -> int:
        return id(self.owner)


# A stream keeps the same scheduler, so that a library's steps can share a plan with its caller's.
@functools.lru_cache(maxsize=64)
def _borrowing(ordinal: int, handle: int | None, identity: _Identity | None) -> StreamScheduler:
    return SharedStream(identity.owner if identity else handle, device=ordinal)


def _reset_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _best.clear()
    _borrowing.cache_clear()


after_fork(_reset_in_child)
