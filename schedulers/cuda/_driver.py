"""The CUDA driver. Every call goes through `call`, which turns a failure into a `CudaError`."""

import functools
import os
from typing import Any

from senders import CudaError

from ._nvrtc import INSTALL, require_nvrtc

NOT_READY, _NO_DEVICE = 600, 100
_OLDEST_DRIVER = 12080  # CUDA 12.8 added conditional graph nodes with an else branch.
_WITHOUT = "or use default_scheduler(), which runs on the CPU where there is no GPU"

api: Any = None  # `cuda.bindings.driver`, once loaded
cupy: Any = None
_relaxed: Any = None  # CU_STREAM_CAPTURE_MODE_RELAXED, once loaded
_loaded_in: list[int] = []  # the id of the process that loaded the driver


def load() -> None:
    """Raise `CudaError`, saying what is missing, unless a GPU can be used."""
    if _loaded_in and _loaded_in[0] != os.getpid():
        raise forked_error()
    _load()


def forked_error() -> CudaError:
    return CudaError(
        "CUDA cannot be used in a process that was forked after it was set up; "
        'use multiprocessing.get_context("spawn")'
    )


@functools.cache
def _load() -> None:
    global api, cupy, _relaxed
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise CudaError(f"the CUDA packages are missing; {INSTALL}; {_WITHOUT}") from error
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise CudaError(f"there is no NVIDIA driver here; install one, {_WITHOUT}") from error
    if status == _NO_DEVICE:
        raise CudaError(
            f"the driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, {_WITHOUT}"
        )
    if status:
        raise CudaError(
            f"the NVIDIA driver did not start ({status.name}); check nvidia-smi, {_WITHOUT}"
        )
    version = driver.cuDriverGetVersion()[1]
    if version < _OLDEST_DRIVER:
        raise CudaError(f"the driver must support CUDA 12.8 (R570 or later); update it, {_WITHOUT}")
    if version // 1000 < driver.CUDA_VERSION // 1000:
        raise CudaError(f"the driver is older than CUDA {driver.CUDA_VERSION // 1000}; {INSTALL}")
    require_nvrtc()
    try:
        import cupy as module
    except ImportError as error:
        raise CudaError(f"CuPy is missing; {INSTALL}; {_WITHOUT}") from error
    api, cupy = driver, module
    _relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    _loaded_in.append(os.getpid())


def call(name: str, *args: Any) -> Any:
    """Call a driver function, and return its first result after the status."""
    results = getattr(api, name)(*args)
    if results[0]:
        raise cuda_error(name, results[0])
    return results[1] if len(results) > 1 else None


def call_for_all(name: str, *args: Any) -> list[Any]:
    status, *results = getattr(api, name)(*args)
    if status:
        raise cuda_error(name, status)
    return list(results)


def is_done(name: str, handle: Any) -> bool:
    """Query an event or a stream, and return whether its work is done."""
    status = getattr(api, name)(handle)[0]
    if status and status != NOT_READY:
        raise cuda_error(name, status)
    return not status


def cuda_error(name: str, status: Any) -> CudaError:
    text = api.cuGetErrorString(status)[1]
    return CudaError(f"{name} failed with {status.name}: {text.decode() if text else 'no reason'}")


def with_edges(dependencies: list[Any]) -> tuple[Any, ...]:
    """Return the driver's arguments for a node's dependencies. CUDA 13 added one for edge data."""
    edge_data = (None,) if api.CUDA_VERSION >= 13000 else ()
    return dependencies, *edge_data, len(dependencies)


def is_capturing(stream: int) -> bool:
    # The legacy stream, which is numbered 0 or 1, cannot be captured.
    return stream > 1 and bool(call("cuStreamIsCapturing", stream))


def relax_capture_mode() -> Any:
    """Let this thread make calls that would invalidate a graph capture. Returns the old mode."""
    status, before = api.cuThreadExchangeStreamCaptureMode(_relaxed)
    if status:
        raise cuda_error("cuThreadExchangeStreamCaptureMode", status)
    return before
