import math
import operator

import numpy as np
import pytest

from senders import bulk, continues_on, just, seq, sync_wait
from senders.algorithms import arg, scan, segmented_scan, transform
from senders.schedulers import default_scheduler

from ..support import assert_same, flattened, on_host, one, ranges_of, resident, run, serial_scan


def compose(p, q):
    return p[0] * q[0], p[1] * q[0] + q[1]


def discounted_returns(episodes, gamma):
    return (
        transform(lambda r: (np.float32(gamma), r))
        | segmented_scan(compose, offsets=episodes, reverse=True)
        | transform(lambda a, b: b)
    )


def test_discounted_returns_on_every_scheduler(scheduler):
    rewards = np.array([1, 1, 1, 2, 4], np.float32)
    returns = one(scheduler, discounted_returns([0, 3, 5], 0.5), rewards)
    assert type(returns) is np.ndarray
    assert_same(returns, [1.75, 1.5, 1, 4, 4], np.float32)


def test_discounted_returns_stay_in_the_library_of_the_rewards():
    rewards = resident(default_scheduler(), np.array([1, 1, 1, 2, 4], np.float32))
    pipeline = (
        just(rewards) | continues_on(default_scheduler()) | discounted_returns([0, 3, 5], 0.5)
    )
    (returns,) = sync_wait(pipeline)
    assert type(returns) is type(rewards)
    assert_same(returns, [1.75, 1.5, 1, 4, 4], np.float32)


@pytest.mark.parametrize(
    ("segments", "expected"),
    [([[], [3, 1], [], [], [4, 1, 5], []], [3, 4, 4, 5, 10]), ([], []), ([[], []], [])],
)
def test_empty_segments_and_empty_inputs(place, segments, expected):
    x, offsets = flattened(segments, np.int64)
    assert_same(one(place, segmented_scan(offsets=offsets), x), expected, np.int64)


def test_with_no_segments_every_row_equals_the_input(place):
    assert_same(one(place, segmented_scan(offsets=[]), np.array([3, 1])), [3, 1])


def last_nonzero(left, right):
    return right if right != 0 else left


def test_operands_keep_their_order(place):
    x, offsets = flattened([[5, 0, 7, 0], [0, 2, 0]])
    assert_same(one(place, segmented_scan(last_nonzero, offsets=offsets), x), [5, 5, 7, 7, 0, 2, 2])


def test_operands_keep_their_order_across_many_tiles(compiled):
    random = np.random.default_rng(2)
    x = random.integers(1, 99, 700_000) * (random.random(700_000) < 2e-5)
    offsets = np.array([0, 9, 300_001, 700_000])
    expected = serial_scan(last_nonzero, x.tolist(), ranges_of(offsets))
    assert_same(one(compiled, segmented_scan(last_nonzero, offsets=offsets), x), expected)


def add_positives(left, right):
    if left <= 0 or right <= 0:
        raise ValueError("not positive")
    return left + right


@pytest.mark.parametrize("rows", [1, 33, 1025, 100_003])
@pytest.mark.parametrize("init", [None, 1])
def test_the_operator_never_sees_padding(place, rows, init):
    result = one(
        place, segmented_scan(add_positives, offsets=[0, rows], init=init), np.ones(rows, int)
    )
    assert_same(result, np.arange(1, rows + 1) + (init or 0))


def test_the_operator_never_crosses_a_segments_edge(compiled):
    def same_segment(left, right):
        assert left == right
        return left

    lengths = np.random.default_rng(3).choice([1, 5, 32, 33, 4096, 8192, 70_000], 60)
    labels = np.repeat(np.arange(1, 61), lengths)
    for reverse in (False, True):
        scanned = segmented_scan(same_segment, offsets=np.cumsum([0, *lengths]), reverse=reverse)
        assert_same(one(compiled, scanned, labels), labels)


def test_init_is_used_once_in_each_segment(place):
    assert_same(
        one(place, segmented_scan(offsets=[0, 5000], init=10), np.ones(5000, int)), range(11, 5011)
    )
    exclusive = segmented_scan(offsets=[0, 2, 3], init=10, exclusive=True)
    assert_same(one(place, exclusive, [1, 2, 3]), [10, 11, 10])


def test_nothing_leaks_from_one_segment_to_the_next(place):
    assert_same(
        one(place, segmented_scan(offsets=[0, 3, 5]), [1, np.nan, 1, 2, 3]),
        [1, np.nan, np.nan, 2, 5],
    )
    huge = np.array([1e30, 1, 1], np.float32)
    assert_same(one(place, segmented_scan(offsets=[0, 1, 3]), huge), [1e30, 1, 2], np.float32)


