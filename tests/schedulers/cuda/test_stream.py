"""How a stream scheduler shares the GPU with the code that calls it."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from senders import (
    CudaError,
    Values,
    bulk,
    connect,
    continues_on,
    enqueue,
    fork_join,
    get_stream,
    just,
    read_env,
    repeat_n,
    schedule,
    sequence,
    starts_on,
    sync_wait,
    then,
    when_all,
)
from senders.algorithms import for_each, reduce, scan, transform
from senders.schedulers import StreamScheduler
from senders.testing import CheckingReceiver

from ...conftest import why_no_gpu
from ...support import assert_same, counting, on_host, one, python, run

NAP = r"""
extern "C" __global__ void nap(long long length, float* target, float value, long long* times) {
    long long began, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(began));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - began < length);
    if (target) *target = value;
    if (times) *times = now;
}
"""


def nap(seconds, target=0, value=0, times=0):
    """Keep CuPy's current stream busy. Then write `value` to `target`, and the time to `times`."""
    import cupy

    kernel = cupy.RawKernel(NAP, "nap")
    kernel((1,), (1,), (np.int64(seconds * 1e9), target, np.float32(value), times))


def add_one(i, a):
    a[i] += 1


def test_without_a_gpu_the_error_says_what_is_missing():
    program = "from senders.schedulers import *; print(default_scheduler()); StreamScheduler()"
    done = python("-c", program, check=False, CUDA_VISIBLE_DEVICES="")
    assert done.stdout.startswith("NativeScheduler")
    assert "CudaError" in done.stderr
    assert "default_scheduler()" in done.stderr
    assert ("finds no GPU" if why_no_gpu() is None else why_no_gpu()) in done.stderr

    hidden = "import sys; sys.modules['cuda'] = None; " + program
    assert 'pip install "senders[cu13]"' in python("-c", hidden, check=False).stderr


def test_importing_loads_no_cuda_library():
    program = "import sys, senders.schedulers, senders.algorithms; "
    program += "print({'cuda.bindings', 'cupy', 'torch', 'asyncio'} & set(sys.modules))"
    assert python("-c", program).stdout == "set()\n"


def test_start_returns_while_the_stream_is_busy_and_the_host_waits_once(gpu, cp, to_device):
    a = to_device(np.zeros(1000))
    steps = just(a) | continues_on(gpu) | bulk(len, add_one) | scan() | then(lambda a: a[-1])
    sync_wait(steps)
    with cp.cuda.Stream.from_external(gpu.stream) as stream:
        nap(1)
    with counting() as used:
        connect(steps, receiver := CheckingReceiver()).start()
        assert (stream.done, receiver.channel) == (False, None)
        assert receiver.expect_value() == (2000,)
    assert used.host_waits == 1


