"""The operator of a scan or a reduction, and the type in which it gathers."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from senders._internal import DType, category_of, name_of

from ._promotion import promoted

_AS_UFUNC: dict[object, np.ufunc] = {
    operator.add: np.add,
    operator.iadd: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.imul: np.multiply,
    operator.truediv: np.divide,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    min: np.minimum,
    max: np.maximum,
}
_FLOAT32 = np.dtype(np.float32)


def known_operator(op: Callable[..., Any]) -> np.ufunc | None:
    """The ufunc that `op` stands for, which applies to each column by itself."""
    if isinstance(op, np.ufunc):
        return op
    return _AS_UFUNC.get(op) if type(op) is type(min) else None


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
    fixed: bool  # whether the caller chose, so that the operator's result cannot widen it

    def admitting(self, result: DType | type) -> "Accumulator":
        """The accumulator that also holds a result of this kind."""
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
    """Each column's accumulator, before the operator's results are admitted."""
    if dtypes is not None:
        return tuple(Accumulator(dtype, dtype, True) for dtype in dtypes)
    if outputs is not None:
        return tuple(_gathering(dtype, fixed=True) for dtype in outputs)
    if known_operator(op) in (np.add, np.multiply):
        inputs = [np.cumsum(np.empty(0, dtype)).dtype for dtype in inputs]
    if inits is not None:
        inputs = [promoted(*pair) for pair in zip(inputs, inits, strict=True)]
    return tuple(_gathering(dtype, fixed=False) for dtype in inputs)
