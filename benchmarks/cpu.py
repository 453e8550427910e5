"""`NativeScheduler` against a Numba loop, and against another version of itself on small calls."""

import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from senders import continues_on, just, sync_wait
from senders.algorithms import scan, segmented_scan
from senders.schedulers import NativeScheduler, scheduler_for, submit

from ._measure import US, Case, Timer, medians_in_turns, peer, require_close
from ._segments import offsets_for, segmented_sums

ROWS = 1 << 24
_BASELINE = "baseline"

# This program imports `senders` from the baseline and the benchmark from here. It times one round
# for each line that it reads.
_AT_BASELINE = """
import pathlib, sys
baseline, here = sys.argv[1:]
sys.path.insert(0, baseline)
import senders.algorithms, senders.schedulers
for package in (senders, senders.algorithms, senders.schedulers):
    if not pathlib.Path(package.__file__).is_relative_to(baseline):
        sys.exit(f"{package.__name__} came from {package.__file__}, not from {baseline}")
sys.path[0] = here
from benchmarks.cpu import small_scans
timer = small_scans()
for _ in sys.stdin:
    print(timer(), flush=True)
"""


def _with_numba(numba: Any) -> Any:
    @numba.njit(parallel=True)
    def segmented_sum(x: Any, offsets: Any, out: Any) -> None:
        for k in numba.prange(len(offsets) - 1):
            total = np.float32(0)
            for i in range(offsets[k], offsets[k + 1]):
                total += x[i]
                out[i] = total

    return segmented_sum


def native() -> Iterator[Case]:
    x = np.random.default_rng(0).standard_normal(ROWS, np.float32)
    out, theirs = np.empty_like(x), (numba := peer("numba")) and _with_numba(numba)
    for shape in ("mean 4", "mean 32", "one"):
        offsets = offsets_for(shape, ROWS, np)
        expected = segmented_sums(x, offsets, np)

        def check(_: Any) -> None:
            require_close(out, expected, 1e-3)
            out.fill(np.nan)

        case = Case("segmented sum, 2^24", shape)
        for who, threads in ((US, None), ("senders, one thread", 1)):
            with NativeScheduler(threads) as scheduler:
                work = just(x) | continues_on(scheduler) | segmented_scan(offsets=offsets, out=out)
                case.time(who, lambda: sync_wait(work), check)
        if theirs:
            case.time("Numba", lambda: theirs(x, offsets, out), check)
            case.limits["Numba"] = 1.2
        yield case


def _submit_scan(x: Any) -> Any:
    return submit(scheduler_for(x), just(x) | scan()).values[0]


def small_scans(call: Callable[[Any], Any] = _submit_scan) -> Timer:
    """Check a scan of each of 1,000 arrays, and return a timer that scans 100 of them per round."""
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(1000, np.float32) for _ in range(1000)]
    for x in arrays:
        require_close(call(x), np.cumsum(x, dtype=np.float64))
    batches = itertools.cycle([arrays[k : k + 100] for k in range(0, len(arrays), 100)])

    def timer() -> float:
        batch, began = next(batches), time.perf_counter()
        for x in batch:
            call(x)
        return (time.perf_counter() - began) / len(batch)

    return timer


def native_calls(baseline: Path | None = None) -> Iterator[Case]:
    case = Case("submit, new arrays", "a scan of 1,000 rows")
    timers = {US: small_scans(), "NumPy": small_scans(np.cumsum)}
    if baseline is None:
        case.seconds = medians_in_turns(timers)
        yield case
        return
    command = [sys.executable, "-c", _AT_BASELINE, baseline.resolve(), Path(__file__).parents[1]]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as other:

        def theirs() -> float:
            print(file=other.stdin, flush=True)
            if not (answer := other.stdout.readline()):
                raise RuntimeError(f"the benchmark failed at the baseline, {baseline}")
            return float(answer)

        # Wait for the other process to start, or it would compete with our first round for cores.
        theirs()
        case.seconds = medians_in_turns({**timers, _BASELINE: theirs})
    case.limits[_BASELINE] = 0.25
    yield case
