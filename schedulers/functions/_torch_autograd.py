"""Makes each stage of a pipeline a node of torch's autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from senders._internal import AnySender, Pipeline, as_pipeline

from ..cuda._internal import LateErrors
from ..gradients._internal import Rule
from ._outline import Outline
from ._refusals import FORWARD_MODE, SECOND_DERIVATIVE, require_captures_inactive
from ._template import Split
from ._torch_running import DETACH, is_active, is_leaf, require_no_transform, run, scheduler_on
from ._torch_tracing import is_traced, on_dummies, outline, traced

_is_batched = torch._C._functorch.is_legacy_batchedtensor


class Torch:
    """What the derivative rules need of torch, for one call."""

    namespace = torch
    is_active = staticmethod(is_active)

    def __init__(self, home: Any, errors: LateErrors) -> None:
        self.device, self.is_traced, self._errors = home.device, is_traced(home), errors

    def can_wait(self) -> bool:
        is_captured = self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        return not (self.is_traced or is_captured)

    def detached(self, array: Any) -> Any:
        return array.detach()

    def run(self, sender: AnySender) -> tuple[Any, ...]:
        if self.is_traced:
            return traced(as_pipeline(sender), self.device, self._errors)
        return run(scheduler_on(self.device), as_pipeline(sender), self._errors)

    def outline(self, sender: AnySender) -> Outline:
        return outline(Split(as_pipeline(sender), is_leaf))

    def concrete(self, sender: AnySender) -> Pipeline:
        if not self.is_traced:
            return as_pipeline(sender)
        return on_dummies(Split(as_pipeline(sender), is_leaf))

    def record(self, rule: Rule, stage: Pipeline, inputs: Sequence[Any]) -> tuple[Any, ...]:
        split = Split(stage, is_leaf, copies_arrays=not self.is_traced)
        require_captures_inactive(split, is_active, DETACH)
        return _apply_stage((self, rule, stage, split), *inputs)  # type: ignore[no-any-return]


class _Stage(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, work: Any, *inputs: Any) -> tuple[Any, ...]:
        framework, rule, stage, split = work
        results, saved = rule.forward(stage, framework.run)
        kept, symbols = [*split.leaves, *saved], {}
        if framework.is_traced:  # Autograd saves only tensors.
            symbols = {k: it for k, it in enumerate(kept) if not isinstance(it, Tensor)}
            kept = [None if k in symbols else it for k, it in enumerate(kept)]
        context.save_for_backward(*kept)
        context.work = framework, rule, split.template, len(split.leaves), symbols
        context.set_materialize_grads(False)
        if not all(rule.active_results):
            pairs = zip(results, rule.active_results, strict=True)
            context.mark_non_differentiable(*[it for it, has_gradient in pairs if not has_gradient])
        return results  # type: ignore[no-any-return]

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled():  # The caller has asked for `create_graph`.
            with torch.no_grad():
                gradients = _gradients(context, kept := context.saved_tensors, cotangents)
            sources = list(filter(is_active, (*kept, *cotangents)))
            return None, *[it if it is None else _Last.apply(it, *sources) for it in gradients]
        return None, *_gradients(context, context.saved_tensors, cotangents)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        raise TypeError(FORWARD_MODE)


# `Function.apply` adds only support for `torch.func`, which has been refused by then.
_apply_stage = super(torch.autograd.Function, _Stage).apply


def _gradients(context: Any, kept: Sequence[Any], cotangents: Sequence[Any]) -> Sequence[Any]:
    """Return a gradient for each input. Autograd casts each to its input's type."""
    framework, rule, template, count, symbols = context.work
    require_no_transform()
    given, is_zero = [], True
    for cotangent in cotangents:
        if cotangent is not None:
            cotangent, is_zero = _readable(cotangent), False
        given.append(cotangent)
    if is_zero:
        return [None] * (len(context.needs_input_grad) - 1)
    if symbols:
        kept = [symbols.get(k, it) for k, it in enumerate(kept)]
    return rule.backward(template.filled(kept), kept[count:], given, framework.run)  # type: ignore[no-any-return]


def _readable(cotangent: Any) -> Any:
    """Return the cotangent as a plain tensor. Autograd may pass a sparse or a lazy one."""
    if _is_batched(cotangent):
        raise TypeError("as_function has no batched gradient (vmap); take one at a time")
    if cotangent.layout is not torch.strided:
        return cotangent.to_dense()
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
