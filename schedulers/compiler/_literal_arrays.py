"""Builds local arrays from the numbers in a tuple or a list."""

import itertools
import math
from dataclasses import replace

from ._conversions import cast, cast_for_store
from ._lazy_arrays import lazy
from ._local_arrays import MAX_ELEMENTS, allocate, put
from ._number_types import FLOAT, NumberType, promotion
from ._program import Program
from ._shapes import as_extent, constant_shape
from ._values import Aggregate, Array, Captured, Known, LazyArray, Number, Value, describe, literal


def _flattened(program: Program, value: Value) -> tuple[tuple[int, ...], list[Number]]:
    if isinstance(value, Captured) and isinstance(value.value, list | tuple):
        _require_small(program, len(value.value))
    match value := program.arguments.resolve(value):
        case Number():
            return (), [value]
        case Array() | LazyArray():
            array = lazy(program, value)
            extents = map(as_extent, array.shape)
            if None in (shape := [program.local_arrays.fix(it) for it in extents]):
                allocate(program, array.kind, array.shape)  # This raises the compile error.
            fixed = constant_shape(tuple(map(literal, shape))) or ()
            _require_small(program, math.prod(fixed))
            positions = itertools.product(*map(range, fixed))
            return fixed, [array.element(tuple(map(literal, it))) for it in positions]
        case Aggregate(_, items) if value.is_sequence:
            parts = [_flattened(program, it) for it in items]
            if len(shapes := {shape for shape, _ in parts}) > 1:
                program.sites.fail(ValueError, Known("the rows of an array differ in shape"))
            numbers = [number for _, part in parts for number in part]
            return (len(items), *next(iter(shapes), ())), numbers
    raise program.diagnostics.error(
        f"a kernel cannot make an array of {describe(value)}", "list its numbers in [...]"
    )


def _require_small(program: Program, count: int) -> None:
    if count > MAX_ELEMENTS:
        allocate(program, FLOAT, (literal(count),))  # This raises the compile error.


def array_of(program: Program, value: Value, kind: NumberType | None = None) -> Array:
    """Compile `np.array(value, kind)`."""
    shape, numbers = _flattened(program, value)
    kinds = [NumberType(it.kind.dtype) for it in numbers] or [NumberType(FLOAT.dtype)]
    array = allocate(program, kind or promotion(*kinds), tuple(map(literal, shape)))
    for positions, number in zip(itertools.product(*map(range, shape)), numbers, strict=True):
        stored = cast_for_store(program, number, array.element.dtype)
        put(program, array, tuple(map(literal, positions)), stored)
    return array


def repeated_list(program: Program, items: Aggregate, times: Number) -> Array:
    """Compile a list like `[0.0] * 3` as a local array, whose items all keep one type."""
    numbers = [it for it in map(program.arguments.resolve, items.items) if isinstance(it, Number)]
    if not numbers or len(numbers) < len(items.items):
        raise program.diagnostics.error(
            "a kernel repeats only a list of numbers", "make an array, as in np.zeros((3, 3))"
        )
    if (count := program.local_arrays.fix(as_extent(times))) is None:
        allocate(program, FLOAT, (times,))  # This raises the compile error.
    length = len(numbers) * max(count or 0, 0)
    array = allocate(program, promotion(*(it.kind for it in numbers)), (literal(length),))
    held = [program.code.materialize(cast(it, array.element)) for it in numbers]
    for position in range(length):
        put(program, array, [literal(position)], held[position % len(held)])
    return replace(array, is_list=True)
