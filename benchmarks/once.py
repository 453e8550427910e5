"""Runs each of the main pipelines once, for a profiler: `ncu ... python -m benchmarks.once`."""

from typing import Any

import cupy as cp
import numpy as np

from examples.maxwell import Grid
from senders import continues_on, just, sync_wait
from senders.algorithms import reduce, scan, segmented_reduce, segmented_scan, select, transform
from senders.schedulers import default_scheduler

from ._folds import recurrence
from ._segments import SHAPES, offsets_for
from .scans import ROWS


def run(name: str, adaptor: Any, *values: Any) -> None:
    print(name, flush=True)
    sync_wait(just(*values) | continues_on(default_scheduler()) | adaptor)


def main() -> None:
    x, y = cp.random.default_rng(0).standard_normal((2, ROWS), np.float32)
    for shape in SHAPES:
        run(shape, segmented_scan(offsets=offsets_for(shape, ROWS, cp), out=y), x)
    run("saxpy", transform(lambda a, b: 2.5 * a + b, out=y), x, y)
    run("dot product", transform(lambda a, b: a * b) | reduce(), x, y)
    run("Maxwell 512^2", Grid(512, cp).advance(1))

    x = x[: ROWS // 2]
    h = x.reshape(65536, 2048).astype(np.float16)
    run("recurrence", recurrence(offsets_for("mean 512", len(h), cp), h.dtype), -abs(h), h)
    run("scan of 8 lines", scan(axis=0), x.reshape(-1, 8))
    run("select", select(lambda it: it > 0), x)
    run("sum by keys", segmented_reduce(keys=cp.arange(len(x), dtype=np.int32) // 500), x)
    run("16 columns", scan(), *x.reshape(16, -1))


if __name__ == "__main__":
    main()
