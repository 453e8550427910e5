"""`target[...] = source` inside one thread, with the result that NumPy gives where they overlap."""

from collections.abc import Callable, Sequence

from senders import CompileError

from . import _ir as ir
from ._build import all_of, holds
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
from ._values import Array, Known, LazyArray, Number, Value, literal

_OVERLAP = (
    "this assignment writes elements that it has yet to read.\n"
    "Remedy: assign from a .copy(), or write the result into a second array."
)


def assign_elements(
    program: Program, target: Array, source: Value, write: Callable[[Value, ir.Expression], object]
) -> None:
    """`write(number, address)` converts and stores one element."""
    program.facts.indexed |= target.slots
    held = program.code.snapshot(target)
    assert isinstance(held, Array)
    shape = shape_of(program, held)
    if not isinstance(source, Array | LazyArray):
        number = program.code.snapshot(source)
        for_each_position(program, shape, lambda at: write(number, address_at(held, at)))
        return
    elements = _broadcast_to(program, lazy(program, source), shape)
    elements = _apart_from(program, elements, target, held)
    for_each_position(program, shape, lambda at: write(elements.element(at), address_at(held, at)))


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


def _apart_from(program: Program, source: LazyArray, target: Array, held: Array) -> LazyArray:
    """A short result is computed before any of it is stored. A long one must not overlap."""
    risks = [
        it
        for it in source.readings
        if may_share(it.array, target) and it.in_step_with != target.node
    ]
    if not risks:
        return source
    if (count := _most_elements(source.shape, target)) is not None:
        buffer = array_in(new_storage(program, source.kind, count), source.kind, source.shape)
        return lazy(program, copy_into(program, buffer, source, source.shape))
    for array, in_step_with in risks:
        sizes = (it.element.dtype.itemsize for it in (held, array))
        is_in_step = ir.FALSE if in_step_with is None else ir.TRUE
        overlaps = holds("would_overwrite", held, array, *map(literal, sizes), is_in_step)
        program.sites.fail_if(overlaps, CompileError, Known(_OVERLAP))
    return source


def _most_elements(shape: Shape, target: Array) -> int | None:
    if constant_shape(shape) is not None:
        count: int = size_of(shape).constant
        return count if count <= MAX_ELEMENTS else None
    if target.slots:
        return None
    return max(it.type.count for it in target.locals if isinstance(it.type, ir.StorageType))
