"""A Python number does not promote bfloat16 to a wider type. The reference casts each by hand."""

import numpy as np
import pytest

from senders import then
from senders.algorithms import transform

from ...support import run

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
VALUES = np.array([-3, 0.3, 1.7, 200], bfloat16)


def computed(v, number):
    return (
        v * number(0.1),
        number(1.0) - v,
        v / number(3),
        np.maximum(v, number(0.7)),
        np.where(v > number(0.3), v, number(0.1)) + number(0),
    )


@pytest.mark.parametrize("adaptor", [transform, then])
def test_arithmetic_with_python_numbers_stays_bfloat16(compiled, adaptor):
    columns = run(compiled, adaptor(lambda v: computed(v, lambda it: it)), VALUES)
    columns = columns[0] if adaptor is then else columns
    for got, expected in zip(columns, computed(VALUES, bfloat16), strict=True):
        assert (got.dtype, got.tolist()) == (bfloat16, expected.tolist())


def test_a_join_with_a_python_float_stays_bfloat16(compiled):
    (got,) = run(compiled, transform(lambda v: max(v, 0.5)), VALUES)
    assert (got.dtype, got.tolist()) == (bfloat16, np.maximum(VALUES, bfloat16(0.5)).tolist())
