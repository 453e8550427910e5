"""The functions that the derived pipelines apply to each row. They write their own IR."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from senders.algorithms._internal import Accumulator, Map, Transform, WithIndex

from ..compiler._internal import (
    INT,
    Aggregate,
    Linearization,
    Macro,
    Number,
    NumberType,
    Program,
    Value,
    as_tuple,
    cast,
    linearized,
    literal,
    number_of,
)
from ..plan._internal import Item, Operator, as_stored, stages_of, transformed
from ._arithmetic import Arithmetic, Vector
from ._stage import Stage

# A label says what a column of a derived pipeline holds. `("column", k)` is the stage's k-th input,
# `("cotangent", k)` is the cotangent of its k-th result, and `("index", k)` comes from its k-th
# `with_index`. `("current", k)` and `("previous", k)` are a scan's k-th total at this row and at
# the row before it.
Label: TypeAlias = tuple[str, int]


@dataclasses.dataclass(eq=False)
class Sparsity:
    """A stage's types, and what depends on what. Its steps hold none of the user's functions."""

    before: tuple[Map, ...]
    after: tuple[Map, ...]
    kinds: tuple[NumberType | None, ...]  # the columns' types; `None` for a plain number
    active_columns: tuple[bool, ...]
    accumulators: Sequence[Accumulator] = ()
    row_class: type | None = None
    active_inits: tuple[bool, ...] = ()
    # Which columns are active after the fold: the totals, then those that are not folded.
    active_row: tuple[bool, ...] = ()
    active_results: tuple[bool, ...] = ()
    live: tuple[int, ...] = ()  # a scan's columns through which a gradient passes
    # The pairs `(r, c)` for which the live total `r` may depend on an earlier row's total `c`.
    pairs: tuple[tuple[int, int], ...] = ()
    # For each total that is also a result of the stage, this gives that result's position.
    sent: dict[int, int] = dataclasses.field(default_factory=dict)
    reads: tuple[Label, ...] = ()  # the columns that the derivatives read
    has_branches: bool = False  # whether a slope may be zero because a path was not taken
    real: NumberType = INT  # the type in which gradients are worked out

    @property
    def gathered(self) -> list[NumberType]:
        return [NumberType(it.gathered) for it in self.accumulators]


class StageCode(Arithmetic):
    """Writes the code of a stage's functions and their Jacobians, for one row.

    An input that no derivative needs is left out of `row`, and is taken to be zero.
    """

    def __init__(
        self,
        program: Program,
        sparsity: Sparsity,
        captured: Sequence[Value],
        row: dict[Label, Number],
        *,
        has_operator: bool,
    ) -> None:
        super().__init__(program, sparsity.real, has_branches=sparsity.has_branches)
        self.sparsity, self.row = sparsity, row
        given = iter(captured)
        if has_operator:
            self.operator = Operator(program, next(given), "scan", sparsity.row_class)
        indices = (self.given("index", k, INT) for k in itertools.count())
        self._before = stages_of(sparsity.before, given, indices)
        self._after = stages_of(sparsity.after, given, indices)
        self._numbers = list(given)

    def given(self, name: str, k: int, kind: NumberType) -> Number:
        found = self.row.get((name, k))
        return literal(kind.dtype.type(0)) if found is None else cast(found, kind)

    def previous(self) -> list[Number]:
        return [self.given("previous", k, it) for k, it in enumerate(self.sparsity.gathered)]

    def current(self) -> list[Number]:
        return [self.given("current", k, it) for k, it in enumerate(self.sparsity.gathered)]

    def cotangents(self) -> Vector:
        count = len(self.sparsity.active_results)
        return [self.row.get(("cotangent", k)) for k in range(count)]

    def before(self) -> Linearization:
        """Differentiate the maps before the fold with respect to the stage's columns."""
        program, sparsity, numbers = self.program, self.sparsity, iter(self._numbers)
        columns = [
            number_of(program, next(numbers)) if it is None else self.given("column", k, it)
            for k, it in enumerate(sparsity.kinds)
        ]

        def compute(columns: Sequence[Number]) -> list[Number]:
            items = [Item(it, k) for k, it in enumerate(columns)]
            row = [
                as_stored(program, it.number) for it in transformed(program, self._before, items)
            ]
            return [*map(cast, row, sparsity.gathered), *row[len(sparsity.accumulators) :]]

        return linearized(program, compute, columns, sparsity.active_columns)

    def step(self, left: Sequence[Number], right: Sequence[Number]) -> Linearization:
        """Differentiate the operator with respect to its left operands and then its right ones."""
        width, kinds = len(left), self.sparsity.gathered

        def compute(both: Sequence[Number]) -> list[Number]:
            return list(map(cast, self.operator.applied(both[:width], both[width:]), kinds))

        active = self.sparsity.active_row[:width] * 2
        return linearized(self.program, compute, [*left, *right], active)

    def results(self, row: Sequence[Number]) -> list[Number]:
        """Apply the maps after the scan to `row`: the totals, and then the other columns."""
        stored = [NumberType(it.stored) for it in self.sparsity.accumulators]
        items = list(map(Item, (*map(cast, row, stored), *row[len(stored) :])))
        return [
            as_stored(self.program, it.number)
            for it in transformed(self.program, self._after, items)
        ]

    def after(self, others: Sequence[Number]) -> Linearization:
        row = [*self.current(), *others]
        return linearized(self.program, self.results, row, self.sparsity.active_row)

    def gradients(self, vector: Sequence[Number | None], stretched: Sequence[bool]) -> list[Number]:
        """Return the active columns' entries of `vector`, each cast to its column's type.

        A stretched column's gradient has yet to be summed, so it is not rounded here.
        """
        active, kinds = self.sparsity.active_columns, self.sparsity.kinds
        numbers, kinds_of_active = (
            itertools.compress(it, active) for it in (self.dense(vector), kinds)
        )
        triples: Any = zip(numbers, kinds_of_active, stretched, strict=True)
        return [it if is_stretched else cast(it, kind) for it, kind, is_stretched in triples]


