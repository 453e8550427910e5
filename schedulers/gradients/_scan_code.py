"""The row functions of a scan's gradient.

Let `y[i] = op(y[i-1], x[i])`, and let `J[i]` be that call's Jacobian in its left operand. What
row i passes back to the row before it is `r[i] = J[i]^T (dy[i] + r[i+1])`. That is an affine map
of `r[i+1]`, so one exclusive scan the other way finds them all. For a sum, it is a plain sum.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..compiler._internal import (
    Aggregate,
    Macro,
    Number,
    Program,
    Value,
    as_tuple,
    holds,
    select,
)
from ..plan._internal import numbers_of
from ._arithmetic import Arithmetic, Vector
from ._row_code import Label, Sparsity, StageCode

ROLE: Label = "role", 0
FIRST, LATER, OUTSIDE = range(3)  # A row starts its segment, follows in it, or is in none.


class Options(NamedTuple):
    is_sum: bool
    exclusive: bool
    has_init: bool


def results_and_totals(code: StageCode, kept: tuple[int, ...]) -> list[Number]:
    others = [it for label, it in code.row.items() if label[0] == "other"]
    totals = code.current()
    return [*code.results([*totals, *others]), *(totals[k] for k in kept)]


class _Row:
    """What both maps of the backward pipeline work out for a row."""

    def __init__(self, code: StageCode, options: Options) -> None:
        self.code, self.options, self.width = code, options, len(code.sparsity.accumulators)
        self.before = code.before()
        after = code.after(self.before.results[self.width :])
        adjoint = code.pulled_back(after.jacobian, code.cotangents())
        self.own, self.of_others = adjoint[: self.width], adjoint[self.width :]

    def is_first(self) -> Any:
        return holds("equal", self.code.row[ROLE], FIRST)

    def calls_operator(self) -> Any:
        """The operator is never called on a row before a segment, here either."""
        if self.options.exclusive or self.options.has_init:
            return holds("not_equal", self.code.row[ROLE], OUTSIDE)
        return holds("equal", self.code.row[ROLE], LATER)

    def jacobian(self) -> Any:
        code = self.code
        left = code.current() if self.options.exclusive else code.previous()
        for k, number in enumerate(left):
            if ("init", k) in code.row:
                chosen = select(self.is_first(), code.given("init", k, number.kind), number)
                left[k] = code.program.code.temporary(number.kind, chosen)
        return code.step(left, self.before.results[: self.width]).jacobian

    def through_operator(self, jacobian: Any, later: Vector) -> tuple[Vector, Vector]:
        """What the row passes back to the one before it, and to its own inputs."""
        code, width = self.code, self.width
        if not self.options.exclusive:
            both = code.pulled_back(jacobian, list(map(code.plus, self.own, later)))
            return both[:width], both[width:]
        both = code.pulled_back(jacobian, later)
        return list(map(code.plus, self.own, both)), both[width:]


def affine_maps(code: StageCode, options: Options) -> list[Number]:
    """The columns to scan, and then the row as it came."""
    row, live, pairs = _Row(code, options), code.sparsity.live, code.sparsity.pairs

    def write() -> Vector:
        jacobian = row.jacobian()
        offset, _ = row.through_operator(jacobian, [None] * row.width)
        return [*(offset[k] for k in live), *(jacobian[r][c] for r, c in pairs)]

    if options.is_sum:
        scanned = [row.own[k] for k in live]
    else:
        scanned = code.either(row.calls_operator(), write, [None] * (len(live) + len(pairs)))
    return [*code.dense(scanned), *code.row.values()]


class Composition(Macro):
    """Composes two affine maps. Each is an offset and then the entries of a transposed matrix."""

    def __init__(self, sparsity: Sparsity) -> None:
        super().__init__()
        self._sparsity = sparsity

    def expand(self, program: Program, args: Sequence[Value]) -> Value:
        sparsity = self._sparsity
        live, pairs = sparsity.live, sparsity.pairs
        first, second = (
            dict(zip((*live, *pairs), numbers_of(program, it, "a row"), strict=True)) for it in args
        )
        sums = Arithmetic(program, sparsity.real, has_branches=sparsity.has_branches)

        def times_second(vector: Vector, column: int) -> Number | None:
            return sums.dot([second.get((k, column)) for k in live], vector)

        offset = [sums.plus(times_second([first[k] for k in live], c), second[c]) for c in live]
        entries = [times_second([first.get((r, k)) for k in live], c) for r, c in pairs]
        return Aggregate(as_tuple, tuple(sums.dense([*offset, *entries])))


def gradients(code: StageCode, options: Options, stretched: Sequence[bool]) -> list[Number]:
    """The active columns' gradients, and then this row's part in those of the active inits."""
    row, sparsity = _Row(code, options), code.sparsity
    later: Vector = [code.row.get(("scanned", k)) for k in range(row.width)]
    inits = list(itertools.compress(range(row.width), sparsity.active_inits))

    def write() -> Vector:
        earlier, inputs = row.through_operator(row.jacobian(), later)
        nothing = [None] * len(inits)
        return [*inputs, *code.either(row.is_first(), lambda: [earlier[k] for k in inits], nothing)]

    if options.is_sum:
        found = [*later, *(row.own[k] for k in inits)]
    else:  # Outside the segments, the scan has passed on zeros.
        otherwise = [*map(code.plus, row.own, later), *[None] * len(inits)]
        found = code.either(row.calls_operator(), write, otherwise)
    columns = code.pulled_back(row.before.jacobian, [*found[: row.width], *row.of_others])
    return [*code.gradients(columns, stretched), *code.dense(found[row.width :])]
