"""A refusal guesses what was meant, and its remedy works."""

import functools

import pytest

from senders import Values, bulk, repeat_until, then

from ...support import one, run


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
