"""A pipeline as an operation of torch: a node of autograd, and while tracing, one custom op."""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from senders._internal import (
    TORCH,
    AnySender,
    DType,
    Pipeline,
    StandIn,
    View,
    as_dtype,
    as_pipeline,
    is_recording,
    packed_strides,
)

from .._defaults import scheduler_for, scheduler_for_torch
from ..cuda._internal import LateErrors
from ..gradients._internal import Rule, differentiated
from ._outline import Outline, dummy, outline_of, symbolic
from ._refusals import FORWARD_MODE, SECOND_DERIVATIVE, require_captures_inactive, require_inactive
from ._running import values_of
from ._template import Split, Template

Tensor = torch.Tensor
_PLAIN = frozenset({Tensor, torch.nn.Parameter})
_SYMBOLS = torch.SymInt, torch.SymFloat, torch.SymBool
_DETACH = "the detach()"
_FakeTensor = torch._subclasses.FakeTensor
_FunctionalTensor = torch._subclasses.functional_tensor.FunctionalTensor


def call(
    sender: Pipeline, inputs: list[Any], args: tuple[Any, ...], errors: LateErrors
) -> tuple[Any, ...]:
    home, is_active = None, False
    for value in inputs:
        if isinstance(value, Tensor):
            is_active = is_active or value.requires_grad
            if home is None or not value.is_cpu:
                home = value
    if home is None:
        home = next(it for it in args if isinstance(it, Tensor))
    if is_active and torch.is_grad_enabled():
        _require_no_transform()
        if errors.is_watching and not _is_traced(home):
            errors.raise_any(_scheduler_on(home.device))
        try:
            return differentiated(sender, Torch(home, errors))
        except TypeError:  # The compiler may meet a captured tensor first, and cannot name it.
            require_captures_inactive(Split(sender, _is_leaf), _is_active, _DETACH)
            raise
    if _is_traced(home):
        return _traced(sender, home.device, errors)
    scheduler = scheduler_for_torch(home.get_device()) if home.is_cuda else scheduler_for()
    if errors.is_watching:
        errors.raise_any(scheduler)
    return _run(scheduler, sender, errors)


@functools.lru_cache(maxsize=256)
def _is_leaf(kind: type) -> bool:
    return issubclass(kind, (Tensor, *_SYMBOLS))


