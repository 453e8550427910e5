"""Cheap descriptions of a pipeline's inputs. Where two are equal, so are the pipelines' plans."""

import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from types import BuiltinFunctionType, FunctionType, NoneType
from typing import Any

import numpy as np

from senders._internal import (
    Bulk,
    ContinuesOn,
    Just,
    Pipeline,
    RepeatN,
    Schedule,
    SourceLine,
    StartsOn,
    Step,
    Then,
    View,
    steps_of,
)
from senders.algorithms._internal import Arg, Fold, Map, Segments

from ..compiler._internal import is_named_tuple
from ..host._internal import Enter
from ..plan._internal import PendingArray, code_key, replaced

_MOST_STEPS, _MOST_ITEMS, _MOST_DEPTH = 256, 64, 4
_MOVES = ContinuesOn, Schedule, Enter
_BY_VALUE = int, str, NoneType, Enum, Arg, type, np.dtype, np.ufunc, BuiltinFunctionType


class NotReplayable(Exception):
    pass


def _of_cupy(array: Any) -> Hashable:
    return array.data.ptr, array.shape, array.strides, array.dtype


def _of_torch(tensor: Any) -> Hashable:
    flags = (
        tensor.requires_grad and sys.modules["torch"].is_grad_enabled(),
        tensor.is_conj(),
        tensor.is_neg(),
    )
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, flags


def _of_view(view: View) -> Hashable:
    if isinstance(view, PendingArray):
        return view.buffer, view.address, view.shape, view.strides
    return of_array(view.source)


class _ByType(dict[type, Callable[[Any], Hashable] | None]):
    def __missing__(self, kind: type) -> Callable[[Any], Hashable] | None:
        found: Callable[[Any], Hashable] | None = _of_view if issubclass(kind, View) else None
        for module, name, describe in (
            ("cupy", "ndarray", _of_cupy),
            ("torch", "Tensor", _of_torch),
        ):
            if kind is getattr(sys.modules.get(module), name, None):
                found = describe
        if len(self) < 1024:
            self[kind] = found
        return found


_describers = _ByType()


def of_array(array: Any) -> Hashable:
    """Where an array's elements are. `None` for all but CuPy's and torch's."""
    describe = _describers[type(array)]
    return describe and describe(array)


@functools.cache
def _is_kernel(kind: Any) -> bool:
    return kind is Then or issubclass(kind, Bulk | Map | Fold)


class Description:
    """A pipeline that is nothing but kernels, and counted loops of them, on one scheduler."""

    __slots__ = (
        "arrays",
        "inputs",
        "kernel_steps",
        "key",
        "replays",
        "scheduler",
        "steps",
        "values",
    )

    def __init__(self, pipeline: Pipeline) -> None:
        steps = pipeline.steps
        if len(steps) == 1 and type(steps[0]) is StartsOn:
            first, *rest = steps_of(steps[0].sender)
            steps = first, ContinuesOn(steps[0].scheduler), *rest
        self.values: tuple[Any, ...] = steps[0].values if type(steps[0]) is Just else ()
        move: Any
        move, *others = steps[type(steps[0]) is Just :] or steps
        self.steps: list[Step] = others
        if type(move) not in _MOVES or not hasattr(move.scheduler, "_replays"):
            raise NotReplayable
        self.kernel_steps: list[Step] = []  # those in loops too
        self.scheduler: Any = move.scheduler
        self.replays: dict[Hashable, Any] = {}  # by the arrays' fingerprints
        self.inputs: list[Any] = []  # every object that the pipeline was built from
        self.arrays: list[tuple[Callable[[Any], Hashable], Any]] = []
        key: list[Any] = [len(self.values)]
        self._describe(self.values, key, is_strict=False)
        self._describe_steps(self.steps, key)
        # Which of these are one object matters, since a plan names each by its first position.
        ids = list(map(id, self.inputs + self.kernel_steps))
        self.key = *key, *(map(ids.index, ids) if len(set(ids)) < len(ids) else ())

    def positions_of(self, steps: Sequence[Step]) -> list[int]:
        if not set(steps) <= set(self.kernel_steps):  # A loop has added a step of its own.
            raise NotReplayable
        return list(map(self.kernel_steps.index, steps))

    def _describe_steps(self, steps: Sequence[Step], key: list[Any], depth: int = 0) -> None:
        if not 0 < len(steps) <= _MOST_STEPS - len(self.kernel_steps) or depth > _MOST_DEPTH:
            raise NotReplayable
        for step in steps:
            key.append(kind := type(step))
            if _is_kernel(kind):
                self.kernel_steps.append(step)
                self._describe(vars(step).values(), key, is_strict=True)
            elif type(step) is RepeatN:
                key += step.n, len(step.body)
                self._describe_steps(step.body, key, depth + 1)
            else:
                raise NotReplayable

    def _describe(self, items: Any, key: list[Any], *, is_strict: bool) -> None:
        """Kernels check what they read of other objects, but nothing checks steps' options."""
        for item in items:
            kind = type(item)
            if kind is SourceLine:
                continue
            if kind is int or (kind is not FunctionType and isinstance(item, _BY_VALUE)):
                key += kind, item
                continue
            self.inputs.append(item)
            if kind is FunctionType:
                key.append(id(item.__code__))
            elif describe := _describers[kind]:
                self.arrays.append((describe, item))
                key.append(kind)
            elif isinstance(item, float | complex | np.number | np.bool_):
                key += kind, repr(item)
            elif kind is Segments:
                key += item.given
                self._describe(item.given.values(), key, is_strict=True)
            elif (kind is tuple or is_named_tuple(kind)) and len(item) <= _MOST_ITEMS:
                key += kind, len(item)
                self._describe(item, key, is_strict=is_strict)
            elif callable(item) or not (
                is_strict or hasattr(item, "__len__") or hasattr(item, "shape")
            ):
                key += kind, code_key(item)
            else:
                raise NotReplayable


def _is_constant(value: Any) -> bool:
    return isinstance(value, (PendingArray, *_BY_VALUE))


class _Input:
    def __init__(self, position: int) -> None:
        self.position = position


def filler(values: Sequence[Any], inputs: Sequence[Any]) -> Callable[[Sequence[Any]], Any]:
    """A function that gives these values, but with another pipeline's inputs in their places."""
    positions = {id(it): position for position, it in reversed(list(enumerate(inputs)))}

    def blank(value: Any) -> Any:
        value = value.source if isinstance(value, View) else value
        if id(value) in positions:
            return _Input(positions[id(value)])
        if _is_constant(value):
            return value
        if isinstance(value, tuple):
            return replaced(value, blank)
        raise NotReplayable

    blanks = tuple(map(blank, values))
    if any(isinstance(it, tuple) for it in blanks):
        return lambda inputs: replaced(
            blanks, lambda it: inputs[it.position] if type(it) is _Input else it
        )
    return lambda inputs: [inputs[it.position] if type(it) is _Input else it for it in blanks]
