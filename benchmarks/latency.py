"""Small work: what a launch, a first run and a cancellation cost."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import cupy as cp
import numpy as np

from senders import Stopped, StopSource, bulk, continues_on, just, repeat_n, sync_wait
from senders.algorithms import scan
from senders.schedulers import default_scheduler

from ._measure import SECOND, US, Case, median_seconds, medians_in_turns, require_close

_RAW = 'extern "C" __global__ void add_one(float* a) { a[blockIdx.x * 256 + threadIdx.x] += 1; }'


def add_one(i: int, a: Any) -> None:
    a[i] += 1


def launches() -> Iterator[Case]:
    a, gpu = cp.zeros(1024, np.float32), default_scheduler()
    kernel, wait = cp.RawKernel(_RAW, "add_one"), cp.cuda.get_current_stream().synchronize

    def built(count: int) -> Any:
        work = just(a) | continues_on(gpu)
        for _ in range(count):
            work = work | bulk(1024, add_one)
        return work

    def by_hand(count: int) -> None:
        for _ in range(count):
            kernel((4,), (256,), (a,))
        wait()

    once, eight = built(1), built(8)
    for name, count, run, limit in (
        ("one, built beforehand", 1, lambda: sync_wait(once), 2.5),
        ("one", 1, lambda: sync_wait(built(1)), 3.5),
        ("eight, built beforehand", 8, lambda: sync_wait(eight), 0.9),
    ):
        calls = {US: run, "RawKernel": lambda: by_hand(count)}
        for call in calls.values():
            call()  # The first call compiles.
        seconds = medians_in_turns(
            {who: partial(median_seconds, call, 0.005) for who, call in calls.items()}
        )
        for call in calls.values():
            a.fill(0)
            call()
            require_close(a, cp.full(1024, count), 0)
        yield Case("small kernels, 1,024 rows", name, seconds, {"RawKernel": limit})


def first_runs() -> Iterator[Case]:
    """Time first runs in new processes. Creating the CUDA context is not timed."""
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "SENDERS_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        for state, limits in (("empty cache", (0.3, 1)), ("disk cache", (0.05, 0.05))):
            printed = subprocess.run(
                [sys.executable, "-m", __name__], env=env, check=True, capture_output=True
            )
            for (name, seconds), limit in zip(
                json.loads(printed.stdout).items(), limits, strict=True
            ):
                yield Case(
                    "first run", f"{name}, {state}", {US: seconds, SECOND: 1}, {SECOND: limit}
                )


def _time_first_runs() -> dict[str, float]:
    a, times = cp.asarray(np.zeros(1024, np.float32)), {}
    there = just(a) | continues_on(default_scheduler())
    for name, step in (("bulk", bulk(1024, add_one)), ("scan", scan())):
        began = time.perf_counter()
        (result,) = sync_wait(there | step)
        times[name] = time.perf_counter() - began
    require_close(result.get(), np.arange(1, 1025), 0)
    return times


def cancellation() -> Iterator[Case]:
    endless = (
        just(cp.zeros(1024))
        | continues_on(default_scheduler())
        | repeat_n(10**15, bulk(1024, add_one))
    )
    delays = []
    for _ in range(5):
        source, asked = StopSource(), []
        threading.Timer(
            0.3, lambda: (asked.append(time.perf_counter()), source.request_stop())
        ).start()
        with contextlib.suppress(Stopped):
            sync_wait(endless, stop_token=source.get_token())
        delays.append(time.perf_counter() - asked[0])
    yield Case(
        "stopping a device loop",
        "median",
        {US: float(np.median(delays)), SECOND: 1},
        {SECOND: 0.1},
    )


if __name__ == "__main__":
    print(json.dumps(_time_first_runs()))
