"""Small arrays that a thread makes and owns."""

import math
from collections.abc import Sequence
from dataclasses import replace

from . import _ir as ir
from ._build import operation
from ._lazy_arrays import lazy
from ._number_types import NumberType
from ._program import Program
from ._shapes import Shape, address_at, as_extent, for_each_position, packed_view
from ._values import Aggregate, Array, Known, LazyArray, Number, Value, literal

MAX_ELEMENTS = 256


def new_storage(program: Program, kind: NumberType, count: int) -> ir.Variable:
    storage = program.code.variable(ir.StorageType(kind, max(count, 1)), "local")
    program.local_arrays.storages.append(storage)
    return storage


def array_in(storage: ir.Variable, kind: NumberType, shape: Shape) -> Array:
    node = packed_view(operation("address", ir.ADDRESS, storage), shape, kind.dtype.itemsize)
    extents = tuple(map(as_extent, shape))
    is_allocation = all(isinstance(it, int) for it in extents)
    return Array(
        kind, extents, node, frozenset(), locals=frozenset({storage}), is_allocation=is_allocation
    )


def allocate(program: Program, kind: NumberType, shape: Shape) -> Array:
    """Make an uninitialised local array.

    Its shape must be constant, so an extent that comes from an argument is compiled in and guarded.
    """
    state, extents = program.local_arrays, list(map(as_extent, shape))
    fixed = [it for it in map(state.value_of, extents) if it is not None]
    if len(fixed) < len(extents):
        raise program.diagnostics.error(
            "an array that a kernel makes or keeps needs a shape that is constant, or comes from "
            "its arguments' extents",
            "use it within one statement, or make one of the greatest length and slice that",
        )
    if math.prod(fixed) > MAX_ELEMENTS and min(fixed) >= 0:
        raise program.diagnostics.error(
            f"an array that a kernel makes or keeps holds at most {MAX_ELEMENTS} elements, and "
            f"this one has the shape {tuple(fixed)}",
            "use it within one statement, or make it before the function and pass it in",
        )
    for extent in extents:
        state.fix(extent)
    if min(fixed, default=0) < 0:
        program.sites.fail(ValueError, Known("negative dimensions are not allowed"))
    return array_in(new_storage(program, kind, math.prod(fixed)), kind, tuple(map(literal, fixed)))


def put(program: Program, array: Array, positions: Sequence[Number], number: Number) -> None:
    """Store an element without any checks.

    `number` must have the array's type, and no lazy array may be reading the array.
    """
    program.code.emit(ir.Store(address_at(array, positions), number.node))


def copy_into(program: Program, target: Array, source: LazyArray, shape: Shape) -> Array:
    for_each_position(program, shape, lambda at: put(program, target, at, source.element(at)))
    return target


def copy_of(program: Program, array: Array | LazyArray) -> Array:
    source = lazy(program, array)
    target = allocate(program, source.kind, source.shape)
    return copy_into(program, target, source, tuple(map(literal, target.extents)))


def kept(program: Program, value: Value) -> Value:
    """Copy the lazy arrays in `value` into local arrays, so that it outlasts its statement."""
    if isinstance(value, LazyArray):
        return copy_of(program, value)
    if isinstance(value, Aggregate):
        return replace(value, items=tuple(kept(program, it) for it in value.items))
    return value
