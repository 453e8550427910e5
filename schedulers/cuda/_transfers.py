"""Copies between host and device. They go through pinned memory, which is six times as fast."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from senders._internal import Claims, current_streams

from . import _driver
from ._driver import call

if TYPE_CHECKING:
    from ._device import Device

SMALL = 1 << 20  # bytes; a copy up to this size is queued on the stream, and nobody waits
_CHUNK = 4 << 20
# One thread fills pinned memory far more slowly than the bus empties it.
_THREADS = min(8, os.cpu_count() or 1)
_BLOCKING_NO_TIMING = 3


def pinned(size: int) -> Any:
    return _driver.cupy.cuda.alloc_pinned_memory(size)


def upload(device: Device, target: int, source: int, size: int, stream: int) -> Any:
    """Copy from host to device, in stream order.

    The source is read before this returns. Keep the returned object until the copy is done.
    """
    if size <= SMALL:
        staging = pinned(size)
        ctypes.memmove(staging.ptr, source, size)
        call("cuMemcpyHtoDAsync", target, staging.ptr, size, stream)
        return staging

    def move(offset: int, length: int, staging: int, own: int, wait: Callable[[], None]) -> None:
        ctypes.memmove(staging, source + offset, length)
        call("cuMemcpyHtoDAsync", target + offset, staging, length, own)
        wait()

    # The target comes from the pool of one of these streams, which may still be using it.
    for theirs in current_streams(device.ordinal)[0]:
        call("cuStreamSynchronize", theirs)
    _in_chunks(device, size, move)
    return None


class Download:
    """A copy to the host. A small one is queued at once; a large one waits for `into`."""

    def __init__(self, source: int, size: int, stream: int) -> None:
        self._source, self.size = source, size
        self._staging = pinned(size) if 0 < size <= SMALL else None
        if self._staging is not None:
            call("cuMemcpyDtoHAsync", self._staging.ptr, source, size, stream)

    def into(self, target: int, device: Device, size: int | None = None) -> None:
        """Finish the copy, or its first `size` bytes, into the address `target`.

        The stream must have finished the work that was queued when this object was made.
        """
        size = self.size if size is None else size
        if self._staging is not None:
            ctypes.memmove(target, self._staging.ptr, size)
        elif size:

            def move(
                offset: int, length: int, staging: int, own: int, wait: Callable[[], None]
            ) -> None:
                call("cuMemcpyDtoHAsync", staging, self._source + offset, length, own)
                wait()
                ctypes.memmove(target + offset, staging, length)

            _in_chunks(device, size, move)


def _in_chunks(
    device: Device, size: int, move: Callable[[int, int, int, int, Callable[[], None]], None]
) -> None:
    """Call `move` for each chunk, on several threads.

    Each thread has a stream of its own, since the run's stream may be busy with other runs.
    """
    unclaimed = Claims(range(0, size, _CHUNK))
    errors: list[Exception] = []

    def work() -> None:
        was_pushed, event, stream = False, None, 0
        try:
            was_pushed = device.context.enter()
            stream = device.context.borrow_stream(0)
            staging, event = pinned(_CHUNK), call("cuEventCreate", _BLOCKING_NO_TIMING)

            def wait() -> None:
                call("cuEventRecord", event, stream)
                call("cuEventSynchronize", event)

            for offset in unclaimed:
                move(offset, min(_CHUNK, size - offset), staging.ptr, stream, wait)
        except Exception as error:
            errors.append(error)
            if stream:
                _driver.api.cuStreamSynchronize(stream)  # The staging memory is about to be reused.
        finally:
            if event is not None:
                _driver.api.cuEventDestroy(event)
            if stream:
                device.context.give_back_stream(stream, 0)
            if was_pushed:
                device.context.leave()

    helpers = [
        threading.Thread(target=work, daemon=True) for _ in range(min(_THREADS, size // _CHUNK) - 1)
    ]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]
