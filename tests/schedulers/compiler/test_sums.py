"""Compensated sums (`sum` and `math.fsum`) match the running version of CPython, bit for bit."""

import math
import random

import numpy as np
import pytest

from senders import atomic_add, bulk, then, upon_error
from senders.schedulers import InlineScheduler

from ...support import assert_same, one, run

HARD = [
    [1e16, 1.0, -1e16],
    [0.1] * 10,
    [1e16, 1.0, 1e-16],
    [1e100, 1.0, 1e-100, -1e100, -1.0],
    [2.0**53, -0.5, -(2.0**-54)],
    [2.0**k for k in range(-1070, 1000, 54)],
    [1.0, math.inf, 2.0],
    [math.inf, -math.inf],
    [math.nan, 1.0],
    [1.7e308, 1.7e308, -1.7e308],
    [-0.0],
]
_chance = random.Random(0)
for _ in range(20):
    _items = [_chance.uniform(-1, 1) * 10.0 ** _chance.randint(-40, 40) for _ in range(9)]
    HARD.append(_chance.sample([*_items, *(-it for it in _items[:6])], 15))
MIXED = [
    (1e16, 1.0, -1e16),
    (1, 1e16, -1e16),
    (1e16, 1, -1e16),
    (1e16, 1.0, -1e16, np.float64(0.5), 1e16, 1.0, -1e16),
    (np.float64(1e16), 1.0, -1e16),
    (1, 2, True),
    (),
]


def agrees(scheduler, fn, *values):
    step = then(fn) | upon_error(lambda error: error)
    assert repr(one(scheduler, step, *values)) == repr(one(InlineScheduler(), step, *values))


def unrolled(fn):
    return lambda items: fn([it for it in items])  # noqa: C416


@pytest.mark.parametrize("fn", [sum, math.fsum])
def test_sums_of_python_floats(compiled, fn):
    for items in HARD:
        agrees(compiled, fn, items)
    for items in MIXED:
        agrees(compiled, unrolled(fn), items)
    agrees(compiled, fn, np.array(HARD[0]))


def test_a_sum_may_start_from_an_array(compiled):
    agrees(compiled, lambda x, start: sum((x, 2.0), start), 0.5, np.array(1.0))


def test_sums_of_python_complex_numbers(compiled):
    agrees(compiled, sum, [1e16 + 1j, 1 + 1e16j, -1e16 - 1e16j])
    agrees(compiled, unrolled(sum), (1e16, 1.0, -1e16, 1e16j, 1j, 2, -1e16j))


@pytest.mark.skipif(not hasattr(math, "sumprod"), reason="new in Python 3.12")
def test_sumprod(compiled):
    for items in HARD:
        agrees(compiled, math.sumprod, items, [0.1] * len(items))
    for items in MIXED:
        agrees(compiled, unrolled(lambda it: math.sumprod(it, [3 for _ in it])), items)
    agrees(compiled, math.sumprod, np.array(HARD[0]), np.ones(3))


def test_atomic_add_keeps_subnormals(place):
    def add(i, totals, amounts):
        atomic_add(totals, i % 4, amounts[i % 4])

    tiny = 2.0**-140
    totals = np.array([0, tiny, 0, 2.0**-120], np.float32)
    amounts = np.array([tiny, 0, 1, -(2.0**-126) + tiny], np.float32)
    run(place, bulk(4 * 64, add), totals, amounts)
    assert_same(totals, [64 * tiny, tiny, 64, 64 * tiny], np.float32)
