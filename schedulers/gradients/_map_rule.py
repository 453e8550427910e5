"""The gradient of maps, and of a linear reduction after them: a sum, or each segment's last row."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from senders._internal import Pipeline, Step
from senders.algorithms._internal import Fold, Scan, Shape, joint_shape, replaced_at

from ..compiler._internal import Number
from ._kept import KeptSteps, widened
from ._protocols import Arrays, Run
from ._row_code import Label, Sparsity, StageCode, columns_read, derived_map, indices_read
from ._stage import Stage, pipeline_of, stage_of
from ._values import blank, shape_of, summed_to

# The column that tells whether a row contributes to its segment's total.
_COUNTS: Label = "counts", 0


def keep_left(left: Any, right: Any) -> Any:
    return left


def keep_right(left: Any, right: Any) -> Any:
    return right


# The error for an empty segment names this function, which stands in for the user's.
keep_right.__name__ = "its operator"


def _shape_of_stage(stage: Stage) -> Shape:
    shape = joint_shape(list(map(shape_of, stage.columns)))
    assert shape is not None
    return shape


def active_shapes(sparsity: Sparsity, stage: Stage) -> list[Shape]:
    return list(map(shape_of, itertools.compress(stage.columns, sparsity.active_columns)))


def _gradients(code: StageCode, stretched: Sequence[bool]) -> list[Number]:
    def write() -> list[Number | None]:
        return code.pulled_back(code.before().jacobian, code.cotangents())

    nothing = [None] * len(code.sparsity.kinds)
    counts = code.row.get(_COUNTS)
    return code.gradients(code.either(counts, write, nothing) if counts else write(), stretched)


class MapRule:
    def __init__(self, sparsity: Sparsity, stage: Stage, namespace: Any) -> None:
        self.sparsity, self._namespace, self._kept = sparsity, namespace, KeptSteps()
        self.active_results = sparsity.active_results

    def forward(self, stage: Pipeline, run: Run) -> tuple[Arrays, Arrays]:
        return run(stage), ()

    def backward(
        self, pipeline: Pipeline, saved: Sequence[Any], cotangents: Sequence[Any], run: Run
    ) -> Arrays:
        sparsity, stage = self.sparsity, stage_of(pipeline)
        shape, shapes = _shape_of_stage(stage), active_shapes(sparsity, stage)
        row = columns_read(sparsity, stage, cotangents)
        totals = {label: it for label, it in row.items() if label[0] == "cotangent"}
        steps: list[Step] = []
        of_inits: list[Any] = []
        if fold := stage.fold:
            nothing = blank(self._namespace, shape, next(iter(totals.values())))
            of_inits = self._of_inits(stage, fold, totals, nothing, run)
            if fold.op is not keep_right and fold.segments.spelling == "whole":
                kept = () if fold.axis is None else replaced_at(shape, fold.axis % len(shape), 1)
                row |= {label: it.reshape(kept) for label, it in totals.items()}
                # This column only gives the shape to which the totals' cotangents are broadcast.
                row["shape", 0] = nothing
            else:
                zeros = dict.fromkeys(totals, sparsity.real.dtype.type(0))
                others = {label: it for label, it in row.items() if label not in totals}
                row = {**zeros, _COUNTS: nothing, **others}
                steps.append(widened(self._handing_out(fold, tuple(totals.values()))))
        if not shapes:
            return tuple(of_inits)
        stretched = tuple(bool(it != shape) for it in shapes)
        steps += self._kept.steps(self._passing_back, stage, tuple(row), stretched)
        return (*map(summed_to, run(pipeline_of(row.values(), *steps)), shapes), *of_inits)

    def _passing_back(
        self, stage: Stage, given: tuple[Label, ...], stretched: tuple[bool, ...]
    ) -> list[Step]:
        indices = indices_read(self.sparsity, stage)
        last = derived_map(_gradients, self.sparsity, stage, [*given, *indices], stretched)
        return [*indices.values(), last]

    def _handing_out(self, fold: Fold, totals: Arrays) -> Scan:
        """Return a scan that copies each total's cotangent to the rows that contribute to it.

        Those are all rows of the segment for a sum, and only the last row for `keep_right`. The
        scan runs over zeros, and the cotangents are its `init`.
        """
        to_last = fold.op is keep_right
        return Scan(
            keep_right if to_last else keep_left,
            fold.segments,
            init=(*totals, True),
            dtype=(*[self.sparsity.real.dtype] * len(totals), np.dtype(bool)),
            axis=fold.axis,
            columns=len(totals) + 1,
            exclusive=to_last,
            reverse=to_last,
        )

    def _of_inits(
        self, stage: Stage, fold: Fold, totals: dict[Label, Any], nothing: Any, run: Run
    ) -> list[Any]:
        found, inits = [], stage.inits(len(self.sparsity.accumulators))
        for k in itertools.compress(range(len(inits)), self.sparsity.active_inits):
            gradient = totals.get(("cotangent", k))
            # With `keep_right`, `init` is the result only for an empty segment.
            if gradient is not None and fold.op is keep_right:
                real = self.sparsity.real.dtype
                step = type(fold)(keep_right, fold.segments, gradient, None, real, fold.axis)
                (gradient,) = run(pipeline_of([nothing], step))
            found.append(gradient if gradient is None else summed_to(gradient, shape_of(inits[k])))
        return found
