"""Arithmetic on arrays, which is compiled in one of two ways.

In a `then`, arithmetic on whole array arguments is *spread*: each index of the kernel computes one
element, and the result is a `ComputedArray`. Otherwise one thread computes all the elements, and
the result is a `LazyArray` (`_lazy_arrays`).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from senders._internal import view_of

from . import _ir as ir
from ._advice import remedy_for_value
from ._build import opposite
from ._conversions import cast
from ._diagnostics import WholeArrays
from ._each_case import in_each_case
from ._indexing import locate, number_of, store, subscript
from ._lazy_arrays import lazy, mapped
from ._literal_arrays import array_of
from ._local_arrays import kept
from ._number_types import NumberType
from ._program import Program
from ._shapes import constant_shape, shape_of
from ._slice_assignment import assign_elements
from ._subclasses import as_numpy_takes_them
from ._values import (
    Aggregate,
    Array,
    Captured,
    ComputedArray,
    Known,
    LazyArray,
    Number,
    Value,
    as_tuple,
    describe,
)


def is_whole_array(value: Value) -> bool:
    is_computed = isinstance(value, LazyArray | ComputedArray)
    return is_computed or (isinstance(value, Array) and value.ndim > 0)


def _is_spread(program: Program, *values: Value) -> bool:
    arguments = (isinstance(it, Array) and it.ndim and it.slots for it in values)
    is_computed = any(isinstance(it, ComputedArray) for it in values)
    return is_computed or (program.whole_arrays.is_spread and any(arguments))


def _as_operand(program: Program, value: Value, kind: NumberType | None = None) -> Value:
    """NumPy reads a tuple or a list as an array."""
    is_sequence = isinstance(value, Aggregate) and value.is_sequence
    return array_of(program, value, kind) if is_sequence else value


def thread_array(program: Program, value: Value, user: str) -> LazyArray:
    """Return `value` as a lazy array, for an operation that reads all of it inside one thread.

    `user` names that operation in error messages.
    """
    value = _as_operand(program, program.arguments.resolve(program.arguments.table(value) or value))
    if isinstance(value, Number):
        value = array_of(program, value)
    if not isinstance(value, Array | LazyArray):
        raise program.diagnostics.error(
            f"{user} cannot take {describe(value)} here", remedy_for_value(value, "pass an array")
        )
    program.arguments.subclasses.require_plain(value)
    return lazy(program, value)


def elementwise(
    program: Program,
    compute: Callable[..., Value],
    operands: Sequence[Value],
    also_reads: Sequence[Array] = (),
) -> Value:
    """Apply `compute` to numbers, or to each element if some operands are arrays."""
    given, operands = operands, [program.arguments.resolve(it) for it in operands]
    program.arguments.subclasses.require_elementwise(operands)
    operands = [_as_operand(program, it) for it in as_numpy_takes_them(given, operands)]
    if any(map(is_whole_array, operands)) and not _is_spread(program, *operands):
        operands = [
            number_of(program, it) if isinstance(it, Array) and not it.ndim else it
            for it in operands
        ]
        return mapped(program, compute, operands, also_reads)
    parts = [_load_element(program, it) if is_whole_array(it) else it for it in operands]
    slots = frozenset().union(*(it.slots for it in parts if isinstance(it, ComputedArray)))
    arguments = [it.number if isinstance(it, ComputedArray) else it for it in parts]
    arguments = [number_of(program, it) if isinstance(it, Array) else it for it in arguments]
    result = in_each_case(program, compute, arguments)
    return _as_computed(program, result, slots) if slots else result


def _as_computed(program: Program, result: Value, slots: frozenset[int]) -> Value:
    if isinstance(result, Aggregate):
        return Aggregate(
            result.make, tuple(_as_computed(program, it, slots) for it in result.items)
        )
    number = number_of(program, result)
    return ComputedArray(
        Number(number.kind._replace(weak=False), number.node, python=number.python),
        slots,
        identity=next(program.whole_arrays.identities),
    )


def _load_element(program: Program, value: Value) -> ComputedArray:
    if isinstance(value, ComputedArray):
        return replace(value, number=program.code.load(*value.memory)) if value.memory else value
    if not isinstance(value, Array) or value.locals:
        raise program.diagnostics.error(
            "a then cannot mix a whole array with one that it makes itself",
            "make the array before the function and pass it in",
            WholeArrays,
        )
    return ComputedArray(program.code.load(value, element_address(program, value)), value.slots)


def element_address(program: Program, array: Array) -> ir.Expression:
    if program.whole_arrays.element_of is None:
        raise program.diagnostics.error(
            "this works on a whole array, which only the function of a then can do",
            "loop over the elements, or use transform(fn)",
            WholeArrays,
        )
    if not array.is_argument:
        raise program.diagnostics.error(
            "arithmetic on part of an array needs bounds that are literals, or plain variables "
            "from outside the function",
            "loop over the elements, or use bulk(n, fn)",
        )
    return program.whole_arrays.element_of(array)


def require_castable(program: Program, number: Number, kind: NumberType, casting: Any) -> None:
    if not np.can_cast(number.kind.dtype, kind.dtype, casting):
        problem = f"Cannot cast the output from {number.kind.dtype!r} to {kind.dtype!r}"
        program.sites.fail(TypeError, Known(f"{problem} with casting rule {casting!r}"))


def fill(
    program: Program,
    target: Array,
    source: Value,
    casting: Any = "unsafe",
    address: ir.Expression | None = None,
) -> None:
    """Compile `target[...] = source`."""
    source = _as_operand(
        program, program.arguments.resolve(source), NumberType(target.element.dtype)
    )
    if casting != "unsafe" and isinstance(source, LazyArray) and len(source.shape) > target.ndim:
        program.sites.fail(ValueError, Known("the output has fewer dimensions than the result"))

    def write(number: Value, address: ir.Expression) -> Value:
        number = number_of(program, number)
        if is_whole_array(source):
            require_castable(program, number, target.element, casting)
            number = cast(number, target.element)
        store(program, target, number, address)
        return number

    if address or _is_spread(program, target, source):
        elementwise(
            program, partial(write, address=address or element_address(program, target)), [source]
        )
        return
    is_long = isinstance(source, Array | LazyArray) and not constant_shape(
        shape_of(program, source)
    )
    if (
        program.whole_arrays.is_single
        and target.is_argument
        and (is_long or not is_whole_array(source))
    ):
        raise WholeArrays("one thread would take too long over a whole array")
    program.arguments.subclasses.require_elementwise([source])
    assign_elements(
        program, target, source if is_whole_array(source) else number_of(program, source), write
    )


def gathered(program: Program, owner: Value, key: Value) -> Value | None:
    """Compile `owner[key]` if `key` has arrays of positions. Returns `None` for any other key."""
    key = program.arguments.resolve(key)
    is_tuple = isinstance(key, Aggregate) and key.make is as_tuple
    keys = [
        program.arguments.resolve(it)
        for it in (key.items if isinstance(key, Aggregate) and is_tuple else [key])
    ]
    if not any(map(is_whole_array, keys)):
        return None
    table = kept(program, program.arguments.table(owner) or program.arguments.resolve(owner))
    if not isinstance(table, Array) or len(keys) != table.ndim or any(map(_is_no_position, keys)):
        return None
    held = program.code.snapshot(table)

    def take(*positions: Value) -> Value:
        code, kind = program.code, NumberType(table.element.dtype)
        taken = code.variable(kind, "taken")
        with code.inside(code.when(opposite(program.whole_arrays.is_empty))):
            code.assign(
                taken, number_of(program, subscript(program, held, Aggregate(as_tuple, positions)))
            )
        return Number(kind, taken)

    return elementwise(program, take, keys, also_reads=[table])


def _is_no_position(key: Value) -> bool:
    match key:
        case Number(kind) | Array(kind) | LazyArray(kind) | ComputedArray(Number(kind)):
            return not kind.is_integer
    return True


def sliced_on_host(program: Program, owner: Value, key: Value) -> Captured | None:
    """If a slice's bounds are known before the launch, take it on the host as a new argument."""
    if not isinstance(owner, Captured) or not isinstance(
        array := program.arguments.resolve(owner), Array
    ):
        return None
    resolved = program.arguments.resolve(key)
    parts = (
        resolved.items if isinstance(resolved, Aggregate) and resolved.make is as_tuple else (key,)
    )
    kinds = list(map(program.arguments.resolve, parts))
    is_row = len(parts) < array.ndim and program.whole_arrays.element_of is not None
    if not is_row and not any(
        isinstance(it, Aggregate) or it in (Known(...), Known(None)) for it in kinds
    ):
        return None
    texts = [_subscript_text(program, it) for it in parts]
    view = view_of(owner.value)
    assert view is not None
    if None in texts or not array.ndim or not view.slices_in_place:
        return None
    try:
        return program.captures.follow(
            f"{owner.variable}[{', '.join(map(str, texts))}]", owner.label
        )
    except (IndexError, TypeError, ValueError):
        return None