Write: TypeAlias = Callable[..., Sequence[Number]]  # takes a `StageCode`, and options


class _RowFunction(Macro):
    def __init__(
        self, write: Write, sparsity: Sparsity, labels: tuple[Label, ...], options: tuple[Any, ...]
    ) -> None:
        super().__init__()
        self._write, self._sparsity, self._labels, self._options = write, sparsity, labels, options

    def expand(self, program: Program, args: Sequence[Value]) -> Value:
        split, sparsity = len(args) - len(self._labels), self._sparsity
        row = {k: number_of(program, it) for k, it in zip(self._labels, args[split:], strict=True)}
        has_operator = bool(sparsity.accumulators)
        code = StageCode(program, sparsity, args[:split], row, has_operator=has_operator)
        return Aggregate(as_tuple, tuple(self._write(code, *self._options)))


def derived_map(
    write: Write, sparsity: Sparsity, stage: Stage, labels: Sequence[Label], *options: Hashable
) -> Transform:
    """Return a step that runs `write` on columns with these labels.

    Reuse the step, because kernels are cached by the identity of its function.
    """
    function = _RowFunction(write, sparsity, tuple(labels), options)
    return Transform(functools.partial(function, *stage.captured))


def columns_read(sparsity: Sparsity, stage: Stage, cotangents: Sequence[Any]) -> dict[Label, Any]:
    found = {it: stage.columns[it[1]] for it in sparsity.reads if it[0] == "column"}
    pairs = enumerate(zip(cotangents, sparsity.active_results, strict=True))
    return found | {
        ("cotangent", k): it for k, (it, is_active) in pairs if is_active and it is not None
    }


def indices_read(sparsity: Sparsity, stage: Stage) -> dict[Label, WithIndex]:
    """The `with_index` steps whose positions the derivatives need."""
    return {it: stage.indexers[it[1]] for it in sparsity.reads if it[0] == "index"}