def _is_active(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()


def _is_traced(tensor: Any) -> bool:
    """Whether there is nothing to run on, or the call is being recorded."""
    if tensor.is_meta or (is_recording() and get_proxy_mode() is not None):
        return True
    return type(tensor) not in _PLAIN and isinstance(tensor, _FakeTensor | _FunctionalTensor)


def _require_no_transform() -> None:
    if torch._C._is_tracing():
        raise TypeError("torch.jit.trace cannot record an as_function; use torch.export") from None
    if torch._C._are_functorch_transforms_active():
        raise TypeError(
            "as_function does not work under torch.func's transforms, such as vmap, grad and jvp. "
            "Give the batch an axis of its own, and use torch.autograd for gradients"
        ) from None


def _run(scheduler: Any, sender: Pipeline, errors: LateErrors) -> tuple[Any, ...]:
    try:
        values = values_of(scheduler, sender, errors)
    except Exception:  # The kernel that refuses a tensor knows less of the cause.
        _require_no_transform()
        require_inactive(Split(sender, _is_leaf), _is_active, _DETACH)
        raise
    for value in values:
        if type(value) is not Tensor:
            gpu = getattr(getattr(scheduler, "_device", None), "ordinal", None)
            return tuple([_as_tensor(it, gpu) for it in values])
    return values


def _as_tensor(value: Any, gpu: int | None) -> Any:
    if isinstance(value, Tensor):
        return value
    if hasattr(value, "__cuda_array_interface__"):
        return TORCH.from_device(value)
    device = "cpu" if gpu is None else gpu
    if type(value) is range:
        return torch.arange(value.start, value.stop, value.step, device=device)
    if isinstance(value, int | float | complex):  # Filling needs no wait, and can be captured.
        return torch.full((), value, dtype=_torch_dtype(np.asarray(value).dtype), device=device)
    if isinstance(value, np.ndarray | np.generic | list):
        return TORCH.from_host(np.require(np.asarray(value), requirements=["C", "W"])).to(device)
    return value


def _torch_dtype(dtype: DType) -> Any:
    return getattr(torch, dtype.name)


class Torch:
    """What the derivative rules need of torch, for one call."""

    namespace = torch

    def __init__(self, home: Any, errors: LateErrors) -> None:
        self.device, self.is_traced, self._errors = home.device, _is_traced(home), errors

    def is_active(self, value: Any) -> bool:
        return _is_active(value)

    def can_wait(self) -> bool:
        is_captured = self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        return not (self.is_traced or is_captured)

    def detached(self, array: Any) -> Any:
        return array.detach()

    def run(self, sender: AnySender) -> tuple[Any, ...]:
        if self.is_traced:
            return _traced(as_pipeline(sender), self.device, self._errors)
        return _run(_scheduler_on(self.device), as_pipeline(sender), self._errors)

    def outline(self, sender: AnySender) -> Outline:
        return _outline(Split(as_pipeline(sender), _is_leaf))

    def concrete(self, sender: AnySender) -> Pipeline:
        if not self.is_traced:
            return as_pipeline(sender)
        return _on_dummies(Split(as_pipeline(sender), _is_leaf))

    def record(self, rule: Rule, stage: Pipeline, inputs: Sequence[Any]) -> tuple[Any, ...]:
        split = Split(stage, _is_leaf)
        require_captures_inactive(split, _is_active, _DETACH)
        return _Stage.apply((self, rule, stage, split), *inputs)  # type: ignore[no-any-return]


def _scheduler_on(device: Any) -> Any:
    return scheduler_for_torch(device.index) if device.type == "cuda" else scheduler_for()


# Autograd


class _Stage(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, work: Any, *inputs: Any) -> tuple[Any, ...]:
        framework, rule, stage, split = work
        results, saved = rule.forward(stage, framework.run)
        kept = [*split.leaves, *saved]
        context.save_for_backward(*[it if isinstance(it, Tensor) else None for it in kept])
        context.others = [None if isinstance(it, Tensor) else it for it in kept]
        context.work = framework, rule, split.template, len(split.leaves)
        context.set_materialize_grads(False)
        if not all(rule.active_results):
            pairs = zip(results, rule.active_results, strict=True)
            context.mark_non_differentiable(*[it for it, is_active in pairs if not is_active])
        return results  # type: ignore[no-any-return]

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        framework, rule, template, count = context.work
        if all(it is None for it in cotangents):
            return (None,) * len(context.needs_input_grad)
        _require_no_transform()
        if any(it is not None and _is_batched(it) for it in cotangents):
            raise TypeError("as_function has no batched gradient (vmap); take one at a time")
        pairs = zip(context.saved_tensors, context.others, strict=True)
        kept = [other if tensor is None else tensor for tensor, other in pairs]
        given = [it if it is None else _with_memory(it) for it in cotangents]
        with torch.no_grad() if torch.is_grad_enabled() else contextlib.nullcontext():
            stage = template.filled(kept[:count])
            gradients = rule.backward(stage, kept[count:], given, framework.run)
        if torch.is_grad_enabled():
            sources = list(filter(_is_active, (*kept, *cotangents)))
            gradients = [it if it is None else _Last.apply(it, *sources) for it in gradients]
        return None, *gradients  # Autograd casts each to its input's type.

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        raise TypeError(FORWARD_MODE)


_is_batched = torch._C._functorch.is_legacy_batchedtensor


def _with_memory(cotangent: Any) -> Any:
    if cotangent._is_zerotensor():
        return torch.zeros(cotangent.shape, dtype=cotangent.dtype, device=cotangent.device)
    return cotangent.resolve_neg() if cotangent.is_neg() else cotangent


class _Last(torch.autograd.Function):  # type: ignore[misc]
    """Ties a gradient to all that it depends on, and refuses to be differentiated."""

    @staticmethod
    def forward(context: Any, gradient: Any, *sources: Any) -> Any:
        return gradient.clone()

    @staticmethod
    def backward(context: Any, cotangent: Any) -> Any:
        raise TypeError(SECOND_DERIVATIVE)


# Tracing


class _Count(StandIn, torch.SymInt):  # type: ignore[misc]
    """A symbol that `length=` and `count=` take without asking for its value."""

    def view(self, *, converts: bool) -> View | None:
        return symbolic((), np.dtype(int)) if converts else None

    def guard_type(self) -> type:
        return int


def _example(size: Any) -> Any:
    if not isinstance(size, _SYMBOLS):
        return size
    return _fixed(size) if size.node.hint is None else size.node.pytype(size.node.hint)


def _fixed(size: Any) -> Any:
    """Its value, on which the compiled code then depends."""
    return size.node.pytype(size) if isinstance(size, _SYMBOLS) else size


def _on_dummies(split: Split) -> Pipeline:
    def example(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return _example(leaf)
        return dummy(tuple(map(_example, leaf.shape)), as_dtype(leaf.dtype))

    return split.template.filled(list(map(example, split.leaves)))  # type: ignore[no-any-return]


def _outline(split: Split) -> Outline:
    def symbol(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return symbolic(tuple(leaf.shape), as_dtype(leaf.dtype))
        return _Count(leaf.node) if isinstance(leaf, torch.SymInt) else _example(leaf)

    def fix_sizes() -> None:
        for leaf in split.leaves:
            for size in leaf.shape if isinstance(leaf, Tensor) else (leaf,):
                _fixed(size)

    def plain(size: Any) -> Any:
        return torch.SymInt(size.node) if type(size) is _Count else size

    symbols = split.template.filled(list(map(symbol, split.leaves)))
    found = outline_of(_on_dummies(split), symbols, fix_sizes)
    return tuple((tuple(map(plain, shape)), dtype) for shape, dtype in found)


# By key: a template, which of its leaves are tensors, and its function's errors. A graph may be
# run at any time, so none is dropped.
_recorded: dict[str, tuple[Template, list[bool], LateErrors]] = {}
_serial_numbers = itertools.count()


def _traced(sender: Pipeline, device: Any, errors: LateErrors) -> tuple[Any, ...]:
    _require_no_transform()
    split = Split(sender, _is_leaf)
    require_inactive(split, _is_active, _DETACH)
    outline = _outline(split)
    are_tensors = [isinstance(it, Tensor) for it in split.leaves]
    tensors = list(itertools.compress(split.leaves, are_tensors))
    if any(torch.autograd.forward_ad.unpack_dual(it).tangent is not None for it in tensors):
        raise TypeError(FORWARD_MODE)
    extents = [it for shape, _ in outline for it in shape]
    kinds = " ".join(f"{dtype.name}:{len(shape)}" for shape, dtype in outline)
    if get_proxy_mode() is None:
        return tuple(_empty_results("", tensors, [], extents, kinds, device))
    key = f"{'|'.join(it.name for it in sender.steps)}#{next(_serial_numbers)}"
    _recorded[key] = split.template, are_tensors, errors
    numbers = [it for it in split.leaves if not isinstance(it, Tensor)]
    return tuple(_operation(key, tensors, numbers, extents, kinds, device))


def _results_in(extents: Sequence[int], kinds: str) -> list[tuple[tuple[int, ...], Any]]:
    remaining, pairs = iter(extents), (it.split(":") for it in kinds.split())
    return [(tuple(itertools.islice(remaining, int(n))), getattr(torch, it)) for it, n in pairs]


@torch.library.custom_op(  # type: ignore[untyped-decorator]
    "senders::run",
    mutates_args=(),
    schema="(str key, Tensor[] tensors, Scalar[] numbers, SymInt[] extents, str kinds, "
    "Device device) -> Tensor[]",
)
def _operation(
    key: str, tensors: list[Any], numbers: list[Any], extents: list[int], kinds: str, device: Any
) -> list[Any]:
    """The results' shapes and types are arguments, so no cache of torch's can mix them up."""
    if key not in _recorded:
        raise RuntimeError(
            "a graph that holds an as_function runs only in the process that made it"
        )
    template, are_tensors, errors = _recorded[key]
    sources = iter(numbers), iter(tensors)
    sender = template.filled([next(sources[it]) for it in are_tensors])
    scheduler = _scheduler_on(device)
    if errors.is_watching:
        errors.raise_any(scheduler)
    values = _run(scheduler, sender, errors)
    taken, results = {it.untyped_storage().data_ptr() for it in tensors}, []
    for value, (shape, dtype) in zip(values, _results_in(extents, kinds), strict=True):
        if value.shape != shape or value.dtype is not dtype:
            raise RuntimeError(
                f"as_function was traced to send {dtype} of shape {shape}, but now sends "
                f"{value.dtype} of shape {tuple(value.shape)}; trace it again"
            )
        address = value.untyped_storage().data_ptr()
        is_new = address not in taken and not value.storage_offset()
        if not (is_new and value.stride() == packed_strides(shape, 1)):
            value = value.clone(memory_format=torch.contiguous_format)
        taken.add(address)
        results.append(value)
    return results


@_operation.register_fake  # type: ignore[untyped-decorator]
def _empty_results(
    key: str, tensors: list[Any], numbers: list[Any], extents: list[int], kinds: str, device: Any
) -> list[Any]:
    # A fake tensor makes its like even where no fake mode is on.
    new = tensors[0].new_empty if tensors else torch.empty
    return [new(shape, dtype=dtype, device=device) for shape, dtype in _results_in(extents, kinds)]
