import operator

import numpy as np
import pytest

from senders import Values, bulk, then
from senders.algorithms import arg, reduce, scan, segmented_reduce, transform

from ..support import assert_same, counting, is_gpu, one, resident, run


def test_small_integers_widen(place):
    total = one(place, reduce(), np.array([200, 200, 200], np.uint8))
    assert (total, type(total)) == (600, np.uint64)


def test_rows_of_any_rank_are_taken_in_order(place):
    def digits(p, q):
        return p[0] * q[1] + q[0], p[1] * q[1]

    x = np.arange(1, 7).reshape(3, 2).T
    assert run(place, reduce(digits), x, np.full((2, 3), 10)) == (135246, 10**6)


def test_an_empty_reduction_gives_init_or_an_identity(place):
    nothing = np.empty(0, np.float32)
    assert one(place, reduce(operator.mul), nothing) == 1
    assert one(place, reduce(min), nothing) == np.inf
    assert one(place, reduce(lambda a, b: a + b, init=7), nothing) == 7
    with pytest.raises(ValueError, match="needs init="):
        run(place, reduce(lambda a, b: a + b), nothing)


def test_only_an_empty_segment_needs_an_identity(place):
    def larger(a, b):
        return max(a, b)

    assert_same(one(place, segmented_reduce(larger, offsets=[0, 2, 3]), [1, 5, 2]), [5, 2])
    with pytest.raises(ValueError, match="empty segment needs init="):
        run(place, segmented_reduce(larger, offsets=[0, 2, 2, 3]), [1, 5, 2])


def test_argmax_by_comparing_tuples(place):
    x = np.random.default_rng(0).random(30_000)
    assert run(place, reduce(lambda p, q: max(p, q)), x, np.arange(len(x))) == (x.max(), x.argmax())


def test_windows_may_overlap_far_beyond_the_rows(compiled):
    x = np.random.default_rng(1).integers(0, 9, 50_000)
    begins = np.arange(0, 10_000, 20)
    running = np.r_[0, np.cumsum(x)]
    totals = one(compiled, segmented_reduce(begins=begins, ends=begins + 40_000), x)
    assert_same(totals, running[begins + 40_000] - running[begins])


def test_millions_of_empty_segments_each_get_a_row(compiled):
    offsets = np.r_[0, np.full(3 * 10**6, 3), 5]
    totals = one(compiled, segmented_reduce(offsets=offsets, init=1), [1, 2, 3, 4, 5])
    assert_same(totals, np.r_[7, np.ones(3 * 10**6 - 1, int), 10])


def test_a_long_float32_sum_stays_accurate(place):
    x = np.random.default_rng(2).random(5_000_000, np.float32)
    assert one(place, reduce(), x) == pytest.approx(x.sum(dtype=np.float64), rel=1e-5)


def test_a_total_feeds_later_steps_without_a_wait(compiled):
    x = resident(compiled, np.arange(1.0, 5.0))

    def normalise(i, mean):
        x[i] /= mean

    with counting() as used:
        mean = one(compiled, reduce() | then(lambda total: total / len(x)) | bulk(4, normalise), x)
    assert (mean, type(mean), used.host_waits) == (2.5, np.float64, is_gpu(compiled))
    assert_same(x, [0.4, 0.8, 1.2, 1.6])


def test_a_computed_number_may_be_init_or_length(place):
    x = np.arange(4)
    with_two = then(lambda x: Values(x, len(x) // 2))
    assert_same(one(place, with_two | scan(init=arg(1)), x), [2, 3, 5, 8])
    assert_same(one(place, with_two | segmented_reduce(length=arg(1)) | transform(abs), x), [1, 5])
