"""Arrays of other libraries, which offer DLPack, `__cuda_array_interface__` or `__array__`."""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._cupy import CUPY
from ._numpy import NUMPY, refuse_masked
from ._streams import gpus_in_use
from ._tables import require_digits_kept
from ._view import View, on_host, packed_strides

_DLPACK_CUDA = (2, 13)  # kDLCUDA, kDLCUDAManaged


def _is_jax(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("jax"), "Array", ()))


class ForeignView(View):
    """A device array of another library, which says through a protocol when it is ready."""

    __slots__ = ("export",)

    def __init__(self, source: Any) -> None:
        self.source = source
        is_jax = _is_jax(source)
        # JAX mistakes -1 for a stream handle. Making the legacy stream, 1, wait is harmless.
        self.export = described = self.exported_to(1 if is_jax else -1)
        if hasattr(source, "__dlpack__"):
            dtype, shape = described.dtype, tuple(described.shape)
            strides = described.strides and tuple(it * dtype.itemsize for it in described.strides)
        else:  # Its strides are in bytes, and need not be whole elements.
            interface = source.__cuda_array_interface__
            dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
            strides = interface.get("strides") and tuple(interface["strides"])
        strides = strides or packed_strides(shape, dtype.itemsize)
        # JAX's arrays are immutable, though its DLPack export does not say so.
        address, device, readonly = described.ptr, described.device_id, described.readonly or is_jax
        super().__init__(source, CUPY, dtype, shape, strides, address, device, readonly)

    @property
    def slices_in_place(self) -> bool:
        return False

    def exported_to(self, stream: int) -> Any:
        """Export the array, making `stream` wait for its producer. With -1, no stream waits."""
        from cuda.core.utils import StridedMemoryView

        source = self.source
        if not hasattr(source, "__dlpack__"):
            interface = source.__cuda_array_interface__
            if interface.get("mask") is not None:
                refuse_masked()
            address, readonly = interface["data"]
            if not address:  # An empty array has no GPU to look up, and nothing to wait for.
                gpu = min(gpus_in_use, default=0)
                return SimpleNamespace(ptr=0, device_id=gpu, readonly=readonly)
            # cuda.core refuses versions before 3, although they only lack the stream.
            plain = {**interface, "version": 3, "strides": None}
            source = SimpleNamespace(__cuda_array_interface__=plain, owner=source)
        return StridedMemoryView.from_any_interface(source, stream_ptr=stream)

    def producer_stream(self) -> int | None:
        """The stream on which the array's owner may next write it. DLPack does not give one."""
        if _is_jax(self.source):
            return None
        try:
            return self.source.__cuda_array_interface__.get("stream")  # type: ignore[no-any-return]
        except Exception:  # It has only DLPack, or a type that the interface cannot express.
            return None


def describe_by_protocol(candidate: Any) -> View | None:
    if isinstance(candidate, type | np.generic):
        return None
    # Arrow's DLPack raises on nulls and on booleans, which its `__array__` reads.
    if hasattr(candidate, "__dlpack_device__") and not hasattr(candidate, "null_count"):
        if candidate.__dlpack_device__()[0] in _DLPACK_CUDA:
            return ForeignView(candidate)
        has_array = hasattr(candidate, "__array__")
        host = np.asarray(candidate) if has_array else np.from_dlpack(candidate)
        return on_host(candidate, host, NUMPY)
    if hasattr(candidate, "__cuda_array_interface__"):
        return ForeignView(candidate)
    if hasattr(candidate, "__array__") or hasattr(candidate, "__array_interface__"):
        host = np.asarray(candidate)
        require_digits_kept(candidate, host)
        # If each conversion makes a copy, writes to it would be lost.
        return on_host(candidate, host, NUMPY, not np.may_share_memory(host, np.asarray(candidate)))
    return None
