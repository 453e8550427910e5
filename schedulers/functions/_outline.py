"""Finds a pipeline's *outline*, the shapes and types of its results, without running it.

Each step is planned on dummy arrays, which gives its types. Its shapes come from its own `bind`, on
arrays whose extents are the framework's symbolic sizes, so that they hold for any length.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from senders import get_scheduler
from senders._internal import (
    NUMPY,
    Bulk,
    DType,
    ForkJoin,
    Just,
    Pipeline,
    Route,
    Step,
    View,
    WhenAll,
    checked,
    converted,
    spell,
    view_of,
)
from senders.algorithms._internal import (
    Fold,
    ForEach,
    ForEachInExtents,
    Map,
    Shape,
    WithIndex,
)

from .._defaults import scheduler_for
from ..plan._internal import (
    Deferred,
    PendingArray,
    Region,
    Target,
    example_of,
    has_unknown_length,
    launches_in,
)

Outline: TypeAlias = tuple[tuple[Shape, DType], ...]
_TRACED = "as_function has no real arrays here (as under torch.compile or jax.jit)"


def dummy(shape: Shape, dtype: DType) -> Any:
    """Return a host array of this shape that takes the memory of only one element."""
    return np.lib.stride_tricks.as_strided(np.zeros(1, dtype), shape, (0,) * len(shape))


def symbolic(shape: Shape, dtype: DType) -> View:
    return View(None, NUMPY, dtype, shape, (0,) * len(shape), 0)


class _Value(NamedTuple):
    example: Any
    symbol: Any  # the same value, with the framework's symbolic sizes as its extents


def _view(value: Any) -> View:
    if type(value) is range:
        return symbolic((len(value),), np.dtype(np.int64))
    return converted(value) if (view := view_of(value)) is None else view


def outline_of(
    examples: Pipeline, symbols: Pipeline, fix_sizes: Callable[[], object] = lambda: None
) -> Outline:
    """Return the shape and the type of each result.

    `examples` is the pipeline on dummy arrays, and `symbols` is the same pipeline on arrays with
    symbolic sizes. `fix_sizes` pins the symbols to their example values. It is called for a step
    whose shapes cannot be followed symbolically.
    """
    checked(examples, {})
    found = []
    for example, symbol in _Follower(fix_sizes).follow(examples.steps, symbols.steps, ()):
        if isinstance(example, tuple | str | None) or (dtype := _view(example).dtype).hasobject:
            raise TypeError(f"{_TRACED}, so it must send arrays or numbers, not {spell(example)}")
        found.append((symbol.shape if isinstance(symbol, View) else _view(example).shape, dtype))
    return tuple(found)


class _Follower:
    def __init__(self, fix_sizes: Callable[[], object]) -> None:
        self._fix_sizes = fix_sizes

    def follow(
        self, examples: Sequence[Step], symbols: Sequence[Step], values: Sequence[_Value]
    ) -> Sequence[_Value]:
        for example, symbol in zip(examples, symbols, strict=True):
            values = self._after(example, symbol, values)
        return values

    def _after(self, step: Step, twin: Any, values: Sequence[_Value]) -> Sequence[_Value]:
        if type(step) is Just:
            return list(map(_Value, step.values, twin.values))
        if type(step) is ForkJoin or type(step) is WhenAll:
            bodies = zip(step.bodies, twin.bodies, strict=True)
            return [it for pair in bodies for it in self.follow(*pair, values)]
        sent = _planned(step, tuple(it.example for it in values))
        if isinstance(step, Bulk | ForEach | ForEachInExtents):
            return values
        if isinstance(step, Map | Fold):
            shapes = _shapes_after(twin, tuple(it.symbol for it in values), len(sent))
            views = map(symbolic, shapes, [_view(it).dtype for it in sent])
            return list(map(_Value, sent, views))
        if any(getattr(view_of(it), "shape", ()) for it in sent):
            self._fix_sizes()
        return list(map(_Value, sent, sent))


def _shapes_after(step: Map | Fold, values: tuple[Any, ...], width: int) -> list[Shape]:
    call: Any = step.bind(values)
    if isinstance(step, Fold):
        others = [it.shape for it in call.columns[call.width :]]
        return [step.result_shape(call)] * call.width + others
    if isinstance(step, WithIndex):
        return [*(it.shape for it in call.columns), call.shape]
    return [call.shape] * width


def _planned(step: Step, values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Plan the step, and return examples of what it would send. No C++ is compiled."""
    if getattr(step, "out", None) is not None or getattr(step, "inplace", False):
        raise _writes(step)
    scheduler, target = scheduler_for(), Target()
    target.forks = True
    route = Route((step,), 0, {get_scheduler: scheduler}, None)
    with Region(target, scheduler, route, values) as region:
        region.trace()
        if not region.taken:
            raise getattr(region.obstacle, "cause", None) or TypeError(
                f"{_TRACED}, so every step must be a kernel, but {step!r} runs on the host. "
                "Do that work outside the function"
            )
        if region.never_returns:
            raise TypeError(f"{_TRACED}, but {step!r} always raises, so it has no results")
        for launch in launches_in(region.tracer.commands):
            written = [launch.views[k] for k in launch.kernel.written]
            if not all(isinstance(example_of(it), PendingArray) for it in written):
                raise _writes(step)
        sent: tuple[Any, ...] = example_of(region.tracer.values)
    if has_unknown_length(sent):
        raise TypeError(
            f"{_TRACED}, so its results' shapes must be known, but only the data tell how many "
            f"rows {step!r} sends. Keep every row and send a mask, or number the segments with "
            "ids= and count="
        )
    if any(isinstance(it, Deferred) for it in sent):
        raise TypeError(f"{_TRACED}, so {step!r} must send arrays or numbers of one type")
    return sent


def _writes(step: Step) -> TypeError:
    return TypeError(
        f"{_TRACED}, so it cannot write to an array that it is given, as {step!r} does. "
        "Send new arrays instead, as transform does without out="
    )
