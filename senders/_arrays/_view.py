"""One description of an array, whichever library made it and wherever it lives."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

DType: TypeAlias = np.dtype[Any]
Library: TypeAlias = Literal["numpy", "cupy", "torch"]

_DLPACK_CUDA = (2, 13)  # kDLCUDA, kDLCUDAManaged


class View:
    """An array's type, layout and home. It keeps the array alive."""

    __slots__ = (
        "address",
        "device",
        "dtype",
        "host",
        "library",
        "readonly",
        "shape",
        "source",
        "strides",
    )

    def __init__(
        self,
        source: Any,
        library: Library,
        dtype: DType,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        address: int,
        device: int | None = None,
        readonly: bool = False,
        host: NDArray[Any] | None = None,
    ) -> None:
        self.source = source  # the user's own object
        self.library = library  # that makes new arrays like this one
        self.dtype = dtype
        self.shape = shape
        self.strides = strides  # in bytes
        self.address = address
        self.device = device  # None on the host
        self.readonly = readonly
        self.host = host  # the same memory as a NumPy array, if it is on the host

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def slices_in_place(self) -> bool:
        """Whether a slice of `source` is a view of the same memory, as NumPy's are."""
        return self.library != "numpy" or isinstance(self.source, np.ndarray)

    def memory(self) -> object:
        """Views can overlap only if this is equal."""
        return self.device

    def byte_range(self) -> tuple[int, int]:
        low = high = self.address
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if extent == 0:
                return self.address, self.address
            if stride < 0:
                low += stride * (extent - 1)
            else:
                high += stride * (extent - 1)
        return low, high + self.dtype.itemsize

    def same_elements(self, other: View) -> bool:
        return (
            self.memory() == other.memory()
            and self.address == other.address
            and self.shape == other.shape
            and self.dtype.itemsize == other.dtype.itemsize
            and all(
                extent == 1 or mine == theirs
                for extent, mine, theirs in zip(
                    self.shape, self.strides, other.strides, strict=True
                )
            )
        )

    def overlaps(self, other: View) -> bool:
        """Whether any byte is in both. Interleaved views, such as two columns, do not overlap."""
        if self.memory() != other.memory():
            return False
        (low, high), (other_low, other_high) = self.byte_range(), other.byte_range()
        if max(low, other_low) >= min(high, other_high):
            return False
        return bool(np.shares_memory(self._layout(), other._layout()))

    def _layout(self) -> NDArray[Any]:
        """A NumPy array with these addresses, never to be read."""
        interface = {
            "version": 3,
            "data": (self.address + 1, True),  # NumPy would replace a null address
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.dtype.itemsize}",
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))


def packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= max(extent, 1)
    return tuple(reversed(strides))


def category_of(dtype: DType) -> str:
    """`dtype.kind`, but "f" for bfloat16 too."""
    return "f" if dtype.kind == "V" and dtype.name == "bfloat16" else dtype.kind


def view_of(candidate: Any) -> View | None:
    """Describe an array without copying it. `None` if `candidate` is not one."""
    kind = type(candidate)
    describe = _describers.get(kind) or _describer_for(candidate)
    return describe(candidate)


def _describer_for(candidate: Any) -> Callable[[Any], View | None]:
    describe: Callable[[Any], View | None]
    if isinstance(candidate, View):
        describe = _itself
    elif _is_a(candidate, "numpy.ma", "MaskedArray"):
        describe = _refuse_masked
    elif isinstance(candidate, np.ndarray):
        describe = _from_numpy
    elif _is_a(candidate, "cupy", "ndarray"):
        describe = _from_cupy
    elif _is_a(candidate, "torch", "Tensor"):
        describe = _from_torch
    else:
        return _from_protocols
    _describers[type(candidate)] = describe
    return describe


