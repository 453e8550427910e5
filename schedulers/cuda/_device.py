"""One GPU: its context, its loaded kernels, and the things that runs borrow and give back."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from typing import Any

from senders import CudaError
from senders._internal import Query, context_manager, thread_probes

from ..plan._internal import Kernel, cuda_source
from . import _driver
from ._driver import call
from ._nvrtc import compiled, compiles_for
from ._ranges import ranges
from ._state import RunState

_NON_BLOCKING = 1


class Stream:
    """A stream's handle, which CuPy, torch and `cuda.core` accept through `__cuda_stream__`."""

    __slots__ = ("_owner", "ptr")

    def __init__(self, ptr: int, owner: Any = None) -> None:
        self.ptr = ptr
        self._owner = owner  # keeps a borrowed stream alive

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr

    def __int__(self) -> int:
        return self.ptr

    def __eq__(self, other: object) -> bool:
        protocol = getattr(other, "__cuda_stream__", None)
        return protocol is not None and protocol()[1] == self.ptr

    def __hash__(self) -> int:
        return hash(self.ptr)

    def __repr__(self) -> str:
        return f"<CUDA stream {self.ptr:#x}>"


class Device:
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        ranges.look_for_nvtx()
        handle = call("cuDeviceGet", ordinal)
        attributes = _driver.api.CUdevice_attribute
        major = call(
            "cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle
        )
        minor = call(
            "cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle
        )
        self.arch = f"sm_{major}{minor}"
        self.overlaps_launches = major >= 9
        self.name = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode()
        if major < 7:
            raise CudaError(f"{self.name} is {self.arch}, and the kernels need sm_70 or later")
        if not compiles_for(10 * major + minor):
            raise CudaError(
                f"the installed NVRTC cannot compile for {self.name} ({self.arch}); an old GPU "
                'needs pip install "senders[cu12]", and a new one the newest "senders[cu13]"'
            )
        self.context = call("cuDevicePrimaryCtxRetain", handle)
        self._context_address = int(self.context)
        self._functions: dict[str, tuple[Any, ...]] = {}
        self._loading = threading.Lock()
        self._spare_states: list[RunState] = []
        self._spare_streams: dict[int, list[int]] = {}  # by priority
        self.get_starting_streams: Query[tuple[Stream, ...]] = Query("get_starting_streams", ())
        thread_probes[self.get_starting_streams] = self.current_streams

    def enter(self) -> bool:
        """Make the context current. Pass the answer to `leave`."""
        if int(call("cuCtxGetCurrent")) == self._context_address:
            return False
        call("cuCtxPushCurrent", self.context)
        return True

    def leave(self, was_pushed: bool) -> None:
        if was_pushed:
            _driver.api.cuCtxPopCurrent()

    @context_manager
    def current(self) -> Iterator[None]:
        was_pushed = self.enter()
        try:
            yield
        finally:
            self.leave(was_pushed)

    def current_handles(self) -> tuple[int, ...]:
        """This thread's current CuPy stream, and its current torch stream if that is another."""
        in_cupy = _driver.cupy.cuda.get_current_stream(self.ordinal).ptr
        torch = sys.modules.get("torch")
        in_torch = None if torch is None else torch_stream(torch, self.ordinal)
        return (in_cupy,) if in_torch is None or in_torch == in_cupy else (in_cupy, in_torch)

    def current_streams(self) -> tuple[Stream, ...]:
        """The same, kept alive."""
        owner = _driver.cupy.cuda.get_current_stream(self.ordinal)
        return tuple([Stream(handle, owner) for handle in self.current_handles()])

    def functions(self, kernel: Kernel) -> tuple[Any, ...]:
        """The kernel's entries, compiled and loaded."""
        if self not in kernel.loaded:
            kernel.loaded[self] = self.load(cuda_source(kernel), kernel.family.cuda_entries)
        functions: tuple[Any, ...] = kernel.loaded[self]
        return functions

    def load(self, source: str, entries: tuple[str, ...]) -> tuple[Any, ...]:
        if source in self._functions:  # Do not wait for another thread's compilation.
            return self._functions[source]
        with self._loading:
            if source not in self._functions:
                module = call("cuModuleLoadData", compiled(source, self.arch))
                try:
                    functions = tuple(
                        call("cuModuleGetFunction", module, it.encode()) for it in entries
                    )
                except CudaError:
                    _driver.api.cuModuleUnload(module)
                    raise
                self._functions[source] = functions
        return self._functions[source]

    def borrow_state(self) -> RunState:
        try:
            return self._spare_states.pop()
        except IndexError:
            return RunState()

    def give_back_state(self, state: RunState) -> None:
        self._spare_states.append(state)

    # Streams are reused and never destroyed, since CuPy and torch file their memory by stream.

    def borrow_stream(self, priority: int) -> int:
        try:
            return self._spare_streams.get(priority, []).pop()
        except IndexError:
            return int(call("cuStreamCreateWithPriority", _NON_BLOCKING, priority))

    def give_back_stream(self, stream: int, priority: int) -> None:
        self._spare_streams.setdefault(priority, []).append(stream)


def is_capturing(stream: int) -> bool:
    return stream > 1 and bool(call("cuStreamIsCapturing", stream))  # The legacy stream never is.


def torch_stream(torch: Any, ordinal: int) -> int | None:
    """torch's current stream, if it has begun to use CUDA."""
    cuda = getattr(torch, "cuda", None)  # It may be halfway through its import.
    if not getattr(cuda, "is_initialized", bool)():
        return None
    quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return int(quick(ordinal) if quick else torch.cuda.current_stream(ordinal).cuda_stream)


_devices: dict[int, Device] = {}
_lock = threading.Lock()


def device_numbered(ordinal: int | None) -> Device:
    """By default, the device of the current context, or else the first."""
    _driver.load()
    if ordinal is None:
        ordinal = int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0
    with _lock:
        if ordinal not in _devices:
            if not 0 <= ordinal < (count := call("cuDeviceGetCount")):
                raise CudaError(f"there is no GPU {ordinal}; this process sees {count}")
            _devices[ordinal] = Device(ordinal)
        return _devices[ordinal]
