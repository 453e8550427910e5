"""Conversions between number types, with the checks that Python and NumPy make."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from senders._internal import DType, add_note, context_manager

from . import _ir as ir
from ._build import (
    all_of,
    any_of,
    computed,
    holds,
    operation,
    opposite,
    select,
)
from ._number_types import BOOL, FLOAT, INT, NumberType
from ._program import Program
from ._sites import Unreachable
from ._values import Known, Number, literal, may_not_fit


@context_manager
def quietly() -> Iterator[None]:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def evaluate_now(program: Program, function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` at compile time. If it raises, the kernel raises the same error here."""
    try:
        with quietly():
            return function(*args)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        # NumPy's subclasses of TypeError cannot be rebuilt from their `args`.
        program.sites.fail_like(TypeError(str(error)) if isinstance(error, TypeError) else error)


def sample(number: Number) -> Any:
    """Return 1 in the type of `number`. Trying an operation on it gives the result's type."""
    return number.kind.python_type(1)


def cast(number: Number, kind: NumberType) -> Number:
    """Convert like `astype`, with no range check."""
    if number.kind == kind:
        return number.narrowed
    if number.python and may_not_fit(number):
        when, exact, _ = number.python
        return Number(kind, select(when, cast(exact, kind), cast(number.narrowed, kind)))
    if number.constant is not None and not (kind.is_integer and number.kind.category in "fc"):
        value = number.constant
        if number.kind == INT and kind.is_integer:
            value = np.uint64(value % 2**64)
        elif number.kind == INT:
            value = float(max(-(2**1023), min(value, 2**1023)))
        with quietly():
            converted = np.asarray(value).astype(kind.dtype)[()]
        return literal(converted.item() if kind.weak else converted)
    if number.kind.dtype == kind.dtype:
        return Number(kind, number.node, origin=number.origin, on_host=number.on_host)
    return computed("cast", kind, number)


def truth(number: Number) -> Number:
    return cast(number, BOOL)


def checked_cast(program: Program, number: Number, kind: NumberType) -> Number:
    """Convert like `np.int8(number)`, which checks the range only of Python numbers."""
    if may_not_fit(number) and kind.is_integer:
        if kind == number.kind:
            return fitted(program, number)
        return _by_path(program, number, kind, lambda it: checked_cast(program, it, kind))
    if number.kind.weak and not kind.weak:
        return _checked(program, number, kind, kind.dtype.type)
    return cast(number, kind)


def cast_for_store(program: Program, number: Number, dtype: DType) -> Number:
    """Convert like `array[i] = number`, which also checks NumPy numbers if `dtype` is signed."""
    kind = NumberType(dtype)
    if may_not_fit(number) and kind.is_integer:
        return _by_path(program, number, kind, lambda it: cast_for_store(program, it, dtype))
    if number.kind.weak or (kind.category == "i" and number.kind.category != "c"):
        return _checked(program, number, kind, partial(_assigned, dtype))
    return cast(number, kind)


def _by_path(
    program: Program, number: Number, kind: NumberType, convert: Callable[[Number], Number]
) -> Number:
    """Convert a number that has a `PythonCase`, with one branch for each of its two cases."""
    assert number.python
    code, (when, exact, _) = program.code, number.python
    result = code.variable(kind, "converted")
    for block, it in zip(code.branch(when), (exact, number.narrowed), strict=True):
        with code.inside(block), contextlib.suppress(Unreachable):
            code.assign(result, convert(it))
    return Number(kind, result)


def fitted(program: Program, number: Number) -> Number:
    """Drop the number's `PythonCase`. The kernel raises if the Python number does not fit."""
    if number.python and may_not_fit(number):
        when, exact, _ = number.python
        if number.kind.is_integer and exact.constant is None:
            when = all_of(when, _out_of_range(exact, number.kind))
        program.sites.fail_if(when, _does_not_fit, exact, Known(number.kind.dtype))
    return number.narrowed


def _does_not_fit(value: complex, dtype: DType) -> OverflowError:
    name = type(value).__name__
    error = OverflowError(
        f"Python {'integer' if name == 'int' else name} {value} out of bounds for {dtype}"
    )
    add_note(
        error,
        f"This is a Python {name} on one path and {dtype} on another, and is kept as {dtype}.\n"
        f"Remedy: convert the {dtype} with {name}(...).",
    )
    return error


def _assigned(dtype: DType, value: Any) -> Any:
    array = np.empty(1, dtype)
    array[0] = value
    return array[0]


def _checked(
    program: Program, number: Number, kind: NumberType, convert: Callable[[Any], Any]
) -> Number:
    if number.constant is not None:
        return literal(evaluate_now(program, convert, number.constant))
    evaluate_now(program, convert, sample(number))
    if kind.is_integer and not np.can_cast(number.kind.dtype, kind.dtype):
        number = program.code.materialize(number)
        program.sites.fail_if(_out_of_range(number, kind), convert, number)
    return cast(number, kind)


def _out_of_range(number: Number, kind: NumberType) -> ir.Expression:
    low, high = int(np.iinfo(kind.dtype).min), int(np.iinfo(kind.dtype).max)
    if number.kind.category == "f":
        whole = operation("trunc", FLOAT, cast(number, FLOAT))
        return opposite(all_of(holds("greater_equal", whole, low), holds("less", whole, high + 1)))
    own = np.iinfo(number.kind.dtype)
    tests = [("less", low)] * (low > own.min) + [("greater", high)] * (high < own.max)
    return any_of(*(holds(name, number, limit) for name, limit in tests))


def python_int(program: Program, number: Number) -> Number:
    """Compile `int(number)`."""
    if number.constant is not None:
        return literal(evaluate_now(program, int, number.constant))
    evaluate_now(program, int, sample(number))
    if number.kind.category not in "fc":
        return cast(number, INT)
    real = program.code.materialize(cast(number, FLOAT))
    program.sites.fail_if(opposite(holds("isfinite", real)), int, real)
    return computed("wrapped", INT, real)


def python_float(program: Program, number: Number) -> Number:
    """Compile `float(number)`."""
    evaluate_now(program, float, sample(number))
    return cast(number, FLOAT)


def as_index(number: Number) -> Number:
    """Convert an integer to i64. It saturates, so that a huge index is still out of bounds."""
    if number.constant is not None:
        return literal(max(-(2**63), min(int(number.constant), 2**63 - 1)))
    if number.kind.cpp == "u64":
        return computed("saturated", INT, number)
    return cast(number, INT)
