"""The operator of a scan or a reduction, and the type in which it accumulates."""

import math
import operator
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType
from typing import Any, NamedTuple

import numpy as np

from senders._internal import DType, category_of, name_of

from ._promotion import promoted

_AS_UFUNC: dict[object, np.ufunc] = {
    op: ufunc
    for ufunc, *ops in (
        (np.add, operator.add, operator.iadd),
        (np.subtract, operator.sub, operator.isub),
        (np.multiply, operator.mul, operator.imul),
        (np.divide, operator.truediv, operator.itruediv),
        (np.floor_divide, operator.floordiv, operator.ifloordiv),
        (np.remainder, operator.mod, operator.imod),
        (np.power, operator.pow, operator.ipow),
        (np.left_shift, operator.lshift, operator.ilshift),
        (np.right_shift, operator.rshift, operator.irshift),
        (np.bitwise_and, operator.and_, operator.iand),
        (np.bitwise_or, operator.or_, operator.ior),
        (np.bitwise_xor, operator.xor, operator.ixor),
        (np.equal, operator.eq),
        (np.not_equal, operator.ne),
        (np.less, operator.lt),
        (np.less_equal, operator.le),
        (np.greater, operator.gt),
        (np.greater_equal, operator.ge),
        (np.minimum, min),
        (np.maximum, max),
    )
    for op in ops
}
# The dtype kinds on which each built-in is associative. `lcm` is left out because it overflows.
_ASSOCIATIVE_ON: dict[object, str] = {
    op: kinds
    for kinds, *ops in (
        ("biufc", np.add, np.multiply, np.minimum, np.maximum, np.fmin, np.fmax),
        ("biufc", np.logical_and, np.logical_or, np.logical_xor),
        ("biu", np.bitwise_and, np.bitwise_or, np.bitwise_xor),
        ("iu", np.gcd, math.gcd),
        ("f", np.hypot, math.hypot, np.logaddexp, np.logaddexp2, np.copysign, math.copysign),
        ("b", np.equal, np.not_equal),
    )
    for op in ops
}
_ROUNDING = np.add, np.multiply, np.hypot, np.logaddexp, np.logaddexp2  # the ones that round
SHORT_RUN = 100  # Up to this many rows, rounding errors are too small to be worth avoiding.
_FLOAT32 = np.dtype(np.float32)
_DOUBLED: dict[DType, DType] = {
    _FLOAT32: np.dtype(np.float64),
    np.dtype(np.complex64): np.dtype(np.complex128),
}


def known_operator(op: Callable[..., Any]) -> np.ufunc | None:
    """The ufunc that `op` stands for, which applies to each column by itself."""
    if isinstance(op, np.ufunc):
        return op
    return _AS_UFUNC.get(op) if type(op) is BuiltinFunctionType else None


def must_run_in_order(op: Callable[..., Any], gathered: Sequence[DType]) -> bool:
    """Whether `op` is a built-in that is not associative on these types.

    A user's own operator is assumed to be associative.
    """
    if not isinstance(op, np.ufunc | BuiltinFunctionType):
        return False
    kinds = _ASSOCIATIVE_ON.get(known_operator(op) or op, "")
    return any(category_of(dtype) not in kinds for dtype in gathered)


def carried_type(op: Callable[..., Any], gathered: DType) -> DType:
    """The type of a running total on the CPU, in a run of more than `SHORT_RUN` rows.

    Only built-in operators get a wider type, because a user's operator could notice the change.
    """
    return _DOUBLED.get(gathered, gathered) if known_operator(op) in _ROUNDING else gathered


def identity_of(op: Callable[..., Any], dtype: DType, needed_by: str) -> Any:
    ufunc = known_operator(op)
    if ufunc in (np.minimum, np.fmin, np.maximum, np.fmax):
        return _extreme(dtype, largest=ufunc in (np.minimum, np.fmin))
    if ufunc is None or ufunc.identity is None:
        raise ValueError(
            f"{needed_by} needs init=, because the identity of {name_of(op)} is not known"
        )
    return np.array(ufunc.identity).astype(dtype)[()]


def _extreme(dtype: DType, *, largest: bool) -> Any:
    if dtype.kind == "b":
        return np.bool_(largest)
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if largest else np.iinfo(dtype).min)
    infinity = np.inf if largest else -np.inf
    return dtype.type(complex(infinity, infinity) if dtype.kind == "c" else infinity)


class Accumulator(NamedTuple):
    """The types of one column of a scan or a reduction."""

    gathered: DType  # what the operator takes and gives
    stored: DType  # what a new result holds
    fixed: bool  # whether the caller chose the type, which is then never widened

    def admitting(self, result: DType | type) -> "Accumulator":
        """This accumulator, widened if necessary to hold a result of the given type."""
        if self.fixed or (wider := promoted(self.gathered, result)) == self.gathered:
            return self
        return _gathering(wider, fixed=False)


def _gathering(stored: DType, *, fixed: bool) -> Accumulator:
    is_half = category_of(stored) == "f" and stored.itemsize == 2
    return Accumulator(_FLOAT32 if is_half else stored, stored, fixed)


def accumulators_for(
    op: Callable[..., Any],
    inputs: Sequence[DType],
    inits: Sequence[DType | type] | None,
    outputs: Sequence[DType] | None,
    dtypes: Sequence[DType] | None,
) -> tuple[Accumulator, ...]:
    """Each column's accumulator, before any widening for what the operator returns."""
    if dtypes is not None:
        return tuple(Accumulator(dtype, dtype, True) for dtype in dtypes)
    if outputs is not None:
        return tuple(_gathering(dtype, fixed=True) for dtype in outputs)
    if known_operator(op) in (np.add, np.multiply):
        inputs = [np.cumsum(np.empty(0, dtype)).dtype for dtype in inputs]
    if inits is not None:
        inputs = [promoted(*pair) for pair in zip(inputs, inits, strict=True)]
    return tuple(_gathering(dtype, fixed=False) for dtype in inputs)
