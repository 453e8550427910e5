"""`StreamScheduler`: compiled kernels on a CUDA stream."""

from __future__ import annotations

import atexit
import operator
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from senders import CudaError
from senders._internal import (
    AnySender,
    Closing,
    Env,
    Inferred,
    Step,
    after_fork,
    closed_error,
    context_manager,
    shortcuts,
    spell,
    thread_probes,
)

from ..host._internal import ImmediateScheduler
from ..plan._internal import HANDLERS, infer_kernel, is_never_taken
from . import _driver
from ._device import Device, Stream, device_numbered
from ._driver import call
from ._region import StreamRegion
from ._shortcut import Replays, replayed

PER_THREAD_STREAM = 2
_SMALLEST_ADDRESS = 1 << 16


class StreamScheduler(ImmediateScheduler, Closing):
    """Runs functions as CUDA kernels, on a stream of its own or on a borrowed one.

    `stream` is an object with `__cuda_stream__`, such as a CuPy or torch stream, or a raw handle.
    A borrowed stream is never destroyed. `device` is by default the stream's, or the current
    one. A lower `priority` is more urgent, and is for a stream of its own.

    Raises `CudaError`, saying what is missing, where there is no usable GPU.
    """

    _forks = True
    _is_forked = False

    def __init__(self, stream: Any = None, *, device: int | None = None, priority: int = 0) -> None:
        handle = None if stream is None else _handle_of(stream)
        self._priority = operator.index(priority)
        ordinal = None if device is None else operator.index(getattr(device, "id", device))
        if handle is not None and priority:
            raise ValueError(
                "priority is for a scheduler's own stream; a borrowed one keeps its own"
            )
        self._device = _device_of(handle, ordinal)
        self._in_flight: set[StreamRegion] = set()
        self._completing: dict[StreamRegion, int] = {}  # with the thread that is doing so
        self._changed = threading.Condition()
        self._replays = Replays()
        self._give_back: Any = None
        if handle is None:
            with self._device.current():
                handle = self._device.borrow_stream(priority)
            self._give_back = weakref.finalize(
                self, self._device.give_back_stream, handle, priority
            )
        self._stream = Stream(handle, stream)
        _schedulers.add(self)
        shortcuts[:] = [replayed]

    @property
    def stream(self) -> Stream:
        """The stream, which has `__cuda_stream__`, and its handle in `.ptr`."""
        return self._stream

    def lower(
        self, steps: Sequence[Step], values: tuple[Any, ...], env: Env
    ) -> tuple[int, AnySender] | None:
        """Take every coming step that can stay on the stream."""
        if is_never_taken(next(iter(steps)), HANDLERS):
            return None
        self._require_usable()
        return StreamRegion(self, env).lower(steps, values, env)

    def _require_usable(self) -> None:
        if self._is_forked:
            raise _driver.forked_error()
        if self._closed:
            raise closed_error(self)

    def _infer(self, step: Step, before: Inferred, after: Inferred, env: Env) -> Inferred:
        return infer_kernel(self, step, before, after, env)

    @context_manager
    def _delivering(self, region: StreamRegion) -> Iterator[None]:
        """The region counts as work until what follows it has begun."""
        self._completing[region] = threading.get_ident()
        try:
            yield
        finally:
            self._forget(region)

    def _forget(self, region: StreamRegion) -> None:
        with self._changed:
            self._completing.pop(region, None)
            self._in_flight.discard(region)
            self._changed.notify_all()

    def close(self) -> None:
        """Wait for this scheduler's work, then refuse more."""
        me = threading.get_ident()

        def is_others(region: StreamRegion) -> bool:
            """This thread cannot wait for work that it has to complete itself."""
            completer = self._completing.get(region) or (region.waiter and region.waiter.thread)
            return completer != me

        with self._changed:
            self._changed.wait_for(
                lambda: self._is_forked or not any(map(is_others, tuple(self._in_flight)))
            )
            self._closed = True
        self._replays.forget()
        if self._give_back and not self._in_flight:
            self._give_back()

    def __repr__(self) -> str:
        return f"StreamScheduler(device={self._device.ordinal})"


def _handle_of(stream: Any) -> int:
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is not None:
        answer = protocol() if callable(protocol) else protocol
        if not (isinstance(answer, tuple) and len(answer) == 2 and answer[0] == 0):
            raise TypeError(f"__cuda_stream__ must give (0, handle), not {answer!r}")
        handle = answer[1]
    elif type(stream).__name__ in ("CUstream", "cudaStream_t"):
        handle = int(stream)
    else:
        handle = getattr(stream, "cuda_stream", stream)  # torch, before it had the protocol
    if not isinstance(handle, int) or isinstance(handle, bool):
        raise TypeError(
            "StreamScheduler(stream) needs an object with __cuda_stream__, such as a CuPy or torch "
            f"stream, or a handle as an int, not {spell(stream)}"
        )
    if handle == PER_THREAD_STREAM:
        raise ValueError(
            "the per-thread default stream cannot be borrowed: work moves among threads"
        )
    if handle not in (0, 1) and not _SMALLEST_ADDRESS <= handle < 2**64:
        raise ValueError(
            f"{handle} is no stream's handle; for a GPU, write StreamScheduler(device={handle})"
        )
    return handle


def _device_of(handle: int | None, ordinal: int | None) -> Device:
    _driver.load()
    if handle in (None, 0, 1):
        return device_numbered(ordinal)
    context = call("cuStreamGetCtx", handle)
    call("cuCtxPushCurrent", context)
    try:
        device = device_numbered(None)
    finally:
        _driver.api.cuCtxPopCurrent()
    if ordinal not in (None, device.ordinal):
        raise ValueError(f"the stream is on GPU {device.ordinal}, not on GPU {ordinal}")
    if int(context) != int(device.context):
        raise CudaError("the stream is not of its GPU's primary context, which CuPy and torch use")
    return device


_schedulers: weakref.WeakSet[StreamScheduler] = weakref.WeakSet()


@atexit.register
def _stop_loops() -> None:
    """Freeing memory at exit waits for the GPU, which an endless loop would never allow."""
    for scheduler in list(_schedulers):
        for region in () if scheduler._is_forked else tuple(scheduler._in_flight):
            region.request_stop()


def _reset_in_child() -> None:
    for scheduler in _schedulers:
        scheduler._is_forked, scheduler._changed = True, threading.Condition()
    thread_probes.clear()
    shortcuts.clear()


after_fork(_reset_in_child)
