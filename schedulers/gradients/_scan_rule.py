"""The gradient of a scan, with the maps before and after it.

Let `y[i] = op(y[i-1], x[i])`, and let `J[i]` be that call's Jacobian in its left operand. What
row i passes back to the row before it is `r[i] = J[i]^T (dy[i] + r[i+1])`. That is an affine map
of `r[i+1]`, so one exclusive scan the other way finds them all. For a sum, it is a plain sum.
"""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from senders._internal import Pipeline, Step
from senders.algorithms._internal import (
    MAX_COLUMNS,
    Lag,
    Scan,
    SegmentedReduce,
    Shape,
    Transform,
    WithIndex,
    known_operator,
)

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
from ._map_rule import active_shapes, keep_left, shape_of_stage
from ._protocols import Arrays, Run
from ._row_code import Label, Sparsity, StageCode, columns_read, derived_map, indices_read
from ._stage import Stage, pipeline_of, stage_of
from ._values import blank, shape_of, summed_to

_ROLE: Label = "role", 0
_FIRST, _LATER, _OUTSIDE = np.int8(0), np.int8(1), np.int8(2)  # in its segment, or in none


class _Options(NamedTuple):
    is_sum: bool
    exclusive: bool
    has_init: bool


def _outside(_: Any) -> Any:
    return np.int8(2)


def _later(left: Any, right: Any) -> Any:
    return np.int8(1)


def _results_and_totals(code: StageCode, kept: tuple[int, ...]) -> list[Number]:
    others = [it for label, it in code.row.items() if label[0] == "other"]
    totals = code.current()
    return [*code.results([*totals, *others]), *(totals[k] for k in kept)]


class _Row:
    """What both maps of the backward pipeline work out for a row."""

    def __init__(self, code: StageCode, options: _Options) -> None:
        self.code, self.options, self.width = code, options, len(code.sparsity.accumulators)
        self.before = code.before()
        after = code.after(self.before.results[self.width :])
        adjoint = code.pulled_back(after.jacobian, code.cotangents())
        self.own, self.of_others = adjoint[: self.width], adjoint[self.width :]

    def is_first(self) -> Any:
        return holds("equal", self.code.row[_ROLE], 0)

    def calls_operator(self) -> Any:
        """The operator is never called on a row before a segment, here either."""
        has_left = self.options.exclusive or self.options.has_init
        return holds(
            "not_equal" if has_left else "equal", self.code.row[_ROLE], 2 if has_left else 1
        )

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


def _affine_maps(code: StageCode, options: _Options) -> list[Number]:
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


class _Composition(Macro):
    """Of two affine maps, each an offset and then the entries of a transposed matrix."""

    def __init__(self, sparsity: Sparsity) -> None:
        super().__init__()
        self._sparsity = sparsity

    def expand(self, program: Program, args: Sequence[Value]) -> Value:
        live, pairs = self._sparsity.live, self._sparsity.pairs
        first, second = (
            dict(zip((*live, *pairs), numbers_of(program, it, "a row"), strict=True)) for it in args
        )
        sums = Arithmetic(program, self._sparsity.real)

        def product(column: int, row: Any) -> Number | None:
            return sums.dot([second.get((k, column)) for k in live], map(row, live))

        offset = [sums.plus(product(c, first.get), second[c]) for c in live]
        entries = [product(c, lambda k: first.get((r, k))) for r, c in pairs]  # noqa: B023
        return Aggregate(as_tuple, tuple(sums.dense([*offset, *entries])))


def _gradients(code: StageCode, options: _Options, stretched: Sequence[bool]) -> list[Number]:
    """For the active columns, and then each row's part in the active inits'."""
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


