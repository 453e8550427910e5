"""Arithmetic, assignments and reductions on arrays, inside one thread."""

import math

import numpy as np
import pytest

from senders import then
from senders.algorithms import transform

from ...support import assert_same, counting, one
from .against_python import agrees, refuses

RANDOM = np.random.default_rng(0)
M, V = RANDOM.uniform(-2, 2, (4, 3)), RANDOM.uniform(-2, 2, 3)
LONG = RANDOM.uniform(-2, 2, (3, 700))


def reductions(a):
    return a.sum(), np.prod(a[:5]), a.min(), np.max(a), a.mean(), a.any(), np.all(a)


def positions(a):
    return a.argmin(), np.argmax(a)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.float16, np.float32, np.complex128])
def test_reductions_have_numpys_values_and_types(compiled, dtype):
    a = np.array([3, 0, 100, 100, 7, 0, 90]).astype(dtype)
    agrees(compiled, lambda a: (*reductions(a), *positions(a)), a)


@pytest.mark.parametrize("a", [[1, np.nan, 5, np.nan], [], [-0.0], LONG[0], LONG[1, ::-3]], ids=len)
def test_reductions_of_any_length(compiled, a):
    for fn in (reductions, positions, lambda a: (a.sum(), a.prod(), a.any(), a.all())):
        agrees(compiled, fn, np.array(a, float))


def test_a_long_float32_sum_stays_accurate(compiled):
    tenths = np.full(1_000_000, 0.1, np.float32)
    assert one(compiled, then(np.sum), tenths) == pytest.approx(tenths.sum(), rel=1e-6)


@pytest.mark.parametrize(
    "fn",
    [
        lambda m, v: (np.sum((m - v) ** 2), sum(m[0] * v), max(m[1] + 1), (m[0] > v).any()),
        lambda m, v: (m[0] @ v, np.dot(m[1], m[2]), m[3].dot(v), np.dot(2, v)[1]),
        lambda m, v: (*(m @ v), *(m[:, 0] @ m), (m.T @ m)[1, 2], (m @ (m.T @ m) @ v).sum()),
        lambda m, v: (*np.cross(m[0], v), *np.cross(m[0] - v, (0, 0, 1))),
        lambda m, v: tuple([np.linalg.norm(v, k) for k in (None, 1, 2, 3, 0, np.inf, -np.inf)]),
        lambda m, v: (np.linalg.norm(m), np.linalg.norm((3, 4)), np.linalg.norm(v * 1j + 1)),
        lambda m, v: (*m.sum(axis=0), *np.argmax(m, -1), np.linalg.norm(m - v, axis=1).argmin()),
        lambda m, v: (np.where(v > 0, v, m[0]).sum(), np.clip(m, 0, 1).mean(), np.sin(v).prod()),
        lambda m, v: ((m[:, None] - m[None, :]).max(), (v[:, None] * v).sum(), (v * 2).shape[0]),
        lambda m, v: (divmod(v, 0.5)[1].sum(), v.astype(np.int8).sum(), abs(-v).max(), len(v + 1)),
        lambda m, v: (m.reshape(2, -1)[1, 4], m[1:].ravel()[4], (m * 2).reshape((3, 4))[2, 0]),
        lambda m, v: (m[: int(v[0]) + 2, 0] * m[:, 1]).sum(),
        lambda m, v: (m[:, 0] + v).sum(),
        lambda m, v: m[:, 0] @ v,
        lambda m, v: m[len(v) - 2 :].reshape(2, 4).sum(),
        lambda m, v: m.sum(axis=2)[0],
    ],
)
def test_expressions(compiled, fn):
    agrees(compiled, fn, M, V)


def scale_rows(i, m, out):
    out[i] = m[i] / np.linalg.norm(m[i])


def update_in_place(i, m, out):
    out[i, 1:] += m[i, :-1] * 2
    out[i] *= out[i]
    m[i, ::2] = 7
    m[i, :2] = i, i + 1


def shift_left(i, m, out):
    m[i, :-1] = m[i, 1:] + 1


def broadcast_one(i, m, out):
    out[i] = m[i, :1]


def wrong_length(i, m, out):
    out[i] = m[i, 1:]


def loop_over_result(i, m, out):
    total = 0.0
    for x, y in zip(m[i] * 2, out[i] + 1, strict=True):
        total += x * y
    out[i, 0] = total


