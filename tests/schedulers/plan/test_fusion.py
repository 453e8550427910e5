import math
import tracemalloc

import numpy as np
import pytest

from senders import Values, atomic_add, continues_on, just, then
from senders.algorithms import reduce, scan, segmented_reduce, segmented_scan, transform
from senders.schedulers import explain

from ...algorithms.test_scan import discounted_returns
from ...support import assert_same, counting, one, run


def kernels_in(scheduler, adaptor, *values):
    return len(explain(just(*values) | continues_on(scheduler) | adaptor).kernels)


def test_transforms_join_the_fold_between_them(compiled):
    x = np.arange(5.0)
    chains = [
        (transform(abs) | transform(lambda it: it + 1) | transform(np.square), (x + 1) ** 2),
        (transform(lambda it: 2 * it) | scan() | transform(lambda it: -it), -np.cumsum(2 * x)),
        (transform(lambda it: it * it) | reduce(), 30.0),
        (segmented_reduce(offsets=[0, 2, 2, 5]) | transform(lambda it: it + 1), [2.0, 1, 10]),
    ]
    for chain, expected in chains:
        assert kernels_in(compiled, chain, x) == 1
        assert_same(one(compiled, chain, x), expected)


def test_a_fold_and_its_neighbour_share_a_kernel_when_the_last_has_an_out(compiled):
    x, out = np.arange(5.0), np.zeros(5)
    for chain, expected in (
        (segmented_scan(offsets=[1, 4]) | transform(np.negative, out=out), [-0.0, -1, -3, -6, -4]),
        (transform(np.square) | scan(out=x), [0.0, 1, 5, 14, 30]),
    ):
        assert kernels_in(compiled, chain, x) == 1
        assert_same(one(compiled, chain, x), expected)


def test_a_run_of_thens_is_one_launch(compiled):
    with counting() as used:
        result = run(
            compiled, then(lambda x: Values(x, x + 1)) | then(max) | then(lambda x: x * 2), 3
        )
    assert (result, used.launches) == ((8,), 1)


def test_a_then_that_only_rearranges_costs_no_launch(compiled):
    a, b = np.zeros(2), np.ones(3)
    with counting() as used:
        first, second, tail = run(compiled, then(lambda a, b: Values(b, a, b[1:])), a, b)
    assert (first is b, second is a, tail.base is b, used.launches) == (True, True, True, 0)


def test_a_fused_column_is_rounded_as_if_it_were_stored(place):
    x = np.array([1 + 2**-12], np.float32)
    assert_same(
        one(place, transform(lambda it: it * it) | transform(lambda it: it - (1 + 2**-11)), x),
        [0],
        np.float32,
    )
    assert_same(
        one(place, transform(lambda it: 0.1) | transform(lambda it: it * np.float32(3)), x),
        [0.1 * 3],
    )
    halves = np.array([2048, 1], np.float16)
    assert_same(one(place, scan() | transform(lambda it: it - 2048), halves), [0, 0], np.float16)


def test_side_effects_happen_once_and_in_order(place):
    calls, x = np.zeros(1, int), np.ones(40_000, int)

    def counted(it):
        atomic_add(calls, 0, 1)
        return it

    result = one(place, transform(counted) | scan() | transform(lambda it: it + calls[0]), x)
    assert_same(result, np.arange(1, 40_001) + 40_000)


def test_a_step_does_not_overwrite_what_an_earlier_one_reads(place):
    x = np.arange(50_000)
    rotate = transform(lambda it: x[it - 1]) | transform(lambda it: it + 0, out=x)
    assert_same(one(place, rotate, x), np.roll(np.arange(50_000), 1))
    y = np.arange(50_000)
    assert_same(
        one(place, transform(lambda it: it + 0) | scan(out=y[::-1]), y),
        np.cumsum(np.arange(50_000)),
    )


def test_rows_in_no_segment_still_pass_through_fused_steps(place):
    chain = (
        transform(lambda it: it * 10)
        | segmented_scan(offsets=[1, 3])
        | transform(lambda it: it + 1)
    )
    assert_same(one(place, chain, [1, 2, 3, 4]), [11, 21, 51, 41])
    with pytest.raises(ValueError, match="math domain|nonnegative"):
        run(place, transform(math.sqrt) | segmented_reduce(offsets=[0, 1]), [1.0, -1.0])


def peak_bytes(native, adaptor, x):
    run(native, adaptor, x)
    tracemalloc.start()
    try:
        run(native, adaptor, x)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_discounted_returns_allocate_only_their_result(native):
    x = np.ones(2**23, np.float32)
    assert peak_bytes(native, discounted_returns([0, 5, len(x)], 0.5), x) < 1.01 * x.nbytes


def test_discounted_returns_allocate_only_their_result_on_the_device(gpu, cp):
    x, episodes = cp.ones(2**26, np.float32), cp.arange(0, 2**26 + 1, 512)
    assert kernels_in(gpu, discounted_returns(episodes, 0.5), x) == 1
    pool = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(pool.malloc):
        assert float(one(gpu, discounted_returns(episodes, 0.5), x)[0]) == 2
    assert x.nbytes <= pool.total_bytes() < 1.01 * x.nbytes


def test_a_column_that_nobody_uses_is_never_stored(native):
    x = np.ones(2**20)
    chain = transform(lambda it: (it + 1, it + 2)) | then(lambda a, b: b)
    assert peak_bytes(native, chain, x) < 1.1 * x.nbytes
    assert_same(one(native, chain, x), x + 2)


def test_arrays_between_unfused_steps_are_reused(native):
    x = np.ones(2**20, int)
    chain = scan(max)
    for _ in range(9):
        chain |= scan(max)
    assert peak_bytes(native, chain, x) < 3.1 * x.nbytes