class ScanRule:
    def __init__(self, sparsity: Sparsity, namespace: Any) -> None:
        self.sparsity, self._namespace = sparsity, namespace
        self.active_results = sparsity.active_results
        self._saved = sorted({k for name, k in sparsity.reads if name in ("current", "previous")})
        # A total that is also a result is saved at no cost.
        self._extra = tuple(it for it in self._saved if it not in sparsity.sent)
        self._composition = _Composition(sparsity)
        needed = len(sparsity.live) + len(sparsity.pairs) + len(sparsity.reads) + 2
        if (needed := needed + sum(self.active_results) + len(sparsity.active_inits)) > MAX_COLUMNS:
            raise TypeError(
                f"the gradient of this fold needs {needed} columns, and a step takes at most "
                f"{MAX_COLUMNS}; fold fewer columns at once, or detach some"
            )

    def forward(self, pipeline: Pipeline, run: Run) -> tuple[Arrays, Arrays]:
        sparsity, count = self.sparsity, len(self.active_results)
        values = run(self._sending_totals(stage_of(pipeline)) if self._extra else pipeline)
        places = sparsity.sent | {k: count + n for n, k in enumerate(self._extra)}
        return values[:count], tuple(values[places[k]] for k in self._saved)

    def _sending_totals(self, stage: Stage) -> Pipeline:
        """They are not rounded to the type in which the scan would store them."""
        sparsity, width = self.sparsity, len(self.sparsity.accumulators)
        dtypes = tuple(it.gathered for it in sparsity.accumulators)
        scan = dataclasses.replace(stage.fold, dtype=dtypes)  # type: ignore[type-var]
        indexers = [it for it in stage.after if isinstance(it, WithIndex)]
        labels = [("current" if k < width else "other", k) for k in range(len(sparsity.active_row))]
        labels += [("index", k) for k in range(len(stage.indexers))][
            len(stage.indexers) - len(indexers) :
        ]
        last = derived_map(_results_and_totals, sparsity, stage, labels, self._extra)
        return pipeline_of(stage.columns, *stage.before, scan, *indexers, last)  # type: ignore[arg-type]

    def backward(
        self, pipeline: Pipeline, saved: Sequence[Any], cotangents: Sequence[Any], run: Run
    ) -> Arrays:
        sparsity, stage = self.sparsity, stage_of(pipeline)
        scan: Any = stage.fold
        options = _Options(
            known_operator(scan.op) is np.add, bool(scan.exclusive), scan.init is not None
        )
        shape, shapes = shape_of_stage(stage), active_shapes(sparsity, stage)
        row, indices = columns_read(sparsity, stage, cotangents), indices_read(sparsity, stage)
        like = next(it for it in cotangents if it is not None)
        totals = dict(zip(self._saved, saved, strict=True))
        for name, k in sparsity.reads:
            if name == "current" or (name == "previous" and options.exclusive):
                row["current", k] = totals[k]
            elif name == "previous":
                row[name, k] = totals[k]
                if options.has_init:
                    row["init", k] = self._init_for_each_row(stage, k, shape, like, run)
        if not options.is_sum:
            row[_ROLE] = self._roles(scan, shape, like, run)
        if lagged := tuple(k for k, label in enumerate(row) if label[0] == "previous"):
            indices = {
                ("lag", 0): Lag(scan.axis or 0, lagged, -1 if scan.reverse else 1),
                **indices,
            }

        labels, steps = [*row, *indices], list[Step](indices.values())
        if sparsity.live:
            steps.append(derived_map(_affine_maps, sparsity, stage, labels, options))
            steps.append(backwards := self._scan_back(scan, options))
            scanned = [("scanned", k) for k in sparsity.live]
            labels = [
                *scanned,
                *(("matrix", k) for k in range(len(scanned), backwards.columns or 0)),
                *labels,
            ]
        stretched = tuple(bool(it != shape) for it in shapes)
        steps.append(derived_map(_gradients, sparsity, stage, labels, options, stretched))
        gradients = run(pipeline_of(row.values(), *steps))
        inits = itertools.compress(stage.inits(len(sparsity.accumulators)), sparsity.active_inits)
        of_inits = map(functools.partial(self._of_init, scan, run), gradients[len(shapes) :], inits)
        return (*map(summed_to, gradients, shapes), *of_inits)

    def _scan_back(self, scan: Scan, options: _Options) -> Scan:
        sparsity = self.sparsity
        back = functools.partial(
            Scan,
            segments=scan.segments,
            dtype=sparsity.real.dtype,
            axis=scan.axis,
            reverse=not scan.reverse,
        )
        if options.is_sum:
            return back(operator.add, columns=len(sparsity.live), exclusive=options.exclusive)
        width = len(sparsity.live) + len(sparsity.pairs)
        return back(self._composition, columns=width, init=0, exclusive=True)

    def _roles(self, scan: Scan, shape: Shape, like: Any, run: Run) -> Any:
        """Lines that share their segments share these too."""
        axis = (scan.axis or 0) % len(shape)
        is_shared = all(len(shape_of(it)) < 2 for it in scan.segments.given.values())
        marking = Scan(
            _later,
            scan.segments,
            _FIRST,
            None,
            np.int8,
            0 if is_shared else axis,
            None,
            True,
            scan.reverse,
        )
        rows = blank(self._namespace, (shape[axis],) if is_shared else shape, like)
        (roles,) = run(pipeline_of([rows], Transform(_outside), marking))
        return (
            roles.reshape(-1, *[1] * (len(shape) - 1 - axis))
            if is_shared and axis < len(shape) - 1
            else roles
        )

    def _init_for_each_row(self, stage: Stage, k: int, shape: Shape, like: Any, run: Run) -> Any:
        scan: Any = stage.fold
        init = stage.inits(len(self.sparsity.accumulators))[k]
        if not shape_of(init):
            return init
        dtype = self.sparsity.accumulators[k].gathered
        handing_out = Scan(keep_left, scan.segments, init, None, dtype, scan.axis)
        return run(pipeline_of([blank(self._namespace, shape, like)], handing_out))[0]

    def _of_init(self, scan: Scan, run: Run, parts: Any, init: Any) -> Any:
        if scan.segments.spelling == "whole":
            parts = parts.sum(scan.axis or 0)
        elif scan.segments.choice.is_counted:
            sums = SegmentedReduce(operator.add, scan.segments, axis=scan.axis)
            (parts,) = run(pipeline_of([parts], sums))
        return summed_to(parts, shape_of(init))
