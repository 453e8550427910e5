"""Scans and reductions along an axis, with `ids=`, with `spread=`, and with named rows."""

from typing import NamedTuple

import numpy as np
import pytest

from senders import CompileError, continues_on, just
from senders.algorithms import (
    arg,
    astype,
    reduce,
    scan,
    segmented_reduce,
    segmented_scan,
    transform,
)
from senders.schedulers import explain
from tests.support import assert_same, counting, on_host, one, resident, run

X = np.arange(24).reshape(6, 4) % 7


def compose(p, q):
    return p[0] * q[0], p[1] * q[0] + q[1]


@pytest.mark.parametrize("axis", [0, 1, 2, -2])
def test_sums_match_numpy(place, axis):
    x = np.random.default_rng(0).integers(-9, 9, (70, 33, 130), np.int8)
    assert_same(one(place, scan(axis=axis), resident(place, x)), x.cumsum(axis))
    assert_same(one(place, reduce(axis=axis), resident(place, x)), x.sum(axis))


def test_a_reduction_of_the_only_axis_is_a_number(place):
    assert repr(one(place, reduce(axis=0), resident(place, X[0]))) == "np.int64(6)"


def test_long_float32_lines_stay_accurate_and_repeat_bit_for_bit(place):
    x = np.random.default_rng(0).random((300_000, 5), np.float32)
    first, second = (on_host(one(place, scan(axis=0), resident(place, x))) for _ in "ab")
    assert_same(first, second)
    np.testing.assert_allclose(first, x.cumsum(0, np.float64), 2e-6)
    totals = on_host(one(place, reduce(axis=0), resident(place, x)))
    np.testing.assert_allclose(totals, x.sum(0, np.float64), 2e-6)


def test_a_recurrence_in_bfloat16_is_one_kernel(place, native):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    g, x = (np.random.default_rng(0).random((2, 50, 6)) - 1).astype(bfloat16)
    expected = x.astype(np.float32)
    for t in set(range(50)) - {0, 20}:
        expected[t] += np.exp(g[t].astype(np.float32)) * expected[t - 1]
    steps = (
        astype(np.float32)
        | transform(lambda g, x: (np.exp(g), x))
        | segmented_scan(compose, offsets=[0, 20, 50], axis=0)
        | transform(lambda a, h: h)
        | astype(x.dtype)
    )
    got = one(place, steps, g, x)
    assert got.dtype == bfloat16
    np.testing.assert_allclose(got.astype(np.float32), expected, 2**-7)
    assert len(explain(just(g, x) | continues_on(native) | steps).kernels) == 1


def test_a_softmax_over_segments(place):
    x, ids = np.random.default_rng(0).random((7, 3), np.float32), np.array([0, 0, 2, 2, 2, 3, 5])
    steps = (
        transform(lambda x: (x, x))
        | segmented_reduce(np.logaddexp, ids=ids, count=7, axis=0, spread=True, columns=1)
        | transform(lambda z, x: np.exp(x - z))
    )
    expected = np.exp(x) / np.array([np.exp(x[ids == it]).sum(0) for it in ids])
    np.testing.assert_allclose(on_host(one(place, steps, resident(place, x))), expected, 1e-5)


def test_spread_with_no_axis_gives_every_element_the_one_total(place):
    total, same = run(place, reduce(spread=True, columns=1), resident(place, X).T, X.T)
    assert_same(total, np.full((4, 6), X.sum()))
    assert_same(same, X.T)


def test_spread_needs_no_identity_for_an_empty_segment(place):
    adaptor = segmented_reduce(lambda a, b: a + b, offsets=[1, 1, 3], spread=True)
    assert_same(one(place, adaptor, np.array([5, 6, 7, 8])), [5, 13, 13, 8])


def test_spread_may_write_over_its_input(place):
    x = resident(place, X.copy())
    run(place, segmented_reduce(length=4, axis=0, spread=True, out=x), x)
    assert_same(x, np.repeat([X[:4].sum(0), X[4:].sum(0)], [4, 2], 0))


def test_spread_refuses_segments_that_overlap(place):
    with pytest.raises(ValueError, match="a row can be in only one"):
        run(place, segmented_reduce(begins=[0, 1], ends=[2, 3], spread=True), X[0])


def test_the_other_columns_are_the_same_objects(place):
    x = resident(place, X)
    scanned, same, number = run(place, scan(axis=1, columns=1), x, x, 7)
    assert_same(scanned, X.cumsum(1))
    assert (same is x, number) == (True, 7)


