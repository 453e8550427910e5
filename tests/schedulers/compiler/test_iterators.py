"""An iterator gives its items once."""

import numpy as np
import pytest

from senders import CompileError, then

from ...support import one, run

A = np.arange(1, 5)


def products(pairs):
    total = 0
    for a, b in pairs:
        total += a * b
    return total


def generator(x):
    g = (x * k for k in (1, 2))
    return sum(g) + sum(g)


def second_name(x):
    pairs = zip(A, A, strict=True)
    same = pairs
    return products(pairs) + products(same)


def in_a_loop(x):
    backwards, total = reversed(A), 0
    for _ in range(x):
        total += sum(backwards)
    return total


def as_an_argument(x):
    return (lambda it: products(it) + products(it))(enumerate(A))


def zipped_with_itself(x):
    g = (x + k for k in range(4))
    return products(zip(g, g, strict=True))


def unpacked_first(x):
    held = (x * k for k in (1, 2)), 0
    a, b = held[0]
    return a + b + max(held[0], default=0)


def after_a_join(x):
    pairs = enumerate(A)
    if x:
        pairs = enumerate(A, 1)
    return products(pairs) + products(pairs)


@pytest.mark.parametrize(
    "fn",
    [
        generator,
        second_name,
        in_a_loop,
        as_an_argument,
        zipped_with_itself,
        unpacked_first,
        after_a_join,
    ],
)
def test_a_second_loop_over_an_iterator_is_refused(compiled, fn):
    with pytest.raises(CompileError, match=r"looped over before.*\nRemedy: "):
        run(compiled, then(fn), 5)


def once_on_each_path(x):
    g = (x * k for k in (1, 2))
    return sum(g) if x > 2 else max(g)


def made_anew(x):
    total, pairs = 0, enumerate(A)
    for k in range(x):
        total += products(pairs)
        pairs = enumerate(A, k)
    return total + products(pairs)


def renamed(x):
    g = (x * k for k in (1, 2))
    first = g
    g = (x * k for k in (3, 4))
    return sum(first) - sum(g)


def kept_in_a_list(x):
    items, steps = [x * k for k in (1, 2)], range(x)
    return sum(items) + sum(items) + sum(steps) + sum(steps)


def test_one_loop_over_each_iterator_is_as_in_python(compiled):
    for fn in (once_on_each_path, made_anew, renamed, kept_in_a_list):
        assert [one(compiled, then(fn), x) for x in (1, 5)] == [fn(1), fn(5)]
    assert one(compiled, then(in_a_loop), 1) == in_a_loop(1)
