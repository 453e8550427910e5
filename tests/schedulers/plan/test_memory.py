"""Memory is given back after its last use, and no sooner."""

import contextlib
import gc
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from senders import Values, bulk, enqueue, fork_join, just, repeat_n, then
from senders.algorithms import scan, segmented_scan, transform
from senders.schedulers import scheduler_for, submit

from ...support import assert_same, is_gpu, resident, run
from ..cuda.test_stream import nap

ROWS, STEPS = 1 << 18, 80
MOST = 3.5  # The limit on peak memory, in arrays: three, plus some scratch memory.


@contextlib.contextmanager
def peak_on_host():
    tracemalloc.start()
    try:
        yield (peak := SimpleNamespace())
        peak.bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@contextlib.contextmanager
def peak_in_cupy():
    import cupy

    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        yield (peak := SimpleNamespace())
    peak.bytes = pool.total_bytes()


@contextlib.contextmanager
def peak_in_torch():
    """Measure peak active bytes, which include memory that is freed but still held for a stream."""
    import torch

    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["active_bytes.all.current"]
    yield (peak := SimpleNamespace())
    peak.bytes = torch.cuda.memory_stats()["active_bytes.all.peak"] - before


def keep_busy(scheduler, seconds):
    import cupy

    with cupy.cuda.Stream.from_external(scheduler.stream):
        nap(seconds)


def consume(consumer, scheduler, adaptor, *values):
    if consumer == "submit":
        return submit(scheduler, just(*values) | adaptor).wait()
    return run(scheduler, adaptor, *values)


# Arrays between the steps of one run


def chain_of(step, length=STEPS):
    chain = step
    for _ in range(length - 1):
        chain = chain | step
    return chain


neighbours = then(lambda v: v[1:] + v[:-1])
doubled_maxima = transform(lambda it: 2 * it) | scan(max)

