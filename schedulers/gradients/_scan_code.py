"""The functions that a scan's backward pipeline applies to each row.

Let `y[i] = op(y[i-1], x[i])`, let `J[i]` be that call's Jacobian with respect to its left operand,
and let `dy[i]` be the cotangent of `y[i]`. Row i passes `r[i] = J[i]^T (dy[i] + r[i+1])` back to
the row before it. That is an affine map of `r[i+1]`, so one exclusive scan of affine maps in the
opposite direction finds every `r[i]`. If `op` is a sum, that scan is a plain sum too.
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
# A row's role: it is the first of its segment, a later one, or outside all segments.
FIRST, LATER, OUTSIDE = range(3)


class Options(NamedTuple):
    is_sum: bool
    exclusive: bool
    has_init: bool


def results_and_totals(code: StageCode, kept: tuple[int, ...]) -> list[Number]:
    others = [it for label, it in code.row.items() if label[0] == "other"]
    totals = code.current()
    return [*code.results([*totals, *others]), *(totals[k] for k in kept)]


class _Row:
    """What both `affine_maps` and `gradients` compute for a row."""

    def __init__(self, code: StageCode, options: Options) -> None:
        self.code, self.options, self.width = code, options, len(code.sparsity.accumulators)
        self.before = code.before()
        after = code.after(self.before.results[self.width :])
        adjoint = code.pulled_back(after.jacobian, code.cotangents())
        self.own, self.of_others = adjoint[: self.width], adjoint[self.width :]

    def is_first(self) -> Any:
        return holds("equal", self.code.row[ROLE], FIRST)

    def calls_operator(self) -> Any:
        """Return the condition under which the forward scan calls the operator on this row.

        The backward pass must do the same, and never combine a row with one from before its
        segment.
        """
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
        """Return the cotangents that the row passes to the row before it, and to its own inputs.

        `later` is what the next row has passed back.
        """
        code, width = self.code, self.width
        if not self.options.exclusive:
            both = code.pulled_back(jacobian, list(map(code.plus, self.own, later)))
            return both[:width], both[width:]
        both = code.pulled_back(jacobian, later)
        return list(map(code.plus, self.own, both)), both[width:]


def affine_maps(code: StageCode, options: Options) -> list[Number]:
    """Return the row's affine map as columns for the backward scan, then the row's own columns."""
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
    """Composes two affine maps. Each is a row: the offset, then the transposed matrix's entries."""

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
    """Return the active columns' gradients, then this row's share of each active `init`'s."""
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
