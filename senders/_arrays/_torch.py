"""torch's tensors, memory and streams."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._adapter import Allocator, DeviceAdapter, Locator, OnlyForItsLibrary
from ._torch_modes import active_tracer, is_recording
from ._view import DType, View, on_host, packed_strides

_REMEDIES = {
    "DTensor": "pass tensor.to_local() or tensor.full_tensor()",
    "FakeTensor": "use as_function, or a torch.library.custom_op that has register_fake",
    "MaskedTensor": "pass tensor.to_tensor(fill_value)",
    "NestedTensor": "pass the values() and offsets() of a jagged one",
}


def _numpy_dtype(dtype: Any) -> DType:
    if (name := str(dtype).removeprefix("torch.")) != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError("bfloat16 arrays need ml_dtypes: pip install ml_dtypes") from None
    found: DType = np.dtype(ml_dtypes.bfloat16)
    return found


def as_dtype(candidate: Any) -> DType:
    """Like `np.dtype`, which already accepts JAX's types, but also accepts torch's."""
    if TORCH.is_dtype(candidate):
        return _numpy_dtype(candidate)
    found: DType = np.dtype(candidate)
    return found


def _require_unrecorded(torch: Any, tensor: Any) -> None:
    """Raise if autograd or a tracer is recording this tensor, since torch cannot see kernels."""
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError(
            "this tensor requires grad, and the result would be cut from its graph. Pass "
            "tensor.detach(), or send it as a column in an as_function, or run the pipeline "
            "inside a torch.autograd.Function"
        )
    if tracer := active_tracer():
        raise OnlyForItsLibrary(
            f"{tracer} is tracing, and would record a pipeline's result as a constant. "
            "Run the pipeline inside a torch.library.custom_op, as as_function does"
        )
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise OnlyForItsLibrary(
            "this is a dual tensor of forward-mode differentiation, and the result would lose its "
            "tangent. Pass tensor.detach(), or use a torch.autograd.Function that defines jvp"
        )


def _require_memory(torch: Any, tensor: Any) -> None:
    """Raise unless the memory at the tensor's address holds the tensor's actual values."""
    kind = type(tensor)
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        remedy = _REMEDIES.get(kind.__name__, "pass a plain tensor")
        raise OnlyForItsLibrary(
            f"a {kind.__name__} has no memory that a kernel could use; {remedy}"
        )
    if tensor.is_conj() or tensor.is_neg():
        raise TypeError("this tensor is a lazy view; pass tensor.resolve_conj().resolve_neg()")
    if tensor.is_nested:
        raise TypeError(f"a nested tensor is not a dense array; {_REMEDIES['NestedTensor']}")
    if tensor.is_quantized:
        raise TypeError("a quantized tensor would lose its scale; pass tensor.dequantize()")
    if tensor.layout is not torch.strided or not (tensor.is_cuda or tensor.is_cpu):
        raise TypeError(f"a {tensor.layout} tensor on {tensor.device} is not a dense array")
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise OnlyForItsLibrary(
            "this tensor belongs to a torch.func transform, such as vmap or grad, and has no "
            "memory of its own. Run the pipeline inside a torch.autograd.Function"
        )
    if (tensor._is_zerotensor() or not tensor.untyped_storage().nbytes()) and tensor.numel():
        raise OnlyForItsLibrary(
            "this tensor has no memory: its storage was freed, or it is one of autograd's zeros. "
            "Pass a tensor that holds its values"
        )


class _Torch(DeviceAdapter):
    name, class_name = "torch", "Tensor"

    def __init__(self) -> None:
        self._lasting_streams: dict[tuple[int, int | None], Any] = {}

    def describe(self, tensor: Any) -> View:
        torch = sys.modules["torch"]
        _require_unrecorded(torch, tensor)
        _require_memory(torch, tensor)
        dtype = _numpy_dtype(tensor.dtype)
        if tensor.is_cpu:
            plain = tensor.detach()
            plain = plain.view(torch.int16) if tensor.dtype is torch.bfloat16 else plain
            return on_host(tensor, plain.numpy().view(dtype), self)
        strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
        shape = tuple(map(int, tensor.shape))  # They are tensors under `torch.jit.trace`.
        return View(tensor, self, dtype, shape, strides, tensor.data_ptr(), tensor.get_device())

    def locator(self, view: View) -> Locator | None:
        """A tensor that is not dense raises when its address is read, which fails the guards."""
        tensor, torch = view.source, sys.modules["torch"]
        if is_recording():
            return None
        has_no_derivative = [
            ("not ({0}.requires_grad and {1}())", torch.is_grad_enabled),
            (
                "{1}._current_level < 0 or {1}.unpack_dual({0}).tangent is None",
                torch.autograd.forward_ad,
            ),
        ]
        guards = [
            ("{0}.dtype is {1}", tensor.dtype),
            (
                "{0}.is_cpu" if tensor.is_cpu else "{0}.is_cuda and {0}.get_device() == {1}",
                view.device,
            ),
            ("not {0}.is_neg()", None),
            ("not {1}()", is_recording),
            *has_no_derivative * (view.dtype.kind not in "biu"),
            *[("not {0}.is_conj()", None)] * tensor.is_complex(),
        ]
        shape = "({0}.numel(),)" if view.ndim == 1 else "{0}.shape"  # A `torch.Size` is slow.
        # With no storage, the address is only an offset, and so is smaller than most real ones.
        has_memory = "{1} >> 39 or not {0}.numel() or ({1} and {0}.untyped_storage().nbytes())"
        unit = view.dtype.itemsize
        return Locator(guards, "{0}.data_ptr()", shape, "{0}.stride()", unit, has_memory)

    def is_dtype(self, candidate: Any) -> bool:
        return isinstance(candidate, getattr(sys.modules.get("torch"), "dtype", ()))

    def gpu_of(self, tensor: Any) -> int | None:
        return tensor.get_device() if tensor.is_cuda else None

    def from_host(self, host: NDArray[Any]) -> Any:
        torch = sys.modules["torch"]
        if host.dtype.kind == "V":
            return torch.from_numpy(host.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(host)

    def finished_copy(self, tensor: Any) -> Any:
        torch = sys.modules["torch"]
        copy = tensor.clone(memory_format=torch.contiguous_format)
        if tensor.is_cuda:
            torch.cuda.current_stream(tensor.device).synchronize()
        return copy

    def from_bfloat16(self, number: Any) -> Any:
        """A 0-d tensor for a NumPy number, or over the memory of a 0-d CuPy array."""
        torch = sys.modules["torch"]
        if isinstance(number, np.generic | np.ndarray):
            return self.from_host(np.array(number))
        bits = number.reshape(1).view(np.int16)
        return torch.as_tensor(bits, device=f"cuda:{bits.device.id}").view(torch.bfloat16)[0]

    def from_device(self, array: Any) -> Any:
        """A copy of a CuPy array, in torch's own pool, whose memory follows torch's streams."""
        torch = sys.modules["torch"]
        dtype, device = getattr(torch, array.dtype.name), torch.device("cuda", array.device.id)
        if not array.size:
            return torch.empty(array.shape, dtype=dtype, device=device)
        bits = torch.as_tensor(array.ravel().view(np.uint8), device=device)
        return bits.view(dtype).reshape(array.shape).clone()

    def write_marker(self) -> Callable[[Any], object]:
        """Raising a tensor's version makes `backward` refuse it if it was saved earlier."""
        return sys.modules["torch"].autograd.graph.increment_version  # type: ignore[no-any-return]

    def array_allocator(self, dtype: DType, gpu: int) -> Allocator:
        torch = sys.modules["torch"]
        theirs, device = getattr(torch, dtype.name), torch.device("cuda", gpu)
        # torch's own compiled code allocates with this, in a third of the time. It uses the
        # current GPU, which during a run is the right one.
        guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
        new = getattr(guards, "_empty_strided_cuda", None) or (
            lambda shape, strides, dtype: torch.empty(shape, dtype=dtype, device=device)
        )

        def allocate(shape: tuple[int, ...]) -> tuple[Any, int]:
            tensor = new(shape, (1,) if len(shape) == 1 else packed_strides(shape, 1), theirs)
            return tensor, tensor.data_ptr()

        return allocate

    def byte_allocator(self, gpu: int) -> Allocator:
        allocate = self.array_allocator(np.dtype(np.uint8), gpu)
        return lambda size: allocate((size,))

    def current_stream(self, gpu: int) -> int | None:
        """The handle of the current stream, once torch has begun to use CUDA."""
        torch = sys.modules.get("torch")
        cuda = getattr(torch, "cuda", None)  # torch may be halfway through its import.
        if torch is None or cuda is None or not getattr(cuda, "is_initialized", bool)():
            return None
        quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        find = quick or (lambda gpu: cuda.current_stream(gpu).cuda_stream)
        vars(self)["current_stream"] = find  # Later calls go straight to torch.
        return find(gpu)  # type: ignore[no-any-return]

    def using_stream(self, gpu: int, stream: int) -> AbstractContextManager[Any]:
        torch = sys.modules.get("torch")
        if torch is None or (self.current_stream(gpu) is None and not torch.cuda.is_available()):
            return nullcontext()
        cuda = torch.cuda
        theirs = cuda.ExternalStream(stream, gpu) if stream else cuda.default_stream(gpu)
        return cuda.stream(theirs)  # type: ignore[no-any-return]

    def hand_back(self, tensor: Any, gpu: int) -> bool:
        key = gpu, self.current_stream(gpu)
        stream = self._lasting_streams.get(key)
        if stream is None:
            stream = sys.modules["torch"].cuda.current_stream(gpu)
            # The allocator uses the stream when the tensor is freed, and an external stream may
            # be destroyed by then. A stream is external if its id equals its handle.
            if stream.stream_id and stream.stream_id == stream.cuda_stream:
                return False
            self._lasting_streams[key] = stream
        if not tensor.untyped_storage().resizable():  # The memory is another library's.
            return False
        tensor.record_stream(stream)
        return True


TORCH = _Torch()
