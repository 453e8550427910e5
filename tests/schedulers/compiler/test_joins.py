"""Values that are a Python number on one branch and a NumPy scalar on another, against CPython."""

import math
import sys

import numpy as np
import pytest

from senders import Values, bulk, continues_on, just, then
from senders.algorithms import transform
from senders.schedulers import InlineScheduler, explain

from ...support import assert_same, one, run

LIMIT, HUGE, TINY = 100, sys.float_info.max, 1e-60
TABLE = np.arange(400)


def counter(x):
    count = 0
    if x > 100:
        count = x
    for _ in range(300):
        count += 1
    return count


def returned(x):
    if x > 100:
        return x
    return LIMIT


def swapped(x):
    pair = max(x, 100), min(x, 90)
    for _ in range(3):
        pair = pair[1] * 2, pair[0] + 1
    return pair


def hashed(x):
    total = 0
    for _ in range(9):
        total = total * 31 + x
    return total


def widens(x):
    y = max(x, 100) * 3
    return y if x % 2 == 0 else np.int16(x)


def in_each_way(x):
    y = max(x, 100) * 3
    return Values(
        y,
        (x or 200) + 100,
        (x if x > 100 else LIMIT) * 3,
        (x, 100)[int(x < 100)] * 3,
        max(TABLE[:0], default=100) * 3,
        returned(x) * 3,
        -returned(x),
        counter(x),
        swapped(x),
        hashed(x),
        widens(x),
        y > x,
        y == 300,
        bool(y - 44),
        y + np.int32(1),
        y * (x > 0),
        y / 7,
        divmod(y * 2, 2),
        np.multiply(y, 2),
        np.clip(y, 0, 255),
        np.where(x > 0, y, 0),
        float(y),
        math.sqrt(y),
        TABLE[y],
        TABLE[returned(x) - 101],
        f"{y}",
    )


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.int32])
def test_a_python_int_does_not_wrap_and_a_numpy_one_does(compiled, kind):
    for x in map(kind, (10, 120, 121)):
        with np.errstate(over="ignore"):
            expected = run(InlineScheduler(), then(in_each_way), x)
        assert run(compiled, then(in_each_way), x) == expected


def test_each_path_keeps_its_type(compiled):
    tripled = then(lambda x: max(x, 100) * 3)
    assert [repr(one(compiled, tripled, np.uint8(x))) for x in (10, 200)] == ["300", "np.uint8(88)"]


def smallest(a, start):
    best = start
    for x in a:
        if x > 0 and x < best:
            best = x
    return best


def sentinels(a):
    fixed, given = smallest(a, 1e300), smallest(a, HUGE)
    return Values(
        fixed,
        given,
        smallest(a, math.inf),
        math.isinf(given),
        float(fixed) / 2,
        max(a[0], TINY) > 0,
    )


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_a_python_float_out_of_range_is_kept(compiled, kind):
    for a in (np.array([-1, -2], kind), np.array([3, 2], kind)):
        with np.errstate(over="ignore"):
            expected = run(InlineScheduler(), then(sentinels), a)
        assert run(compiled, then(sentinels), a) == expected
    assert type(one(compiled, then(lambda a: smallest(a, 1e300)), a)) is kind


def test_a_store_converts_the_python_number(place):
    def scale(i, a, out):
        out[i] = max(a[i], 100) * 3

    a = np.array([10, 200], np.uint8)
    with np.errstate(over="ignore"):
        assert_same(run(place, bulk(2, scale), a, np.zeros(2, np.int16))[1], [300, 88], np.int16)
        with pytest.raises(OverflowError, match="300 out of bounds for uint8"):
            run(place, bulk(2, scale), a, np.zeros(2, np.uint8))


def test_what_must_keep_one_type_is_refused_only_where_it_does_not_fit(compiled):
    def tripled(x):
        return max(x, 100) * 3

    assert_same(one(compiled, transform(tripled), np.array([200], np.uint8)), [88], np.uint8)
    kept = then(tripled) | bulk(1, lambda i, y: None)
    assert one(compiled, kept, np.uint8(200)) == 88
    for step, x in ((transform(tripled), np.array([10, 200], np.uint8)), (kept, np.uint8(10))):
        with pytest.raises(OverflowError, match=r"(?s)300 out of bounds.*with int\(\.\.\.\)"):
            run(compiled, step, x)
    remedied = transform(lambda x: max(int(x), 100) * 3)
    assert_same(one(compiled, remedied, np.array([10, 200], np.uint8)), [300, 600])


def test_a_python_number_before_a_loop_over_whole_arrays(place):
    def mixed(a, rounds):
        y = 200
        for _ in range(rounds):
            y = y * 2 // 4 + a
        return y

    assert_same(one(place, then(mixed), np.array([1, 2], np.uint8), 1), [101, 102], np.uint8)


def gathered(x):
    total = 0.0
    for _ in range(int(x > 0) + 5):
        total = total * 0.5 + x
    return np.sqrt(max(total, 0)) * 0.1


@pytest.mark.nvrtc
def test_a_float32_accumulator_stays_float32(native):
    work = just(np.ones(2, np.float32)) | continues_on(native) | transform(gathered)
    (kernel,) = explain(work, arch="sm_90").kernels
    assert "mul.rn.f32" in kernel.ptx
    assert "f64" not in kernel.ptx


def test_a_captured_number_may_leave_the_range_and_come_back(compiled):
    def bounded(x):
        return max(x, bound) * 2 if x else -bound

    for kind, bounds in ((np.uint8, (100, 300, 90)), (np.float32, (100.0, 1e-60, 90.0))):
        for bound in bounds:  # noqa: B007
            for x in map(kind, (0, 10)):
                assert one(compiled, then(bounded), x) == bounded(x)


def test_a_clamp_is_still_short_enough_to_unroll(native):
    clamp = transform(lambda x: min(max(x, 0), LIMIT) * 2 + 1)
    (kernel,) = explain(just(np.ones(2, np.int32)) | continues_on(native) | clamp).kernels
    assert "is_short = true" in kernel.source