def test_an_init_broadcasts_to_the_totals(place):
    per_line, per_segment = np.array([10, 20, 30, 40]), np.array([[100], [200]])
    assert_same(one(place, reduce(axis=0, init=per_line), X), X.sum(0) + per_line)
    totals = X.reshape(2, 3, 4).sum(1)
    for init in (per_line, per_segment):
        assert_same(one(place, segmented_reduce(length=3, axis=0, init=init), X), totals + init)


def test_new_lengths_share_a_kernel(compiled):
    def total(rows, lines):
        x, ids = np.ones((rows, lines), int), np.arange(rows) // 2
        adaptor = segmented_reduce(ids=resident(compiled, ids), count=rows, axis=0)
        expected = np.bincount(ids, minlength=rows)[:, None].repeat(lines, 1)
        assert_same(one(compiled, adaptor, resident(compiled, x)), expected)

    total(9, 5)
    with counting() as grown:
        total(12, 7)
    assert grown.compiles == 0


def test_an_operator_is_never_called_on_padding_or_across_an_edge(place):
    def joined(p, q):
        assert p[1] + 1 == q[0] and q[0] % 1000 % 37
        return p[0], q[1]

    rows = np.arange(999)[:, None] + 1000 * np.arange(70)
    for x, axis in ((rows, 0), (rows.T.copy(), 1)):
        first, last = run(place, segmented_scan(joined, length=37, axis=axis), x, x)
        assert_same(first, x - x % 1000 % 37)
        assert_same(last, x)


@pytest.mark.parametrize("axis", [0, 1])
def test_an_operators_error_is_sent(place, axis):
    def checked(a, b):
        if b < 0:
            raise ValueError("a negative row")
        return a + b

    x = np.ones((900, 200), int)
    x[555, 77] = -(10**6)
    with pytest.raises(ValueError, match="a negative row"):
        run(place, scan(checked, axis=axis), resident(place, x))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: scan(), r"1-D columns, not columns of shape \(6, 4\), unless axis="),
        (lambda: segmented_reduce(length=2), "unless axis="),
        (lambda: reduce(axis=2), r"axis 2 is out of range for columns of shape \(6, 4\)"),
        (lambda: scan(axis=-3), "axis -3 is out of range"),
        (lambda: scan(axis=0, columns=2), "columns=2 is out of range for 1 column"),
        (lambda: scan(axis=0, init=np.ones(6)), r"init has shape \(6,\).*broadcasts to \(4,\)"),
        (lambda: scan(axis=0, out=np.ones((4, 6))), r"out has shape \(4, 6\)"),
        (lambda: segmented_scan(tails=np.ones(4), axis=0), "tails has 4 item.*needs 6"),
        (lambda: segmented_scan(heads=np.ones((6, 2)), axis=0), r"heads has shape \(6, 2\)"),
        (lambda: segmented_reduce(keys=X, axis=0), "keys must be one-dimensional.*spread=True"),
        (lambda: segmented_scan(offsets=[0, 5], axis=1), r"offsets\[1\] is 5, out of range for 4"),
        (lambda: segmented_scan(offsets=[0, 4, 2, 6], axis=0), "offsets must not decrease"),
        (lambda: segmented_scan(ids=[0, 1], axis=0), "ids has 2 item.*needs 6"),
        (lambda: segmented_scan(ids=[0, 2, 1, 3], axis=1), r"ids\[2\] is 1, after 2"),
        (lambda: segmented_scan(ids=[-1, 0, 1, 3], axis=1), r"ids\[0\] is -1, which is negative"),
        (lambda: segmented_reduce(ids=[0, 2, 1, 3], count=4, axis=1), "ids must not decrease"),
        (lambda: segmented_reduce(ids=[0, 1, 2, 3], count=3, axis=1), r"ids\[3\] is 3.*count=3"),
        (lambda: segmented_reduce(ids=[0, 0, 0, 0], count=-1, axis=1), "count must not be negat"),
    ],
)
def test_bad_input_names_the_argument(place, make, words):
    with pytest.raises(ValueError, match=words):
        run(place, make(), resident(place, X))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: scan(axis=(0, 1)), "axis must be one integer"),
        (lambda: reduce(dim=0), r"write reduce\(axis=\.\.\.\)"),
        (lambda: reduce(columns=1), "columns= needs spread=True"),
        (lambda: segmented_reduce(length=2, columns=1), "columns= needs spread=True"),
        (lambda: segmented_reduce(ids=[0]), "ids= needs count="),
        (lambda: segmented_scan(keys=[0], count=1), "count= goes with ids="),
        (lambda: segmented_reduce(keys=[0], out=X), "out= cannot hold it"),
    ],
)
def test_options_that_do_not_go_together(make, words):
    with pytest.raises(TypeError, match=words):
        make()