@pytest.mark.parametrize(
    "fn", [scale_rows, update_in_place, shift_left, broadcast_one, wrong_length, loop_over_result]
)
def test_rows_of_any_length_are_assigned(compiled, fn):
    agrees(compiled, fn, M, M + 1, rows=4)
    with counting() as used:
        agrees(compiled, fn, LONG, LONG + 1, rows=3)
    assert used.compiles == 0


def test_columns_of_one_matrix_do_not_overlap(compiled):
    def add_columns(i, a):
        a[i, :, 0] = a[i, :, 1] + a[i, :, 2]

    agrees(compiled, add_columns, RANDOM.random((2, 300, 3)), rows=2)


def test_an_assignment_never_reads_what_it_has_written(compiled):
    def shift_right(i, m):
        m[i, 1:] = m[i, :-1]

    def shift_a_copy(i, m):
        m[i, 1:] = m[i, :-1].copy()

    def rotate(i, m, out):
        out[i] = m @ out[i]

    def subtract_first(i, m):
        m -= m[0]

    agrees(compiled, shift_right, M, rows=4)
    agrees(compiled, rotate, M[:3], M, rows=4)
    agrees(compiled, subtract_first, M, rows=1)
    agrees(compiled, shift_a_copy, LONG[:, :200], rows=3)
    refuses(compiled, shift_right, LONG.copy(), rows=3, match="has yet to read")
    same = M.copy()
    refuses(compiled, scale_rows, same[:, ::-1], same, rows=4, match="has yet to read")


@pytest.mark.parametrize("row", [(300, 0), (1.5, math.nan), (2**53 + 1, 0.5), (1, 2, 3)], ids=str)
@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_a_tuples_items_are_converted_one_by_one(compiled, row, dtype):
    def assign(i, out):
        out[i] = row

    agrees(compiled, assign, np.zeros((1, 2), dtype), rows=1)


def test_a_reshape_whose_size_wraps_is_refused(compiled):
    agrees(compiled, lambda a, n: a.reshape(n, 4)[1, 0], np.arange(12.0)[:4], 2**62 + 1)


def test_ravel_is_no_view_of_an_array_with_gaps(compiled):
    def through_ravel(i, a):
        a[i::2].ravel()[0] = 9

    refuses(compiled, through_ravel, np.zeros(6), rows=1, match="needs a copy")


def test_a_write_between_arithmetic_and_its_use_is_refused(compiled):
    def clear(row):
        row[0] = 0
        return 1

    def late(i, m):
        m[i, 1] = ((m[i] * 2) * clear(m[i])).sum()

    def during(i, m):
        for x in m[i] * 2:
            m[i, -1] = x

    for fn in (late, during):
        refuses(compiled, fn, LONG.copy(), rows=1, match="written between")


def test_parts_of_a_complex_row_are_views(compiled):
    def conjugate(i, z):
        part = z[i].imag
        part *= -1
        z[i, 0] += (z[i] * 2).real.sum()

    agrees(compiled, conjugate, M + 1j * M[::-1], rows=4)


def test_a_transform_reads_rows_of_a_captured_array(compiled):
    nearest = transform(lambda i: np.argmin(((M - M[i] - 0.1) ** 2).sum(axis=1)))
    assert_same(one(compiled, nearest, np.arange(4)), np.arange(4))


def test_a_container_that_reduces_in_its_own_way_is_refused(compiled):
    pd = pytest.importorskip("pandas")
    for fn in (lambda s: s.sum(), lambda s: np.mean(s * 2)):
        refuses(compiled, fn, pd.Series([1, np.nan]), match="its own way")


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, n: sum(a[k] * k for k in range(n)),
        lambda a, n: sum((x * y for x in a for y in a[:n] if x > y), 0.5),
        lambda a, n: sum([k * k for k in range(n)]),
        lambda a, n: (max(abs(x) for x in a[:n]), min((k % 3, k) for k in range(n))),
        lambda a, n: max((k for k in range(n) if a[k] > 9), default=-1),
        lambda a, n: min((k for k in range(n)), key=lambda k: a[k]),
        lambda a, n: (any(a[k] > 0 for k in range(99)), all(a[k] > 0 for k in range(99))),
        lambda a, n: sum(sum(j * k for j in range(k)) for k in range(n)),
        lambda a, n: sum((1, 2.5, a[0])[k] for k in range(3)),
        lambda a, n: math.prod(k + 1 for k in range(n)),
    ],
)
def test_generators_of_any_length(compiled, fn):
    for n in (1, 5):
        agrees(compiled, fn, np.array([0.5, -1, 2, 4, -3]), n)


def test_an_empty_generator_has_no_extreme(compiled):
    agrees(compiled, lambda n: max(k for k in range(n)), 0)
