"""Arithmetic on whole arrays. Each index of the kernel computes one element."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from senders import CompileError
from senders._internal import view_of

from . import _ir as ir
from ._conversions import cast
from ._each_case import in_each_case
from ._indexing import constant_key, locate, number_of, store
from ._number_types import NumberType
from ._program import Program
from ._subclasses import as_numpy_takes_them
from ._values import Aggregate, Array, Captured, ComputedArray, Known, Number, Value, as_tuple


class WholeArrays(CompileError):
    """A function computes with whole arrays, in a kernel that was not set up for that."""


def is_whole_array(value: Value) -> bool:
    return isinstance(value, ComputedArray) or (isinstance(value, Array) and value.ndim > 0)


def elementwise(
    program: Program, compute: Callable[..., Value], operands: Sequence[Value]
) -> Value:
    """`compute` on numbers, or on this index's elements if some operands are arrays."""
    given, operands = operands, [program.arguments.resolve(it) for it in operands]
    program.arguments.subclasses.require_elementwise(operands)
    operands = as_numpy_takes_them(given, operands)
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
    assert isinstance(value, Array)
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
    """`target[...] = source`."""
    address = address or element_address(program, target)

    def write(number: Value) -> Value:
        number = number_of(program, number)
        if is_whole_array(program.arguments.resolve(source)):
            require_castable(program, number, target.element, casting)
            number = cast(number, target.element)
        store(program, target, number, address)
        return number

    elementwise(program, write, [source])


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
    is_row = len(parts) < array.ndim and program.whole_arrays.element_of is not None
    if not is_row and not any(
        isinstance(it, Aggregate) or it in (Known(...), Known(None)) for it in parts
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
    fixed = constant_key(program, part)
    return repr(fixed) if type(fixed) is int else None


def assign_item(program: Program, owner: Value, key: Value, value: Value) -> None:
    """`owner[key] = value`."""
    program.arguments.subclasses.require(program.arguments.resolve(owner), "__setitem__")
    if part := sliced_on_host(program, owner, key):
        target = program.arguments.resolve(part)
    elif isinstance(array := program.arguments.resolve(owner), Array):
        target = locate(program, array, key)
    elif isinstance(array, ComputedArray):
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
