"""Runs a pipeline on real tensors, and returns tensors."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from senders._internal import TORCH, Pipeline

from .._defaults import scheduler_for, scheduler_for_torch
from ..cuda._internal import LateErrors
from ._refusals import require_inactive
from ._running import values_of
from ._template import Split

SYMBOLS = torch.SymInt, torch.SymFloat, torch.SymBool
DETACH = "detach()"


@functools.lru_cache(maxsize=256)
def is_leaf(kind: type) -> bool:
    return issubclass(kind, (Tensor, *SYMBOLS))


def is_active(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()


def scheduler_on(device: Any) -> Any:
    return scheduler_for_torch(device.index) if device.type == "cuda" else scheduler_for()


def require_no_transform() -> None:
    if torch._C._is_tracing():
        raise TypeError("torch.jit.trace cannot record an as_function; use torch.export") from None
    if torch._C._are_functorch_transforms_active():
        raise TypeError(
            "as_function does not work under torch.func's transforms, such as vmap, grad and jvp. "
            "Give the batch an axis of its own, and use torch.autograd for gradients"
        ) from None


def run(scheduler: Any, sender: Pipeline, errors: LateErrors) -> tuple[Any, ...]:
    try:
        values = values_of(scheduler, sender, errors)
    except Exception:  # Look for a clearer cause than the kernel's refusal of a tensor.
        require_no_transform()
        require_inactive(Split(sender, is_leaf), is_active, DETACH)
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
    # `torch.full` needs no wait, so a CUDA graph can capture it.
    if isinstance(value, int | float | complex):
        dtype = getattr(torch, np.asarray(value).dtype.name)
        return torch.full((), value, dtype=dtype, device=device)
    if isinstance(value, np.ndarray | np.generic | list):
        return TORCH.from_host(np.require(np.asarray(value), requirements=["C", "W"])).to(device)
    return value
