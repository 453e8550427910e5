"""Writes the IR for sparse linear algebra. `None` is an entry that is known to be zero."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from ..compiler._internal import (
    Number,
    NumberType,
    Program,
    any_of,
    cast,
    computed,
    holds,
    ir,
    literal,
    select,
)

Vector: TypeAlias = list[Number | None]
Matrix: TypeAlias = Sequence[Sequence[Number | None]]


class Arithmetic:
    def __init__(self, program: Program, real: NumberType, *, has_branches: bool) -> None:
        self.program, self.real, self._has_branches = program, real, has_branches
        self._zero = literal(real.dtype.type(0))

    def dense(self, vector: Sequence[Number | None]) -> list[Number]:
        return [self._zero if it is None else cast(it, self.real) for it in vector]

    def _arithmetic(self, name: str, one: Number, other: Number) -> Number:
        return self.program.code.materialize(computed(name, self.real, *self.dense((one, other))))

    def plus(self, one: Number | None, other: Number | None) -> Number | None:
        return self._arithmetic("add", one, other) if one and other else one or other

    def times(self, slope: Number | None, cotangent: Number | None) -> Number | None:
        """Multiply, but let a zero cotangent give zero even where the slope is infinite or NaN.

        Otherwise a row or a result that nothing uses could spoil the gradient of all the others.
        Likewise, a path that was not taken has a slope of zero, and gives zero even for an infinite
        cotangent.
        """
        if not (slope and cotangent):
            return None
        if slope.constant == 1:
            return cotangent
        product = self._arithmetic("multiply", slope, cotangent)
        if slope.constant is not None and math.isfinite(slope.constant):
            return product
        factors = self.dense([cotangent, slope] if self._has_branches else [cotangent])
        is_zero = any_of(*(holds("equal", it, 0) for it in factors))
        return self.program.code.temporary(self.real, select(is_zero, self._zero, product))

    def dot(
        self, slopes: Iterable[Number | None], cotangents: Iterable[Number | None]
    ) -> Number | None:
        return functools.reduce(self.plus, map(self.times, slopes, cotangents), None)

    def pulled_back(self, jacobian: Matrix, cotangents: Sequence[Number | None]) -> Vector:
        """Return the transposed Jacobian times the cotangents."""
        return [self.dot(column, cotangents) for column in zip(*jacobian, strict=True)]

    def either(
        self, condition: Any, write: Callable[[], Vector], otherwise: Sequence[Number | None]
    ) -> Vector:
        """Return `write()` where the condition holds, and `otherwise` elsewhere.

        The code that `write` emits runs only where the condition holds.
        """
        code = self.program.code
        blocks = code.branch(condition)
        with code.inside(blocks[0]):
            chosen = write()
        joined: Vector = []
        for pair in zip(chosen, otherwise, strict=True):
            if not any(pair):
                joined.append(None)
                continue
            variable = code.variable(self.real, "adjoint")
            for block, number in zip(blocks, self.dense(pair), strict=True):
                block.statements.append(ir.Assign(variable, number.node))
            joined.append(Number(self.real, variable))
        return joined
