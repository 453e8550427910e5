"""A `bulk` kernel may start before the previous kernel ends. That must never change a result."""

import numpy as np
import pytest

from senders import Values, atomic_add, bulk, repeat_n, then
from senders.algorithms import for_each_in_extents

from ...support import assert_same, one, resident, run


def reuses_a_name(i, a, out):
    k = i + 1
    x = a[i] * k
    k = 7
    out[i] = x + k


def overwrites_what_it_read(i, a, out):
    k = a[i]
    k = i
    out[i] = k


def swaps(i, a, out):
    x, y = a[i], i
    x, y = y, x
    out[i] = 10 * x + y


def follows_a_pointer(i, a, out):
    k = a[i]
    out[i] = a[k] - a[i - 1]


def takes_a_row(i, a, out):
    rest = a[a[i] :]
    out[i] = len(rest) + len(a[i:])


def calls(i, a, out):
    def twice(k):
        return 2 * k

    out[i] = twice(a[i]) + twice(i)


def returns_early(i, a, out):
    if i == 3:
        return
    out[i] = a[i + 1]


@pytest.mark.parametrize(
    "fn",
    [
        reuses_a_name,
        overwrites_what_it_read,
        swaps,
        follows_a_pointer,
        takes_a_row,
        calls,
        returns_early,
    ],
)
def test_results_are_those_of_python(compiled, fn):
    a, expected = np.array([2, 0, 3, 1]), np.zeros(4, int)
    for i in range(4):
        fn(i, a, expected)
    assert_same(run(compiled, bulk(4, fn), a, np.zeros(4, int))[1], expected)


def test_an_error_in_what_was_read_comes_before_a_later_one(compiled):
    with pytest.raises(IndexError, match="index 50 is"):
        run(compiled, bulk(2, lambda i, a: a[a[i]] + a[i + 9]), np.array([50, 50]))


def test_an_update_comes_before_a_later_error(compiled):
    def counts(i, a):
        before = atomic_add(a, 0, 1)
        return before + a[i + 9]

    a = resident(compiled, np.zeros(2, int))
    with pytest.raises(IndexError):
        run(compiled, bulk(2, counts), a)
    assert a[0] > 0


def slowly(x):
    for _ in range(20_000):
        x = x * 0.5 + 1
    return x


def test_an_error_found_early_gives_way_to_that_of_the_step_before(compiled):
    def first(i, a):
        if slowly(a[i]) > 0:
            raise KeyError(i)

    def second(i, a):
        a[i + 64] = 1

    work = repeat_n(100, bulk(64, first) | bulk(64, second))
    with pytest.raises(KeyError):
        run(compiled, work, resident(compiled, np.ones(64)))


def test_each_step_sees_the_last_through_one_that_reads_nothing(compiled):
    def first(i, a, b):
        a[i] = b[63 - i] + slowly(0.0)

    def last(i, a, b):
        b[i] = a[63 - i]

    work = repeat_n(100, bulk(64, first) | bulk(64, lambda i, a, b: len(a)) | bulk(64, last))
    a, b = (resident(compiled, np.zeros(64)) for _ in range(2))
    assert_same(run(compiled, work, a, b)[1], np.full(64, 200.0))


def test_a_computed_number_is_read_after_it_is_written(compiled):
    def mark(i, k, a):
        a[k, i] = k

    advance = then(lambda k, a: Values(k + int(slowly(k * 1.0) > 0), a))
    work = repeat_n(100, advance | bulk(8, mark))
    _, a = run(compiled, work, 0, resident(compiled, np.zeros((101, 8), int)))
    assert_same(a, np.arange(101).repeat(8).reshape(101, 8))


@pytest.mark.parametrize("shape", [(3, 5, 7), (33, 63, 65), (65, 127, 129)])
def test_neighbours_in_a_packed_grid(compiled, shape):
    def shift(cell, i, j, k, a, out):
        out[i, j, k] = a[i - 1, j - 2, k - 3]

    a = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    _, out = run(compiled, for_each_in_extents(shape, shift), a, np.zeros(shape))
    assert_same(out, np.roll(a, (1, 2, 3), (0, 1, 2)), float)


@pytest.mark.parametrize(("rows", "dtype"), [(2**15 - 1, "i4"), (2**16 + 1, "i1")])
def test_the_far_end_of_a_grid_of_gigabytes(gpu, cp, rows, dtype):
    def mark(i, a):
        a[-1, i - 4] = i + 1

    a = cp.empty((rows, 2**16), dtype)
    a[-1] = 0
    assert_same(one(gpu, bulk(4, mark), a)[-1, -5:], range(5), dtype)
