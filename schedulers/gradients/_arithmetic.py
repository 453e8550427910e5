"""Writes the IR of sparse linear algebra, in which `None` is a sure zero."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from ..compiler._internal import (
    Number,
    NumberType,
    Program,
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
    def __init__(self, program: Program, real: NumberType) -> None:
        self.program, self.real = program, real

    def dense(self, vector: Sequence[Number | None]) -> list[Number]:
        real = self.real
        return [literal(real.dtype.type(0)) if it is None else cast(it, real) for it in vector]

    def _arithmetic(self, name: str, one: Number, other: Number) -> Number:
        return self.program.code.materialize(computed(name, self.real, *self.dense((one, other))))

    def plus(self, one: Number | None, other: Number | None) -> Number | None:
        return self._arithmetic("add", one, other) if one and other else one or other

    def times(self, slope: Number | None, cotangent: Number | None) -> Number | None:
        """A cotangent of zero passes back zero, even where the slope is infinite or NaN.

        Otherwise a row or a result that nothing uses could spoil the gradient of all the others.
        """
        if not (slope and cotangent):
            return None
        if slope.constant == 1:
            return cotangent
        product = self._arithmetic("multiply", slope, cotangent)
        if slope.constant is not None and math.isfinite(slope.constant):
            return product
        given, zero = self.dense((cotangent, None))
        chosen = select(holds("equal", given, 0), zero, product)
        return self.program.code.temporary(self.real, chosen)

    def dot(
        self, slopes: Iterable[Number | None], cotangents: Iterable[Number | None]
    ) -> Number | None:
        return functools.reduce(self.plus, map(self.times, slopes, cotangents), None)

    def pulled_back(self, jacobian: Matrix, cotangents: Sequence[Number | None]) -> Vector:
        """The transposed Jacobian times the cotangents."""
        return [self.dot(column, cotangents) for column in zip(*jacobian, strict=True)]

    def either(
        self, condition: Any, write: Callable[[], Vector], otherwise: Sequence[Number | None]
    ) -> Vector:
        """The code of `write` runs only where the condition holds."""
        code, real = self.program.code, self.real
        blocks = code.branch(condition)
        with code.inside(blocks[0]):
            pairs = list(zip(write(), otherwise, strict=True))
        joined: Vector = [
            Number(real, code.variable(real, "adjoint")) if any(it) else None for it in pairs
        ]
        for variable, pair in zip(joined, pairs, strict=True):
            for block, number in zip(blocks, self.dense(pair), strict=True) if variable else ():
                block.statements.append(ir.Assign(variable.node, number.node))  # type: ignore[union-attr, arg-type]
        return joined