def test_many_threads_share_a_scheduler_and_keep_their_errors(gpu, cp, to_device):
    def work(thread):
        for k in range(500):
            chain = (
                transform(lambda it: 60 // int(it))
                | repeat_n(40 * (k % 50 == 7), transform(abs))
                | reduce()
            )
            try:
                assert run(
                    gpu, chain, (to_device if k % 2 else np.asarray)(np.full(thread + 1, k % 5))
                ) == ((thread + 1) * 60 // (k % 5),)
            except ZeroDivisionError as error:
                assert k % 5 == 0
                assert "kernel" in error.__notes__[0]
        return 500

    with ThreadPoolExecutor(8) as threads:
        futures = [threads.submit(work, k) for k in range(8)]
        while not all(it.done() for it in futures):
            assert int(to_device(np.arange(100)).sum()) == 4950
            cp.cuda.Device().synchronize()
        assert sum(it.result() for it in futures) == 4000


def test_arrays_live_until_their_kernels_end_and_no_longer(gpu, cp):
    run(gpu, reduce(), cp.ones(1000))
    with cp.cuda.Stream.from_external(gpu.stream):
        nap(0.3)
    ones, receiver = cp.ones(1000), CheckingReceiver()
    alive = weakref.ref(ones)
    connect(just(ones) | continues_on(gpu) | reduce(), receiver).start()
    del ones
    gc.collect()
    nines = [cp.full(1000, 9.0) for _ in range(50)]
    assert receiver.expect_value() == (1000,)
    gpu.close()
    assert (alive(), len(nines)) == (None, 50)


def test_work_on_the_starting_threads_stream_is_seen(gpu, cp, pool):
    a, double = cp.zeros(1, np.float32), for_each(lambda x: 2 * x, inplace=True)
    run(gpu, double, a)
    for start in (just(a), just(a) | continues_on(pool)):
        with cp.cuda.Stream(non_blocking=True):
            nap(0.1, a, 3)
            sync_wait(start | continues_on(gpu) | double)
            a += 1
            assert_same(a, [7], np.float32)


def test_the_event_loop_runs_while_the_gpu_works(gpu, to_device):
    work = (
        just(to_device(np.ones(1)))
        | continues_on(gpu)
        | enqueue(lambda a: nap(0.5) or a)
        | reduce()
    )
    sync_wait(work)

    async def main():
        task, ticks = asyncio.ensure_future(work), 0
        while not task.done():
            await asyncio.sleep(0.01)
            ticks += 1
        return ticks, task.result()

    ticks, result = asyncio.run(main())
    assert (ticks >= 10, result) == (True, (1,))


def test_overlapping_host_views_share_one_copy(compiled):
    def write(i, whole, tail):
        whole[i] = 10 * i

    a = np.zeros(4, int)
    assert run(compiled, bulk(4, write) | then(lambda whole, tail: tail[0]), a, a[1:]) == (10,)
    assert_same(a, [0, 10, 20, 30])


@pytest.mark.parametrize("halves", [(slice(5), slice(5, 10)), (slice(0, 10, 2), slice(9, 0, -2))])
def test_only_a_written_views_own_elements_go_back(gpu, pool, halves):
    b, uploaded = np.zeros(10, int), threading.Event()
    mine, theirs = (b[it] for it in halves)
    on_gpu = (
        just(mine)
        | continues_on(gpu)
        | bulk(5, add_one)
        | enqueue(lambda a: uploaded.set() or nap(0.1))
    )
    on_pool = schedule(pool) | then(lambda: uploaded.wait(60) and theirs.fill(2))
    sync_wait(when_all(on_gpu, on_pool))
    assert_same([mine, theirs], [[1] * 5, [2] * 5])


def test_a_sequence_of_chunks_keeps_one_on_the_device(gpu, cp):
    x = np.arange(64 << 18, dtype=np.float64)
    chunks = np.split(x, 64)
    for work in (
        sequence(
            *(just(it) | continues_on(gpu) | transform(lambda v: v + 1, out=it) for it in chunks)
        ),
        starts_on(gpu, sequence(*(just(it) | transform(lambda v: v + 1, out=it) for it in chunks))),
    ):
        memory = cp.cuda.MemoryPool()
        with cp.cuda.using_allocator(memory.malloc):
            sync_wait(work)
        assert 0 < memory.total_bytes() <= 2.1 * chunks[0].nbytes
    assert_same(x, np.arange(64 << 18) + 2.0)


def test_large_host_arrays_cross_whole(gpu):
    x = np.arange(9_000_001)
    assert_same(one(gpu, transform(lambda it: it + 1), x[::-1]), x[::-1] + 1)
    run(gpu, for_each(lambda it: -it, inplace=True), x[1::2])
    assert_same(x[-3:], [8_999_998, -8_999_999, 9_000_000])


def test_host_arrays_are_written_back_when_a_later_step_fails(compiled):
    a, out = np.zeros(3, int), np.zeros(3, int)
    with pytest.raises(ZeroDivisionError):
        run(compiled, bulk(3, add_one) | scan(out=out) | then(lambda it: 1 // int(it[0] - 1)), a)
    assert_same([a, out], [[1, 1, 1], [1, 2, 3]])


def test_branches_overlap_on_the_device(gpu, cp):
    times = cp.zeros((2, 2), np.int64)

    def slow(n):
        x = 0.0
        for k in range(n):
            x = x * 0.5 + k
        return x

    def branch(k):
        stamp = lambda at: enqueue(lambda *values: nap(0, times=times[k, at:]) or Values(*values))  # noqa: E731
        return just(20_000_000) | continues_on(gpu) | stamp(0) | then(slow) | stamp(1)

    for _ in range(2):  # The first run compiles.
        with counting() as used:
            sync_wait(when_all(branch(0), branch(1)))
    begins, ends = on_host(times).T
    assert (max(begins) < min(ends), used.host_waits) == (True, 1)


def test_enqueue_puts_library_calls_in_order_without_a_wait(gpu, cp):
    x, seen = np.arange(8.0), []

    def spectrum(a, total):
        seen.extend([type(a), total.shape, cp.cuda.get_current_stream().ptr])
        a += 1
        return Values(a, cp.abs(cp.fft.fft(a)) / total)

    chain = (
        bulk(8, add_one)
        | fork_join(then(lambda a: a), reduce())
        | enqueue(spectrum)
        | then(lambda a, f: Values(a, f[0]))
    )
    with counting() as used:
        same, first = run(gpu, chain, x)
    assert (seen, used.host_waits) == ([cp.ndarray, (), gpu.stream.ptr], 1)
    assert (same is x, first) == (True, pytest.approx(44 / 36))
    assert_same(x, np.arange(2.0, 10))


def test_enqueue_is_called_in_every_round_and_its_error_is_sent(scheduler):
    calls = []
    assert run(scheduler, repeat_n(3, enqueue(lambda x: calls.append(x) or x + 1)), 0) == (3,)
    assert calls == [0, 1, 2]
    a = np.zeros(2, int)
    with pytest.raises(KeyError):
        run(scheduler, bulk(2, add_one) | enqueue(lambda a: {}[0]) | bulk(2, add_one), a)
    assert_same(a, [1, 1])


def test_a_view_that_appears_after_enqueue_joins_the_earlier_copy(gpu):
    a = np.arange(6)
    chain = (
        bulk(3, add_one)
        | enqueue(lambda head: None)
        | then(lambda: a[1:])
        | bulk(5, add_one)
        | reduce()
    )
    assert run(gpu, chain, a[:3]) == (22,)
    assert_same(a, [1, 3, 4, 4, 5, 6])


def test_a_borrowed_stream_is_used_and_never_destroyed(cp):
    theirs = cp.cuda.Stream(non_blocking=True)
    for given in (theirs, theirs.ptr):
        with StreamScheduler(given) as scheduler:
            assert sync_wait(starts_on(scheduler, read_env(get_stream)))[0].__cuda_stream__() == (
                0,
                theirs.ptr,
            )
            assert one(scheduler, reduce(), cp.ones(3)) == 3
    del scheduler
    gc.collect()
    assert cp.cuda.get_current_stream().ptr == 0
    with theirs:
        assert int(cp.arange(4).sum()) == 6
    assert one(StreamScheduler(0), reduce(), cp.ones(3)) == 3


def test_a_thread_with_no_context_is_left_with_none(gpu):
    from cuda.bindings import driver

    def work():
        return one(gpu, reduce(), [1, 2]), int(driver.cuCtxGetCurrent()[1])

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(work).result() == (3, 0)


def test_a_stream_that_is_not_understood_is_an_error():
    for given in ("default", 1.5, object(), True):
        with pytest.raises(TypeError, match="__cuda_stream__"):
            StreamScheduler(given)
    with pytest.raises(ValueError, match="no stream's handle"):
        StreamScheduler(3)


def test_a_device_that_does_not_exist(gpu):
    with pytest.raises(CudaError, match="no GPU 99"):
        StreamScheduler(device=99)
    with StreamScheduler(priority=-1) as urgent:
        assert one(urgent, reduce(), [1, 2]) == 3


def test_a_copy_that_grows_inside_a_fork_keeps_the_branchs_writes(gpu):
    a = np.zeros(6, int)
    slow = enqueue(lambda head: nap(0.1) or head) | bulk(3, add_one) | enqueue(lambda head: None)
    branch = (
        just(a[:3])
        | continues_on(gpu)
        | slow
        | then(lambda: a)
        | bulk(6, add_one)
        | enqueue(lambda a: None)
    )
    for runs in (1, 2):
        sync_wait(when_all(branch, schedule(gpu)))
        assert_same(a, np.array([2, 2, 2, 1, 1, 1]) * runs)


def test_an_enqueue_that_raises_stops_its_siblings_loop(gpu):
    endless = just(0) | continues_on(gpu) | repeat_n(10**15, then(lambda x: x + 1))
    with pytest.raises(KeyError):
        sync_wait(when_all(endless, schedule(gpu) | enqueue(lambda: {}[0])))


def test_waiting_inside_a_capture_is_refused_and_leaves_it_whole(gpu, cp):
    a = cp.ones(3)
    assert [one(gpu, reduce(), a) for _ in range(3)] == [3] * 3
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with pytest.raises(CudaError, match="use submit"):
            run(gpu, reduce(), a)
        stream.end_capture()


def test_cpu_tensors_share_a_copy_and_go_through_in_chunks(gpu, cp, torch):
    a = torch.zeros(4, dtype=torch.int64)
    assert run(
        gpu,
        bulk(4, lambda i, whole, tail: add_one(i, whole)) | then(lambda whole, tail: tail[0]),
        a,
        a[1:],
    ) == (1,)
    x, memory = torch.zeros(64, 1 << 18), cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(memory.malloc):
        sync_wait(sequence(*(just(it) | continues_on(gpu) | bulk(len, add_one) for it in x)))
    assert (a.tolist(), bool((x == 1).all())) == ([1] * 4, True)
    assert 0 < memory.total_bytes() <= 2.1 * x[0].nbytes
