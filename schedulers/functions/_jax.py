"""A pipeline as an operation of JAX: a `custom_vjp`, and while tracing, a buffer callback."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.experimental.buffer_callback import buffer_callback

from senders._internal import CUPY, AnySender, Pipeline, as_pipeline

from .._defaults import scheduler_for
from ..cuda._internal import LateErrors, StreamScheduler
from ..gradients._internal import Rule, differentiated
from ._outline import Outline, dummy, outline_of
from ._refusals import SECOND_DERIVATIVE, require_captures_inactive, require_inactive
from ._running import values_of
from ._storing import run_into, storing
from ._template import Split, Template

_DETACH = "jax.lax.stop_gradient"
_DLPACK_CPU = 1


def call(
    sender: Pipeline, inputs: list[Any], args: tuple[Any, ...], errors: LateErrors
) -> tuple[Any, ...]:
    split = Split(sender, _is_leaf)
    if not _has_tracers(split):
        scheduler = scheduler_for(*(split.leaves or filter(_is_array, args)))
        return _run(scheduler, sender, errors)
    template = Split(sender, _is_leaf, copies_arrays=True).template

    @jax.custom_vjp  # type: ignore[untyped-decorator]
    def whole(*leaves: Any) -> tuple[Any, ...]:
        return Jax(errors).run(template.filled(leaves))

    def forward(*primals: Any) -> tuple[Any, Any]:
        leaves = [jnp.asarray(it.value) for it in primals]
        active = {k: leaves[k] for k, it in enumerate(primals) if it.perturbed}
        return jax.vjp(functools.partial(_differentiated, template, leaves, errors), active)  # type: ignore[no-any-return]

    count = len(split.leaves)

    def backward(pull_back: Any, cotangents: Any) -> tuple[Any, ...]:
        return tuple(map(pull_back(tuple(map(_instantiated, cotangents)))[0].get, range(count)))

    whole.defvjp(forward, backward, symbolic_zeros=True)
    return whole(*split.leaves)  # type: ignore[no-any-return]


def _differentiated(
    template: Template, leaves: list[Any], errors: LateErrors, active: dict[int, Any]
) -> tuple[Any, ...]:
    sender = template.filled([active.get(k, it) for k, it in enumerate(leaves)])
    return tuple(differentiated(sender, Jax(errors, *active.values())))


def _instantiated(cotangent: Any) -> Any:
    if type(cotangent) is not SymbolicZero:
        return cotangent
    zeros = np.zeros if cotangent.dtype == jax.dtypes.float0 else jnp.zeros
    return zeros(cotangent.shape, cotangent.dtype)


@functools.lru_cache(maxsize=256)
def _is_leaf(kind: type) -> bool:
    return issubclass(kind, jax.Array | jax.core.Tracer)


def _is_array(value: Any) -> bool:
    return _is_leaf(type(value)) and not isinstance(value, jax.core.Tracer)  # type: ignore[arg-type]


def _has_tracers(split: Split) -> bool:
    return any(isinstance(it, jax.core.Tracer) for it in split.leaves)


def _run(scheduler: Any, sender: Pipeline, errors: LateErrors) -> tuple[Any, ...]:
    if errors.is_watching:
        errors.raise_any(scheduler)
    on_host = not isinstance(scheduler, StreamScheduler)
    return tuple(_as_array(it, on_host) for it in values_of(scheduler, sender, errors))


def _as_array(value: Any, on_host: bool) -> Any:
    if isinstance(value, jax.Array):
        return value
    if isinstance(value, CUPY.array_type or ()):
        dtype = jax.dtypes.canonicalize_dtype(value.dtype)
        return jax.dlpack.from_dlpack(value.astype(dtype, order="C", copy=False))
    if not isinstance(value, np.ndarray | np.generic | int | float | complex | range | list):
        return value
    # Pin the result to the CPU only if JAX's default device is another one.
    is_elsewhere = on_host and jax.default_backend() != "cpu"
    return jax.device_put(np.asarray(value), jax.devices("cpu")[0] if is_elsewhere else None)


class Jax:
    """What the derivative rules need of JAX, for one call."""

    namespace = jnp

    def __init__(self, errors: LateErrors, *active: Any) -> None:
        self._errors = errors
        # Whatever is computed from an active array belongs to the same trace.
        self._trace = active[0]._trace if active else None

    def is_active(self, value: Any) -> bool:
        return (
            isinstance(value, jax.core.Tracer)
            and value._trace is self._trace
            and jnp.issubdtype(value.dtype, jnp.inexact)
        )

    def can_wait(self) -> bool:
        # Under `jit`, even an operation on constants gives a tracer.
        return not isinstance(jnp.add(0, 0), jax.core.Tracer)

    def detached(self, array: Any) -> Any:
        is_ours = isinstance(array, jax.core.Tracer) and array._trace is self._trace
        return array.primal if is_ours else array

    def run(self, sender: AnySender) -> tuple[Any, ...]:
        split = Split(pipeline := as_pipeline(sender), _is_leaf)
        require_inactive(split, self.is_active, _DETACH)
        if not _has_tracers(split):
            return _run(scheduler_for(*split.leaves), pipeline, self._errors)
        return _traced(split.template, list(map(self.detached, split.leaves)), self._errors)

    def outline(self, sender: AnySender) -> Outline:
        split = Split(as_pipeline(sender), _is_leaf)
        return _outline(split.template, split.leaves)

    def concrete(self, sender: AnySender) -> Pipeline:
        split = Split(pipeline := as_pipeline(sender), _is_leaf)
        return _on_dummies(split.template, split.leaves) if _has_tracers(split) else pipeline

    def record(self, rule: Rule, stage: Pipeline, inputs: Sequence[Any]) -> tuple[Any, ...]:
        split = Split(stage, _is_leaf)
        require_captures_inactive(split, self.is_active, _DETACH)
        template, run = split.template, Jax(self._errors).run
        dtypes = [it.dtype for it in inputs]

        @jax.custom_vjp  # type: ignore[untyped-decorator]
        def node(inputs: Any, leaves: Any) -> tuple[Any, ...]:
            return tuple(rule.forward(template.filled(leaves), run)[0])

        def forward(inputs: Any, primals: Any) -> tuple[Any, Any]:
            leaves = [it.value for it in primals]
            results, saved = rule.forward(template.filled(leaves), run)
            kept = Split(saved, _is_leaf)
            return tuple(results), (
                leaves,
                jax.tree_util.Partial(kept.template.filled),
                kept.leaves,
            )

        def backward(residuals: Any, cotangents: Any) -> tuple[Any, None]:
            leaves, saved_from, saved = residuals
            given = [
                jnp.asarray(it) if is_active and type(it) is not SymbolicZero else None
                for it, is_active in zip(cotangents, rule.active_results, strict=True)
            ]
            if all(it is None for it in given):
                return [None] * len(dtypes), None
            gradients = rule.backward(template.filled(leaves), saved_from(saved), given, run)
            pairs = zip(gradients, dtypes, strict=True)
            return [it if it is None else it.astype(dtype) for it, dtype in pairs], None

        node.defvjp(forward, backward, symbolic_zeros=True)
        results = node(list(inputs), list(map(self.detached, split.leaves)))
        pairs = zip(results, rule.active_results, strict=True)
        return tuple(it if is_active else self.detached(it) for it, is_active in pairs)


def _on_dummies(template: Template, leaves: Sequence[Any]) -> Pipeline:
    return template.filled([dummy(it.shape, it.dtype) for it in leaves])  # type: ignore[no-any-return]


def _outline(template: Template, leaves: Sequence[Any]) -> Outline:
    examples = _on_dummies(template, leaves)
    found = outline_of(examples, examples)
    return tuple((shape, jax.dtypes.canonicalize_dtype(dtype)) for shape, dtype in found)


class _Slot:
    """Stands for one of a callback's buffers. The inputs are numbered first, then the outputs."""

    def __init__(self, position: int) -> None:
        self.position = position


