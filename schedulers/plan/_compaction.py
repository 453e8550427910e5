"""Programs with fewer results than rows: `select`, and a reduction by keys or flags.

Each is a scan over whole lines. The first number in each scanned row is its *rank*, which is
`2 * begun + ends`. `begun` counts the results that have begun up to this row, and `ends` is 1 if
this row is the last of a result. Such a row stores its result at the position `begun - 1`.
"""

import contextlib
from collections.abc import Sequence

import numpy as np

from senders._internal import DType
from senders.algorithms._internal import Accumulator, Select

from ..compiler._internal import (
    BOOL,
    INT,
    Aggregate,
    Number,
    NumberType,
    Unreachable,
    all_of,
    any_of,
    cast,
    computed,
    define_method,
    holds,
    ir,
    literal,
    operation,
    opposite,
    select,
    truth,
)
from ._fold_program import FoldProgram
from ._rows import (
    FETCH,
    INDEX,
    Inputs,
    Item,
    as_given,
    as_stored,
    element_of,
    numbers_of,
    store_result,
)

_MAY_BE_AT_EDGE = ir.Variable("(launch.way != AWAY_FROM_EDGES)", BOOL)


class _Compaction(FoldProgram):
    """The base of both programs. The kernel's first output is the number of results."""

    compacts = True

    @property
    def _rank_type(self) -> NumberType:
        return NumberType(np.dtype(np.uint64 if self.options.is_long else np.uint32))

    def _on_rank(self, name: str, rank: Number, other: Number | int) -> Number:
        kind = self._rank_type
        return computed(
            name, kind, rank, cast(literal(other), kind) if isinstance(other, int) else other
        )

    def _rank(self, begins: Number, ends: Number) -> Number:
        twice = self._on_rank("multiply", cast(begins, self._rank_type), 2)
        return self._on_rank("add", twice, cast(ends, self._rank_type))

    def _joined_ranks(self, left: Number, right: Number) -> Number:
        return self._on_rank("add", self._on_rank("bitwise_and", left, -2), right)

    def _position(self) -> Number:
        """Return the position of the kernel's index within its line."""
        counters = self.operands["position"]
        return element_of(self.program, counters[0]) if counters else INDEX

    def _is_last(self, position: Number) -> ir.Expression:
        end = operation("plus", INT, position, 1)
        return all_of(_MAY_BE_AT_EDGE, holds("equal", end, self.segments.sizes.rows))

    def is_whole(self) -> bool:
        return True

    def has_init(self) -> bool:
        return False

    def write(self, row: Sequence[Number]) -> tuple[DType | int, ...]:
        code, position = self.program.code, self._position()
        count = code.materialize(cast(self._on_rank("right_shift", row[0], 1), INT))
        with code.inside(code.when(self._is_last(position))):
            store_result(self.program, self.program.struct.output("count"), count, place=literal(0))
        with code.inside(code.when(truth(self._on_rank("bitwise_and", row[0], 1)))):
            line = operation("minus", INT, INDEX, position)
            index = code.temporary(
                INT, operation("plus", INT, line, operation("minus", INT, count, 1))
            )
            return self.send(self._result(row[1:]), index)

    def _result(self, row: Sequence[Number]) -> Sequence[Item]:
        raise NotImplementedError


class SelectProgram(_Compaction):
    """The program of `select`. The job's `op` is the predicate."""

    def find_accumulators(self) -> Sequence[Accumulator]:
        return ()

    def stored_types(self) -> Sequence[DType]:
        return self.options.dtypes

    def kinds_of_row(self) -> list[NumberType]:
        return [self._rank_type]

    def kinds_of_total(self, sequential: bool) -> list[NumberType]:
        return self.kinds

    def is_sequential(self) -> bool:
        return False

    def read(self) -> Sequence[Number]:
        program, step = self.program, Select(self.function)
        row = [as_given(program, it) for it in self.given_row()]
        program.sites.step = len(self.before)
        answer = program.arguments.resolve(program.call(self.op, row, {}))
        if isinstance(answer, Aggregate) and answer.is_sequence:
            raise step.not_one_answer()
        is_kept = program.code.materialize(truth(numbers_of(program, answer, step.result_name)[0]))
        return [self._rank(is_kept, is_kept)]

    def combined(self, left: Sequence[Number], right: Sequence[Number]) -> Sequence[Number]:
        return [self._joined_ranks(left[0], right[0])]

    def _result(self, row: Sequence[Number]) -> Sequence[Item]:
        return [Item(as_stored(self.program, it.number)) for it in self.given_row()]


