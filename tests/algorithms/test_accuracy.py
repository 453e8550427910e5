"""Long folds of 32-bit floats, against the same folds in doubles."""

import functools

import numpy as np
import pytest

from senders import seq
from senders.algorithms import reduce, scan, segmented_reduce, segmented_scan

from ..support import assert_same, is_gpu, one, ranges_of, run, serial_scan

TENTH = np.float32(0.1)


def assert_close(scheduler, got, expected):
    """A GPU gets more tolerance: it rounds the total that it carries between groups of tiles."""
    np.testing.assert_allclose(got, expected, rtol=2e-5 if is_gpu(scheduler) else 1e-6)


def add(left, right):
    return left + right


def test_a_long_sum(place):
    total = one(place, reduce(), np.full(20_000_000, TENTH))
    assert type(total) is np.float32
    assert_close(place, total, 20_000_000 * float(TENTH))


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_long_running_sums(place, dtype):
    x = np.full(2_000_000, TENTH, dtype)
    sums = one(place, scan(), x)
    assert sums.dtype == dtype
    assert_close(place, sums, np.cumsum(x.astype(complex)))


def test_sums_of_segments_of_every_length(place):
    offsets = np.cumsum([0, 3, 80, 100, 101, 500, 16_000, 20_000, 1_000_000, 7])
    x, lengths = np.full(offsets[-1], TENTH), np.diff(offsets)
    assert_close(place, one(place, segmented_reduce(offsets=offsets), x), lengths * float(TENTH))
    backwards = one(place, segmented_scan(offsets=offsets, reverse=True, exclusive=True), x)
    assert_close(place, backwards, np.concatenate([np.arange(n)[::-1] for n in lengths]) * 0.1)


@pytest.mark.parametrize("op", [np.hypot, np.logaddexp])
def test_other_built_ins_that_round(place, op):
    x = np.full(1_000_000, TENTH)
    assert_close(place, one(place, reduce(op), x), op.reduce(x.astype(float)))


def test_floats_beside_integers(place):
    total, count = run(place, reduce(), np.full(10**6, TENTH), np.ones(10**6, np.int8))
    assert_close(place, total, 10**6 * float(TENTH))
    assert count == 10**6


def test_a_long_sum_with_a_users_operator(compiled):
    total = one(compiled, reduce(add), np.full(20_000_000, TENTH))
    assert_close(compiled, total, 20_000_000 * float(TENTH))


def test_long_running_sums_with_a_users_operator(compiled):
    lengths = [5, 32_769, 1_000_000, 9, 70_000]
    keys = np.repeat(np.arange(5), lengths)
    sums = one(compiled, segmented_scan(add, keys=keys), np.full(len(keys), TENTH))
    assert_close(compiled, sums, np.concatenate([np.arange(1, n + 1) for n in lengths]) * 0.1)


def last_nonzero_and_sum(left, right):
    return right[0] if right[0] else left[0], left[1] + right[1]


@pytest.mark.parametrize("options", [{}, {"exclusive": True, "reverse": True}], ids=str)
def test_folding_pairwise_keeps_the_order(compiled, options):
    random, offsets = np.random.default_rng(0), [1, 16_383, 65_536, 65_540, 150_000]
    marks = random.integers(1, 99, 150_001) * (random.random(150_001) < 0.01)
    # Small whole numbers have exact sums, even in float32.
    columns = np.float32([marks, random.integers(0, 9, 150_001)])
    scanned = segmented_scan(last_nonzero_and_sum, offsets=offsets, init=(5, 7), **options)
    expected = serial_scan(
        last_nonzero_and_sum, columns.T.tolist(), ranges_of(offsets), inits=[(5, 7)] * 4, **options
    )
    assert_same(np.stack(run(compiled, scanned, *columns), 1), expected, np.float32)


def test_an_error_in_a_pairwise_fold_is_raised(compiled):
    def add_positives(left, right):
        if right <= 0:
            raise ValueError("not positive")
        return left + right

    x = np.ones(100_000, np.float32)
    x[70_001] = -(10**6)
    with pytest.raises(ValueError, match="not positive"):
        run(compiled, scan(add_positives), x)


def test_a_sequential_scan_rounds_at_every_step(place):
    x = np.full(50_000, TENTH)
    assert_same(one(place, scan(policy=seq), x), np.cumsum(x))


def test_the_cpu_applies_a_users_operator_to_a_short_column_as_a_loop_does(native):
    x = np.random.default_rng(0).random(16_000, np.float32)
    assert one(native, reduce(add), x) == functools.reduce(add, x)
    assert_same(one(native, scan(add), np.r_[x, x]), np.cumsum(np.r_[x, x]))
