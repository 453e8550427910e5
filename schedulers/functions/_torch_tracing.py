"""Records a pipeline in a traced graph as one custom op, or gives it results without data."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from senders._internal import Pipeline, StandIn, View, as_dtype, packed_strides

from ..cuda._internal import LateErrors
from ._outline import Outline, dummy, outline_of, symbolic
from ._refusals import FORWARD_MODE, require_inactive
from ._template import Split, Template
from ._torch_running import (
    DETACH,
    SYMBOLS,
    is_active,
    is_leaf,
    require_no_transform,
    run,
    scheduler_on,
)

_STAND_INS = torch._subclasses.FakeTensor, torch._subclasses.functional_tensor.FunctionalTensor


def is_traced(tensor: Any) -> bool:
    """Whether the tensor has no data, as a meta or fake one, or torch is recording the call."""
    if tensor.is_meta or (is_in_torch_dispatch_mode() and get_proxy_mode() is not None):
        return True
    return type(tensor) is not Tensor and isinstance(tensor, _STAND_INS)


class _Count(StandIn, torch.SymInt):  # type: ignore[misc]
    """A symbolic integer that `length=` and `count=` accept without asking for its value."""

    def view(self, *, converts: bool) -> View | None:
        return symbolic((), np.dtype(int)) if converts else None

    def guard_type(self) -> type:
        return int


def _example(size: Any) -> Any:
    if not isinstance(size, SYMBOLS):
        return size
    return _fixed(size) if size.node.hint is None else size.node.pytype(size.node.hint)


def _fixed(size: Any) -> Any:
    """Return a symbolic size's value. torch then specializes the compiled code on that value."""
    return size.node.pytype(size) if isinstance(size, SYMBOLS) else size


def on_dummies(split: Split) -> Pipeline:
    def example(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return _example(leaf)
        return dummy(tuple(map(_example, leaf.shape)), as_dtype(leaf.dtype))

    return split.template.filled(list(map(example, split.leaves)))  # type: ignore[no-any-return]


def outline(split: Split) -> Outline:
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
    found = outline_of(on_dummies(split), symbols, fix_sizes)
    return tuple((tuple(map(plain, shape)), dtype) for shape, dtype in found)


# For each recorded op, by key: its template, which of its leaves are tensors, and its function's
# `LateErrors`. A graph may be run at any time, so no entry is ever dropped.
_recorded: dict[str, tuple[Template, list[bool], LateErrors]] = {}
_serial_numbers = itertools.count()


def traced(sender: Pipeline, device: Any, errors: LateErrors) -> tuple[Any, ...]:
    require_no_transform()
    split = Split(sender, is_leaf)
    require_inactive(split, is_active, DETACH)
    results = outline(split)
    are_tensors = [isinstance(it, Tensor) for it in split.leaves]
    tensors = list(itertools.compress(split.leaves, are_tensors))
    if any(torch.autograd.forward_ad.unpack_dual(it).tangent is not None for it in tensors):
        raise TypeError(FORWARD_MODE)
    extents = [it for shape, _ in results for it in shape]
    kinds = " ".join(f"{dtype.name}:{len(shape)}" for shape, dtype in results)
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
    """Run the pipeline that was recorded under `key`.

    The results' shapes and types are arguments, so that torch's caches cannot mix up two ops.
    """
    if key not in _recorded:
        raise RuntimeError(
            "a graph that holds an as_function runs only in the process that made it"
        )
    template, are_tensors, errors = _recorded[key]
    sources = iter(numbers), iter(tensors)
    sender = template.filled([next(sources[it]) for it in are_tensors])
    scheduler = scheduler_on(device)
    if errors.is_watching:
        errors.raise_any(scheduler)
    values = run(scheduler, sender, errors)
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
    # A fake tensor's `new_empty` makes another fake tensor, even if no fake mode is on.
    new = tensors[0].new_empty if tensors else torch.empty
    return [new(shape, dtype=dtype, device=device) for shape, dtype in _results_in(extents, kinds)]
