"""The shapes of arrays inside one thread, and loops over them."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from . import _ir as ir
from ._build import all_of, computed, extent_of, holds, operation, select, stride_of, view
from ._number_types import INT
from ._program import Program
from ._values import Aggregate, Array, Extent, LazyArray, Number, as_tuple, literal

Shape = tuple[Number, ...]

_MOST_UNROLLED = 16


def shape_of(program: Program, array: Array | LazyArray) -> Shape:
    """Return the array's shape, with constants for the extents that are already compiled in."""
    shape = array.shape if isinstance(array, LazyArray) else given_shape_of(array)
    known = program.local_arrays.fixed_extents
    return tuple(literal(known[it.on_host]) if it.on_host in known else it for it in shape)


def given_shape_of(array: Array) -> Shape:
    return tuple(
        literal(it) if isinstance(it, int) else replace(extent_of(array, axis), on_host=it or "")
        for axis, it in enumerate(array.extents)
    )


def as_extent(number: Number) -> Extent:
    return (number.on_host or None) if number.constant is None else int(number.constant)


def constant_shape(shape: Shape) -> tuple[int, ...] | None:
    fixed = tuple(it.constant for it in shape)
    return None if None in fixed else fixed


def size_of(shape: Shape) -> Number:
    if (fixed := constant_shape(shape)) is not None:
        return literal(math.prod(fixed))
    size = shape[0]
    for extent in shape[1:]:
        size = computed("times", INT, size, extent)
    return size


def are_equal(one: Number, other: Number) -> bool:
    """Whether two extents are known at compile time to be equal."""
    return one.node == other.node or bool(one.on_host and one.on_host == other.on_host)


def shown(shape: Shape) -> Aggregate:
    return Aggregate(as_tuple, shape)


def broadcast(program: Program, shapes: Sequence[Shape]) -> Shape:
    """Return the shape that these broadcast to. The kernel raises if they do not broadcast."""
    joint: Shape = ()
    for shape in shapes:
        ones = (literal(1),) * max(len(joint), len(shape))
        pairs = zip((ones + joint)[-len(ones) :], (ones + shape)[-len(ones) :], strict=True)
        joint = tuple([_joint_extent(program, *pair, joint, shape) for pair in pairs])
    return joint


def _joint_extent(program: Program, one: Number, other: Number, *shapes: Shape) -> Number:
    if are_equal(one, other) or other.constant == 1:
        return one
    if one.constant == 1:
        return other
    differ = (holds("not_equal", *pair) for pair in ((one, other), (one, 1), (other, 1)))
    program.sites.fail_if(all_of(*differ), _cannot_broadcast, *map(shown, shapes))
    if fixed := next((it for it in (one, other) if it.constant is not None), None):
        return fixed
    joint = program.code.temporary(INT, select(holds("equal", one, 1), other, one))
    if one.on_host and other.on_host:
        return replace(joint, on_host=f"({other.on_host} if {one.on_host} == 1 else {one.on_host})")
    return joint


def _cannot_broadcast(one: tuple[int, ...], other: tuple[int, ...]) -> ValueError:
    return ValueError(f"operands could not be broadcast together with shapes {one} {other}")


def positions_in(shape: Shape, joint: Shape, positions: Sequence[Number]) -> list[Number]:
    """Map positions in the broadcast shape `joint` to positions in an array of `shape`."""
    found = []
    for extent, whole, position in zip(shape[::-1], joint[::-1], positions[::-1], strict=False):
        if extent.constant == 1:
            position = literal(0)
        elif extent.constant is None and not are_equal(extent, whole):
            varies = operation("cast", INT, holds("not_equal", extent, 1))
            position = computed("times", INT, position, varies)
        found.append(position)
    return found[::-1]


def address_at(array: Array, positions: Sequence[Number]) -> ir.Expression:
    """Return the address of the element at `positions`, which must be known to be in bounds."""
    address: ir.Expression = operation("data", ir.ADDRESS, array)
    for axis, position in enumerate(positions):
        offset = operation("times", INT, position, stride_of(array, axis))
        address = operation("plus", ir.ADDRESS, address, offset)
    return address


def packed_view(address: ir.Expression, shape: Shape, itemsize: int) -> ir.Expression:
    strides = [size_of((*shape[axis + 1 :], literal(itemsize))) for axis in range(len(shape))]
    return view(address, list(shape), strides)


def for_each_position(
    program: Program, shape: Shape, body: Callable[[Sequence[Number]], object]
) -> None:
    """Compile `body` for each position of `shape`, in C order.

    A small constant shape is unrolled, so that a local array can stay in registers.
    """
    fixed = constant_shape(shape)
    if fixed is not None and math.prod(fixed) <= _MOST_UNROLLED:
        for positions in itertools.product(*map(range, fixed)):
            body(tuple(map(literal, positions)))
        return
    program.facts.has_loops = True
    with program.code.each(shape[0]) as first:
        for_each_position(program, shape[1:], lambda rest: body((first, *rest)))
