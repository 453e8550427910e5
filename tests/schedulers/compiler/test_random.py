import math
from statistics import NormalDist

import numpy as np
import pytest

from senders import random_bits, random_normal, random_uniform, then
from senders._random import _log, _philox, _sin
from senders.algorithms import transform

from ...support import assert_same, counting, one, run

# The known answers that Random123 publishes for philox4x32 with 10 rounds: a key, the two halves
# of a counter, and the four words.
KNOWN = [
    (0, 0, 0, (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    (2**64 - 1, 2**64 - 1, 2**64 - 1, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        0x299F31D0_A4093822,
        0x85A308D3_243F6A88,
        0x03707344_13198A2E,
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


def signed(number):
    return number - 2**64 * (number >= 2**63)


@pytest.mark.parametrize("spelling", [int, signed, np.uint64])
def test_the_published_answers(place, spelling):
    for *given, words in KNOWN:
        given = list(map(spelling, given))
        assert one(place, then(_philox), *given) == words
        bits = one(place, then(random_bits), *given)
        assert (type(bits), bits) == (np.uint64, words[0] | words[1] << 32)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("draw", [random_uniform, random_normal])
def test_every_scheduler_draws_the_same_numbers(compiled, draw, dtype):
    got = one(compiled, transform(lambda i: draw(7, i, 3, dtype=dtype)), np.arange(2000))
    assert_same(got, [draw(7, i, 3, dtype=dtype) for i in range(2000)], dtype)


@pytest.mark.parametrize(
    ("draw", "cdf"), [(random_uniform, lambda x: x), (random_normal, NormalDist().cdf)]
)
def test_the_distributions(compiled, draw, cdf):
    count = 200_000
    first, second = run(
        compiled, transform(lambda i: (draw(1, i), draw(1, i, draw=1))), np.arange(count)
    )
    shares = np.array([cdf(it) for it in np.sort(first)])
    assert np.abs(shares - np.arange(count) / count).max() < 1.63 / count**0.5  # Kolmogorov, 1%
    for other in (second, np.roll(first, 1)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 3 / count**0.5


def test_a_narrow_uniform_never_rounds_up_to_one(compiled):
    drawn = one(
        compiled, transform(lambda i: random_uniform(0, i, dtype=np.float16)), np.arange(50_000)
    )
    assert (drawn.min(), drawn.max()) == (0, 1 - 2**-11)


def test_the_series_are_as_good_as_the_library():
    for x in [*np.linspace(2**-53, 1, 1001), 1 - 2**-53]:
        assert _log(x) == pytest.approx(math.log(x), rel=1e-15, abs=0)
    for x in np.linspace(-math.pi / 2, math.pi / 2, 1001):
        assert _sin(x) == pytest.approx(math.sin(x), rel=1e-15, abs=0)


def test_another_seed_shares_the_kernel(compiled):
    def drawn(seed):
        return one(compiled, transform(lambda i: random_uniform(seed, i)), np.arange(3))

    first = drawn(1)
    with counting() as used:
        assert not np.isin(drawn(2), first).any()
    assert used.compiles == 0


@pytest.mark.parametrize(
    ("fn", "error", "cause"),
    [
        (lambda n: random_bits(n / 2, 0), TypeError, "integer"),
        (lambda n: random_bits(2**64, n), OverflowError, "64 bits"),
        (lambda n: random_normal(n, 0, dtype=np.int32), TypeError, "dtype"),
    ],
)
def test_bad_arguments(place, fn, error, cause):
    with pytest.raises(error, match=cause):
        run(place, then(fn), 1)


def test_a_type_of_torchs_draws_as_numpys(place, torch):
    got = one(place, transform(lambda k: random_uniform(7, k, dtype=torch.float32)), range(5))
    assert_same(got, [random_uniform(7, k, dtype=np.float32) for k in range(5)], np.float32)
