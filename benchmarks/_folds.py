"""Scans and reductions along an axis, written as a user would write them."""

from typing import Any

import numpy as np

from senders.algorithms import astype, segmented_reduce, segmented_scan, transform


def compose(p: Any, q: Any) -> Any:
    return p[0] * q[0], p[1] * q[0] + q[1]


def recurrence(offsets: Any, dtype: Any) -> Any:
    """An adaptor from (g, x) to h, where h[t] = exp(g[t]) * h[t-1] + x[t] in each sequence."""
    return (
        astype(np.float32)
        | transform(lambda g, x: (np.exp(g), x))
        | segmented_scan(compose, offsets=offsets, axis=0)
        | transform(lambda a, h: h)
        | astype(dtype)
    )


def segment_mean(ids: Any, count: int) -> Any:
    return (
        transform(lambda x: (x, np.float32(1)))
        | segmented_reduce(ids=ids, count=count, axis=0)
        | transform(lambda total, rows: total / max(rows, 1))
    )


def advantages(done: Any, decay: float) -> Any:
    """An adaptor from temporal-difference errors to advantages, both [time, environments]."""
    return (
        transform(lambda error: (np.float32(decay), error))
        | segmented_scan(compose, tails=done, axis=0, reverse=True)
        | transform(lambda discount, advantage: advantage)
    )


def follows_recurrence(h: Any, g: Any, x: Any, offsets: Any, arrays: Any) -> Any:
    """Compute each row of `h` from the row before it. If every row matches, all of `h` is right."""
    before = arrays.roll(h, 1, 0)
    before[offsets[offsets < len(h)]] = 0
    return arrays.exp(g) * before + x
