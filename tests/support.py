"""What the tests share: running an adaptor, comparing results, and the serial references."""

import contextlib
import dataclasses
import itertools
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from senders import continues_on, just, sync_wait
from senders.schedulers import StreamScheduler, counters

ROOT = Path(__file__).parent.parent


def run(scheduler, adaptor, *values):
    return sync_wait(just(*values) | continues_on(scheduler) | adaptor)


def one(scheduler, adaptor, *values):
    (value,) = run(scheduler, adaptor, *values)
    return value


def is_gpu(scheduler):
    return isinstance(scheduler, StreamScheduler)


def resident(scheduler, array):
    """Put `array` in the memory where the scheduler's kernels can use it without a copy."""
    if not is_gpu(scheduler):
        return np.asarray(array)
    import cupy

    return cupy.asarray(array)


def on_host(array):
    return array.get() if hasattr(array, "get") else np.asarray(array)


def assert_same(got, expected, dtype=None):
    """Assert that the type, the shape and every element are equal."""
    np.testing.assert_array_equal(on_host(got), np.asarray(expected, dtype), strict=True)


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int


def raise_frozen(*values):
    raise Frozen(7)


def thread_name(*values):
    return threading.current_thread().name


@contextlib.contextmanager
def counting():
    """How much each counter grows within the block."""
    before, grown = counters(), SimpleNamespace()
    yield grown
    vars(grown).update({k: now - getattr(before, k) for k, now in counters()._asdict().items()})


def environment(**changes):
    """The environment for a child process that imports this checkout."""
    path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    return {**os.environ, "PYTHONPATH": path, **changes}


def python(*args, cwd=ROOT, check=True, **env):
    done = subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env=environment(**env),
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def flattened(segments, dtype=None):
    """Nested lists as a column and its offsets."""
    offsets = np.cumsum([0, *map(len, segments)])
    return np.array([item for segment in segments for item in segment], dtype), offsets


def serial_scan(
    op, rows, ranges, *, inits=None, exclusive=False, reverse=False, places=None, out=None
):
    """The reference scan: a plain loop over a list of rows."""
    results = list(rows if out is None else out)
    for k, (begin, end) in enumerate(ranges):
        total = None if inits is None else inits[k]
        for at in reversed(range(begin, end)) if reverse else range(begin, end):
            following = rows[at] if total is None else op(total, rows[at])
            results[at if places is None else places[k] + at - begin] = (
                total if exclusive else following
            )
            total = following
    return results


def serial_reduce(op, rows, ranges, inits=None):
    results = []
    for k, (begin, end) in enumerate(ranges):
        total = None if inits is None else inits[k]
        for row in rows[begin:end] if end > begin else ():
            total = row if total is None else op(total, row)
        results.append(total)
    return results


def ranges_of(offsets):
    return [(int(begin), int(end)) for begin, end in itertools.pairwise(offsets)]
