"""A call on tensors: chooses whether it is differentiated, traced or simply run."""

from typing import Any

import torch
from torch import Tensor

from senders._internal import Pipeline

from .._defaults import scheduler_for, scheduler_for_torch
from ..cuda._internal import LateErrors
from ..gradients._internal import differentiated
from ._refusals import require_captures_inactive
from ._template import Split
from ._torch_autograd import Torch
from ._torch_running import DETACH, is_active, is_leaf, require_no_transform, run, scheduler_on
from ._torch_tracing import is_traced, traced


def call(
    sender: Pipeline, inputs: list[Any], args: tuple[Any, ...], errors: LateErrors
) -> tuple[Any, ...]:
    # The work runs on the device of `home`: a GPU tensor if there is one, or else a CPU tensor.
    home, needs_gradient = None, False
    for value in inputs:
        if isinstance(value, Tensor):
            needs_gradient = needs_gradient or value.requires_grad
            if home is None or not value.is_cpu:
                home = value
    if home is None:
        home = next(it for it in args if isinstance(it, Tensor))
    if needs_gradient and torch.is_grad_enabled():
        return _with_gradients(sender, home, errors)
    if is_traced(home):
        return traced(sender, home.device, errors)
    scheduler = scheduler_for_torch(home.get_device()) if home.is_cuda else scheduler_for()
    if errors.is_watching:
        errors.raise_any(scheduler)
    return run(scheduler, sender, errors)


def _with_gradients(sender: Pipeline, home: Any, errors: LateErrors) -> tuple[Any, ...]:
    require_no_transform()
    framework = Torch(home, errors)
    if errors.is_watching and not framework.is_traced:
        errors.raise_any(scheduler_on(framework.device))
    try:
        return differentiated(sender, framework)
    # The compiler may have refused a captured tensor that needs a gradient. It cannot name the
    # variable, so raise the clearer error if that is the cause.
    except TypeError:
        require_captures_inactive(Split(sender, is_leaf), is_active, DETACH)
        raise