def _is_a(candidate: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the caller has not."""
    return isinstance(candidate, getattr(sys.modules.get(module), name, ()))


def _itself(view: View) -> View:
    return view


def _refuse_masked(array: object) -> View:
    raise TypeError("a masked array would lose its mask here; pass array.filled(value) instead")


def _from_numpy(array: NDArray[Any]) -> View:
    return on_host(array, np.asarray(array), "numpy")


def on_host(source: Any, host: NDArray[Any], library: Library, readonly: bool = False) -> View:
    address, frozen = host.__array_interface__["data"]
    readonly = readonly or frozen
    return View(
        source, library, host.dtype, host.shape, host.strides, address, None, readonly, host
    )


def _from_cupy(array: Any) -> View:
    data = array.data
    return View(array, "cupy", array.dtype, array.shape, array.strides, data.ptr, data.device_id)


def _from_torch(tensor: Any) -> View:
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError(
            "this tensor requires grad, and the result would be cut from its graph. Pass "
            "tensor.detach(), or run the pipeline inside a torch.autograd.Function"
        )
    if tensor.is_conj() or tensor.is_neg():
        raise TypeError("this tensor is a lazy view; pass tensor.resolve_conj().resolve_neg()")
    if tensor.layout is not torch.strided or not (tensor.is_cuda or tensor.is_cpu):
        raise TypeError(f"a {tensor.layout} tensor on {tensor.device} is not a dense array")
    dtype = _named_dtype(str(tensor.dtype).removeprefix("torch."))
    if tensor.is_cpu:
        plain = tensor.detach()
        plain = plain.view(torch.int16) if tensor.dtype is torch.bfloat16 else plain
        return on_host(tensor, plain.numpy().view(dtype), "torch")
    strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
    shape = tuple(tensor.shape)
    return View(tensor, "torch", dtype, shape, strides, tensor.data_ptr(), tensor.get_device())


def _named_dtype(name: str) -> DType:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError("bfloat16 arrays need ml_dtypes: pip install ml_dtypes") from None
    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


class ForeignView(View):
    """A device array of another library, which says through a protocol when it is ready."""

    __slots__ = ("export",)

    def __init__(self, source: Any) -> None:
        self.source = source
        is_jax = _is_a(source, "jax", "Array")
        # JAX takes -1 for a handle. Ordering the legacy stream, 1, does no harm.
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
        super().__init__(source, "cupy", dtype, shape, strides, address, device, readonly)

    @property
    def slices_in_place(self) -> bool:
        return False

    def exported_to(self, stream: int) -> Any:
        """Make `stream` wait for the array's producer; -1 orders nothing."""
        from cuda.core.utils import StridedMemoryView

        source = self.source
        if not hasattr(source, "__dlpack__"):
            interface = source.__cuda_array_interface__
            if interface.get("mask") is not None:
                _refuse_masked(source)
            # Older versions differ only in naming no stream, but cuda.core refuses them.
            plain = {**interface, "version": 3, "strides": None}
            source = SimpleNamespace(__cuda_array_interface__=plain, owner=source)
        return StridedMemoryView.from_any_interface(source, stream_ptr=stream)


def _from_protocols(candidate: Any) -> View | None:
    if isinstance(candidate, type | np.generic):
        return None
    if hasattr(candidate, "__dlpack_device__"):
        if candidate.__dlpack_device__()[0] in _DLPACK_CUDA:
            return ForeignView(candidate)
        has_array = hasattr(candidate, "__array__")
        host = np.asarray(candidate) if has_array else np.from_dlpack(candidate)
        return on_host(candidate, host, "numpy")
    if hasattr(candidate, "__cuda_array_interface__"):
        return ForeignView(candidate)
    if hasattr(candidate, "__array__") or hasattr(candidate, "__array_interface__"):
        host = np.asarray(candidate)
        # If each conversion makes a copy, writes to it would be lost.
        return on_host(
            candidate, host, "numpy", not np.may_share_memory(host, np.asarray(candidate))
        )
    return None


_describers: dict[type, Callable[[Any], View | None]] = dict.fromkeys(
    (bool, int, float, complex, str, tuple, list, type(None)), lambda _: None
)


def in_library(host: NDArray[Any], library: Library) -> Any:
    """A new host array, as an array of `library`."""
    if library != "torch":
        return host
    torch = sys.modules["torch"]
    if host.dtype.kind == "V":
        return torch.from_numpy(host.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(host)
