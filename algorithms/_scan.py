"""`scan` and `segmented_scan`: running folds."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from senders import par, seq
from senders._internal import Policy, frozen_step, require_policy

from ._columns import host_array, written_array
from ._fold import Fold, FoldCall, Folder
from ._mistakes import algorithm
from ._segments import WHOLE, BoundSegments, Positions, misplaced, overlapping, segments_from


@frozen_step
class Scan(Fold):
    name = "scan"
    exclusive: bool = False
    reverse: bool = False
    policy: Policy = par

    def __post_init__(self) -> None:
        if self.op is not operator.add:
            super().__post_init__()
        if self.policy is not par:
            require_policy(self.policy, self.name)
        if self.segments.choice.is_placed and self.out is None:
            raise ValueError(f"{self.name}: out_offsets needs an out=, apart from the input")

    @property
    def is_sequential(self) -> bool:
        return self.policy is seq

    def _options(self) -> Hashable:
        return not self.exclusive, not self.reverse, self.policy is par

    def result_shape(self, segments: BoundSegments) -> tuple[int, ...]:
        return (segments.rows,)

    def _may_overwrite_input(self, segments: BoundSegments) -> bool:
        return "out_offsets" not in segments.arrays

    def _run(self, call: FoldCall, folder: Folder) -> tuple[Any, ...]:
        identity = None
        if self.exclusive and call.inits is None:
            identity = folder.identity(f"{self.name} with exclusive=True")
        if call.outputs is None:
            pairs = zip(folder.columns, folder.accumulators, strict=True)
            outputs = [column.astype(it.stored) for column, it in pairs]
        else:
            outputs = [written_array(output, self.name) for output in call.outputs]
        begins, ends = call.segments.on_host()
        targets = self._targets(call.segments, begins, ends, len(outputs[0]))
        if call.segments.may_overlap:
            self._require_disjoint(targets, ends - begins)

        direction = -1 if self.reverse else 1
        for k in np.flatnonzero(ends > begins):
            first = folder.initial(int(k)) or identity
            segment = [column[begins[k] : ends[k]][::direction] for column in folder.columns]
            length = ends[k] - begins[k]
            for output, running in zip(outputs, folder.running(first, segment), strict=True):
                kept = running[:length] if self.exclusive else running[-length:]
                output[targets[k] : targets[k] + length] = kept[::direction]

        if call.outputs is not None:
            return tuple(output.source for output in call.outputs)
        return tuple(call.columns[0].library.from_host(output) for output in outputs)

    def _targets(
        self, segments: BoundSegments, begins: Positions, ends: Positions, room: int
    ) -> Positions:
        """Where each segment's results begin."""
        if "out_offsets" not in segments.arrays:
            return begins
        given = host_array(segments.arrays["out_offsets"], self.name)[: len(begins)]
        targets, lengths = given.astype(np.int64), ends - begins
        for k in np.flatnonzero((lengths > 0) & ((targets < 0) | (targets > room - lengths)))[:1]:
            raise misplaced(self.name, k, given[k], lengths[k], room)
        return targets

    def _require_disjoint(self, targets: Positions, lengths: Positions) -> None:
        filled = np.flatnonzero(lengths > 0)
        order = filled[np.argsort(targets[filled], kind="stable")]
        begins, ends = targets[order], targets[order] + lengths[order]
        for k in np.flatnonzero(ends[:-1] > begins[1:])[:1]:
            is_placed = self.segments.choice.is_placed
            raise overlapping(self.name, order[k], begins[k], ends[k], is_placed)


class SegmentedScan(Scan):
    name = "segmented_scan"


@algorithm
def scan(
    op: Callable[..., Any] = operator.add,
    *,
    init: Any = None,
    exclusive: bool = False,
    reverse: bool = False,
    out: Any = None,
    dtype: Any = None,
    policy: Policy = par,
) -> Scan:
    """Send the running fold of 1-D columns under `op(left, right)`.

    `op` must be associative, unless `policy=seq`. It takes numbers for one column and tuples
    for several; `init`, `out` and `dtype` follow suit.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([3, 1, 4]) | scan(max))
    (array([3, 3, 4]),)
    """
    return Scan(op, WHOLE, init, out, dtype, exclusive, reverse, policy)


@algorithm
def segmented_scan(
    op: Callable[..., Any] = operator.add,
    *,
    offsets: Any = None,
    begins: Any = None,
    ends: Any = None,
    length: Any = None,
    keys: Any = None,
    heads: Any = None,
    tails: Any = None,
    out_offsets: Any = None,
    init: Any = None,
    exclusive: bool = False,
    reverse: bool = False,
    out: Any = None,
    dtype: Any = None,
    policy: Policy = par,
) -> Scan:
    """A `scan` that restarts in each segment.

    Give the segments as one of `offsets`, `begins` with `ends`, `length`, `keys`, `heads` or
    `tails`. Rows in no segment are untouched in `out`, and equal the input in a new array.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([3, 1, 4, 1, 5]) | segmented_scan(offsets=[0, 2, 5]))
    (array([ 3,  4,  4,  5, 10]),)
    """
    given = offsets, begins, ends, length, keys, heads, tails, out_offsets
    segments = segments_from("segmented_scan", given)
    return SegmentedScan(op, segments, init, out, dtype, exclusive, reverse, policy)
