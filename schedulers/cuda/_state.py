"""The memory and the event with which a run launches kernels and gets their reports."""

import ctypes
from typing import Any

import numpy as np

from senders import CudaError

from ..plan._internal import MAILBOX_BYTES, MAX_ARGUMENT_BYTES, STATUS_BYTES, Tally
from . import _driver
from ._driver import call

RESULT_BYTES = 1024  # after the mailbox, for numbers that a kernel sends straight to the host
WORKSPACE_BYTES = 16 << 10  # after the status; the scratch of a scan of millions of rows fits
_STATUS_ROOM = 512
_HOST_ROOM = 18 << 10
# States are made this many at a time. A caller that runs ahead of the GPU needs many, and pinning
# memory is slow.
_AT_ONCE = 16
_MAPPED_PORTABLE = 3
NO_TIMING = 2


def bytes_at(address: int, size: int) -> np.ndarray[Any, Any]:
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)


class Parameters:
    """A launch's `kernelParams`. The driver copies the program during the call."""

    def __init__(self, size: int) -> None:
        self.program = ctypes.create_string_buffer(size)
        self._pointers = (ctypes.c_void_p * 1)(ctypes.addressof(self.program))
        self.address = ctypes.addressof(self._pointers)


class RunState:
    """A status word, a workspace, a mailbox and an event. Runs reuse it, one at a time."""

    def __init__(self, on_device: int, on_host: int) -> None:
        self.status, self.workspace = on_device, on_device + _STATUS_ROOM
        # With unified addressing, mapped memory has one address for the host and the GPU.
        self.mailbox_address, self.results = on_host, on_host + MAILBOX_BYTES
        self._mailbox = bytes_at(on_host, MAILBOX_BYTES)
        self.mailbox = self._mailbox.data
        self.parameters = Parameters(MAX_ARGUMENT_BYTES)
        self.event: Any = None  # These two are made for its first run.
        self.emitter: Any = None
        self.tally = Tally()
        self.is_clean = False

    def forget_messages(self) -> None:
        self._mailbox.fill(0)

    def clean(self, stream: int) -> None:
        self.forget_messages()
        call("cuMemsetD8Async", self.status, 0, STATUS_BYTES, stream)
        self.is_clean = True


def new_states() -> list[RunState]:
    room = _STATUS_ROOM + WORKSPACE_BYTES
    on_device = int(call("cuMemAlloc", _AT_ONCE * room))
    try:
        on_host = int(call("cuMemHostAlloc", _AT_ONCE * _HOST_ROOM, _MAPPED_PORTABLE))
    except CudaError:
        _driver.api.cuMemFree(on_device)
        raise
    return [RunState(on_device + k * room, on_host + k * _HOST_ROOM) for k in range(_AT_ONCE)]
