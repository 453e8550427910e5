"""New device arrays, from the library of the arrays that they are made from."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from senders._internal import Library, context_manager

from ..plan._internal import Buffer
from . import _driver
from ._device import Device, Stream, torch_stream


def allocate_bytes(device: Device, size: int, library: Library) -> tuple[Any, int]:
    if library == "torch" and (torch := sys.modules["torch"]).cuda.is_initialized():
        tensor = torch.empty(size, dtype=torch.uint8, device=device.ordinal)
        return tensor, tensor.data_ptr()
    memory = _driver.cupy.cuda.alloc(size)
    return memory, memory.ptr


def allocate(device: Device, buffer: Buffer, escapes: bool) -> tuple[Any, int]:
    if not escapes:
        return allocate_bytes(device, buffer.nbytes, buffer.library)
    if buffer.library == "torch" and buffer.device is not None:
        torch = sys.modules["torch"]
        tensor = torch.empty(
            buffer.shape, dtype=getattr(torch, buffer.dtype.name), device=device.ordinal
        )
        return tensor, tensor.data_ptr()
    array = _driver.cupy.ndarray(buffer.shape, buffer.dtype)
    return array, array.data.ptr


@context_manager
def made_current(device: Device, stream: int) -> Iterator[None]:
    """Within it, CuPy and torch queue their work on `stream`."""
    with ExitStack() as stack:
        stack.enter_context(_driver.cupy.cuda.Stream.from_external(Stream(stream)))
        torch = sys.modules.get("torch")
        if torch is not None and (
            torch_stream(torch, device.ordinal) is not None or torch.cuda.is_available()
        ):
            theirs = (
                torch.cuda.ExternalStream(stream, device.ordinal)
                if stream
                else torch.cuda.default_stream(device.ordinal)
            )
            stack.enter_context(torch.cuda.stream(theirs))
        yield
