"""The gradient of a scan, with the maps before and after it. `_scan_code` has the formulas."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from senders._internal import Pipeline, Step
from senders.algorithms._internal import (
    Lag,
    Scan,
    SegmentedReduce,
    Shape,
    WithIndex,
    known_operator,
)

from . import _scan_code as code
from ._kept import KeptSteps
from ._map_rule import active_shapes, keep_left
from ._protocols import Arrays, Run
from ._row_code import Label, Sparsity, columns_read, derived_map, indices_read
from ._stage import Stage, pipeline_of, stage_of
from ._values import blank, device_of, shape_of, summed_to

# A kernel's running total, and the row that it loads, each hold at most 512 bytes.
_MOST_COLUMNS = 64


def _later(left: Any, right: Any) -> Any:
    return code.LATER


class ScanRule:
    def __init__(self, sparsity: Sparsity, stage: Stage, namespace: Any) -> None:
        scan: Any = stage.fold
        self.sparsity, self._namespace, self._kept = sparsity, namespace, KeptSteps()
        self.active_results = sparsity.active_results
        is_sum = known_operator(scan.op) is np.add
        self._options = code.Options(is_sum, bool(scan.exclusive), scan.init is not None)
        self._saved = sorted({k for name, k in sparsity.reads if name in ("current", "previous")})
        # A total that is also a result is saved at no cost.
        self._extra = tuple(it for it in self._saved if it not in sparsity.sent)
        places = sparsity.sent | {k: n for n, k in enumerate(self._extra, len(self.active_results))}
        self._places = [places[k] for k in self._saved]
        self._is_rounded = any(it.stored != it.gathered for it in sparsity.accumulators)
        self._composition = code.Composition(sparsity)
        self._width = len(sparsity.live) + (0 if is_sum else len(sparsity.pairs))
        self._require_room(scan.name)

    def _require_room(self, name: str) -> None:
        reads, options = self.sparsity.reads, self._options
        inits = sum(it == "previous" for it, _ in reads) if options.has_init else 0
        roles = 0 if options.is_sum else 1
        loaded = len(reads) + sum(self.active_results) + inits + roles
        if (needed := max(self._width, loaded)) > _MOST_COLUMNS:
            raise TypeError(
                f"the gradient of this {name} needs {needed} columns, and a kernel takes at "
                f"most {_MOST_COLUMNS}; fold fewer columns at once, or detach some"
            )

    def forward(self, pipeline: Pipeline, run: Run) -> tuple[Arrays, Arrays]:
        if self._extra:
            stage = stage_of(pipeline)
            scan: Any = stage.fold
            # Save the totals in the accumulator's type, without rounding them.
            if self._is_rounded:
                dtypes = tuple(it.gathered for it in self.sparsity.accumulators)
                scan = dataclasses.replace(scan, dtype=dtypes)
            after = self._kept.steps(self._sending_totals, stage)
            pipeline = pipeline_of(stage.columns, *stage.before, scan, *after)
        values = run(pipeline)
        return values[: len(self.active_results)], tuple([values[k] for k in self._places])

    def _sending_totals(self, stage: Stage) -> list[Step]:
        sparsity, width = self.sparsity, len(self.sparsity.accumulators)
        indexers = [it for it in stage.after if isinstance(it, WithIndex)]
        labels = [("current" if k < width else "other", k) for k in range(len(sparsity.active_row))]
        first = len(stage.indexers) - len(indexers)
        labels += [("index", first + k) for k in range(len(indexers))]
        last = derived_map(code.results_and_totals, sparsity, stage, labels, self._extra)
        return [*indexers, last]

    def backward(
        self, pipeline: Pipeline, saved: Sequence[Any], cotangents: Sequence[Any], run: Run
    ) -> Arrays:
        sparsity, options, stage = self.sparsity, self._options, stage_of(pipeline)
        like = next(it for it in cotangents if it is not None)
        shape, shapes = tuple(like.shape), active_shapes(sparsity, stage)
        row = columns_read(sparsity, stage, cotangents)
        totals = dict(zip(self._saved, saved, strict=True))
        for name, k in sparsity.reads:
            if name == "current" or (name == "previous" and options.exclusive):
                row["current", k] = totals[k]
            elif name == "previous":
                row[name, k] = totals[k]
                if options.has_init:
                    row["init", k] = self._init_for_each_row(stage, k, like, run)
        if not options.is_sum:
            row[code.ROLE] = self._roles(stage, shape, like, run)

        stretched = tuple([bool(it != shape) for it in shapes])
        steps = self._kept.steps(self._passing_back, stage, tuple(row), stretched)
        found = run(pipeline_of(row.values(), *steps))
        inits = itertools.compress(stage.inits(len(sparsity.accumulators)), sparsity.active_inits)
        of_inits = map(
            functools.partial(self._of_init, stage.fold, run), found[len(shapes) :], inits
        )
        return (*map(summed_to, found, shapes), *of_inits)

    def _passing_back(
        self, stage: Stage, given: tuple[Label, ...], stretched: tuple[bool, ...]
    ) -> list[Step]:
        sparsity, options, scan = self.sparsity, self._options, stage.fold
        assert isinstance(scan, Scan)
        indices = indices_read(sparsity, stage)
        if lagged := tuple(k for k, label in enumerate(given) if label[0] == "previous"):
            indices = {("lag", 0): Lag(scan.axis or 0, lagged, -1 if scan.reverse else 1)} | indices
        labels, steps = [*given, *indices], list[Step](indices.values())
        if sparsity.live:
            steps.append(derived_map(code.affine_maps, sparsity, stage, labels, options))
            back = Scan(
                operator.add if options.is_sum else self._composition,
                scan.segments,
                init=None if options.is_sum else 0,
                dtype=sparsity.real.dtype,
                axis=scan.axis,
                columns=self._width,
                exclusive=options.exclusive or not options.is_sum,
                reverse=not scan.reverse,
            )
            steps.append(back)
            matrix = [("matrix", k) for k in range(len(sparsity.live), self._width)]
            labels = [*(("scanned", k) for k in sparsity.live), *matrix, *labels]
        return [*steps, derived_map(code.gradients, sparsity, stage, labels, options, stretched)]

    def _roles(self, stage: Stage, shape: Shape, like: Any, run: Run) -> Any:
        """Return an array of each row's role: `FIRST`, `LATER` or `OUTSIDE`.

        If all lines along the axis have the same segments, one line of roles is broadcast to them.
        """
        scan: Any = stage.fold
        axis, namespace = (scan.axis or 0) % len(shape), self._namespace
        later_axes = 0
        if all(len(shape_of(it)) < 2 for it in scan.segments.given.values()):
            shape, axis, later_axes = (shape[axis],), 0, len(shape) - 1 - axis
        rows = namespace.full(shape, code.OUTSIDE, dtype=namespace.int8, device=device_of(like))
        (roles,) = run(pipeline_of([rows], *self._kept.steps(self._marking, stage, axis)))
        return roles.reshape(*shape, *[1] * later_axes) if later_axes else roles

    def _marking(self, stage: Stage, axis: int) -> list[Step]:
        scan: Any = stage.fold
        options = {"dtype": np.int8, "axis": axis, "exclusive": True, "reverse": scan.reverse}
        return [Scan(_later, scan.segments, code.FIRST, **options)]

    def _init_for_each_row(self, stage: Stage, k: int, like: Any, run: Run) -> Any:
        scan: Any = stage.fold
        init = stage.inits(len(self.sparsity.accumulators))[k]
        if not shape_of(init):
            return init
        dtype = self.sparsity.accumulators[k].gathered
        handing_out = Scan(keep_left, scan.segments, init, dtype=dtype, axis=scan.axis)
        return run(pipeline_of([blank(self._namespace, like.shape, like)], handing_out))[0]

    def _of_init(self, scan: Any, run: Run, parts: Any, init: Any) -> Any:
        """Add up the rows' shares of the gradient of `init`."""
        if scan.segments.spelling == "whole":
            parts = parts.sum(scan.axis or 0)
        elif scan.segments.choice.is_counted:
            sums = SegmentedReduce(operator.add, scan.segments, axis=scan.axis)
            (parts,) = run(pipeline_of([parts], sums))
        return summed_to(parts, shape_of(init))
