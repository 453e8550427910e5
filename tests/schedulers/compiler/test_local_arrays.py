"""Arrays that are created inside a kernel. Aliases, copies and views behave as in Python."""

import random
import re

import numpy as np
import pytest

from senders import CompileError, atomic_add

from ...support import counting
from .against_python import agrees, module_of, refuses

M = np.random.default_rng(0).uniform(-2, 2, (5, 3))
SIDE = 2


@pytest.mark.parametrize(
    "fn",
    [
        lambda m: (*np.zeros(2), *np.ones((2, 1), np.int8)[1], *np.full(2, 7), np.empty(3).size),
        lambda m: (
            *np.array([1, 2.5]),
            np.array([[1, 2], [3, 4]]).T[0, 1],
            np.array(m[0, 0]).sum(),
        ),
        lambda m: (*np.array((m[0, 0], 2), dtype=np.float32), *np.array([m[0], m[1] * 2])[1]),
        lambda m: (*np.zeros_like(m[0]), *np.full_like(m[1], 3, int), *np.asarray([1, 2])),
        lambda m: (np.ones(m.shape).sum(), np.ones(2 * len(m) + 1).sum(), np.ones(SIDE * 2).size),
        lambda m: (np.zeros(0).sum(), np.ones((16, 16)).sum(), m[1:, ::2].copy().sum()),
        lambda m: np.zeros(-1).sum(),
        lambda m: np.zeros(3)[len(m)],
        lambda m: np.array([[1, 2], [3]]).sum(),
        lambda m: np.array([300], np.int8).sum(),
    ],
)
def test_making_one(compiled, fn):
    agrees(compiled, fn, M)


def forces(i, p, out):
    total = np.zeros(3)
    for j in range(len(p)):
        if j != i:
            d = p[j] - p[i]
            total += d / np.linalg.norm(d) ** 3
    out[i] = total


def rebound(i, p, out):
    total = np.zeros_like(p[i])
    for row in p:
        total = total + row * p[i]
    out[i] = total


def median(i, p, out):
    window = np.empty(len(p))
    for k in range(len(p)):
        at = k
        while at > 0 and window[at - 1] > p[k, i % 3]:
            at -= 1
        window[at + 1 : k + 1] = window[at:k]
        window[at] = p[k, i % 3]
    out[i, 0] = window[len(p) // 2]


def as_a_list(i, p, out):
    counts, sums = [0] * 2, 2 * [0.0]
    for x in p[i]:
        counts[int(x > 0)] += 1
        sums[int(x > 0)] += x
    out[i] = max(counts), sum(sums), len(sums)


def power_iteration(i, p, out):
    x = np.ones(3)
    while True:
        old = x
        x = p.T @ (p @ x)
        x /= np.linalg.norm(x)
        if np.abs(x - old).max() < 1e-3:
            break
    out[i] = x - old


def recurrence(i, p, out):
    a, b = p[i].copy(), np.ones(3)
    for _ in range(i):
        a, b = b, a[::-1] + b
    out[i] = a * b


def bouncing(i, p, out):
    position = p[i] * 1
    for _ in range(4):
        moved = position + 0.7
        position = moved
        position[0] = -position[0]
    out[i] = position


def starts_as_a_view(i, p, out):
    v = out[i]
    for k in range(i):
        if k % 2:
            v = v + p[k]
    v[0] = 99
    p[i, 0] += 0 * v[1]


def two_names(i, p, out):
    a = np.zeros(3)
    b = a
    tail = a[1:]
    b += p[i]
    tail *= 2
    c = a if i % 2 else np.ones(3)
    c[0] = 5
    out[i] = a + c


def buffers_swapped(i, p, out):
    now, following = p[i].copy(), np.zeros(3)
    for _ in range(i):
        following[:] = now[::-1] + 1
        now, following = following, now
    out[i] = now - following


def held_by_a_loop(i, p, out):
    x, total = p[i].copy(), 0.0
    for item in x:
        x[2] = 10
        total += item
        x = x * 2
    out[i] = total


def held_by_a_default(i, p, out):
    x = np.zeros(3)

    def first(given=x):
        return given[0]

    for _ in range(i):
        x[0] += 1
        x = x * 2
    out[i] = first()


def from_a_number(i, p, out):
    total = 0.0
    for j in range(i + 1):
        total += p[j]
    out[i] = total + sum(row * 2 for row in p) + np.full((2, 3), p[i])[1]


def normalized(v):
    size = np.linalg.norm(v)
    return v / size if size > 1 else v


def through_helpers(i, p, out):
    best, least = np.zeros(3), np.inf
    for row in p:
        d = normalized(row - p[i] + 0.5)
        if d[0] < least:
            best, least = d, d[0]
    best *= 2
    out[i] = best


@pytest.mark.parametrize(
    "fn",
    [
        forces,
        rebound,
        median,
        as_a_list,
        power_iteration,
        recurrence,
        bouncing,
        starts_as_a_view,
        two_names,
        buffers_swapped,
        through_helpers,
        held_by_a_loop,
        held_by_a_default,
        from_a_number,
    ],
)
def test_programs(compiled, fn):
    agrees(compiled, fn, M, np.zeros((5, 3)), rows=5)


def test_only_a_kept_arrays_extent_compiles_another_kernel(compiled):
    def compiles(shape):
        with counting() as used:
            agrees(compiled, rebound, np.ones(shape), np.ones(shape), rows=2)
        return used.launches and used.compiles

    compiles((4, 2)), compiles((4, 7))
    assert [compiles((900, 2)), compiles((3, 7))] == [0, 0]


def keeps_a_row(i, m):
    d = m[i] * 2
    m[i, 0] = d[0]


def ragged(i, m):
    d = m[0, :i] * 2
    m[i, 0] = d.sum()


def counts_floats(i, m):
    counts = [0] * 2
    counts[0] = m[i, 0]


def shared_between_rounds(i, m):
    a = b = np.zeros(3)
    for _ in range(i):
        a[0] = b[1] + 1
        a = b = a + 1


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (keeps_a_row, re.escape("at most 256 elements, and this one has the shape (300,)")),
        (lambda i, m: np.zeros((10**9, 10**9)), "at most 256"),
        (lambda i, m: [0.0] * 10**12, "at most 256"),
        (ragged, "constant, or comes from"),
        (lambda i, m: np.zeros(i), "constant, or comes from"),
        (counts_floats, "keep their type"),
        (lambda i, m: [0.0] * 2 * 2, "this list"),
        (lambda i, m: ([0.0] * 2).copy() * 2, "this list"),
        (lambda i, m: np.ones(300), "at most 256"),
        (lambda i, m: atomic_add(np.zeros(2), 0, 1), "threads share"),
        (shared_between_rounds, "two names"),
        (lambda i, m: m[i : i + 2, :2].ravel(), "needs a copy"),
    ],
)
def test_what_a_thread_cannot_hold_is_refused(compiled, fn, cause):
    refuses(compiled, fn, np.ones((3, 300)), rows=2, match=cause)


