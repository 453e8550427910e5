import operator
import re

import numpy as np
import pytest

from senders.testing import check_associative

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((2, 5000))
ONES, DIGITS = np.ones(5000), RANDOM.integers(-9, 10, 5000)


def compose(p, q):
    return p[0] * q[0], p[1] * q[0] + q[1]


def merge_moments(p, q):
    count, gap = p[0] + q[0], q[1] - p[1]
    return count, p[1] + gap * q[0] / count, p[2] + q[2] + gap * gap * p[0] * q[0] / count


def sum_by_key(p, q):
    return q[0], q[1] + (p[1] if p[0] == q[0] else 0)


def mean_of(a, b):
    return (a + b) / 2


@pytest.mark.parametrize(
    ("op", "columns", "spoiled"),
    [
        (operator.add, [np.float32(X * 10.0**DIGITS)], operator.sub),
        (operator.add, [np.float16(X), X + 1j * Y], operator.sub),
        (operator.mul, [np.float32(X * 1e3**DIGITS)], operator.truediv),
        (np.logaddexp, [X], np.arctan2),
        (max, [np.r_[X, np.nan, Y]], lambda a, b: max(a, b)),
        (compose, np.float32([X, Y]), lambda p, q: (p[0] * q[0], p[1] * p[0] + q[1])),
        (merge_moments, np.float32([ONES, 1e3 + X, 0 * X]), lambda p, q: tuple(map(mean_of, p, q))),
        (lambda a, b: a + b, [np.float32(1000 + X / 10)], mean_of),
        (lambda a, b: min(a + b, 20), [abs(DIGITS)], lambda a, b: a + b if a < 20 else a),
        (operator.xor, [[5, 3]], operator.sub),
    ],
)
def test_rounding_passes_and_a_like_operator_that_is_wrong_fails(op, columns, spoiled):
    check_associative(op, *columns)
    with pytest.raises(AssertionError, match="is not associative"):
        check_associative(spoiled, *columns)


def test_rows_keep_their_order():
    check_associative(sum_by_key, np.sort(DIGITS), X)
    with pytest.raises(AssertionError):
        check_associative(sum_by_key, DIGITS, X)


def test_the_rows_that_are_shown_are_a_counterexample_and_always_the_same():
    messages = set()
    for _ in range(2):
        with pytest.raises(AssertionError) as caught:
            check_associative(operator.sub, DIGITS)
        messages.add(str(caught.value))
    (message,) = messages
    values, rows = np.array(re.findall(r"= (\S+)  \(row (\d+)\)", message), int).T
    a, b, c = DIGITS[rows]
    assert values.tolist() == [a, b, c]
    assert message.endswith(f"is {(a - b) - c}, but op(a, op(b, c)) is {a - (b - c)}")


def test_the_operator_gets_what_a_scan_gives_it():
    seen = set()

    def note(left, right):
        seen.add((type(left), *map(type, right)))
        return left

    check_associative(note, np.float16(X), range(5000))
    assert seen == {(tuple, np.float32, np.int64)}


def test_there_must_be_rows():
    with pytest.raises(TypeError, match=r"check_associative\(op, x\)"):
        check_associative(max)
    with pytest.raises(ValueError, match="empty"):
        check_associative(max, [])


def test_device_arrays_are_copied(to_device):
    with pytest.raises(AssertionError, match="is not associative"):
        check_associative(operator.sub, to_device(X))
