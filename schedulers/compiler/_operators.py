"""Operators, truth and `len` on any value. `_arithmetic` handles the numbers."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from senders._internal import is_named_tuple

from . import _library
from ._advice import remedy_for_value
from ._arithmetic import operate
from ._build import (
    computed,
    opposite,
)
from ._conversions import evaluate_now, truth
from ._elementwise import elementwise, is_whole_array
from ._indexing import number_of
from ._literal_arrays import repeated_list
from ._number_types import INT
from ._program import Program
from ._shapes import given_shape_of
from ._subclasses import on_flags
from ._values import (
    Aggregate,
    Array,
    Captured,
    Closure,
    Known,
    LazyArray,
    Number,
    Value,
    WithKeywords,
    as_list,
    as_tuple,
    constant,
    describe,
    host_call,
    literal,
)

_ORDERINGS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)


def apply(program: Program, op: Callable[..., Any], *operands: Value) -> Value:
    if flag := on_flags(program.captures, op, operands):
        return flag
    values = [program.arguments.resolve(it) for it in operands]
    if any(isinstance(it, Array) and it.is_list for it in values):
        raise program.diagnostics.error(
            f"a kernel cannot apply {op.__name__} to this list", "make it with np.zeros or np.array"
        )
    is_numeric = [
        isinstance(it, Number) or is_whole_array(it) or isinstance(it, Array) for it in values
    ]
    has_array = any(map(is_whole_array, values))
    if all(is_numeric) or (
        has_array and any(isinstance(it, Aggregate) and it.is_sequence for it in values)
    ):
        program.arguments.subclasses.require_operator(op, values)
        return elementwise(program, partial(operate, program, op), operands)
    name = op.__name__.rstrip("_")
    for method, order in ((f"__{name}__", values), (f"__r{name}__", values[::-1])):
        if own := python_method(program, order[0], method):
            return program.call(own, order, {})

    match values:
        case [Known(left), Known(right)]:
            return constant(evaluate_now(program, op, left, right))
        case [Known(), _] | [_, Known()] if op in (operator.eq, operator.ne) and not any(
            _is_text(it) or is_whole_array(it) for it in values
        ):
            return literal(op is operator.ne)
        case [Aggregate() as left, Aggregate() as right] if left.is_sequence and right.is_sequence:
            if (left.make is as_list) != (right.make is as_list):
                # In Python a list never equals a tuple, and the two have no order.
                if op in (operator.eq, operator.ne):
                    return literal(op is operator.ne)
            elif op in _ORDERINGS:
                return program.call_library(_library.compare, Known(op), left, right)
            if op is operator.add and as_list not in (left.make, right.make):
                return Aggregate(as_tuple, left.items + right.items)
        case [Aggregate(make) as repeated, Number() as count] | [
            Number() as count,
            Aggregate(make) as repeated,
        ] if op is operator.mul and make is as_list and count.kind.is_integer:
            return repeated_list(program, repeated, count)
        case [Aggregate(make, items), Number(constant=int(times))] if op is operator.mul:
            if make is as_tuple and times * len(items) <= 1024:
                return Aggregate(make, items * times)
    is_message = any(
        _is_text(it) or (isinstance(it, Known) and isinstance(it.value, str)) for it in values
    )
    if is_message and op in (operator.add, operator.mod, operator.mul):
        return host_call(Known(op), values, {})
    raise program.diagnostics.error(
        f"a kernel cannot apply {name} to {' and '.join(map(describe, values))}"
    )


def _is_text(value: Value) -> bool:
    return isinstance(value, Aggregate) and isinstance(value.make, WithKeywords)


def python_method(program: Program, owner: Value, name: str) -> Captured | None:
    """Capture a method of a NamedTuple or a captured object, if its class defines it in Python."""
    if isinstance(owner, Aggregate) and is_named_tuple(owner.make):
        kind: Any = owner.make
    elif isinstance(owner, Captured):
        kind = type(owner.value)
    else:
        return None
    if not hasattr(getattr(kind, name, None), "__code__"):
        return None
    return program.captures.follow(f"{program.captures.constant(kind)}.{name}", name)


def identical(program: Program, left: Value, right: Value) -> Number:
    """Compile `left is right`."""
    left, right = program.arguments.resolve(left), program.arguments.resolve(right)
    if isinstance(left, Known) and isinstance(right, Known):
        return literal(left.value is right.value)
    if isinstance(left, Known) or isinstance(right, Known):
        return literal(False)
    raise program.diagnostics.error(
        "`is` compares only with None and other constants in a kernel", "use =="
    )


def truth_of(program: Program, value: Value) -> Number:
    if isinstance(value, Captured) and type(value.value) in (list, tuple):
        value = length(program, value)
    value = program.arguments.resolve(value)
    if own := python_method(program, value, "__bool__") or python_method(program, value, "__len__"):
        return truth_of(program, program.call(own, [value], {}))
    match value:
        case Known(known):
            return literal(bool(known))
        case Aggregate(_, items) if value.is_sequence:
            return literal(bool(items))
        case Closure():
            return literal(True)
        case Captured(_, held) if not hasattr(held, "__bool__") and not hasattr(held, "__len__"):
            return literal(True)
    if isinstance(value, Array) and value.is_list:
        return truth_of(program, length(program, value))
    if is_whole_array(value):
        raise program.diagnostics.error(
            "the truth of a whole array is ambiguous",
            "use np.where, np.maximum or np.minimum, or transform(fn)",
        )
    return truth(number_of(program, value))


def negation(condition: Number) -> Number:
    if condition.constant is not None:
        return literal(not condition.constant)
    return Number(condition.kind, opposite(condition))


def length(program: Program, value: Value) -> Value:
    """Compile `len(value)`."""
    if isinstance(value, Captured) and type(value.value) in (list, tuple, range, str):
        program.captures.guard_type(value)
        return program.captures.follow(f"len({value.variable})", f"len_{value.label}")
    value = program.arguments.resolve(value)
    if own := python_method(program, value, "__len__"):
        return program.call(own, [value], {})
    match value:
        case Array(ndim=0) | Number():
            program.sites.fail(TypeError, Known("len() of unsized object"))
        case Array():
            program.arguments.subclasses.require(value, "__len__")
            return given_shape_of(value)[0]
        case LazyArray(_, shape):
            return shape[0]
        case Aggregate(make, items) if value.is_sequence:
            return literal(len(items))
        case Aggregate(make, items) if make is range:
            return computed("range_length", INT, *(number_of(program, it) for it in items))
        case Known(str(text)):
            return literal(len(text))
    raise program.diagnostics.error(
        f"a kernel cannot take the length of {describe(value)}",
        remedy_for_value(value, "count the items in a for loop"),
    )
