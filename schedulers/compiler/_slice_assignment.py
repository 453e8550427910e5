"""`target[...] = source` inside one thread, with the result that NumPy gives where they overlap."""

import contextlib
import itertools
from collections.abc import Callable, Sequence

from senders import CompileError

from . import _ir as ir
from ._build import all_of, any_of, holds
from ._lazy_arrays import lazy, may_share
from ._local_arrays import MAX_ELEMENTS, array_in, copy_into, new_storage
from ._program import Program
from ._shapes import (
    Shape,
    address_at,
    are_equal,
    constant_shape,
    for_each_position,
    positions_in,
    shape_of,
    shown,
    size_of,
)
from ._sites import Unreachable
from ._values import Array, Known, LazyArray, Number, Reading, Value, literal

# The most elements in the buffer through which overlapping arrays are assigned. A larger buffer
# would make a GPU reserve memory for each thread.
_MOST_OVERLAPPING = 64
_OVERLAP = (
    "this assignment may write elements that it has yet to read.\n"
    "Remedy: assign from a .copy(), or write the result into a second array."
)


def assign_elements(
    program: Program, target: Array, source: Value, write: Callable[[Value, ir.Expression], object]
) -> None:
    """Compile `target[...] = source`. `write(number, address)` converts and stores one element."""
    program.facts.indexed |= target.slots
    held = program.code.snapshot(target)
    assert isinstance(held, Array)
    shape = shape_of(program, held)
    if not isinstance(source, Array | LazyArray):
        number = program.code.snapshot(source)
        for_each_position(program, shape, lambda at: write(number, address_at(held, at)))
        return
    elements = _broadcast_to(program, lazy(program, source), shape)
    risks = [
        it
        for it in elements.readings
        if may_share(it.array, target) and it.in_step_with != target.node
    ]

    def assign(result: LazyArray) -> None:
        for_each_position(
            program, shape, lambda at: write(result.element(at), address_at(held, at))
        )

    if not risks:
        assign(elements)
    elif (count := _most_elements(shape, target)) is not None:
        assign(_computed_first(program, elements, count))
    # These are different arguments, which overlap only if they are views of one array.
    elif not any(it.array.slots & target.slots for it in risks):
        program.sites.fail_if(_overlap(held, risks), CompileError, Known(_OVERLAP))
        assign(elements)
    else:
        overlapping, apart = program.code.branch(_overlap(held, risks))
        with program.code.inside(apart), contextlib.suppress(Unreachable):
            assign(elements)
        with program.code.inside(overlapping), contextlib.suppress(Unreachable):
            is_long = holds("greater", size_of(shape), _MOST_OVERLAPPING)
            program.sites.fail_if(is_long, CompileError, Known(_OVERLAP))
            assign(_computed_first(program, elements, _MOST_OVERLAPPING))


def _broadcast_to(program: Program, source: LazyArray, shape: Shape) -> LazyArray:
    wanted = ((literal(1),) * len(source.shape) + shape)[-len(source.shape) :]
    for given, extent in zip(source.shape, wanted, strict=False):
        if not are_equal(given, extent) and given.constant != 1:
            differ = all_of(holds("not_equal", given, extent), holds("not_equal", given, 1))
            program.sites.fail_if(differ, _cannot_assign, shown(source.shape), shown(shape))

    def element(positions: Sequence[Number]) -> Number:
        padded = ((literal(0),) * len(wanted) + tuple(positions))[-len(wanted) :]
        return source.element(positions_in(source.shape, wanted, padded))

    return source._replace(shape=shape, element=element)


def _cannot_assign(given: tuple[int, ...], shape: tuple[int, ...]) -> ValueError:
    return ValueError(f"could not broadcast input array from shape {given} into shape {shape}")


def _computed_first(program: Program, source: LazyArray, count: int) -> LazyArray:
    buffer = array_in(new_storage(program, source.kind, count), source.kind, source.shape)
    return lazy(program, copy_into(program, buffer, source, source.shape))


def _overlap(target: Array, readings: Sequence[Reading]) -> ir.Expression:
    def overlap(array: Array, in_step_with: ir.Expression | None) -> ir.Expression:
        sizes = (literal(it.element.dtype.itemsize) for it in (target, array))
        return holds("would_overwrite", target, array, *sizes, literal(in_step_with is not None))

    return any_of(*itertools.starmap(overlap, readings))


def _most_elements(shape: Shape, target: Array) -> int | None:
    if constant_shape(shape) is not None:
        count: int = size_of(shape).constant
        return count if count <= MAX_ELEMENTS else None
    if target.slots:
        return None
    return max(it.type.count for it in target.locals if isinstance(it.type, ir.StorageType))
