"""One GPU: its primary context, its back ends, and the states that runs borrow."""

from __future__ import annotations

import atexit
import threading
from typing import Any

from senders import CudaError
from senders._internal import after_fork, gpus_in_use

from . import _driver
from ._back_end import CudaBackEnd
from ._context import Context
from ._driver import call
from ._loader import Loader
from ._nvrtc import compiles_for
from ._ranges import ranges
from ._state import NO_TIMING, RunState, new_states
from ._streams import StreamEmitter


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
        self.name = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode()
        if major < 7:
            raise CudaError(f"{self.name} is {self.arch}, and the kernels need sm_70 or later")
        if not compiles_for(10 * major + minor):
            raise CudaError(
                f"the installed NVRTC cannot compile for {self.name} ({self.arch}); an old GPU "
                'needs pip install "senders[cu12]", and a new one the newest "senders[cu13]"'
            )
        self.context = Context(
            call("cuDevicePrimaryCtxRetain", handle), overlaps_launches=major >= 9
        )
        self.loader = Loader(handle, self.arch, self.context)
        self.back_end = CudaBackEnd(ordinal, waits=True)
        self.submitting_back_end = CudaBackEnd(ordinal, waits=False)
        self.spare_states: list[RunState] = []
        self._unused_states: list[RunState] = []
        gpus_in_use.add(ordinal)

    def new_state(self) -> RunState:
        """Make a state when `spare_states` is empty. After the run, append it to that list."""
        event = call("cuEventCreate", NO_TIMING)
        try:
            try:
                state = self._unused_states.pop()
            except IndexError:
                state, *self._unused_states = new_states()
        except CudaError:
            _driver.api.cuEventDestroy(event)
            raise
        state.event, state.emitter = event, StreamEmitter(self.context, state, event)
        return state


@atexit.register
def _stop_loops() -> None:
    """Stop all device loops. Freeing memory at exit waits for the GPU, so a loop could hang it."""
    for ordinal in gpus_in_use:
        for loop in tuple(_devices[ordinal].loader.loops):
            loop.request_stop()


after_fork(gpus_in_use.clear)
_devices: dict[int, Device] = {}
_lock = threading.Lock()


def device_numbered(ordinal: int | None) -> Device:
    """Return a GPU's `Device`. `None` means the current context's GPU, or else the first."""
    _driver.load()
    if ordinal is None:
        ordinal = int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0
    with _lock:
        if ordinal not in _devices:
            if not 0 <= ordinal < (count := call("cuDeviceGetCount")):
                raise CudaError(f"there is no GPU {ordinal}; this process sees {count}")
            _devices[ordinal] = Device(ordinal)
        return _devices[ordinal]
