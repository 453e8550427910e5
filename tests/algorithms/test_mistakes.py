"""The error for a mistaken call shows the right call."""

import operator
import re
import warnings

import numpy as np
import pytest

import senders
from senders import algorithms, just
from senders.algorithms import reduce, scan, segmented_reduce

from ..support import assert_same, one, run

NAMES = {
    **vars(senders),
    **vars(algorithms),
    "np": np,
    "operator": operator,
    "x": np.array([3, 1, 4, 1]),
    "y": np.array([1, 1, 2, 2]),
    "offsets": [0, 1, 4],
    "sender": just([3, 1, 4, 1]),
}


def advice_for(typed):
    with pytest.raises(TypeError) as caught:
        eval(typed, NAMES)
    return str(caught.value).partition("; write ")[2]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("scan(x)", [3, 4, 8, 9]),
        ("scan([3, 1, 4, 1], max, reverse=True)", [4, 4, 4, 1]),
        ("scan(operator.sub, seq)", [3, 2, -2, -3]),
        ("scan(np.cumprod)", [3, 3, 12, 12]),
        ("scan(np.maximum.accumulate)", [3, 3, 4, 4]),
        ("reduce(operator.add, x)", 9),
        ("reduce(operator.add, x, 10)", 19),
        ("reduce(sender, 10, operator.mul)", 120),
        ("reduce(np.sum)", 9),
        ("reduce(sum, x)", 9),
        ("reduce(x.max)", 4),
        ("reduce('min')", 1),
        ("reduce(len)", 4),
        ("reduce(np.square)", 27),
        ("reduce(np.argmax)", 2),
        ("reduce(np.argmin)", 1),
        ("segmented_scan(x, offsets)", [3, 1, 5, 6]),
        ("segmented_scan(sender, offsets)", [3, 1, 5, 6]),
        ("segmented_scan(max, 2)", [3, 3, 4, 4]),
        ("segmented_reduce(max, x, offsets=offsets)", [3, 4]),
        ("transform(np.negative, x)", [-3, -1, -4, -1]),
        ("transform(x, y, operator.mul)", [3, 1, 8, 2]),
        ("for_each(x, abs)", [3, 1, 4, 1]),
        ("for_each_n(abs, 2)", [3, 1, 4, 1]),
    ],
)
def test_the_call_that_is_shown_does_what_was_meant(typed, expected):
    shown = advice_for(typed)
    if not shown.startswith(("sync_wait(", "sender |", "just(")):
        shown = f"sender | {shown}"
    result = eval(shown if shown.startswith("sync_wait(") else f"sync_wait({shown})", NAMES)
    assert_same(result[-1], expected)


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("reduce(initial=0)", "reduce(init=...)"),
        ("segmented_scan(offset=offsets)", "segmented_scan(offsets=...)"),
        ("segmented_scan(max, arg(1))", "sender | segmented_scan(max, offsets=arg(1))"),
        ("segmented_reduce(np.sum, length=2)", "segmented_reduce(np.add, ...)"),
        ("for_each(abs, True)", "sender | for_each(abs, inplace=True)"),
        ("for_each_in_extents(print, (2, 3))", "sender | for_each_in_extents((2, 3), print)"),
        (
            "for_each_in_extents(2, 3, print)",
            "sender | for_each_in_extents((rows, columns), print)",
        ),
        ("transform()", "sender | transform(fn)"),
    ],
)
def test_the_shape_of_the_right_call_is_shown(typed, shown):
    assert advice_for(typed) == shown


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("for_each_n(2.5, abs)", "n must be an integer"),
        ("for_each_in_extents((2.5, 3), print)", "an extent must be an integer"),
        ("scan(max, policy='seq')", "policy must be"),
        ("reduce(then(abs), max)", "an adaptor needs a sender before it"),
    ],
)
def test_a_guess_does_not_hide_a_plainer_cause(typed, words):
    with pytest.raises(TypeError, match=words):
        eval(typed, NAMES)


def test_max_of_several_columns_warns_at_each_line_that_uses_it(place):
    values, index = np.array([1.0, 9.0, 2.0]), np.arange(3)
    spellings = re.escape("reduce(np.maximum)") + ".*" + re.escape("reduce(lambda a, b: max(a, b))")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(3):
            assert run(place, reduce(max), values, index) == (9, 2)
            assert run(place, reduce(max), values, index) == (9, 2)
    ours = [it for it in caught if it.category is RuntimeWarning]
    assert {(it.filename, it.lineno - ours[0].lineno) for it in ours} == {
        (__file__, 0),
        (__file__, 1),
    }
    assert all(re.search(spellings, str(it.message)) for it in ours)


def test_every_fold_warns_of_min_on_several_columns(place):
    for adaptor in (scan(min), segmented_reduce(min, length=1)):
        with pytest.warns(RuntimeWarning, match=r"\(np.minimum\)"):
            assert_same(run(place, adaptor, [2, 1], [5, 4]), [[2, 1], [5, 4]])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_plain_spellings_of_max_do_not_warn(place):
    values, index = np.array([1.0, 9.0, 2.0]), np.arange(3)
    assert run(place, reduce(np.maximum), values, index) == (9, 2)
    assert run(place, reduce(lambda a, b: max(a, b)), values, index) == (9, 1)
    assert one(place, reduce(max), values) == 9
