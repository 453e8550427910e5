"""`reduce` and `segmented_reduce`: folds that keep only the total."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from senders._internal import frozen_step

from ._columns import written_array
from ._fold import Fold
from ._folder import Columns, FoldCall, Folder
from ._mistakes import algorithm
from ._segments import WHOLE, segments_from
from ._shapes import Shape


@frozen_step
class SegmentedReduce(Fold):
    name = "segmented_reduce"
    emptiness = "segmented_reduce with an empty segment"
    spread: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.spread:
            return
        spelling, is_counted = self.segments.spelling, self.segments.choice.is_counted
        if spelling == "ids" and not is_counted:
            raise TypeError(f"{self.name}: ids= needs count=, which is how many rows it makes")
        if self.columns is not None and is_counted:
            raise TypeError(
                f"{self.name}: columns= needs spread=True, or keys=, heads= or tails=; otherwise "
                "the other columns have no row to go with each total"
            )
        if self.out is not None and not is_counted:
            raise TypeError(
                f"{self.name}: with {spelling}=, only the data tell how long the result is, so "
                "out= cannot hold it; leave it out, or number the segments with ids= and count="
            )

    @property
    def options(self) -> Hashable:
        return self.axis, self.columns, not self.spread

    @property
    def keeps_rows(self) -> bool:
        return bool(self.spread)

    def bind(self, values: tuple[Any, ...]) -> FoldCall:
        call = super().bind(values)
        if not self.spread and (marks := call.segments.marks) is not None and marks.ndim != 1:
            raise ValueError(
                f"{self.name}: {call.segments.spelling} must be one-dimensional, not of shape "
                f"{marks.shape}, since every line needs as many totals; or pass spread=True"
            )
        return call

    def _run(self, call: FoldCall, folder: Folder) -> Columns:
        return self._spread(call, folder) if self.spread else self._totals(call, folder)

    def _spread(self, call: FoldCall, folder: Folder) -> Columns:
        results = folder.results_like_input()
        outputs = list(map(folder.along, results))
        for line, begins, ends in folder.segments():
            call.segments.targets(begins, ends, call.segments.rows)
            for k in np.flatnonzero(ends > begins):
                totals = folder.total(
                    folder.initial(line, k), folder.rows(line, begins[k], ends[k])
                )
                for output, total in zip(outputs, totals, strict=True):
                    output[(*line, slice(begins[k], ends[k]))] = total
        return results

    def _totals(self, call: FoldCall, folder: Folder) -> Columns:
        ((line, begins, ends),) = folder.segments()
        shape = call.shape_of_totals(len(begins))
        if call.outputs is None:
            results = [np.empty(shape, it.stored) for it in folder.accumulators]
        else:
            results = [written_array(output, self.name) for output in call.outputs]
        outputs = list(map(folder.along, results))
        if (empty := np.flatnonzero(ends <= begins)).size and outputs[0].size:
            fills = folder.initial(line, empty) or folder.identity(self.emptiness)
            for output, fill in zip(outputs, fills, strict=True):
                output[..., empty] = np.asarray(fill).astype(output.dtype)
        for k in np.flatnonzero(ends > begins):
            totals = folder.total(folder.initial(line, k), folder.rows(line, begins[k], ends[k]))
            for output, total in zip(outputs, totals, strict=True):
                output[..., k : k + 1] = total
        if call.segments.spelling == "whole":
            return [it.reshape(self.result_shape(call)) for it in results]
        firsts = (np.moveaxis(it[..., begins], -1, call.axis or 0) for it in folder.others)
        return [*results, *map(np.ascontiguousarray, firsts)]


class Reduce(SegmentedReduce):
    name = "reduce"
    emptiness = "reduce of no elements"

    def _axis_in(self, shape: Shape) -> int | None:
        return None if self.axis is None else super()._axis_in(shape)


@algorithm
def reduce(
    op: Callable[..., Any] = operator.add,
    *,
    axis: int | None = None,
    spread: bool = False,
    columns: int | None = None,
    init: Any = None,
    dtype: Any = None,
) -> Reduce:
    """Send the fold of all rows, in order, under `op(left, right)`: a number for each column.

    With `axis`, each line along it is folded by itself. With `spread`, every element gets its
    line's total, and `columns=k` folds only the first `k` columns.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([1, 2, 3]) | reduce())
    (np.int64(6),)
    >>> sync_wait(just([[1, 2], [3, 4]]) | reduce(axis=0))
    (array([4, 6]),)
    """
    return Reduce(op, WHOLE, init, None, dtype, axis, columns, spread)


@algorithm
def segmented_reduce(
    op: Callable[..., Any] = operator.add,
    *,
    offsets: Any = None,
    begins: Any = None,
    ends: Any = None,
    length: Any = None,
    ids: Any = None,
    count: Any = None,
    keys: Any = None,
    heads: Any = None,
    tails: Any = None,
    axis: int | None = None,
    spread: bool = False,
    columns: int | None = None,
    init: Any = None,
    out: Any = None,
    dtype: Any = None,
) -> SegmentedReduce:
    """Send columns with a row for each segment: its fold under `op(left, right)`.

    An empty segment gives `init`, or else the identity of a known operator. With `spread`, every
    element gets its segment's total instead. With `keys`, `heads` or `tails` and no `spread`, the
    host waits once to learn how many runs there are.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([3, 1, 4]) | segmented_reduce(offsets=[0, 2, 2, 3]))
    (array([4, 0, 4]),)
    >>> x = np.array([7, 7, 9])
    >>> sync_wait(just(1, x) | segmented_reduce(keys=x, columns=1))
    (array([2, 1]), array([7, 9]))
    """
    given = offsets, begins, ends, length, ids, count, keys, heads, tails
    segments = segments_from("segmented_reduce", given)
    return SegmentedReduce(op, segments, init, out, dtype, axis, columns, spread)