def test_a_then_cannot_send_one(compiled):
    refuses(compiled, lambda x: np.ones(3) * x, 2, match="cannot send an array that it makes")


STATEMENTS = [
    "{x} = {y}",
    "{x} = {y} + {z}[::-1]",
    "{x} = {y}.copy()",
    "{x} = {y}[::-1]",
    "{x}, {y} = {y}, {x} * 2",
    "{x} = np.full(3, n)",
    "{x} = m[n % 2]",
    "{x} += {y}",
    "{x}[n % 3] = {y}.sum() % 11",
    "{x}[1:] = {y}[:-1] - 1",
    "n += 1",
]


def random_block(chance, depth):
    for _ in range(chance.randint(2, 4)):
        if depth < 2 and chance.random() < 0.4:
            yield chance.choice(["for _ in range(2):", "for _ in range(n % 3):", "if n % 2:"])
            yield from ("    " + it for it in random_block(chance, depth + 1))
        else:
            yield chance.choice(STATEMENTS).format(
                **dict(zip("xyz", chance.sample("abc", 3), strict=True))
            )


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_are_right_or_refused(compiled, tmp_path, seed):
    lines = [
        "a, b, c = np.array([1, 2, 3]), m[0] * 2, np.zeros(3, int)",
        "for _ in range(3):",
        *("    " + it for it in random_block(random.Random(seed), 0)),
        "return (*a, *b, *c)",
    ]
    text = "import numpy as np\ndef f(m, n):\n" + "".join(f"    {it}\n" for it in lines)
    fn = module_of(text, tmp_path).f
    try:
        for n in range(3):
            agrees(compiled, fn, np.arange(6).reshape(2, 3), n)
    except CompileError as refusal:
        assert "two names" in str(refusal)


def test_a_slice_of_varying_length_that_a_loop_keeps_is_refused_with_its_cause(native):
    def keeps_a_slice(n):
        part = np.zeros(4)[:n]
        for k in range(n):
            part = np.full(4, 1.0 * k)[:n]
        return part.sum()

    refuses(native, keeps_a_slice, 3, match=r"(?s)part is a slice, of varying.*keep the whole")
