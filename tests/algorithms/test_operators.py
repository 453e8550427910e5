"""Built-in operators give what a loop gives, whether or not they are associative."""

import functools
import itertools
import math
import operator

import numpy as np
import pytest

from senders.algorithms import reduce, scan, segmented_reduce, segmented_scan, transform
from senders.algorithms._internal import must_run_in_order

from ..support import assert_same, one, ranges_of, run, serial_reduce, serial_scan

ROWS = 40_000  # more than two chunks on the CPU, and several tiles on a GPU


def test_a_difference_is_taken_in_order(place):
    assert one(place, reduce(np.subtract), np.ones(100_000, int)) == -99_998


def whole_numbers(low, high):
    return np.random.default_rng(0).integers(low, high, ROWS)


def near_one():
    return 1 + np.random.default_rng(0).standard_normal(ROWS) / 1000


@pytest.mark.parametrize(
    ("op", "make"),
    [
        (operator.isub, near_one),
        (operator.truediv, near_one),
        (operator.pow, near_one),
        (np.arctan2, near_one),
        (math.atan2, near_one),
        (operator.floordiv, lambda: np.r_[10**18, 1 + (whole_numbers(0, 2000) == 0)]),
        (operator.mod, lambda: np.r_[10**6, 10**6 - np.arange(ROWS) * 3 + whole_numbers(0, 9)]),
        (operator.lshift, lambda: np.r_[1, whole_numbers(0, 2000) == 0]),
        (operator.eq, lambda: whole_numbers(0, 3)),
        (operator.eq, lambda: whole_numbers(0, 2) > 0),
        (np.not_equal, lambda: np.r_[0, np.tile([2, 1, 1, 1, 1], ROWS // 5)]),
        (np.less, lambda: np.ones(ROWS, bool)),
        (np.lcm, lambda: whole_numbers(0, 10**6) * 2 + 1),
    ],
    ids=lambda it: it.__name__.strip("<>"),
)
def test_a_built_in_scans_as_a_loop_does(place, op, make):
    x = make()
    expected = np.array(serial_scan(op, list(x), [(0, len(x))]), x.dtype)
    compare = np.testing.assert_allclose if x.dtype.kind == "f" else assert_same
    compare(one(place, scan(op), x), expected)


def test_a_type_that_truncates_makes_an_operator_run_in_order(place):
    x = np.r_[3000, whole_numbers(50, 100)]
    expected = functools.reduce(lambda a, b: math.isqrt(a * a + b * b), x.tolist())
    # The GPU's hypot may fall just short of a whole number, which is then truncated to one less.
    assert one(place, reduce(np.hypot, dtype=int), x) == pytest.approx(expected, abs=20)


def test_segments_of_a_difference(place):
    x, offsets = whole_numbers(0, 9), [2, 5, 5, 39_000, 39_001]
    ranges, rows = ranges_of(offsets), x.tolist()
    totals = segmented_reduce(np.subtract, offsets=offsets, init=7) | transform(lambda it: it + 1)
    assert_same(one(place, totals, x) - 1, serial_reduce(operator.sub, rows, ranges, [7] * 4))
    windows = segmented_reduce(np.subtract, begins=[9, 0], ends=[ROWS, 30_000])
    assert_same(one(place, windows, x), serial_reduce(operator.sub, rows, [(9, ROWS), (0, 30_000)]))
    backwards = segmented_scan(np.subtract, offsets=offsets, reverse=True)
    assert_same(one(place, backwards, x), serial_scan(operator.sub, rows, ranges, reverse=True))


def test_an_empty_difference_gives_init(place):
    assert one(place, reduce(np.subtract, init=7), np.empty(0, int)) == 7


def test_every_operator_takes_each_column_by_itself(place):
    assert run(place, reduce(operator.floordiv), [100, 5, 2], [81, 3, 3]) == (10, 9)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "float32", "complex64"])
def test_every_ufunc_that_kernels_regroup_is_associative(dtype):
    values = np.array([0, 1, 2, 1, -1, 0, 127, -128, 6, 3]).astype(dtype)
    tried = set()
    for ufunc in {it for it in vars(np).values() if isinstance(it, np.ufunc)}:
        if must_run_in_order(ufunc, [values.dtype]):
            continue
        for a, b, c in itertools.product(values, repeat=3):
            left = ufunc(ufunc(a, b).astype(dtype), c).astype(dtype)
            right = ufunc(a, ufunc(b, c).astype(dtype)).astype(dtype)
            assert left == right or np.isclose(left, right, atol=1e-6), (ufunc, a, b, c)
        tried.add(ufunc)
    assert {np.add, np.maximum} <= tried