def _traced(template: Template, leaves: Sequence[Any], errors: LateErrors) -> tuple[Any, ...]:
    results = [jax.ShapeDtypeStruct(*it) for it in _outline(template, leaves)]
    slots = [_Slot(k) for k in range(len(leaves) + len(results))]
    count = len(leaves)
    stored = storing(template.filled(slots), _on_dummies(template, leaves), slots[count:])
    split = Split(stored, lambda kind: kind is _Slot)
    filled, order = split.template.filled, [it.position for it in split.leaves]

    def run(scheduler: Any, arrays: list[Any]) -> None:
        run_into(arrays[count:], scheduler, filled([arrays[k] for k in order]), errors)

    def callback(context: Any, outputs: Any, *buffers: Any) -> None:
        if buffers[0].__dlpack_device__()[0] == _DLPACK_CPU:
            run(scheduler_for(), list(map(np.asarray, (*buffers, *outputs))))
            return
        scheduler, stream = _borrowed(context.stream)
        gpu = scheduler._device.ordinal
        # Scratch then comes from the pool that CuPy keeps for XLA's stream.
        with scheduler._device.context.current(), stream:
            if errors.is_watching:
                errors.raise_any(scheduler)
            run(scheduler, [_on_gpu(it, gpu) for it in (*buffers, *outputs)])

    operation = jax.custom_jvp(buffer_callback(callback, results, vmap_method="sequential"))
    operation.defjvp(_refuse_derivative)
    return tuple(operation(*leaves))


@functools.lru_cache(maxsize=64)
def _borrowed(stream: int) -> tuple[StreamScheduler, Any]:
    scheduler = StreamScheduler(stream)
    return scheduler, CUPY.using_stream(scheduler._device.ordinal, stream)


def _on_gpu(buffer: Any, gpu: int) -> Any:
    address = buffer.__cuda_array_interface__["data"][0]
    return CUPY.array_at(address, tuple(buffer.shape), np.dtype(buffer.dtype), gpu)


def _refuse_derivative(primals: Any, tangents: Any) -> Any:
    raise TypeError(SECOND_DERIVATIVE)