def test_out_may_be_strided_or_of_another_type(place):
    slots = np.zeros(6, int)
    view = slots[::2]
    assert one(place, segmented_scan(offsets=[0, 3], out=view), [1, 2, 3]) is view
    assert_same(slots, [1, 0, 3, 0, 6, 0])
    wide = np.zeros(3)
    run(place, segmented_scan(offsets=[0, 3], out=wide), np.array([1, 2, 3], np.int32))
    assert_same(wide, [1.0, 3.0, 6.0])


def test_floats_repeat_bit_for_bit(compiled):
    x = np.random.default_rng(7).standard_normal(10**7, np.float32)
    offsets = [0, 1_000_003, 9_000_000, 10**7]
    given = resident(compiled, x)
    first, *rest = (one(compiled, segmented_scan(offsets=offsets), given) for _ in range(20))
    assert all(bool((result == first).all()) for result in rest)
    exact = np.concatenate([np.cumsum(x[a:b], dtype=np.float64) for a, b in ranges_of(offsets)])
    np.testing.assert_allclose(on_host(first), exact, atol=0.05)


def test_indices_past_32_bits(gpu, cp):
    x = cp.zeros(2**32 + 5, np.int8)
    x[0] = x[-1] = 1
    result = one(gpu, segmented_scan(offsets=[0, len(x)], dtype=np.int8), x)
    assert [int(result[k]) for k in (0, 2**31, 2**32 + 3, -1)] == [1, 1, 1, 2]
    run(gpu, transform(lambda it: it + it, out=x), x)
    assert int(x[-1]) == 2


def test_an_exclusive_scan_starts_from_a_known_identity(place):
    x, offsets = flattened([[0.5, 0.5, 0.2], [], [0.1]])
    product = segmented_scan(operator.mul, offsets=offsets, exclusive=True)
    assert_same(one(place, product, x), [1, 0.5, 0.25, 1])
    with pytest.raises(ValueError, match="needs init="):
        run(place, segmented_scan(last_nonzero, offsets=offsets, exclusive=True), x)


def bicyclic(p, q):
    matched = min(p[1], q[0])
    return p[0] + q[0] - matched, p[1] + q[1] - matched


def test_a_monoid_of_pairs_is_exact(compiled):
    a, b = np.random.default_rng(10).integers(0, 100, (2, 1_234_567), np.uint32)
    offsets = [0, 17, 400_000, 400_001, 1_234_567]
    expected = serial_scan(
        bicyclic, list(zip(a.tolist(), b.tolist(), strict=True)), ranges_of(offsets)
    )
    assert_same(
        np.stack(run(compiled, segmented_scan(bicyclic, offsets=offsets), a, b), 1),
        expected,
        np.uint32,
    )


def matrix_product(p, q):
    return tuple(
        sum(p[4 * i + k] * q[4 * k + j] for k in range(4)) for i in range(4) for j in range(4)
    )


def test_chains_of_matrices(compiled):
    random = np.random.default_rng(11)
    offsets = np.cumsum([0, *random.integers(10, 1001, 200)])
    matrices = np.linalg.qr(random.standard_normal((offsets[-1], 4, 4)))[0]
    columns = run(
        compiled, segmented_scan(matrix_product, offsets=offsets), *matrices.reshape(-1, 16).T
    )
    expected = serial_scan(np.matmul, list(matrices), ranges_of(offsets))
    np.testing.assert_allclose(np.stack(columns, 1).reshape(-1, 4, 4), expected, atol=1e-11)


def test_the_widest_rows(compiled):
    columns = [np.arange(3000) * (1 + k * 1j) for k in range(32)]
    for column, result in zip(columns, run(compiled, scan(), *columns), strict=True):
        assert_same(result, np.cumsum(column))


@pytest.mark.parametrize("rows", [7, 700])
def test_overlapping_inputs_are_placed_by_out_offsets(place, rows):
    x = np.random.default_rng(12).random(rows)
    matrix, expected = np.full((2, rows, rows), -1.0)
    k = np.arange(rows)
    suffixes = segmented_scan(
        max, begins=k, ends=np.full(rows, rows), out_offsets=k * (rows + 1), out=matrix.reshape(-1)
    )
    run(place, suffixes, x)
    for i in range(rows):
        expected[i, i:] = np.maximum.accumulate(x[i:])
    assert_same(matrix, expected)


