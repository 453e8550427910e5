"""The memory and the event through which a run launches kernels and hears from them."""

import ctypes
from collections.abc import Hashable
from typing import Any

import numpy as np

from senders import CudaError

from ..plan._internal import MAILBOX_BYTES, STATUS_BYTES
from . import _driver
from ._driver import call

RESULT_BYTES = 1024  # after the mailbox, for numbers that a kernel sends straight to the host
_ARGUMENT_BYTES = 32 << 10
_NO_TIMING, _MAPPED_PORTABLE = 2, 3


def bytes_at(address: int, size: int) -> np.ndarray[Any, Any]:
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)


class RunState:
    """One run has it at a time. It is made once, and reused."""

    def __init__(self) -> None:
        self.status = self._mailbox_address = self.event = None
        try:
            self.status = int(call("cuMemAlloc", STATUS_BYTES))
            self._mailbox_address = int(
                call("cuMemHostAlloc", MAILBOX_BYTES + RESULT_BYTES, _MAPPED_PORTABLE)
            )
            self.mailbox_on_device = int(
                call("cuMemHostGetDevicePointer", self._mailbox_address, 0)
            )
            self.event = call("cuEventCreate", _NO_TIMING)
        except CudaError:
            if self.status:
                _driver.api.cuMemFree(self.status)
            if self._mailbox_address:
                _driver.api.cuMemFreeHost(self._mailbox_address)
            raise
        self._mailbox = bytes_at(self._mailbox_address, MAILBOX_BYTES + RESULT_BYTES)
        self.mailbox = self._mailbox.data
        self.is_clean = False
        self.graphs: dict[Hashable, Any] = {}  # that recent runs built, by their contents
        self._arguments = ctypes.create_string_buffer(_ARGUMENT_BYTES)
        self._pointers = (ctypes.c_void_p * 1)(ctypes.addressof(self._arguments))
        self._parameters = ctypes.addressof(self._pointers)

    def forget_messages(self) -> None:
        self._mailbox.fill(0)

    def clean(self, stream: int) -> None:
        self.forget_messages()
        call("cuMemsetD8Async", self.status, 0, STATUS_BYTES, stream)
        self.is_clean = True

    def parameters(self, program: bytes) -> int:
        """`program` as a launch's `kernelParams`. The driver copies it during the call."""
        self._arguments.raw = program
        return self._parameters
