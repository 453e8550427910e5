"""The `math` module: float64 throughout, and an exception where NumPy gives NaN or infinity."""

import contextlib
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from . import _ir as ir
from . import _library
from ._arithmetic import operate
from ._build import (
    all_of,
    computed,
    holds,
    operation,
    opposite,
    select,
)
from ._conversions import evaluate_now, python_float, python_int, sample
from ._indexing import integer, number_of
from ._iteration import iteration_over
from ._number_types import BOOL, FLOAT
from ._program import Program
from ._sites import Unreachable
from ._values import Known, Number, Value, literal

_RENAMED = {"pow": "power", "remainder": "ieee_remainder"}
_RENAMED |= {f"a{it}": f"arc{it}" for it in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")}
_MAY_FAIL = (
    "acos acosh asin atanh cos cosh exp exp2 expm1 fma fmod gamma ldexp lgamma log1p log2 log10 "
    "pow remainder sin sinh sqrt tan"
)
_NEVER_FAIL = "asinh atan atan2 cbrt copysign degrees erf erfc fabs nextafter radians tanh"


def _real_function(function: Any, may_fail: bool, program: Program, *args: Value) -> Number:
    numbers = [number_of(program, it) for it in args]
    if all(it.constant is not None for it in numbers):
        return literal(evaluate_now(program, function, *(it.constant for it in numbers)))
    if function is not math.atanh:  # The sample is 1, where atanh is undefined.
        evaluate_now(program, function, *map(sample, numbers))
    numbers = [program.code.materialize(it) for it in numbers]
    operands = [program.code.materialize(python_float(program, it)) for it in numbers]
    if function is math.ldexp:
        operands[1] = program.code.materialize(integer(program, numbers[1]))
    name = function.__name__
    result = computed(_RENAMED.get(name, name), FLOAT, *operands)
    if may_fail:
        result = program.code.materialize(result)
        overflows = all_of(holds("isinf", result), *(holds("isfinite", it) for it in operands))
        defined = all_of(*(opposite(holds("isnan", it)) for it in operands))
        failed = select(holds("isnan", result), defined, overflows)
        # Report the numbers unconverted, since some of CPython's messages depend on their type.
        program.sites.fail_if(failed, _range_error, Known(function), *numbers)
    return result


def _range_error(function: Callable[..., float], *operands: float) -> OverflowError:
    function(*operands)
    return OverflowError("math range error")


def _log(program: Program, x: Value, base: Value | None = None) -> Value:
    natural = partial(_real_function, math.log, True, program)
    return (
        natural(x)
        if base is None
        else operate(program, operator.truediv, natural(x), natural(base))
    )


def _rounded(name: str, program: Program, x: Value) -> Number:
    number = number_of(program, x)
    if number.constant is not None:
        return literal(evaluate_now(program, getattr(math, name), number.constant))
    evaluate_now(program, getattr(math, name), sample(number))
    if number.kind.category == "f" or not number.kind.weak:  # NumPy's integers go through float
        number = computed(name, FLOAT, python_float(program, number))
    return python_int(program, number)


def _predicate(name: str, program: Program, x: Value) -> Number:
    return computed(name, BOOL, python_float(program, number_of(program, x)))


def _fsum(program: Program, items: Value, /) -> Number:
    code, total = program.code, ir.Variable(program.names.fresh("sum"), ir.HeaderType("ExactSum"))
    result = code.variable(FLOAT, "fsum")
    length, item, unrolled, at_end, *_ = iteration_over(program, items)

    def add(position: Number) -> None:
        with contextlib.suppress(Unreachable):
            x = python_float(program, number_of(program, item(position)))
            fits = code.define(operation("exact_sum_add", BOOL, total, x))
            overflow = Known("intermediate overflow in fsum")
            program.sites.fail_if(opposite(fits), OverflowError, overflow)

    with code.inside(code.scope()):
        code.emit(ir.Declare(total))
        if unrolled is None:
            program.facts.has_loops = True
            with code.each(length) as position:
                add(position)
        for position in map(literal, range(unrolled or 0)):
            with code.inside(code.when(holds("less", position, length))):
                add(position)
        at_end()
        is_undefined = holds("isnan", operation("exact_sum_infinities", FLOAT, total))
        program.sites.fail_if(is_undefined, ValueError, Known("-inf + inf in fsum"))
        code.assign(result, operation("exact_sum_rounded", FLOAT, total))
    return Number(FLOAT, result)


def _product_error(program: Program, a: Value, b: Value) -> Number:
    x, y = (python_float(program, number_of(program, it)) for it in (a, b))
    product = operation("multiply", FLOAT, x, y)
    return computed("fma", FLOAT, x, y, operation("negative", FLOAT, product))


MATH: dict[Any, Callable[..., Value]] = {
    math.log: _log,
    math.fsum: _fsum,
    _library.product_error: _product_error,
}
for _names, _may_fail in ((_MAY_FAIL, True), (_NEVER_FAIL, False)):
    for _function in filter(None, (getattr(math, it, None) for it in _names.split())):
        MATH[_function] = partial(_real_function, _function, _may_fail)
MATH |= {getattr(math, it): partial(_rounded, it) for it in ("floor", "ceil", "trunc")}
MATH |= {getattr(math, it): partial(_predicate, it) for it in ("isnan", "isinf", "isfinite")}
