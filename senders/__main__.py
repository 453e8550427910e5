"""`python -m senders`: run a segmented scan on the best scheduler here, and check it."""

import statistics
import sys
import time
from typing import Any

import numpy as np

from senders import Scheduler, continues_on, just, sync_wait
from senders.algorithms import segmented_scan, transform
from senders.schedulers import StreamScheduler, counters, default_scheduler, explain

ROWS = 1 << 24
ROWS_IN_PLAIN_PYTHON = 1 << 16


def runs_kernels(scheduler: Scheduler) -> bool:
    """Whether the scheduler really compiles. Without a C++ compiler, it runs plain Python."""
    before = counters().launches
    sync_wait(just(np.ones(1, np.float32)) | continues_on(scheduler) | transform(lambda x: x * x))
    return counters().launches > before


def main() -> int:
    scheduler = default_scheduler()
    print(f"Scheduler: {scheduler!r}")
    is_compiled = isinstance(scheduler, StreamScheduler) or runs_kernels(scheduler)
    rows = ROWS if is_compiled else ROWS_IN_PLAIN_PYTHON
    segments = rows // 512
    random = np.random.default_rng(0)
    numbers = random.integers(-9, 10, rows).astype(np.float32)
    offsets = np.sort(np.r_[0, random.integers(0, rows, segments - 1), rows])

    running = np.r_[0, np.cumsum(numbers.astype(np.int64) ** 2)]
    expected = running[1:] - np.repeat(running[offsets[:-1]], np.diff(offsets))

    arrays: Any = np
    if isinstance(scheduler, StreamScheduler):
        import cupy

        arrays = cupy
    pipeline = (
        just(arrays.asarray(numbers))
        | continues_on(scheduler)
        | transform(lambda x: x * x)
        | segmented_scan(offsets=arrays.asarray(offsets))
    )
    print(f"\nRunning sums of squares: {rows:,} float32 in {segments:,} segments\n")
    print(explain(pipeline) if is_compiled else "No C++ compiler works, so this is plain Python.")

    (result,) = sync_wait(pipeline)  # The first run compiles.
    is_right = np.array_equal(result if arrays is np else result.get(), expected)
    print(f"\nResult: {'matches' if is_right else 'DIFFERS FROM'} NumPy")

    times = []
    for _ in range(9):
        began = time.perf_counter()
        sync_wait(pipeline)
        times.append(time.perf_counter() - began)
    seconds = statistics.median(times)
    print(
        f"Throughput: {rows / seconds / 1e6:,.1f} million elements a second "
        f"({seconds * 1e3:.2f} ms a run)"
    )
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
