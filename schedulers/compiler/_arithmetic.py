"""Operators and ufuncs on numbers. Result types come from trying them in Python and NumPy."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import _ir as ir
from ._advice import OWN_STEP, remedy_for_name
from ._build import (
    all_of,
    any_of,
    computed,
    holds,
    operation,
    opposite,
)
from ._conversions import cast, checked_cast, evaluate_now, sample, truth
from ._number_types import (
    FLOAT,
    FLOAT32,
    INT,
    UINT64,
    NumberType,
    adopted,
    number_type_of,
    promotion,
)
from ._program import Program
from ._values import Aggregate, Known, Number, Value, as_tuple, constant, literal, may_not_fit

UFUNCS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.abs: np.absolute,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    divmod: np.divmod,
}
_COMPARISONS = "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"
_TWO_RESULTS = {
    "divmod": ("floor_divide", "remainder"),
    "modf": ("fraction", "trunc"),
    "frexp": ("mantissa", "exponent"),
}
# These give the same result modulo 2**64 if a huge operand is first wrapped to 64 bits.
_WRAPPING = operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor
_ON_HOST: dict[Any, str] = {
    operator.add: "({} + {})",
    operator.sub: "({} - {})",
    operator.neg: "(-{})",
}
_ON_HOST |= {operator.mul: "({} * {})", operator.floordiv: "({} // {})"}
_LONGEST_ON_HOST = 200
_LARGEST_FOLDED_SHIFT = 1024
_LARGEST_EXPRESSION = 12  # in nodes; the C++ compiler is slow on one that nests deeply
_INT32 = NumberType(np.dtype(np.int32))


def operate(program: Program, op: Callable[..., Any], *operands: Number) -> Value:
    """Compile Python's operator `op` on numbers."""
    ufunc, operands = UFUNCS[op], _adopted(operands)
    if all(it.constant is not None for it in operands) and _is_foldable(op, operands):
        return constant(evaluate_now(program, op, *(it.constant for it in operands)))
    example = evaluate_now(program, op, *map(sample, operands))
    kinds = _types_of(example)
    if not kinds[0].weak:
        return apply_ufunc(program, ufunc, *operands)
    if ufunc.__name__ in _COMPARISONS:
        return _compared(
            ufunc.__name__, operands, promotion(*(it.kind for it in operands)), kinds[0]
        )

    common = promotion(kinds[0], *(it.kind for it in operands))
    common = NumberType(common.dtype, weak=True)
    if common == INT and op not in _WRAPPING and any(map(_is_huge, operands)):
        if op is operator.mod and operands[1].constant == 2**64:
            return cast(operands[0], INT)
        raise program.diagnostics.error(
            "an int is 64 bits in a kernel, and this constant does not fit", "use a float"
        )
    given = [program.code.materialize(it) for it in operands]
    converted = [cast(it, common) for it in given]
    _check_operands(program, op, given, converted)
    result = _call(program, ufunc.__name__, converted, kinds)
    if isinstance(result, Number) and (on_host := _on_host(op, operands)):
        return replace(result, on_host=on_host)
    if (
        op in (operator.pow, operator.abs)
        and common.category in "fc"
        and len(given) + (common.category == "c") > 1
    ):
        assert isinstance(result, Number)
        result = program.code.materialize(result)
        finite = (holds("isfinite", it) for it in converted)
        program.sites.fail_if(all_of(holds("isinf", result), *finite), _overflow, Known(op), *given)
    return result


def _on_host(op: Callable[..., Any], operands: Sequence[Number]) -> str:
    """Return the reader's expression for the result, or "" if the host cannot compute it.

    An integer that the host can compute may be an array's extent or a slice's bound.
    """
    texts = [str(it.constant) if type(it.constant) is int else it.on_host for it in operands]
    could_raise = op is operator.floordiv and not operands[1].constant
    if (
        op not in _ON_HOST
        or could_raise
        or not all(texts)
        or sum(map(len, texts)) > _LONGEST_ON_HOST
    ):
        return ""
    return _ON_HOST[op].format(*texts)


def _adopted(operands: Sequence[Number]) -> tuple[Number, ...]:
    kinds = [it.kind for it in operands]
    return tuple(cast(it, adopted(it.kind, kinds)) if it.kind.weak else it for it in operands)


def _is_huge(number: Number) -> bool:
    return number.kind == INT and number.constant is not None and not INT.holds(number.constant)


def _is_foldable(op: Callable[..., Any], operands: Sequence[Number]) -> bool:
    """Do not fold a huge power or shift, which could take Python unbounded time and memory."""
    if op not in (operator.pow, operator.lshift) or not all(it.kind == INT for it in operands):
        return True
    return bool(operands[1].constant <= _LARGEST_FOLDED_SHIFT)


def _types_of(example: Any) -> list[NumberType]:
    kinds = [number_type_of(it) for it in (example if isinstance(example, tuple) else (example,))]
    return [kind for kind in kinds if kind is not None]


