"""Subscripts of arrays and tuples, with their bounds checks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from senders._internal import ELEMENT

from . import _ir as ir
from ._advice import remedy_for_value
from ._build import (
    Operand,
    address_of,
    computed,
    holds,
    operation,
    select,
    stride_of,
    view,
)
from ._conversions import as_index, cast, cast_for_store, evaluate_now
from ._diagnostics import ON_THE_HOST
from ._joins import Storage, move, unify
from ._local_arrays import copy_of
from ._number_types import INT, promotion
from ._program import Program
from ._shapes import as_extent, constant_shape, given_shape_of
from ._values import (
    NONE,
    Aggregate,
    Array,
    Captured,
    ComputedArray,
    Known,
    LazyArray,
    Number,
    TypeConflict,
    Value,
    as_list,
    as_tuple,
    describe,
    literal,
    may_not_fit,
)


def subscript(program: Program, owner: Value, key: Value) -> Value:
    key = program.arguments.resolve(key)
    if isinstance(owner, Captured) and isinstance(owner.value, list | tuple):
        if isinstance(key, Number) and key.kind.is_integer and key.constant is not None:
            if -len(owner.value) <= key.constant < len(owner.value):
                program.captures.guard_type(owner)
                return program.captures.item(owner, int(key.constant))
        elif isinstance(key, Number):
            owner = program.arguments.table(owner) or owner
    if isinstance(owner, LazyArray):
        owner = copy_of(program, owner)
    match owner := program.arguments.resolve(owner):
        case Array():
            part = locate(program, owner, key)
            return part if part.ndim else read(program, part, address_of(part), ELEMENT)
        case Aggregate() if owner.is_sequence:
            return _item(program, owner, key)
    raise program.diagnostics.error(
        f"{describe(owner)} cannot be indexed in a kernel",
        remedy_for_value(
            owner,
            "keep the numbers in an array or a tuple, or read them before the function",
        ),
    )


def read(program: Program, element: Array, address: ir.Expression, use: str) -> Number:
    """Load an element, in the type that its container gives for this use (see `_subclasses`)."""
    kind = program.arguments.subclasses.type_read(element, use)
    return cast(program.code.load(element, address), kind)


def _item(program: Program, group: Aggregate, key: Value) -> Value:
    if (fixed := constant_key(program, key)) is not None:
        kind = list if group.make is as_list else tuple
        chosen = evaluate_now(program, kind.__getitem__, kind(group.items), fixed)
        if not isinstance(fixed, slice):
            return chosen  # type: ignore[no-any-return]
        return Aggregate(as_list if kind is list else as_tuple, tuple(chosen))
    if not isinstance(key, Number):
        raise program.diagnostics.error("a tuple's slice needs constant bounds", "use an array")
    evaluate_now(program, (0, 0).__getitem__, key.kind.python_type(1))
    count = len(group.items)
    position = program.code.temporary(INT, operation("from_end", INT, as_index(key), count))
    message = Known(f"{'list' if group.make is as_list else 'tuple'} index out of range")
    if not count:
        program.sites.fail(IndexError, message)
    program.sites.fail_if(holds("outside", position, count), IndexError, message)
    item = Storage(program, "item").storage_for(unify(program, group.items))
    if isinstance(item, TypeConflict):
        raise program.diagnostics.error(
            f"this item is {item.reason}", "index the tuple with a constant"
        )
    for candidate, value in enumerate(group.items):
        with program.code.inside(program.code.when(holds("equal", position, candidate))):
            move(program, item, value)
    return item


def constant_key(program: Program, key: Value) -> Any:
    """Return the subscript as a Python object, or `None` if it is not a compile-time constant."""
    match program.arguments.resolve(key):
        case Number(constant=fixed):
            return fixed
        case Known(known):
            return known
        case Aggregate(make, items) if make in (slice, as_tuple):
            parts = [constant_key(program, it) for it in items]
            given = zip(parts, items, strict=True)
            if all(part is not None or item == NONE for part, item in given):
                return make(*parts)
    return None


def locate(program: Program, array: Array, key: Value) -> Array:
    """Return the view `array[key]`, and emit its bounds checks. A single element is a 0-D view."""
    program.facts.indexed |= array.slots
    parts = _one_for_each_axis(program, array, program.arguments.resolve(key))
    slices = sum(isinstance(it, Aggregate) and it.make is slice for it in parts)
    program.arguments.subclasses.require_indexing(array, slices, array.ndim - slices)
    address, axes = address_of(array), enumerate(given_shape_of(array))
    positions, shape, strides = [], [], []
    for part in parts:
        if part == NONE:
            shape.append(literal(1))
            strides.append(literal(0))
            continue
        axis, extent = next(axes)
        stride = stride_of(array, axis)
        if isinstance(part, Aggregate) and part.make is slice:
            if array.is_list:
                raise program.diagnostics.error("a kernel cannot slice this list", "use np.zeros")
            position, length, step = _slice(program, part.items, extent)
            shape.append(length)
            strides.append(computed("times", INT, stride, step))
        else:
            position = _position(program, array, part, axis, extent)
        address = operation("plus", ir.ADDRESS, address, operation("times", INT, position, stride))
        positions.append(position.node)
    if not shape and array.is_argument and array.ndim > 1:
        operands = array.node, program.code.is_packed, *positions
        address = ir.Operation("element_at", ir.ADDRESS, operands, array.element)
    return array.with_view(view(address, shape, strides), tuple(map(as_extent, shape)))


def _one_for_each_axis(program: Program, array: Array, key: Value) -> list[Value]:
    """Expand `key` to an index or slice for each axis, and keep each `None` that adds an axis."""
    given = (
        key.items
        if isinstance(key, Aggregate) and key.is_sequence and key.make is not as_list
        else (key,)
    )
    parts = [program.arguments.resolve(it) for it in given]
    gap = parts.index(Known(...)) if Known(...) in parts else len(parts)
    del parts[gap : gap + 1]
    if (indexed := len(parts) - parts.count(NONE)) > array.ndim:
        message = f"array is {array.ndim}-dimensional, but {indexed} were indexed"
        program.sites.fail(IndexError, Known(f"too many indices for array: {message}"))
    parts[gap:gap] = [Aggregate(slice, (NONE, NONE, NONE))] * (array.ndim - indexed)
    return parts


def _position(program: Program, array: Array, part: Value, axis: int, extent: Number) -> Number:
    if isinstance(part, Number) and part.kind.category in "fc":
        program.sites.fail(
            IndexError, Known(f"an index must be an integer, not {part.kind.python_type.__name__}")
        )
    if not isinstance(part, Number) or not part.kind.is_integer:
        raise program.diagnostics.error(
            f"an array cannot be indexed by {describe(part)} in a kernel",
            "for a mask use np.where(mask, x, a); for positions, transform(lambda k: a[k])"
            if isinstance(part, Array | LazyArray | ComputedArray)
            else "index it with integers",
        )
    part = program.code.materialize(part)
    position = as_index(part)
    if (
        constant_shape((position, extent))
        and -extent.constant <= position.constant < extent.constant
    ):
        return literal(position.constant % extent.constant)
    if program.arguments.subclasses.is_by_label(array):
        program.sites.fail_if(holds("outside", position, extent), KeyError, part)
        return position
    if part.origin == "index":
        if array.is_argument and array.ndim == 1:
            program.facts.prefetched[array.node] = None
    elif (
        (part.kind.category == "i" or may_not_fit(part))
        and part.origin != "coordinate"
        and (part.constant is None or part.constant < 0)
    ):
        position = program.code.temporary(INT, operation("from_end", INT, position, extent))
    details = part, literal(axis), extent
    program.sites.fail_if(holds("outside", position, extent), _out_of_bounds, *details)
    return position


def _out_of_bounds(index: int, axis: int, size: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")


def _slice(
    program: Program, items: Sequence[Value], extent: Number
) -> tuple[Number, Number, Number]:
    """Return the first position, the length and the step of a slice of an axis of this extent."""
    start, stop, given_step = (
        None if program.arguments.resolve(it) == NONE else integer(program, it) for it in items
    )
    step = program.code.materialize(given_step or literal(1))
    if not step.constant:
        program.sites.fail_if(
            holds("equal", step, 0), ValueError, Known("slice step cannot be zero")
        )

    def bound(given: Number | None, backwards: Operand, forwards: Operand) -> Number:
        if given is None:
            return program.code.temporary(INT, select(holds("less", step, 0), backwards, forwards))
        return program.code.temporary(INT, operation("slice_bound", INT, given, extent, step))

    given: list[Any] = [None if it is None else as_extent(it) for it in (start, stop, step)]
    is_known = all(it is None or as_extent(it) is not None for it in (start, stop, extent))
    if (
        is_known
        and step.constant
        and not any(isinstance(it, str) for it in (*given, as_extent(extent)))
    ):
        taken = range(extent.constant)[slice(*given)]
        return literal(taken.start if taken else 0), literal(len(taken)), step
    first = bound(start, operation("minus", INT, extent, 1), 0)
    length = computed("range_length", INT, first, bound(stop, -1, extent), step)
    if is_known and given == [None, None, 1]:
        length = replace(length, on_host=extent.on_host)
    elif is_known and step.constant:
        on_host = f"len(range({as_extent(extent)})[{':'.join(map(str, given))}])"
        length = replace(length, on_host=on_host)
    return first, length, step


def integer(program: Program, value: Value) -> Number:
    """Compile `operator.index(value)`."""
    number = number_of(program, value, "an integer")
    if not (number.kind.is_integer or number.kind.python_type is bool):
        name = number.kind.python_type.__name__
        program.sites.fail(TypeError, Known(f"{name!r} object cannot be interpreted as an integer"))
    return as_index(number)


def number_of(program: Program, value: Value, wanted: str = "a number") -> Number:
    value = program.arguments.resolve(value)
    if isinstance(value, Array) and not value.ndim:
        return program.code.load(value, address_of(locate(program, value, Known(...))))
    if not isinstance(value, Number):
        raise program.diagnostics.error(
            f"{wanted} is needed here, not {describe(value)}",
            "index one element, use NumPy's function for the whole array, or use transform(fn)"
            if isinstance(value, Array | LazyArray | ComputedArray)
            else ON_THE_HOST,
        )
    return value


def store(
    program: Program, array: Array, number: Number, address: ir.Expression | None = None
) -> None:
    value = prepare_store(program, array, number).node
    program.code.emit(ir.Store(address or address_of(array), value, array.aligned))


def prepare_store(program: Program, array: Array, number: Number) -> Number:
    """Check that `array` can be written, record the write, and convert `number` to its type."""
    if array.readonly:
        program.sites.fail(ValueError, Known("assignment destination is read-only"))
    if array.is_split:
        raise program.diagnostics.error(
            "a kernel cannot write into a local array that is kept under two names "
            "from one round of a loop to the next",
            "assign a .copy() to one of the two",
        )
    if array.is_list and promotion(array.element, number.kind._replace(weak=True)) != array.element:
        raise program.diagnostics.error(
            f"a list's items keep their type in a kernel, which cannot hold {describe(number)}",
            "start it with numbers of that type, as in [0.0] * 3",
        )
    program.local_arrays.stores.append(array)
    program.facts.written |= array.slots
    program.facts.has_effects |= bool(array.slots)
    return cast_for_store(program, number, array.element.dtype)
