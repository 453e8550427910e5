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
    """Send the running fold of each line along `axis` under `op(left, right)`.

    `op` must be associative, unless `policy=seq`. It takes numbers for one column and tuples
    for several; `init`, `out` and `dtype` follow suit. With `columns=k`, only the first `k` are
    folded, and the others are sent on after them.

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
    """A `scan` that restarts in each segment.

    Give the segments as one of `offsets`, `begins` with `ends`, `length`, `ids`, `keys`, `heads`
    or `tails`. Rows in no segment are untouched in `out`, and equal the input in a new array.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([3, 1, 4, 1, 5]) | segmented_scan(offsets=[0, 2, 5]))
    (array([ 3,  4,  4,  5, 10]),)
    """
    given = offsets, begins, ends, length, ids, count, keys, heads, tails, out_offsets
    segments = segments_from("segmented_scan", given)
    return SegmentedScan(op, segments, init, out, dtype, axis, columns, exclusive, reverse, policy)
