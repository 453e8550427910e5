"""The results match NumPy's, in whatever order a launch traverses its arrays."""

import numpy as np
import pytest

from senders import Values, atomic_add, bulk, repeat_n, then
from senders.algorithms import for_each, reduce, transform
from senders.schedulers.plan import _binding
from senders.schedulers.plan._internal import plans
from senders.schedulers.plan._layouts import Way
from senders.schedulers.plan.families._map import LINES_FROM

from ...support import assert_same, is_gpu, on_host, one, resident, run

RANDOM = np.random.default_rng(0)


@pytest.fixture
def layouts(monkeypatch):
    """Record the layout of each launch that is planned during the test."""
    found, arguments = [], _binding._Binder._launch_arguments

    def noting(self, launch, *others):
        found.append(launch.layout)
        return arguments(self, launch, *others)

    plans.clear()
    monkeypatch.setattr(_binding._Binder, "_launch_arguments", noting)
    return found


def large(scheduler, *inner):
    """Random integers. On a GPU there are enough that a launch traverses them line by line."""
    rows = LINES_FROM // np.prod([it - 2 for it in inner]) + 11 if is_gpu(scheduler) else 37
    return RANDOM.integers(1, 100, (rows, *inner), np.int32)


@pytest.mark.parametrize("inner", [(35,), (515,), (5, 1031), (3, 4, 70)], ids=str)
def test_slices_go_by_lines(compiled, layouts, inner):
    middle, later = ((slice(*it),) * (1 + len(inner)) for it in ((1, -1), (2, None)))

    def stencil(u, row, out):
        out[middle] += u[later] * 2 - row
        return Values(u[middle] + row, u[later] > 50)

    u = large(compiled, *inner)
    given = u, u[0][middle[1:]].copy(), u // 2
    arrays = [resident(compiled, it.copy()) for it in given]
    for got, expected in zip(
        run(compiled, then(stencil), *arrays), stencil(*given)._values, strict=True
    ):
        assert_same(got, expected)
    assert_same(arrays[2], given[2])
    assert [it.way for it in layouts] == [Way.BY_LINES]


@pytest.mark.parametrize("shape", [(3, 5, 7), (9, 1, 6), (1, 40, 5), (2, 2, 1000)], ids=str)
def test_stretched_and_reversed_operands_follow_from_line_to_line(native, layouts, shape):
    def mixed(x, plane, row):
        return x[::-1, ::-1, 1:] + 10 * plane[:, :, 1:] + 100 * row[1:]

    def summed(x, column, count):
        return x + 10 * column + 100 * count

    x = RANDOM.integers(0, 100, shape)
    given = x, x[:, :1] + 1, x[0, 0] + 2
    assert_same(one(native, then(mixed), *given), mixed(*given))
    given = x[:, ::-1, 1:], x[..., :1], range(shape[-1] - 1)
    assert_same(one(native, transform(summed), *given), summed(*given[:2], np.array(given[2])))
    assert [it.way for it in layouts] == [Way.BY_LINES] * 2


def test_columns_go_by_lines_and_an_error_names_its_index(compiled, layouts):
    def checked(x, y):
        assert x, "zero"
        return x + y

    x = large(compiled, 602)
    column, out = resident(compiled, x), resident(compiled, np.zeros_like(x))
    run(compiled, transform(checked, out=out[:, 2:]), column[:, :-2], column[:, 1:-1])
    assert_same(out[:, 2:], x[:, :-2] + x[:, 1:-1])
    assert not on_host(out[:, :2]).any()
    assert [it.way for it in layouts] == [Way.BY_LINES]
    column[20, 555] = 0
    with pytest.raises(AssertionError, match=f"index {20 * 600 + 555}"):
        run(compiled, transform(checked), column[:, :-2], column[:, 1:-1])


def test_lines_in_a_loop(compiled):
    def smooth(u, v):
        v[1:-1, 1:-1] = u[2:, 1:-1] - u[1:-1, :-2]
        return Values(v, u)

    pair = large(compiled, 130), large(compiled, 130)
    got = run(compiled, repeat_n(20, then(smooth)), *(resident(compiled, it.copy()) for it in pair))
    for _ in range(20):
        pair = smooth(*pair)._values
    assert_same(got[0], pair[0])


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, b: a[:, ::2] + b[:, 1::2],
        lambda a, b: a[1:] * b[1:, :1],
        lambda a, b: a[:, 1:] + a[0, 0] * b[:1, 1:],
        lambda a, b: a[::-1, 1:] - b.T[:, 1:],
        lambda a, b: a[:0, 1:] ** b[:0, 1:],
        lambda a, b: a[:, 1:] + b[0, 1:] * len(a),
    ],
)
def test_other_layouts(compiled, fn):
    a, b = RANDOM.integers(0, 9, (2, 40, 40))
    assert_same(one(compiled, then(fn), a, b), fn(a, b))