def test_ids_and_their_count_may_be_sent(place):
    adaptor = segmented_reduce(max, ids=arg(1), count=arg(2), init=-1)
    ids = resident(place, np.uint8([1, 1, 3]))
    assert_same(one(place, adaptor, resident(place, [5, 9, 2]), ids, 5), [-1, 9, -1, 2, -1])


class Affine(NamedTuple):
    scale: float
    shift: float


def by_names(p, q):
    return Affine(p.scale * q.scale, p.shift * q.scale + q.shift)


def annotated(p: Affine, q):
    return by_names(p, q)


def annotated_as_text(p: "Affine", q):
    return by_names(p, q)


@pytest.mark.parametrize(
    "make",
    [
        lambda: scan(by_names, init=Affine(1, 0)),
        lambda: scan(annotated),
        lambda: scan(annotated_as_text),
    ],
)
def test_an_operator_gets_named_rows(place, make):
    _, shifts = run(place, make(), np.array([2, 3, 4]), np.array([1, 1, 1]))
    assert_same(shifts, [1, 4, 17])


def test_an_operator_may_return_its_named_row_or_a_plain_tuple(place):
    def larger(p, q):
        return p if p[0] >= q[0] else (q[0], q[1])

    assert run(place, reduce(larger, init=Affine(0, 0)), np.array([3, 9, 4]), range(3)) == (9, 1)


def test_ids_with_no_count_may_be_any_size(place):
    ids = np.uint64([1, 1, 2**63, 2**63])
    assert_same(one(place, segmented_scan(ids=ids), np.ones(4, int)), [1, 2, 1, 2])


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize <= 8, reason="it is float64 here")
@pytest.mark.parametrize("make", [astype, lambda it: scan(dtype=it)])
def test_a_type_that_kernels_lack_is_named(compiled, make):
    with pytest.raises(CompileError, match="kernels have no type float"):
        run(compiled, make(np.longdouble), X[0])


@pytest.mark.parametrize("mean", [3, 200, 10**5])
def test_a_large_reduction_across_lines(gpu, cp, mean):
    random, rows = np.random.default_rng(0), (1 << 20) + 11
    x = cp.random.default_rng(0).integers(0, 9, (rows, 130), np.int32)
    offsets = cp.asarray(np.sort(random.integers(5, rows, rows // mean)))
    running = cp.concatenate([cp.zeros((1, 130), int), x.cumsum(0)])
    got = one(gpu, segmented_reduce(offsets=offsets, axis=0, init=1), x)
    assert bool((got == cp.diff(running[offsets], axis=0) + 1).all())
    assert bool((one(gpu, reduce(axis=0), x) == running[-1]).all())


def test_a_named_init_may_take_sent_values(place):
    adaptor = reduce(by_names, init=Affine(1, arg(2)))
    assert run(place, adaptor, np.array([2, 3]), np.array([1, 1]), 10) == (6, 64)


@pytest.mark.parametrize("axis", [0, 1])
def test_more_elements_than_31_bits_count(gpu, cp, axis):
    shape = (1 << 16) + 1, (1 << 15) + 3
    scanned = one(gpu, scan(axis=axis, dtype=np.uint8), cp.ones(shape, np.uint8))
    positions = cp.arange(1, shape[axis] + 1).astype(np.uint8)
    assert bool((scanned == cp.expand_dims(positions, 1 - axis)).all())
    totals = one(gpu, reduce(axis=axis), scanned)
    assert bool((totals == positions.sum(dtype=np.uint64)).all())


@pytest.mark.parametrize("spelling", ["offsets", "keys"])
def test_narrow_columns_are_used_again_after_a_scan_across_lines(compiled, spelling):
    random = np.random.default_rng(0)
    x, y = (random.integers(-9, 9, (2, 1500, 70), it) for it in (np.int8, np.int16))
    offsets = np.unique([0, 1500, *random.integers(0, 500, 50)])
    ids = np.searchsorted(offsets, np.arange(1500), "right") - 1
    segments, init = {spelling: offsets if spelling == "offsets" else ids}, np.arange(70)
    steps = (
        transform(lambda x, y: (x + y, x, y))
        | segmented_scan(**segments, axis=1, reverse=True, exclusive=True, init=init, columns=1)
        | transform(lambda total, x, y: total * x + y)
    )
    parts = np.split(x + y, offsets[1:-1], 1)
    later = np.concatenate([it[:, ::-1].cumsum(1)[:, ::-1] - it for it in parts], 1)
    assert_same(one(compiled, steps, x, y), (later + init) * x + y)
