"""Checking a loop's bounds once, before it starts, is as safe as checking every index."""

import random

import numpy as np
import pytest

from senders import bulk, continues_on, just
from senders.schedulers import explain

from .against_python import agrees, module_of


def product(i, a, b, out):
    for j in range(b.shape[1]):
        total = 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        out[i, j] = total


def triangle(i, a, b, out):
    for j in range(len(b)):
        row = b[j]
        for k in range(j, a.shape[1]):
            out[i, 0] += a[i, k] * row[k - j]


@pytest.mark.parametrize("fn", [product, triangle])
def test_the_inner_loop_has_a_copy_with_no_check(native, fn):
    work = just(np.ones((2, 3)), np.ones((3, 3)), np.ones((2, 3))) | continues_on(native)
    (kernel,) = explain(work | bulk(2, fn)).kernels
    proven, checked = kernel.source.split("span_is_inside", 1)[1].rsplit("else {", 1)
    assert ("fault.raise" in proven, "fault.raise" in checked) == (False, True)


@pytest.mark.parametrize("fn", [product, triangle])
@pytest.mark.parametrize("shapes", ["23 33 23", "24 33 23", "23 33 13", "23 32 23", "20 03 23"])
def test_any_shapes(compiled, fn, shapes):
    arrays = [np.random.default_rng(0).random(tuple(map(int, it))) for it in shapes.split()]
    agrees(compiled, fn, *arrays, rows=2)


def random_index(chance, depth=2):
    if not depth or chance.random() < 0.2:
        return chance.choice(["i", "j", "i", "j", "p", "q", "t", "1", "2"])
    left, right = (random_index(chance, depth - 1) for _ in "ab")
    forms = "({} + {})", "({} - {})", "({} * {})", "(-{})", "({} // 2)", "({} % n)"
    return chance.choice(forms).format(left, right)


@pytest.mark.parametrize("seed", range(8))
def test_random_indices_raise_or_wrap_as_in_python(compiled, tmp_path, seed):
    chance = random.Random(seed)
    text = f"""
def f(a, n, p, q):
    total, t = 0, p
    for i in range(p, n):
        for j in range({chance.choice(["q", "i", "n, q, -1", "0, n, 2"])}):
            total = total * 3 % 1001 + a[{random_index(chance)}]
            if j % 2:
                t = {chance.choice(["j", "i", "(t + 1) % 9"])}
                {chance.choice(["continue", "break", "pass"])}
            total += a[{random_index(chance)}]
    return np.int64(total)
"""
    fn = module_of("import numpy as np" + text, tmp_path).f
    for _ in range(150):
        a = np.arange(60)[20 : 20 + chance.randint(0, 25)]
        agrees(compiled, fn, a, chance.randint(1, 5), chance.randint(-2, 3), chance.randint(-2, 4))


def test_an_index_that_wraps_past_64_bits_is_not_taken_for_a_small_one(compiled):
    def stride(a, step):
        return sum(a[k * step] for k in range(len(a) + 1))

    agrees(compiled, stride, np.arange(4), 2**62)