@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 2, 0), (0, 2, 1)], ids=str)
def test_a_transposed_array_is_taken_in_memory_order(compiled, layouts, axes):
    x = RANDOM.integers(0, 9, (30, 41, 52)).astype(float)
    turned, other = (resident(compiled, it).transpose(axes) for it in (x.copy(), x + 1))
    assert (
        one(compiled, transform(lambda a, b: a * b) | reduce(), turned, other)
        == (x * (x + 1)).sum()
    )
    run(compiled, for_each(lambda a, b: (a - 2 * b, b), inplace=True), turned, other)
    assert_same(turned, (-x - 2).transpose(axes))
    assert all(it.is_packed for it in layouts)
    straight = resident(compiled, np.ascontiguousarray(x.transpose(axes)))
    run(compiled, transform(lambda a: a + 2, out=straight), turned)
    assert_same(straight, -x.transpose(axes))


def test_an_order_that_shows_is_kept(compiled):
    x = np.arange(12).reshape(3, 4).T
    assert_same(one(compiled, transform(lambda it: it + 1), x), x + 1)
    digits = transform(lambda it: (it, 12)) | reduce(lambda a, b: (a[0] * b[1] + b[0], a[1] * b[1]))
    assert run(compiled, digits, x)[0] == sum(d * 12 ** (11 - k) for k, d in enumerate(x.flat))
    assert one(compiled, reduce(np.subtract), x) == np.subtract.reduce(x.ravel())


BINS = RANDOM.integers(-7, 7, 100_003)


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float32, np.float64])
def test_bins_that_are_only_added_to_get_private_copies(compiled, layouts, dtype):
    counts, table = np.full(7, 5, dtype), np.ones((2, 7), dtype)

    def count(k):
        atomic_add(counts, k, 1)
        atomic_add(table, (int(k < 0), k % len(counts)), 2)

    run(compiled, for_each(count), BINS)
    assert_same(counts, np.bincount(BINS % 7) + 5, dtype)
    assert_same(table, [np.bincount(BINS[it] % 7) * 2 + 1 for it in (BINS >= 0, BINS < 0)], dtype)
    assert [it.way for it in layouts] == [Way.WITH_PRIVATE_COPIES]
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        run(compiled, for_each(count), np.append(BINS, 7))


def test_bins_that_anything_reads_stay_shared(compiled, layouts):
    size = len(BINS)

    def take_a_ticket(i, counter, tickets):
        tickets[i] = atomic_add(counter, 0, 1)

    def watch(i, counter, seen):
        atomic_add(counter, 0, 1)
        atomic_add(counter, 1, seen[0] > 0)

    _, tickets = run(compiled, bulk(size, take_a_ticket), np.zeros(1, int), np.zeros(size, int))
    assert_same(np.sort(tickets), np.arange(size))
    counter = np.zeros(2, int)
    run(compiled, bulk(size, watch), counter, counter[:1])
    assert counter[0] == size
    for bins in (np.zeros(5000, int), np.zeros(14, int)[::2], np.zeros(7, np.int16)):
        run(compiled, for_each(lambda k: atomic_add(bins, k % 7, 1)), BINS)
        assert_same(bins[:7], np.bincount(BINS % 7), bins.dtype)
    assert Way.WITH_PRIVATE_COPIES not in [it.way for it in layouts]


def test_an_array_of_another_shape_leaves_the_rest_packed(compiled, layouts):
    def scale(i, a, weights, out):
        out[i, 1] = a[i, 0] * weights[1, 1]

    for shapes in ([(4, 3), (2, 2), (4, 3)], [(4, 3), (2, 2), (5, 2)], [(4, 3)] * 3):
        a, weights, out = (RANDOM.random(it) for it in shapes)
        run(compiled, bulk(4, scale), a, weights, out)
        assert_same(out[:4, 1], a[:, 0] * weights[1, 1])
    assert layouts[0].is_packed
