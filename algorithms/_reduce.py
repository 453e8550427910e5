"""`reduce` and `segmented_reduce`: folds that keep only the total."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._columns import written_array
from ._fold import Fold, FoldCall, Folder
from ._mistakes import algorithm
from ._segments import WHOLE, BoundSegments, segments_from


class SegmentedReduce(Fold):
    name = "segmented_reduce"
    emptiness = "segmented_reduce with an empty segment"

    def result_shape(self, segments: BoundSegments) -> tuple[int, ...]:
        assert segments.number is not None
        return (segments.number,)

    def _totals(self, call: FoldCall, folder: Folder) -> list[NDArray[Any]]:
        begins, ends = call.segments.on_host()
        if call.outputs is None:
            outputs = [np.empty(len(begins), it.stored) for it in folder.accumulators]
        else:
            outputs = [written_array(output, self.name) for output in call.outputs]
        if (empty := ends <= begins).any():
            fills = folder.initials() or folder.identity(self.emptiness)
            for output, fill in zip(outputs, fills, strict=True):
                np.copyto(output, fill, casting="unsafe", where=empty)
        for k in np.flatnonzero(~empty):
            segment = [column[begins[k] : ends[k]] for column in folder.columns]
            for output, total in zip(
                outputs, folder.total(folder.initial(int(k)), segment), strict=True
            ):
                output[k : k + 1] = total
        return outputs

    def _run(self, call: FoldCall, folder: Folder) -> tuple[Any, ...]:
        outputs = self._totals(call, folder)
        if call.outputs is not None:
            return tuple(output.source for output in call.outputs)
        return tuple(call.columns[0].library.from_host(output) for output in outputs)


class Reduce(SegmentedReduce):
    name = "reduce"
    emptiness = "reduce of no elements"

    def _takes_any_rank(self) -> bool:
        return True

    def _run(self, call: FoldCall, folder: Folder) -> tuple[Any, ...]:
        return tuple(output[0] for output in self._totals(call, folder))


@algorithm
def reduce(op: Callable[..., Any] = operator.add, *, init: Any = None, dtype: Any = None) -> Reduce:
    """Send a number for each column: the fold of all rows, in order, under `op(left, right)`.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([1, 2, 3]) | reduce())
    (np.int64(6),)
    """
    return Reduce(op, WHOLE, init, None, dtype)


@algorithm
def segmented_reduce(
    op: Callable[..., Any] = operator.add,
    *,
    offsets: Any = None,
    begins: Any = None,
    ends: Any = None,
    length: Any = None,
    init: Any = None,
    out: Any = None,
    dtype: Any = None,
) -> SegmentedReduce:
    """Send columns with a row for each segment: its fold under `op(left, right)`.

    An empty segment gives `init`, or else the identity of a known operator.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([3, 1, 4]) | segmented_reduce(offsets=[0, 2, 2, 3]))
    (array([4, 0, 4]),)
    """
    segments = segments_from("segmented_reduce", (offsets, begins, ends, length))
    return SegmentedReduce(op, segments, init, out, dtype)