# Each chain doubles an array of ones STEPS times. The number is how many rows the array loses.
CHAINS = {
    "slices": (lambda: chain_of(neighbours), STEPS),
    "scans": (lambda: chain_of(doubled_maxima), 0),
    "views between": (lambda: chain_of(doubled_maxima | then(lambda v: v[1:])), STEPS),
    "enqueue between": (lambda: chain_of(neighbours | enqueue(lambda v: v)), STEPS),
    "a loop that shrinks": (lambda: repeat_n(STEPS, neighbours), STEPS),
    "a chain in a loop": (lambda: repeat_n(2, chain_of(doubled_maxima, STEPS // 2)), 0),
    "a chain in a branch": (lambda: fork_join(chain_of(neighbours), then(lambda v: None)), STEPS),
}


@pytest.mark.parametrize("consumer", ["sync_wait", "submit"])
@pytest.mark.parametrize("name", CHAINS)
def test_a_long_chain_holds_a_few_arrays_at_a_time(compiled, name, consumer):
    build, lost = CHAINS[name]
    x, chain = resident(compiled, np.ones(ROWS)), build()
    if consumer == "submit" and is_gpu(compiled) and name == "a loop that shrinks":
        pytest.skip("this loop goes round by round, which needs the host")
    if is_gpu(compiled) and name == "enqueue between":
        pytest.skip("on a stream, what enqueue is given lasts as long as the run")
    consume(consumer, compiled, chain, x)  # This run compiles.
    with peak_in_cupy() if is_gpu(compiled) else peak_on_host() as peak:
        (result,) = consume(consumer, compiled, chain, x)
    assert_same(result, np.full(ROWS - lost, 2.0**STEPS))
    assert 0.9 < peak.bytes / x.nbytes < MOST


@pytest.mark.parametrize("consumer", ["sync_wait", "submit"])
@pytest.mark.parametrize("name", ["slices", "scans"])
def test_a_long_chain_holds_a_few_tensors_at_a_time(gpu, torch, name, consumer):
    build, lost = CHAINS[name]
    x, chain = torch.ones(16 * ROWS, dtype=torch.float64, device="cuda"), build()
    consume(consumer, gpu, chain, x)
    with peak_in_torch() as peak:
        (result,) = consume(consumer, gpu, chain, x)
    assert (len(result), bool((result == 2.0**STEPS).all())) == (len(x) - lost, True)
    assert 0.9 < peak.bytes / x.nbytes < MOST


@pytest.mark.parametrize("consumer", ["sync_wait", "submit"])
def test_an_early_array_lasts_while_a_view_of_it_is_still_to_be_used(compiled, consumer):
    chain = (
        neighbours
        | fork_join(then(lambda v: v[5:9]), chain_of(neighbours, 10))
        | then(lambda early, late: Values(early, late[:4]))
        | transform(lambda early, late: early + late)
    )
    for first in range(3):
        x = np.arange(first, first + 1000.0)
        early = late = x[1:] + x[:-1]
        for _ in range(10):
            late = late[1:] + late[:-1]
        (result,) = consume(consumer, compiled, chain, resident(compiled, x))
        assert_same(result, early[5:9] + late[:4])


def test_an_array_that_enqueue_kept_is_never_used_for_another(compiled):
    kept = []
    chain = chain_of(neighbours | enqueue(lambda v: kept.append(v) or v), 6)
    for _ in range(2):
        run(compiled, chain, resident(compiled, np.ones(1000)))
    for k, array in enumerate(kept):
        assert_same(array, np.full(999 - k % 6, 2.0 ** (k % 6 + 1)))
    assert len(kept) == 12


# Arrays of runs that nobody waits for


@pytest.mark.parametrize("stream", ["the caller's", "its own"])
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_dropped_arrays_do_not_pile_up_behind_a_busy_stream(gpu, cp, library, stream):
    """CuPy's pool cannot take an input back early, so with CuPy every call uses the same input."""
    module, rows = pytest.importorskip(library), 1 << 24
    where = {"device": "cuda"} if library == "torch" else {}

    def ones(rows):
        return module.ones(rows, dtype=module.float32, **where)

    scheduler = gpu if stream == "its own" else scheduler_for(ones(1))

    kept = ones(rows) if library == "cupy" else None

    def scanned():
        return submit(scheduler, just(ones(rows) if kept is None else kept) | scan()).values[0]

    assert float(scanned()[-1]) == rows
    with peak_in_torch() if library == "torch" else peak_in_cupy() as peak:
        keep_busy(scheduler, 0.2)
        for _ in range(49):
            scanned()
        last = scanned()
    assert float(last[-1]) == rows
    assert peak.bytes / (4 * rows) < MOST


def copy_from(source):
    def copy(i, target):
        target[i] = source[i]

    return copy


# Each pipeline reads `dropped` in a different way. If it still holds 0, 1, 2..., the result equals
# `given`.
READERS = {
    "a column": lambda dropped, given: just(dropped) | transform(abs),
    "a view": lambda dropped, given: just(dropped[:]) | transform(abs),
    "a capture": lambda dropped, given: just(given * 0) | bulk(len, copy_from(dropped)),
    "offsets": lambda dropped, given: just(given) | segmented_scan(offsets=dropped[1:]),
}


@pytest.mark.parametrize("role", READERS)
@pytest.mark.parametrize("made_by", ["torch", "cupy", "cupy, as a tensor"])
def test_an_array_from_another_stream_that_is_dropped_is_still_read_intact(
    gpu, cp, torch, made_by, role
):
    rows = 1000
    if made_by == "torch":
        module, where, side = torch, {"device": "cuda"}, torch.cuda.Stream()
    else:
        module, where, side = cp, {}, cp.cuda.Stream(non_blocking=True)

    def on_the_side():
        return torch.cuda.stream(side) if made_by == "torch" else side

    given = cp.arange(rows) if made_by == "cupy" else torch.arange(rows, device="cuda")
    # Each scheduler runs twice, because a kernel's first run may wait for the GPU and so hide a
    # race.
    for scheduler in (scheduler_for(given), gpu) * 2:
        with on_the_side():
            dropped = module.arange(rows, **where)
            halves = dropped // 2  # Doubled, these are valid offsets that differ from `dropped`.
        side.synchronize()
        if made_by == "cupy, as a tensor":
            dropped = torch.from_dlpack(dropped)
        work = READERS[role](dropped, given)
        cp.cuda.Device().synchronize()

        keep_busy(scheduler, 0.1)
        (result,) = submit(scheduler, work).values
        del dropped, work
        with on_the_side():  # The allocator at once reuses memory that was freed on this stream.
            others = [2 * halves for _ in range(50)]
        assert result.tolist() == list(range(rows))
        side.synchronize()
        del others


def test_the_host_keeps_nothing_for_each_call(compiled):
    def grown(lengths):
        for length in lengths:
            x = resident(compiled, np.ones(length))
            submit(compiled, just(x) | transform(lambda it: it * length) | scan()).wait()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    grown([100, 101])
    with peak_on_host():
        before = grown(range(200, 700))
        assert grown(range(700, 1200)) - before < 500 * 100
