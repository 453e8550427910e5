"""The error for a common mistake suggests what was meant."""

import numpy as np
import pandas as pd
import pytest

import senders
from senders import bulk, just, let_value, sync_wait, then
from senders.algorithms import scan

from ..support import run


async def fetch(n):
    return n


def add(a, b):
    return a + b


def pair(n):
    return n, n


def forgetful(n):
    n + 1


@pytest.mark.parametrize(
    "data", [pd.Series([1]), pd.DataFrame([1]), pd.Index([1]), np.ones(2), np.float32(1)]
)
def test_data_on_the_left_of_a_pipe_is_shown_just(data):
    with pytest.raises(TypeError, match=r"just\(value\)"):
        data | then(abs)


@pytest.mark.parametrize(
    ("mistake", "error", "advice"),
    [
        (lambda: just(1) | sync_wait, TypeError, r"sync_wait\(sender\)"),
        (lambda: sync_wait(just(1) | let_value(fetch)), TypeError, r"from_async\(fetch"),
        (lambda: just(1).then(abs), AttributeError, r"sender \| then\(...\)"),
        (lambda: just(1).scan(), AttributeError, r"sender \| scan\(...\)"),
        (lambda: just(1).result(), AttributeError, r"sync_wait\(sender\)"),
        (lambda: senders.transform, AttributeError, "from senders.algorithms import transform"),
        (lambda: exec("from senders import transform"), ImportError, "from senders.algorithms"),
        (lambda: exec("from senders import submit"), ImportError, "from senders.schedulers"),
        (lambda: exec("from senders.algorithms import bulk"), ImportError, "from senders import"),
        (lambda: exec("from senders import nonsense"), ImportError, "cannot import name"),
        (lambda: sync_wait(just((1, 2)) | then(add)), TypeError, r"Values\(a, b\)"),
    ],
)
def test_a_slip_is_shown_the_right_spelling(mistake, error, advice):
    with pytest.raises(error, match=advice):
        mistake()


@pytest.mark.parametrize(
    ("steps", "advice"),
    [
        (then(pair) | then(add), r"Values\(a, b\)"),
        (then(pair) | bulk(1, lambda i, a, b: None), r"Values\(a, b\)"),
        (then(pair) | let_value(lambda a, b: just()), r"Values\(a, b\)"),
        (then(forgetful) | then(pair), "return"),
        (then(forgetful) | scan(), "return"),
    ],
)
def test_too_few_values_are_explained(place, steps, advice):
    with pytest.raises(Exception, match=advice):
        run(place, steps, 1)


def test_a_functions_own_wrong_call_gets_no_such_guess():
    with pytest.raises(TypeError, match=r"'b'$"):
        sync_wait(just((1, 2)) | then(lambda both: add(both)))
