"""CuPy's arrays, memory and streams."""

import math
import sys
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

from ._adapter import Allocator, DeviceAdapter, Locator
from ._view import DType, View


class _CuPy(DeviceAdapter):
    """CuPy has no `hand_back`: its pool does not say on which stream it will reuse memory."""

    name, class_name = "cupy", "ndarray"

    def describe(self, array: Any) -> View:
        data = array.data
        return View(array, self, array.dtype, array.shape, array.strides, data.ptr, data.device_id)

    def locator(self, view: View) -> Locator:
        guards = ("{0}.dtype == {1}", view.dtype), ("{0}.data.device_id == {1}", view.device)
        return Locator(guards, "{0}.data.ptr", "{0}.shape", "{0}.strides")

    def gpu_of(self, array: Any) -> int | None:
        return array.data.device_id  # type: ignore[no-any-return]

    def finished_copy(self, array: Any) -> Any:
        with array.device:
            copy = array.copy()
            self.current_stream(array.device.id).synchronize()
        return copy

    def array_allocator(self, dtype: DType, gpu: int) -> Allocator:
        new = self.array_type

        def allocate(shape: tuple[int, ...]) -> tuple[Any, int]:
            array = new(shape, dtype)
            return array, array.data.ptr

        return allocate

    def array_at(self, address: int, shape: tuple[int, ...], dtype: DType, gpu: int) -> Any:
        """Wrap existing memory as an array in C order. The caller must keep the memory alive."""
        cuda, size = sys.modules["cupy"].cuda, math.prod(shape) * dtype.itemsize
        memory = cuda.UnownedMemory(address, size, None, gpu)
        return self.array_type(shape, dtype, cuda.MemoryPointer(memory, 0))

    def byte_allocator(self, gpu: int) -> Allocator:
        new = sys.modules["cupy"].cuda.alloc

        def allocate(size: int) -> tuple[Any, int]:
            memory = new(size)
            return memory, memory.ptr

        return allocate

    def current_stream(self, gpu: int) -> Any:
        """The stream object, not its handle: CuPy destroys a stream that nothing refers to."""
        find = vars(self)["current_stream"] = sys.modules["cupy"].cuda.get_current_stream
        return find(gpu)  # Later calls go straight to CuPy.

    def using_stream(self, gpu: int, stream: int) -> AbstractContextManager[Any]:
        handle = SimpleNamespace(__cuda_stream__=lambda: (0, stream))
        return sys.modules["cupy"].cuda.Stream.from_external(handle)  # type: ignore[no-any-return]


CUPY = _CuPy()