def test_millions_of_empty_segments(place):
    offsets = np.r_[0, np.full(10**7, 3), 5].astype(np.int32)
    assert_same(one(place, segmented_scan(offsets=offsets), [1, 2, 3, 4, 5]), [1, 3, 6, 4, 9])


def test_a_failure_in_an_early_tile_leaves_no_tile_waiting(compiled):
    rows = 1000 * 8192
    x = np.ones(rows, np.int32)
    x[2 * 8192 + 5] = -(10**6)
    with pytest.raises(ValueError, match="not positive"):
        run(compiled, scan(add_positives), x)
    with pytest.raises(ValueError, match="math domain|nonnegative"):
        run(compiled, transform(math.sqrt) | scan(), x)

    offsets = np.arange(0, rows + 1, 1024)
    offsets[20] = 10**12
    x = resident(compiled, np.ones(rows, np.int32))
    with pytest.raises(ValueError, match=r"offsets\[20\] is 1000000000000"):
        run(compiled, segmented_scan(offsets=resident(compiled, offsets)), x)
    assert int(one(compiled, scan(add_positives), x)[-1]) == rows


def test_max_means_np_maximum(place):
    assert_same(one(place, scan(max), [1, np.nan, 2]), [1, np.nan, np.nan])


def test_rows_in_no_segment(place):
    x, out = np.arange(1, 7), np.full(6, -1)
    assert_same(one(place, segmented_scan(offsets=[1, 3, 5]), x), [1, 2, 5, 4, 9, 6])
    assert_same(one(place, segmented_scan(offsets=[1, 3, 5], out=out), x), [-1, 2, 5, 4, 9, -1])


def test_out_may_be_the_input(place):
    x = np.ones(50_000, int)
    run(place, segmented_scan(offsets=[0, 50_000], reverse=True, out=x), x)
    assert_same(x, range(50_000, 0, -1))


def test_arguments_may_come_from_the_predecessor(place):
    out = np.zeros(3, int)
    run(
        place,
        segmented_scan(offsets=arg(0), init=arg(2), out=arg(3)),
        [0, 2, 3],
        [1, 2, 3],
        10,
        out,
    )
    assert_same(out, [11, 13, 13])


def test_a_sequential_scan_takes_any_left_fold(place):
    x, offsets = np.random.default_rng(0).random(40_000), [0, 3, 3, 39_000, 40_000]

    def smooth(mean, value):
        return 0.9 * mean + 0.1 * value

    expected = serial_scan(smooth, x.tolist(), ranges_of(offsets))
    assert_same(one(place, segmented_scan(smooth, offsets=offsets, policy=seq), x), expected)


def mean_of(left, right):
    return (left + right) / 2


@pytest.mark.parametrize(
    ("options", "given", "expected"),
    [
        ({}, np.array([True, True]), np.array([1, 2])),
        ({}, np.array([200, 200], np.uint8), np.array([200, 400], np.uint64)),
        ({"dtype": np.uint8}, np.array([200, 200], np.uint8), np.array([200, 144], np.uint8)),
        ({"op": max}, np.array([2, 1], np.int8), np.array([2, 2], np.int8)),
        ({"init": 0.5}, np.array([1, 2]), np.array([1.5, 3.5])),
        ({"init": 0.5}, np.array([1, 2], np.float32), np.array([1.5, 3.5], np.float32)),
        ({"op": mean_of, "policy": seq}, np.array([1, 2]), np.array([1.0, 1.5])),
        ({}, np.array([2048, 1, 1], np.float16), np.array([2048, 2048, 2050], np.float16)),
    ],
)
def test_the_accumulators_type(place, options, given, expected):
    assert_same(one(place, scan(**options), given), expected)


def test_bfloat16_gathers_in_float32(place):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    result = one(place, scan(), np.ones(1000, bfloat16))
    assert result.dtype == bfloat16
    assert_same(result.astype(float), np.arange(1, 1001).astype(bfloat16).astype(float))


@pytest.mark.parametrize("columns", [3, 5, 9, 15, 16, 17, 32])
def test_rows_of_every_width_fit_a_tile(compiled, columns):
    x = np.arange(5000, dtype=np.int32)
    for result in run(compiled, scan(np.maximum), *[x] * columns):
        assert_same(result, x)


def test_offsets_may_be_written_by_an_earlier_kernel(place):
    offsets, out = np.array([0, 4, 8]), np.full(8, -7)

    def shorten(i, x):
        offsets[2] = 6

    run(place, bulk(1, shorten) | segmented_scan(offsets=offsets, out=out), np.ones(8, int))
    assert_same(out, [1, 2, 3, 4, 1, 2, -7, -7])