def _subscript_text(program: Program, part: Value) -> str | None:
    if isinstance(part, Captured) and isinstance(part.value, slice | NoneType | EllipsisType):
        part = program.arguments.resolve(part)
    if isinstance(part, Aggregate) and part.make is slice:
        bounds = [_subscript_text(program, it) for it in part.items]
        return None if None in bounds else ":".join(map(str, bounds))
    if (
        isinstance(part, Captured)
        and isinstance(part.value, int | np.integer)
        and type(part.value) is not bool
    ):
        program.captures.guard_type(part)
        return part.variable
    if isinstance(part, Known) and part.value in (None, ...):
        return repr(part.value)
    return on_host(program, part) if isinstance(part, Number) and part.kind.is_integer else None


def on_host(program: Program, number: Number) -> str | None:
    """Return the reader's expression for an integer, or `None` if only the kernel knows it."""
    if number.constant is not None:
        return str(int(number.constant))
    return program.captures.follow(number.on_host, "bound").variable if number.on_host else None


def assign_item(program: Program, owner: Value, key: Value, value: Value) -> None:
    """Compile `owner[key] = value`."""
    program.arguments.subclasses.require(program.arguments.resolve(owner), "__setitem__")
    if part := sliced_on_host(program, owner, key):
        target = program.arguments.resolve(part)
    elif isinstance(array := program.arguments.resolve(owner), Array):
        target = locate(program, array, key)
    elif isinstance(array, LazyArray | ComputedArray):
        raise program.diagnostics.error(
            "a kernel cannot assign into an array that it has computed, or into .real or .imag",
            "make a new one, as in np.where(mask, x, a), or update all of it, as in a *= 0",
        )
    else:
        raise program.diagnostics.error(
            "only an array's elements can be assigned in a kernel", "make it an np.array"
        )
    assert isinstance(target, Array)
    if target.ndim:
        fill(program, target, value)
    else:
        store(program, target, number_of(program, value))
