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
            by_runs = ", or keys=, heads= or tails=" * (self.name == "segmented_reduce")
            raise TypeError(
                f"{self.name}: columns= needs spread=True{by_runs}; otherwise "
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
    """Combine all the rows into one total, and send a number for each column.

    With several columns, `op` takes and returns tuples, and `init` and `dtype` may be tuples.
    Built-in operators, such as `np.maximum`, work on each column separately.

    Args:
        op: Called as `op(left, right)` to combine two values. Your own must be associative, but
            need not be commutative. The default adds.
        axis: Reduce along this axis only, and send arrays without that axis.
        spread: If true, send arrays of the input's shape, in which each element holds its total.
        columns: Reduce only this many columns, from the first, and send the others unchanged after
            them. It needs `spread=True`.
        init: A starting value, which is combined before the first row. An empty input needs one,
            unless `op` is a built-in with a known identity. With `axis`, it may be an array with a
            value for each line.
        dtype: The type in which to accumulate and send the totals.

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
    """Combine the rows of each segment, and send columns with one total for each segment.

    Give the segments in exactly one way: `offsets`, `begins` with `ends`, `length`, `ids`, `keys`,
    `heads` or `tails`. Several columns are handled as in `reduce`.

    With `keys`, `heads` or `tails` and no `spread`, the number of totals depends on the data. You
    then cannot give `out`, and on a `StreamScheduler` the host waits once to learn that number.

    Args:
        op: Called as `op(left, right)` to combine two values. Your own must be associative, but
            need not be commutative. The default adds.
        offsets: The n + 1 boundaries of n segments, which must not decrease. Segment `i` is the
            rows `offsets[i]:offsets[i + 1]`.
        begins: The first row of each segment. These segments may be in any order and leave gaps.
            They may overlap, except with `spread`.
        ends: The position after the last row of each segment. It goes with `begins`.
        length: The number of rows in every segment. The last segment may be shorter.
        ids: Each row's segment number, from 0. The numbers must not decrease.
        count: The number of segments. It goes with `ids`, and is required unless `spread` is true.
        keys: A key for each row. Each run of equal, adjacent keys is a segment.
        heads: A flag for each row. A nonzero flag marks the first row of a segment.
        tails: A flag for each row. A nonzero flag marks the last row of a segment.
        axis: The axis that is divided into segments. It is required unless the columns are 1-D.
        spread: If true, send arrays of the input's shape, in which each element holds its segment's
            total.
        columns: Reduce only this many columns, from the first, and send the others after them. It
            needs `spread`, or else `keys`, `heads` or `tails`, with which the other columns keep
            only the first row of each segment.
        init: A starting value for each segment, and the total of an empty one. Without it, an empty
            segment needs a built-in `op` with a known identity. It may be an array with a value for
            each segment, except with `keys`, `heads`, `tails`, or `ids` without `count`.
        out: Where to write the totals, instead of new arrays: an array, or a tuple of arrays.
        dtype: The type in which to accumulate and send the totals.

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
