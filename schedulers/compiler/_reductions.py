"""Sums, extremes and products of arrays inside one thread."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ._arithmetic import apply_ufunc
from ._build import all_of, any_of, holds, operation, opposite
from ._conversions import cast, evaluate_now
from ._elementwise import thread_array
from ._indexing import constant_key, number_of
from ._lazy_arrays import out_of_step
from ._local_arrays import MAX_ELEMENTS, copy_of
from ._number_types import COMPLEX, FLOAT, FLOAT32, INT, NumberType
from ._operators import apply
from ._program import Program
from ._shapes import Shape, are_equal, constant_shape, for_each_position, shown, size_of
from ._values import NONE, Array, Known, LazyArray, Number, Value, literal

Element = Callable[[Sequence[Number]], Number]
# Reduces the elements over a shape to a number of the given type.
Fold = Callable[[Program, Element, Shape, NumberType], Number]


def _ufunc(program: Program, ufunc: np.ufunc, *operands: Number) -> Number:
    return number_of(program, apply_ufunc(program, ufunc, *operands))


def _carried_as(kind: NumberType, shape: Shape) -> NumberType:
    """Return the type in which to accumulate a sum over `shape`.

    NumPy keeps a long sum accurate by pairwise summation. A plain loop needs a wider type instead.
    """
    if kind.category not in "fc":
        return kind
    if constant_shape(shape) is not None and size_of(shape).constant <= MAX_ELEMENTS:
        return FLOAT32 if kind.is_half else kind
    return NumberType((COMPLEX if kind.category == "c" else FLOAT).dtype)


def _total(
    ufunc: np.ufunc, program: Program, element: Element, shape: Shape, kind: NumberType
) -> Number:
    code, wide = program.code, _carried_as(kind, shape if ufunc is np.add else ())
    total = Number(wide, code.variable(wide, "total"))
    code.assign(total.node, cast(literal(ufunc.identity), wide))

    def add(positions: Sequence[Number]) -> None:
        code.assign(total.node, _ufunc(program, ufunc, total, cast(element(positions), wide)))

    for_each_position(program, shape, add)
    return code.temporary(kind, cast(total, kind))


def _mean(program: Program, element: Element, shape: Shape, kind: NumberType) -> Number:
    wide = _carried_as(kind, shape)
    total = _total(np.add, program, element, shape, wide)
    return cast(_ufunc(program, np.divide, total, cast(size_of(shape), wide)), kind)


def _first(program: Program, element: Element, shape: Shape, problem: str) -> Number:
    """Load the first element into a new variable. The kernel raises `problem` if there is none."""
    program.sites.fail_if(holds("equal", size_of(shape), 0), ValueError, Known(problem))
    first = element([literal(0)] * len(shape))
    program.code.assign(variable := program.code.variable(first.kind, "best"), first)
    return Number(first.kind, variable)


def _extreme(
    ufunc: np.ufunc, program: Program, element: Element, shape: Shape, kind: NumberType
) -> Number:
    problem = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
    code, best = program.code, _first(program, element, shape, problem)
    for_each_position(
        program, shape, lambda at: code.assign(best.node, _ufunc(program, ufunc, best, element(at)))
    )
    return code.temporary(kind, best)


def _position_of_extreme(
    beats: np.ufunc, program: Program, element: Element, shape: Shape, kind: NumberType
) -> Number:
    name = "argmin" if beats is np.less else "argmax"
    code = program.code
    best = _first(program, element, shape, f"attempt to get {name} of an empty sequence")
    found, count = code.variable(INT, name), code.variable(INT, "count")
    code.assign(found, 0)
    code.assign(count, 0)

    def compare(positions: Sequence[Number]) -> None:
        number = code.materialize(element(positions))
        is_better = _ufunc(program, beats, number, best).node
        if number.kind.category in "fc":  # The first NaN wins.
            is_nan, was_nan = (_ufunc(program, np.isnan, it) for it in (number, best))
            is_better = all_of(opposite(was_nan), any_of(is_better, is_nan))
        with code.inside(code.when(is_better)):
            code.assign(best.node, number)
            code.assign(found, count)
        code.assign(count, operation("plus", INT, count, 1))

    for_each_position(program, shape, compare)
    return code.temporary(kind, found)


_FOLDS: dict[str, Fold] = {
    "sum": partial(_total, np.add),
    "prod": partial(_total, np.multiply),
    "any": partial(_total, np.logical_or),
    "all": partial(_total, np.logical_and),
    "mean": _mean,
    "min": partial(_extreme, np.minimum),
    "max": partial(_extreme, np.maximum),
    "argmin": partial(_position_of_extreme, np.less),
    "argmax": partial(_position_of_extreme, np.greater),
}
NAMES = tuple(_FOLDS)


def _type_of(program: Program, function: Any, *arrays: LazyArray) -> NumberType:
    examples = [np.ones(1, it.kind.dtype) for it in arrays]
    return NumberType(np.asarray(evaluate_now(program, function, *examples)).dtype)


def reduction(name: str, program: Program, a: Value, axis: Value = NONE) -> Value:
    array = thread_array(program, a, f"np.{name}")
    kind, shape = _type_of(program, getattr(np, name), array), array.shape
    if program.arguments.resolve(axis) == NONE:
        return _FOLDS[name](program, array.element, shape, kind)
    if type(k := constant_key(program, axis)) is not int:
        raise program.diagnostics.error("the axis must be one constant", "write it as a literal")
    if not -len(shape) <= k < len(shape):
        program.sites.fail(np.exceptions.AxisError, Known(k), Known(len(shape)))
    k %= len(shape)

    def element(at: Sequence[Number]) -> Number:
        def along(position: Sequence[Number]) -> Number:
            return array.element([*at[:k], *position, *at[k:]])

        return _FOLDS[name](program, along, shape[k : k + 1], kind)

    return _result(array, kind, shape[:k] + shape[k + 1 :], element, array)


def _result(
    newest: LazyArray, kind: NumberType, shape: Shape, element: Element, *others: LazyArray
) -> Value:
    if not shape:
        return element(())
    return LazyArray(kind, shape, element, out_of_step(newest, *others), newest.since)


def _reusable(program: Program, array: LazyArray) -> LazyArray:
    """Compute a short operand once, because a product reads each element many times."""
    fixed = constant_shape(array.shape) is not None
    is_computed = any(it.in_step_with is None for it in array.readings)
    if not (fixed and is_computed and size_of(array.shape).constant <= MAX_ELEMENTS):
        return array
    return thread_array(program, copy_of(program, array), "@")


def matmul(program: Program, x1: Value, x2: Value, /) -> Value:
    left, right = (_reusable(program, thread_array(program, it, "@")) for it in (x1, x2))
    if not left.shape or not right.shape:
        program.sites.fail(ValueError, Known("matmul: an operand has no dimensions"))
    if max(len(left.shape), len(right.shape)) > 2:
        raise program.diagnostics.error(
            "a kernel multiplies only vectors and matrices", "loop over the first axis"
        )
    kind, rows = _type_of(program, np.dot, left, right), len(left.shape) - 1
    inner = [left.shape[-1], right.shape[0]]
    if not are_equal(*inner):
        shapes = shown(left.shape), shown(right.shape)
        program.sites.fail_if(holds("not_equal", *inner), _not_aligned, *shapes)
    length = next((it for it in inner if it.constant is not None), inner[0])

    def element(at: Sequence[Number]) -> Number:
        def product(k: Sequence[Number]) -> Number:
            factors = left.element([*at[:rows], *k]), right.element([*k, *at[rows:]])
            exact = FLOAT32 if kind.is_half else kind
            return _ufunc(program, np.multiply, *(cast(it, exact) for it in factors))

        return _total(np.add, program, product, (length,), kind)

    return _result(right, kind, left.shape[:-1] + right.shape[1:], element, left)


def _not_aligned(left: tuple[int, ...], right: tuple[int, ...]) -> ValueError:
    return ValueError(f"shapes {left} and {right} not aligned")


def dot(program: Program, a: Value, b: Value) -> Value:
    operands = map(program.arguments.resolve, (a, b))
    if any(isinstance(it, Number) or (isinstance(it, Array) and not it.ndim) for it in operands):
        return apply(program, operator.mul, a, b)
    return matmul(program, a, b)


REDUCTIONS: dict[Any, Callable[..., Value]] = {
    **{getattr(np, name): partial(reduction, name) for name in NAMES},
    np.amin: partial(reduction, "min"),
    np.amax: partial(reduction, "max"),
    np.dot: dot,
    np.matmul: matmul,
    operator.matmul: matmul,
}
