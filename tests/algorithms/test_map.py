import numpy as np
import pytest

from senders import atomic_add, atomic_max, atomic_min, bulk
from senders.algorithms import arg, for_each, for_each_in_extents, for_each_n, transform

from ..support import assert_same, counting, one, resident, run


def test_transform_makes_a_column_for_each_item_of_a_tuple(scheduler):
    total, ratio = run(scheduler, transform(lambda x, y: (x + y, x / y)), [1, 2], range(4, 6))
    assert_same(total, [5, 7])
    assert_same(ratio, [0.25, 0.4])


@pytest.mark.parametrize("rows", [255, 257, 2**20 + 1029])
def test_every_row_is_visited_once(compiled, rows):
    x = np.arange(rows)
    assert_same(one(compiled, transform(lambda it: it + 1), x), x + 1)

    def bump(i, x):
        x[i] += 1

    assert_same(one(compiled, bulk(len, bump), x.copy()), x + 1)


def test_transform_takes_any_rank_and_any_strides(place):
    cube = np.arange(60.0).reshape(3, 4, 5)
    for x in (
        cube,
        cube.T,
        cube[::-1, 1:, ::2],
        np.asfortranarray(cube),
        np.broadcast_to(cube[0, 0], (2, 3, 5)),
        np.array(2.0),
    ):
        assert_same(one(place, transform(lambda it: 2 * it), x), 2 * x)


def test_transform_writes_out_which_may_be_the_input(place):
    x, y = np.array([1, 2]), np.array([3, 4])
    swapped = run(place, transform(lambda a, b: (b, a), out=(x, y)), x, y)
    assert swapped[0] is x
    assert_same([x, y], [[3, 4], [1, 2]])
    assert one(place, transform(lambda a: a + 0.5, out=arg(1)), x, y) is y
    assert_same(y, [3, 4])


def test_python_numbers_are_weak_in_a_new_columns_type(place):
    x = np.array([-1, 2], np.float32)
    assert_same(one(place, transform(lambda it: it if it > 0 else 0), x), [0, 2], np.float32)
    assert_same(one(place, transform(lambda it: 1 if it > 0 else 0.5), x), [0.5, 1])
    assert_same(one(place, transform(lambda it: it > 0), x), [False, True])


def test_an_empty_input_costs_no_launch(place):
    with counting() as used:
        assert_same(
            one(place, transform(lambda it: it * 2), np.empty((0, 3), np.int16)),
            np.empty((0, 3), np.int16),
        )
    assert used.launches == 0


def test_for_each_ignores_the_result_unless_inplace(place):
    x = np.array([1, 2, 3])
    assert one(place, for_each(lambda it: it * 10), x) is x
    assert_same(x, [1, 2, 3])
    run(place, for_each(lambda it: it * 10, inplace=True), x)
    run(place, for_each_n(2, lambda it: it + 1, inplace=True), x)
    assert_same(x, [11, 21, 30])
    with pytest.raises(ValueError, match="n is 4, but there are 3 rows"):
        run(place, for_each_n(4, abs), x)


def test_a_histogram(scheduler):
    counts, x = np.zeros(3, np.int64), np.array([2, 2, 2, 0])
    run(scheduler, for_each(lambda v: atomic_add(counts, v, 1)), x)
    assert_same(counts, [1, 0, 3])
    assert_same(x, [2, 2, 2, 0])


@pytest.mark.parametrize(
    "dtype", ["int8", "uint16", "int32", "uint64", "float16", "float32", "float64"]
)
def test_atomics_under_contention(compiled, dtype):
    tally = np.array([[0, 0, 0], [99, 99, 99], [0, 0, 0]], dtype)
    tickets = np.zeros(300, dtype)

    def update(i):
        tickets[i] = atomic_add(tally, (0, i % 3), 1)
        atomic_min(tally, (1, i % 3), i % 90 + 5)
        atomic_max(tally[2], i % 3, i % 90)

    run(compiled, bulk(300, update))
    assert_same(tally, [[100, 100, 100], [5, 6, 7], [87, 88, 89]], dtype)
    assert_same(np.sort(tickets), np.repeat(range(100), 3), dtype)


@pytest.mark.parametrize("order", ["C", "F"])
def test_extents_count_in_either_order(scheduler, order):
    def number(linear, i, j, k, box):
        box[i, j, k] = linear

    box = one(
        scheduler, for_each_in_extents((2, 3, 4), number, order=order), np.zeros((2, 3, 4), int)
    )
    assert_same(box, np.arange(24).reshape((2, 3, 4), order=order))


def test_stop_iteration_is_an_error_like_any_other(place):
    def exhausted(x):
        raise StopIteration

    with pytest.raises(StopIteration):
        run(place, transform(exhausted), [1])


@pytest.mark.parametrize("view", [np.transpose, np.flipud, lambda it: it[:, 1:]])
def test_for_each_n_counts_in_c_order_whatever_the_layout(place, view):
    x = view(resident(place, np.zeros((3, 4), int)))
    run(place, for_each_n(5, lambda it: 1, inplace=True), x)
    assert_same(x.ravel(), [1] * 5 + [0] * (x.size - 5))


def test_for_each_n_stops_within_a_line_of_a_large_array(compiled):
    x, n = resident(compiled, np.zeros((2100, 2102), np.int8))[:, 1:-1], (1 << 22) + 5
    run(compiled, for_each_n(n, lambda it: 1, inplace=True), x)
    assert_same(x.ravel(), np.arange(x.size) < n, np.int8)
