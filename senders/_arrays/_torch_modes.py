"""Saves and restores torch's per-thread modes, so that they follow work to other threads."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

_tracer_of_starter: ContextVar[str | None] = ContextVar("tracer_of_starter", default=None)


class TorchModes(NamedTuple):
    is_inference: bool
    has_grad: bool
    has_forward_grad: bool
    tracer: str | None


def active_tracer() -> str | None:
    """The name of the tracer that is recording torch's operations, if any.

    It would not see our kernels.
    """
    torch = sys.modules["torch"]
    # `jit.trace` records an `autograd.Function` as one call, so kernels are safe inside one.
    # Forward gradients are off only there, or in inference mode.
    if torch._C._is_tracing() and (
        torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()
    ):
        return "torch.jit.trace"
    if torch.utils._python_dispatch.is_in_torch_dispatch_mode():
        fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
        if fx is not None and fx.get_proxy_mode() is not None:
            return "make_fx or torch.export"
    return _tracer_of_starter.get()


def is_recording() -> bool:
    """A fast test for whether a tracer may be active, in which case sizes may be tensors."""
    torch = sys.modules["torch"]
    return bool(
        torch._C._is_tracing()
        or torch.utils._python_dispatch.is_in_torch_dispatch_mode()
        or _tracer_of_starter.get()
    )


def torch_modes() -> TorchModes | None:
    """This thread's modes, or `None` until torch has been fully imported."""
    torch = sys.modules.get("torch")
    if torch is None or getattr(torch.__spec__, "_initializing", False):
        return None
    return TorchModes(
        torch.is_inference_mode_enabled(),
        torch.is_grad_enabled(),
        torch._C._is_fwd_grad_enabled(),
        active_tracer(),
    )


def run_in_torch_modes(modes: TorchModes | None, job: Callable[..., object], *args: Any) -> None:
    if modes is None or modes == torch_modes():
        job(*args)
        return
    torch = sys.modules["torch"]
    token = _tracer_of_starter.set(modes.tracer)
    try:
        with (
            torch.inference_mode(modes.is_inference),
            torch.set_grad_enabled(modes.has_grad),
            torch.autograd.forward_ad._set_fwd_grad_enabled(modes.has_forward_grad),
        ):
            job(*args)
    finally:
        _tracer_of_starter.reset(token)
