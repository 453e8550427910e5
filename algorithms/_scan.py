"""`scan` and `segmented_scan`: running folds."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from senders import par, seq
from senders._internal import Policy, frozen_step, require_policy

from ._fold import Fold
from ._folder import Columns, FoldCall, Folder
from ._mistakes import algorithm
from ._segments import WHOLE, segments_from


@frozen_step
class Scan(Fold):
    name = "scan"
    exclusive: bool = False
    reverse: bool = False
    policy: Policy = par

    def __post_init__(self) -> None:
        if self.op is not operator.add or self.axis is not None or self.columns is not None:
            super().__post_init__()
        if self.policy is not par:
            require_policy(self.policy, self.name)
        if self.segments.choice.is_placed and self.out is None:
            raise ValueError(f"{self.name}: out_offsets needs an out=, apart from the input")

    @property
    def is_sequential(self) -> bool:
        return self.policy is seq

    @property
    def options(self) -> Hashable:
        return self.axis, self.columns, not self.exclusive, not self.reverse, self.policy is par

    def _run(self, call: FoldCall, folder: Folder) -> Columns:
        identity = None
        if self.exclusive and call.inits is None:
            identity = folder.identity(f"{self.name} with exclusive=True")
        results = folder.results_like_input()
        outputs = list(map(folder.along, results))
        direction = -1 if self.reverse else 1
        for line, begins, ends in folder.segments():
            targets = call.segments.targets(begins, ends, outputs[0].shape[-1])
            for k in np.flatnonzero(ends > begins):
                first = folder.initial(line, k) or identity
                segment = folder.rows(line, begins[k], ends[k], direction)
                length = ends[k] - begins[k]
                target = *line, slice(targets[k], targets[k] + length)
                for output, running in zip(outputs, folder.running(first, segment), strict=True):
                    kept = running[..., :length] if self.exclusive else running[..., -length:]
                    output[target] = kept[..., ::direction]
        return results


class SegmentedScan(Scan):
    name = "segmented_scan"


@algorithm
def scan(
    op: Callable[..., Any] = operator.add,
    *,
    axis: int | None = None,
    columns: int | None = None,
    init: Any = None,
    exclusive: bool = False,
    reverse: bool = False,
    out: Any = None,
    dtype: Any = None,
    policy: Policy = par,
) -> Scan:
    """Send the running totals of the columns, as `np.cumsum` does, with any operator.

    With several columns, `op` takes and returns tuples, and `init`, `out` and `dtype` may be
    tuples. Built-in operators, such as `np.maximum`, work on each column separately.

    Args:
        op: Called as `op(left, right)`, where `left` covers the earlier rows. It must be
            associative, unless `policy` is `seq`. The default adds.
        axis: The axis to scan along. It is required unless the columns are 1-D.
        columns: Scan only this many columns, from the first, and send the others unchanged after
            them.
        init: A starting value, which is combined before the first row. With `axis`, it may be an
            array with a value for each line.
        exclusive: If true, each row's total leaves out the row itself. It needs `init`, unless `op`
            is a built-in with a known identity.
        reverse: If true, scan from the last row to the first.
        out: Where to write the results, instead of new arrays. It may be the input itself, but must
            not otherwise overlap it.
        dtype: The type in which to accumulate and send the totals.
        policy: `par` scans in parallel. `seq` takes the rows one at a time, so `op` need not be
            associative.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([3, 1, 4]) | scan(max))
    (array([3, 3, 4]),)
    """
    return Scan(op, WHOLE, init, out, dtype, axis, columns, exclusive, reverse, policy)


@algorithm
def segmented_scan(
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
    out_offsets: Any = None,
    axis: int | None = None,
    columns: int | None = None,
    init: Any = None,
    exclusive: bool = False,
    reverse: bool = False,
    out: Any = None,
    dtype: Any = None,
    policy: Policy = par,
) -> Scan:
    """Send running totals that start again in each segment.

    Give the segments in exactly one way: `offsets`, `begins` with `ends`, `length`, `ids`, `keys`,
    `heads` or `tails`. Several columns are handled as in `scan`. A row that is in no segment is
    copied from the input, or is left untouched if you give `out`.

    Args:
        op: Called as `op(left, right)`, where `left` covers the earlier rows. It must be
            associative, unless `policy` is `seq`. The default adds.
        offsets: The n + 1 boundaries of n segments, which must not decrease. Segment `i` is the
            rows `offsets[i]:offsets[i + 1]`.
        begins: The first row of each segment. These segments may be in any order and leave gaps.
            They may overlap only if you give `out_offsets`.
        ends: The position after the last row of each segment. It goes with `begins`.
        length: The number of rows in every segment. The last segment may be shorter.
        ids: Each row's segment number, from 0. The numbers must not decrease.
        count: The number of segments. It goes with `ids`, and is required only for `out_offsets` or
            an `init` for each segment.
        keys: A key for each row. Each run of equal, adjacent keys is a segment.
        heads: A flag for each row. A nonzero flag marks the first row of a segment.
        tails: A flag for each row. A nonzero flag marks the last row of a segment.
        out_offsets: The position in `out` at which each segment's results begin. It needs an `out`
            that is not the input, and does not work with `keys`, `heads` or `tails`.
        axis: The axis to scan along. It is required unless the columns are 1-D.
        columns: Scan only this many columns, from the first, and send the others unchanged after
            them.
        init: A starting value for each segment. It may be an array with a value for each segment,
            except with `keys`, `heads`, `tails`, or `ids` without `count`.
        exclusive: If true, each row's total leaves out the row itself. It needs `init`, unless `op`
            is a built-in with a known identity.
        reverse: If true, scan each segment from its last row to its first.
        out: Where to write the results, instead of new arrays. It may be the input itself, but must
            not otherwise overlap it.
        dtype: The type in which to accumulate and send the totals.
        policy: With `seq`, each segment takes its rows one at a time, so `op` need not be
            associative. Different segments still run in parallel.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([3, 1, 4, 1, 5]) | segmented_scan(offsets=[0, 2, 5]))
    (array([ 3,  4,  4,  5, 10]),)
    """
    given = offsets, begins, ends, length, ids, count, keys, heads, tails, out_offsets
    segments = segments_from("segmented_scan", given)
    return SegmentedScan(op, segments, init, out, dtype, axis, columns, exclusive, reverse, policy)
