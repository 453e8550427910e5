"""A column with nulls is converted to float64. That must not change the value of any integer."""

import numpy as np
import pytest

from senders.algorithms import reduce, segmented_scan, transform

from ..support import assert_same, one, run

BIG = 2**60


@pytest.fixture(
    params=[
        ("pandas", lambda pd, items: pd.Series(items, dtype="Int64")),
        ("pandas", lambda pd, items: pd.array(items, dtype="UInt64")),
        ("pandas", lambda pd, items: pd.Index(items, dtype="Int64")),
        ("pandas", lambda pd, items: pd.Series(pd.array(items, "Int64")).astype("category")),
        ("polars", lambda pl, items: pl.Series(items)),
        ("pyarrow", lambda pa, items: pa.array(items)),
        ("pyarrow", lambda pa, items: pa.array(items).dictionary_encode()),
        ("pyarrow", lambda pa, items: pa.chunked_array([items[:2], items[2:]])),
    ],
    ids=lambda it: it[0],
)
def column(request):
    library, make = request.param
    module = pytest.importorskip(library)
    return lambda items: make(module, items)


def counts(place, keys):
    return one(place, segmented_scan(keys=keys), np.ones(5, int))


def test_integers_that_would_lose_digits_are_refused(place, column):
    keys = column([BIG + 1, BIG + 1, BIG + 2, BIG + 2, None])
    with pytest.raises(TypeError, match=r"lose digits.*fill"):
        counts(place, keys)
    with pytest.raises(TypeError, match="lose digits"):
        run(place, transform(abs), keys)


def test_integers_that_keep_their_digits_are_taken(place, column):
    assert_same(counts(place, column([1, 1, BIG, BIG, None])), [1, 2, 1, 2, 1])
    assert_same(counts(place, column([BIG + 1, BIG + 1, BIG + 2, BIG + 2, 0])), [1, 2, 1, 2, 1])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frames_floats_do_not_round_its_integers(place, library):
    frame = pytest.importorskip(library).DataFrame
    assert one(place, reduce(), frame({"a": [1, 2], "b": [0.5, 0.25]})) == 3.75
    with pytest.raises(TypeError, match="lose digits"):
        run(place, reduce(), frame({"a": [BIG + 1, 2], "b": [0.5, 0.25]}))


def test_an_array_of_the_users_may_have_any_attribute(place):
    class Matrix:
        columns = 2

        def __array__(self, dtype=None, copy=None):
            return np.ones((2, 2))

    assert one(place, reduce(), Matrix()) == 4
