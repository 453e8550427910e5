import inspect
import math

import numpy as np
import pytest

from senders import CompileError, bulk, then, upon_error
from senders.algorithms import transform
from senders.schedulers import InlineScheduler

from ...support import assert_same, one, run

TOTAL = 0


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(k for k, line in enumerate(lines) if text in line)


def test_a_raise_arrives_with_its_line_and_index(compiled):
    def fussy(i, marks):
        if i == 3:
            raise ValueError("bad")

    def mark(i, marks):
        marks[i] = 1

    marks, out = np.zeros(8, int), np.full(8, 5)
    with pytest.raises(ValueError, match="bad") as caught:
        run(compiled, bulk(8, fussy) | bulk(8, mark) | transform(abs, out=out), marks)
    (note,) = caught.value.__notes__
    assert f'"{__file__}", line {line_of(fussy, "raise")}' in note
    assert "index 3" in note
    assert_same([marks, out], [[0] * 8, [5] * 8])
    assert_same(one(compiled, bulk(8, mark), marks), [1] * 8)


def test_an_index_out_of_range(compiled):
    def shift(i, a):
        a[i] = a[i + 1]

    with pytest.raises(IndexError, match="index 4 is out of bounds for axis 0 with size 4"):
        run(compiled, bulk(len, shift), np.zeros(4))
    assert one(compiled, then(lambda a: a[-1]), np.arange(4)) == 3


class Custom(Exception):
    def __init__(self, value, *, limit):
        super().__init__(f"{value} is over {limit}")


def over(x):
    raise Custom(x * 2, limit=np.float32(0.5)) from KeyError(x)


def sometimes_bound(x):
    if x:
        y = 1
    return y


def unpacks(a):
    x, y = a
    return x + y


def stores(a, x):
    a[0] = x


@pytest.mark.parametrize(
    ("fn", "values"),
    [
        (lambda x: 1 // x, (0,)),
        (lambda x: 1.5 % x, (0.0,)),
        (lambda x: math.sqrt(x), (-1,)),
        (lambda x: math.exp(x), (1e9,)),
        (lambda x: int(x), (math.nan,)),
        (lambda x: np.int8(1) + x, (300,)),
        (lambda x: 1 << x, (-1,)),
        (lambda x: x & 1, (1.5,)),
        (lambda x: (1, 2)[x], (2,)),
        (lambda x: sum(range(0, 5, x)), (0,)),
        (lambda a, k: a[k], (np.ones(2), -3)),
        (lambda x: x + undefined, (1,)),  # noqa: F821
        (over, (4,)),
        (sometimes_bound, (0,)),
        (unpacks, (np.ones(1),)),
        (stores, (np.ones(1, np.int8), 1000)),
        (stores, (np.ones(1, int), np.nan)),
        (stores, (np.broadcast_to(1, 3), 1)),
    ],
)
def test_errors_are_pythons_own(compiled, fn, values):
    expected, got = (
        one(it, then(fn) | upon_error(lambda error: error), *values)
        for it in (InlineScheduler(), compiled)
    )
    assert isinstance(expected, Exception)
    assert (type(got), got.args, repr(got.__cause__)) == (
        type(expected),
        expected.args,
        repr(expected.__cause__),
    )


def test_a_failed_assert_carries_its_message(compiled):
    def checked(x):
        assert x > 0, f"got {x}"

    with pytest.raises(AssertionError, match="got -2"):
        run(compiled, then(checked), -2)


def test_steps_before_a_refused_one_have_run(compiled):
    a = np.zeros(1)
    with pytest.raises(CompileError):
        run(compiled, then(lambda: stores(a, 1)) | then(lambda: {}))
    assert a[0] == 1


def uses_a_dict(x):
    return {"a": 1}["a"]  # here


def opens_a_file(x):
    return open("file")  # here


def assigns_a_global(x):
    global TOTAL  # here
    TOTAL = x


def assigns_an_attribute(x):
    Custom.count = x  # here


def recurs(x):
    return recurs(x - 1) if x else 0  # here


def allocates(x):
    return np.zeros(x)  # here


def catches(x):
    try:  # here
        return 1 / x
    except ZeroDivisionError:
        return 0.0


def changes_shape(x):
    y = (1, 2) if x else 3  # here
    return y


def appends(x, seen=[]):  # noqa: B006
    seen.append(x)  # here


def looks_up(x, table={1: 2}):  # noqa: B006
    return table[x]  # here


@pytest.mark.parametrize(
    "fn",
    [
        uses_a_dict,
        opens_a_file,
        assigns_a_global,
        assigns_an_attribute,
        recurs,
        allocates,
        catches,
        changes_shape,
        appends,
        looks_up,
    ],
)
def test_what_cannot_be_compiled_is_refused_at_its_line(compiled, fn):
    with pytest.raises(CompileError, match="Remedy: ") as caught:
        run(compiled, then(fn), 1)
    assert f'"{__file__}", line {line_of(fn, "# here")}' in str(caught.value)


def test_past_a_limit_comes_a_refusal(compiled):
    def doubled(fn):
        return lambda x: fn(fn(x))

    fn = abs
    for _ in range(30):
        fn = doubled(fn)
    with pytest.raises(CompileError, match="at most"):
        run(compiled, then(fn), 1)
    with pytest.raises(CompileError, match="limit is 8"):
        run(compiled, then(len), np.zeros((1,) * 9))
