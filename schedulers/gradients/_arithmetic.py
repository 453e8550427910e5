"""Writes the IR of sparse linear algebra, in which `None` is a sure zero."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from ..compiler._internal import Number, NumberType, Program, cast, computed, ir, literal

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

    def times(self, one: Number | None, other: Number | None) -> Number | None:
        if not (one and other):
            return None
        return other if one.constant == 1 else self._arithmetic("multiply", one, other)

    def dot(self, one: Iterable[Number | None], other: Iterable[Number | None]) -> Number | None:
        return functools.reduce(self.plus, map(self.times, one, other), None)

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