def _check_operands(
    program: Program, op: Callable[..., Any], given: Sequence[Number], converted: Sequence[Number]
) -> None:
    """Emit checks for the operands on which Python's own arithmetic raises."""
    left, right = converted[0], converted[-1]
    could_be_negative = right.constant is None or right.constant.real < 0
    fail_if = program.sites.fail_if
    if op in (operator.truediv, operator.floordiv, operator.mod, divmod) and not right.constant:
        fail_if(opposite(truth(right)), op, *given)
    elif op in (operator.lshift, operator.rshift) and could_be_negative:
        fail_if(holds("less", right, 0), op, *given)
    elif op is operator.pow and left.kind.category == "c":
        real, imag = (operation(it, FLOAT, right) for it in ("real", "imag"))
        undefined = any_of(holds("less", real, 0), holds("not_equal", imag, 0))
        fail_if(all_of(opposite(truth(left)), undefined), op, *given)
    elif op is operator.pow:
        if could_be_negative:
            is_zero = holds("equal", left, 0)
            fail_if(all_of(is_zero, holds("less", right, 0), holds("isfinite", right)), op, *given)
        if left.kind == INT and could_be_negative:
            message = "in a kernel, an int cannot be raised to a negative power; make it a float"
            fail_if(holds("less", right, 0), ValueError, Known(message))
        elif given[1].kind.category == "f":
            message = "in a kernel, a negative number cannot be raised to a fractional power"
            fraction = operation("fabs", FLOAT, operation("fraction", FLOAT, right))
            negative = holds("less", left, 0), holds("isfinite", left)
            fail_if(all_of(*negative, holds("greater", fraction, 0)), ValueError, Known(message))


def _overflow(op: Callable[..., Any], *operands: Any) -> OverflowError:
    op(*operands)
    return OverflowError("result too large")


def apply_ufunc(program: Program, ufunc: np.ufunc, *operands: Number) -> Value:
    name = ufunc.__name__
    if getattr(np, name, None) is not ufunc or ufunc.signature:
        raise program.diagnostics.error(
            f"the ufunc {name} is not in the kernel language", remedy_for_name(name) or OWN_STEP
        )
    operands = operands if ufunc is np.ldexp else _adopted(operands)
    if all(it.constant is not None for it in operands):
        return constant(evaluate_now(program, ufunc, *(it.constant for it in operands)))
    kinds = _types_of(evaluate_now(program, ufunc, *map(sample, operands)))
    if name.startswith("logical_"):
        return _call(program, name, [cast(it, kinds[0]) for it in operands], kinds)
    if name in _COMPARISONS and all(it.kind.category in "biu" for it in operands):
        exact = [cast(it, INT) if may_not_fit(it) else it for it in operands]
        return _compared(name, exact, INT, kinds[0])

    loop = _operand_types(ufunc, operands, kinds[0])
    if name in ("nextafter", "spacing") and loop[0].is_half:
        raise program.diagnostics.error(
            f"np.{name} of a 16-bit float is not in the kernel language"
        )
    converted = [checked_cast(program, it, kind) for it, kind in zip(operands, loop, strict=True)]
    converted = [cast(it, FLOAT32) if it.kind.is_half else it for it in converted]
    if name in _COMPARISONS:
        return _compared(name, converted, converted[0].kind, kinds[0])
    if name == "power" and loop[0].category == "i" and (converted[1].constant or -1) < 0:
        converted = [program.code.materialize(it) for it in converted]
        program.sites.fail_if(holds("less", converted[1], 0), np.power, *converted)
    return _call(program, name, converted, kinds)


def _operand_types(
    ufunc: np.ufunc, operands: Sequence[Number], result: NumberType
) -> list[NumberType]:
    """Return the types to which NumPy converts the operands."""
    if any(it.kind.cpp == "bf16" for it in operands):
        common = promotion(*(it.kind for it in operands)) if result.category == "b" else result
        return [common, INT] if ufunc is np.ldexp else [common] * len(operands)
    all_weak = all(it.kind.weak for it in operands)
    given = [
        it.kind.dtype if all_weak or it.kind.category == "b" else it.kind.promotable
        for it in operands
    ]
    resolved = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    return [NumberType(dtype) for dtype in resolved[: ufunc.nin]]


def _call(
    program: Program, name: str, operands: Sequence[Number], kinds: Sequence[NumberType]
) -> Value:
    if name in _TWO_RESULTS:
        operands = [program.code.materialize(it) for it in operands]
        parts = zip(_TWO_RESULTS[name], kinds, strict=True)
        return Aggregate(
            as_tuple, tuple(_call(program, it, operands, [kind]) for it, kind in parts)
        )
    if name == "power" and operands[1].constant == 2:
        name, operands = "square", operands[:1]
    (kind,) = kinds
    result = computed(name, FLOAT32 if kind.is_half else kind, *operands)
    result = cast(result, kind)
    is_long = ir.size_of(result.node) > _LARGEST_EXPRESSION
    return program.code.materialize(result) if is_long else result


def _compared(
    name: str, operands: Sequence[Number], common: NumberType, result: NumberType
) -> Number:
    """Compile a comparison. Integers are compared exactly, whatever their types."""
    if common.category == "c":
        return computed(name, result, *(cast(it, common) for it in operands))
    left, right = operands
    left, right = _comparable(left, right.kind), _comparable(right, left.kind)
    if left.kind.dtype != right.kind.dtype:
        left, right = _widest(left), _widest(right)
    if left.kind.dtype == right.kind.dtype:
        return computed(name, result, left, right)
    # The float is a huge int constant that `_comparable` has converted.
    if {left.kind.cpp, right.kind.cpp} == {"u64", "f64"}:
        return _compared(name, [cast(left, FLOAT), cast(right, FLOAT)], FLOAT, result)
    sign = FLOAT if "f" in (left.kind.category, right.kind.category) else _INT32
    return Number(result, holds(name, operation("order", sign, left, right), 0))


def _comparable(number: Number, other: NumberType) -> Number:
    """Convert a constant int to the other operand's type, if that loses nothing."""
    value = number.constant
    if number.kind != INT or value is None:
        return number
    if other.holds(value) if other.is_integer else other.category == "f" and abs(value) < 2**53:
        return cast(number, other)
    if INT.holds(value):
        return number
    if other.category == "f":
        return cast(number, FLOAT)
    return literal(np.inf if value > 0 else -np.inf)


def _widest(number: Number) -> Number:
    if number.kind.category == "f":
        return cast(number, FLOAT)
    return cast(number, UINT64 if number.kind.cpp == "u64" else INT)
