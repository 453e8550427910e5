"""Seven distributions of segment lengths, and reference sums. `arrays` is NumPy or CuPy."""

from typing import Any

import numpy as np

_MEANS = {"mean 4": 4, "mean 32": 32, "mean 512": 512, "mean 8,192": 8192, "mean 2^20": 1 << 20}
SHAPES = [*_MEANS, "one", "skewed"]


def offsets_for(shape: str, rows: int, arrays: Any, seed: int = 1) -> Any:
    """Offsets of random segments that cover `rows` rows.

    Lengths are uniform in [0, 2 x mean]. Skewed lengths are floor(1/u) for a uniform u, up to rows
    / 8.
    """
    random = arrays.random.default_rng(seed)
    if shape == "one":
        return arrays.array([0, rows], np.int32)
    if shape == "skewed":
        lengths = arrays.minimum(1 / (1 - random.random(rows // 4)), rows // 8).astype(np.int64)
    else:
        mean = _MEANS.get(shape) or int(shape.removeprefix("mean "))
        lengths = random.integers(0, 2 * mean + 1, 2 * rows // mean + 8)
    ends = arrays.cumsum(lengths)
    edges = arrays.zeros(1, np.int64), ends[ends < rows], arrays.full(1, rows, np.int64)
    return arrays.concatenate(edges).astype(np.int32)


def segmented_sums(x: Any, offsets: Any, arrays: Any) -> Any:
    running = arrays.concatenate([arrays.zeros(1), arrays.cumsum(x, dtype=np.float64)])
    segment = arrays.searchsorted(offsets, arrays.arange(len(x), dtype=np.int32), "right") - 1
    return running[1:] - running[offsets[segment]]