class RunsProgram(_Compaction):
    """The program of a reduction by keys or flags, whose segments are *runs* of adjacent rows.

    A scanned row holds the rank, the run's totals so far, and then the columns that are not folded,
    as they are in the run's first row.
    """

    def define_fetch(self) -> Inputs:
        program = self.program
        inputs = Inputs(program, self.operands["column"], self.before, [self._rank_type])
        with define_method(program, FETCH, None):
            position = self._position()
            is_first, is_last = (
                all_of(_MAY_BE_AT_EDGE, holds("equal", position, 0)),
                self._is_last(position),
            )
            earlier, later = (
                program.code.temporary(INT, select(is_edge, INDEX, operation(name, INT, INDEX, 1)))
                for is_edge, name in ((is_first, "minus"), (is_last, "plus"))
            )
            begins = Number(BOOL, any_of(is_first, self.segments.breaks(earlier, INDEX)))
            ends = Number(BOOL, any_of(is_last, self.segments.breaks(INDEX, later)))
            inputs.fetch(self._rank(begins, ends))
        return inputs

    def kinds_of_row(self) -> list[NumberType]:
        return [self._rank_type, *self.folded, *map(NumberType, self.options.others)]

    def kinds_of_total(self, sequential: bool) -> list[NumberType]:
        wide = super().kinds_of_total(sequential)
        return [self._rank_type, *wide, *self.kinds[1 + self.width :]]

    def stored_types(self) -> Sequence[DType]:
        return [*super().stored_types(), *self.options.others]

    def _begins_a_run(self, rank: Number) -> ir.Expression:
        return holds("greater", rank, 1)

    def _unless(
        self, condition: ir.Expression, kept: Sequence[Number], left: Sequence[Number] | None
    ) -> list[Number]:
        """Return `kept` if the condition holds, and otherwise `op(left, kept)`.

        If `left` is `None`, the fold's `init` takes its place.
        """
        code = self.program.code
        kinds = [it.kind for it in kept]
        results = [code.variable(it, "total") for it in kinds]
        for result, number in zip(results, kept, strict=True):
            code.assign(result, number)
        with code.inside(code.branch(condition)[1]), contextlib.suppress(Unreachable):
            if left is None:
                left = self.in_types([element_of(self.program, it) for it in self.inits], kinds)
            for result, number in zip(
                results, self.in_types(self.operator.applied(left, kept), kinds), strict=True
            ):
                code.assign(result, number)
        return list(map(Number, kinds, results))

    def read(self) -> Sequence[Number]:
        row, (rank,) = self.given_row(), self.inputs.extra
        totals = self.gathered(row)
        if self.inits:
            totals = self._unless(opposite(self._begins_a_run(rank)), totals, None)
        return [rank, *totals, *(as_stored(self.program, it.number) for it in row[self.width :])]

    def combined(self, left: Sequence[Number], right: Sequence[Number]) -> Sequence[Number]:
        begins, end = self._begins_a_run(right[0]), 1 + self.width
        pairs = zip(left[end:], right[end:], strict=True)
        return [
            self._joined_ranks(left[0], right[0]),
            *self._unless(begins, right[1:end], left[1:end]),
            *(Number(theirs.kind, select(begins, ours, theirs)) for theirs, ours in pairs),
        ]

    def _result(self, row: Sequence[Number]) -> Sequence[Item]:
        return self.stored(row)
