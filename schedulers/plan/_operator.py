"""A fold's operator inside a kernel."""

from collections.abc import Sequence
from typing import Any

from senders._internal import name_of
from senders.algorithms._internal import Accumulator, known_operator, require_count

from ..compiler._internal import (
    Aggregate,
    Known,
    Number,
    Program,
    Value,
    as_tuple,
    define_method,
    number_of,
)
from ._rows import numbers_of, row_in, type_in_kernel


class Operator:
    def __init__(
        self, program: Program, captured: Any, adaptor: str, row_class: type | None, step: int = 0
    ) -> None:
        """`step` is the fold's position among its kernel's steps."""
        self._program, self._captured, self._adaptor, self._step = program, captured, adaptor, step
        program.row_class = row_class

    def applied(self, left: Sequence[Number], right: Sequence[Number]) -> list[Number]:
        program, adaptor, named = self._program, self._adaptor, self._program.row_class
        program.sites.step = self._step
        if ufunc := known_operator(self._captured.value):
            pairs = zip(left, right, strict=True)
            return [number_of(program, program.call(Known(ufunc), pair, {})) for pair in pairs]
        operands: list[Value] = [
            Aggregate(named or as_tuple, tuple(it)) if named or len(it) > 1 else it[0]
            for it in (left, right)
        ]
        what = f"the result of {name_of(self._captured.value)}"
        row = numbers_of(program, program.call(self._captured, operands, {}), f"{adaptor}: {what}")
        require_count(adaptor, what, len(row), len(left))
        return row

    def settled(self, accumulators: Sequence[Accumulator]) -> Sequence[Accumulator]:
        """Return the accumulators, widened until their types hold what the operator returns."""
        while True:
            admitted = accumulators
            kinds = [type_in_kernel(self._program, it.gathered) for it in accumulators]
            with define_method(self._program, None):
                row = self.applied(row_in("left", kinds), row_in("right", kinds))
                pairs = zip(accumulators, row, strict=True)
                admitted = tuple(it.admitting(number.kind.promotable) for it, number in pairs)
            if admitted == accumulators:
                return accumulators
            accumulators = admitted
