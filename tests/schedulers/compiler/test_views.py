"""`.real`, `.imag` and `.conj()` share an array's memory where NumPy's do."""

import numpy as np
import pytest

from senders import CompileError, then

from ...support import assert_same, one, run
from .against_python import agrees


def arrays():
    return np.array([[1 + 2j, 3 - 4j, 5j]], np.complex64), np.array([[1.0, 2.0, 3.0]])


def through_a_name(z, x):
    r = z.real
    r *= 2
    return z + r


def through_the_attribute(z, x):
    z.imag += x
    return z.imag * 1


def through_a_function(z, x):
    parts = np.real(z), np.imag(z)
    for part in parts:
        part -= 1
    return z * 1


def read_after_a_write(z, x):
    r = z.imag
    before = r + 0
    for _ in range(2):
        z *= 2
    return r - before


def of_a_real_array(z, x):
    same, again = x.real, x.conj()
    same += 1
    again *= 2
    return same + 0


def copies(z, x):
    other = z.conj()
    other *= 2
    z[:] = z.imag + other.real
    return other


def only_reads_a_chosen_part(z, x, first=True):
    total = (z.real if first else z.imag) * x
    total += 1
    return total


def only_reads_a_computed_array(z, x):
    w = z * 2
    r = w.real
    total = r + w.imag
    total += x
    r *= 2
    return total + r


@pytest.mark.parametrize(
    "fn",
    [
        through_a_name,
        through_the_attribute,
        through_a_function,
        read_after_a_write,
        of_a_real_array,
        copies,
        only_reads_a_chosen_part,
        only_reads_a_computed_array,
    ],
)
def test_updates_reach_what_they_reach_in_numpy(compiled, fn):
    given, expected = arrays(), arrays()
    assert_same(one(compiled, then(fn), *given), fn(*expected))
    for got, wanted in zip(given, expected, strict=True):
        assert_same(got, wanted)


def part_of_a_computed_array(z, x):
    w = z * 2
    r = w.real
    r *= 2
    return w


def whole_of_a_computed_array(z, x):
    w = z * 2
    r = w.real
    w *= 2
    return r


def part_that_a_path_chooses(z, x, first=True):
    r = z.real if first else z.imag
    r *= 2


@pytest.mark.parametrize("fn", [part_of_a_computed_array, whole_of_a_computed_array])
def test_an_update_that_would_be_lost_is_refused(compiled, fn):
    with pytest.raises(CompileError, match="Remedy: write a = a"):
        run(compiled, then(fn), *arrays())


def test_a_part_that_a_path_chooses_is_a_view(compiled):
    agrees(compiled, part_that_a_path_chooses, *arrays())
