"""When the compiler refuses code, its error guesses the intent and suggests a fix that works."""

import dataclasses
import functools
import math
import random

import numpy as np
import pytest

from senders import CompileError, Values, bulk, enqueue, repeat_until, then
from senders.algorithms import reduce, scan, transform

from ...support import assert_same, one, run


def pair(x):
    return x, x + 1


def forgets(x):
    x + 1


def add(a, b):
    return a + b


class Adder:
    def add(self, a):
        return a + 1


@pytest.mark.parametrize(
    ("steps", "hint"),
    [
        (then(pair) | then(add), "a tuple is one value"),
        (then(lambda x: [x, x]) | then(add), "a list is one value"),
        (then(pair) | bulk(2, lambda i, a, b: None), "a tuple is one value"),
        (repeat_until(lambda a, b: True, then(pair)), "a tuple is one value"),
        (then(forgets) | then(add), "may lack a return"),
        (then(forgets) | then(Adder().add), "may lack a return"),
        (then(forgets) | then(functools.partial(add, (1, 2))), "may lack a return"),
        (then(forgets) | then(abs), "may lack a return"),
    ],
)
def test_a_step_that_gets_too_few_values_says_why(compiled, steps, hint):
    with pytest.raises(TypeError, match=hint):
        run(compiled, steps, 1)


def test_a_call_inside_a_function_gets_no_hint_about_steps(compiled):
    with pytest.raises(TypeError, match="missing") as caught:
        run(compiled, then(lambda x: add(pair(x))), 1)
    assert "Values" not in str(caught.value)
    assert one(compiled, then(lambda x: Values(*pair(x))) | then(add), 1) == 3


A = np.array([3.0, 1.0, 2.0])
GENERATOR = np.random.default_rng(0)


@dataclasses.dataclass
class Box:
    x: float


@pytest.mark.parametrize(
    ("fn", "remedy"),
    [
        (lambda a: random.random(), "random_uniform(seed, index)"),
        (lambda a: random.randint(0, 3), "random_uniform(seed, index)"),
        (lambda a: np.random.rand(), "random_uniform(seed, index)"),
        (lambda a: GENERATOR.normal(), "random_uniform(seed, index)"),
        (lambda a: a.float(), "x.astype(np.float32)"),
        (lambda a: a.clamp(0, 1), "np.clip"),
        (lambda a: a.size(0), "a.shape"),
        (lambda a: np.sort(a), "enqueue(lambda a: np.sort(a))"),
        (lambda a: np.where(a > 0), "enqueue"),
        (lambda a: np.cumsum(a), "scan()"),
        (lambda a: np.ones(3), "make the array before"),
        (lambda a: math.sqrt(a), "NumPy's function"),
        (lambda a: a[a > 0], "np.where(mask"),
        (lambda a: a[0] in {1, 2}, "x in (1, 2)"),
        (lambda a: Box(a[0]), "NamedTuple"),
    ],
)
def test_a_refusal_guesses_the_intent_at_the_users_line(compiled, fn, remedy):
    with pytest.raises(CompileError) as caught:
        run(compiled, then(fn), A)
    problem, _, advice = str(caught.value).partition("Remedy: ")
    assert f'"{__file__}", line {fn.__code__.co_firstlineno}' in problem
    assert remedy in advice


def test_torchs_functions_are_answered_with_numpys(native, torch):
    for fn, remedy in [
        (lambda t: t.float(), r"astype\(np.float32"),
        (lambda t: torch.sum(t), "np.sum"),
        (lambda t: torch.nn.functional.relu(t), "np.maximum"),
    ]:
        with pytest.raises(CompileError, match=remedy):
            run(native, then(fn), torch.ones(2))
    floats = one(native, then(lambda t: t.astype(np.float32)), torch.arange(3))
    assert floats.dtype == torch.float32


def test_the_remedies_work(native):
    noise = GENERATOR.random(3)
    for step, values, expected in [
        (transform(lambda k: noise[k]), [np.array([2, 0])], noise[[2, 0]]),
        (enqueue(lambda a: np.sort(a)), [A], np.sort(A)),
        (reduce(np.maximum), [A], A.max()),
        (reduce(np.logical_or), [A > 2], True),
        (scan(np.multiply), [A], A.cumprod()),
        (then(lambda a: a * a) | reduce(), [A], A @ A),
        (transform(np.multiply) | reduce(), [A, A], A @ A),
        (then(lambda a: sum(a) / len(a)), [A], A.mean()),
        (transform(math.erf), [np.zeros(2)], np.zeros(2)),
    ]:
        assert_same(one(native, step, *values), expected)
