"""Random numbers as pure functions of a seed, an index and a draw.

These are written in the kernel language, so one definition serves every scheduler. They use only
arithmetic that is exactly rounded: a library's `log` or `cos` would differ between a CPU and a GPU.
"""

import math
import operator
from typing import Any, SupportsIndex

import numpy as np

from ._arrays import as_dtype


def _words(number: Any) -> tuple[int, int]:
    """The low and the high 32 bits."""
    operator.index(number)  # This rejects a float, which `int` would silently truncate.
    whole = int(number)
    if not -(2**63) <= whole < 2**64:
        raise OverflowError("a seed, an index or a draw must fit in 64 bits")
    return whole & 0xFFFFFFFF, (whole >> 32) & 0xFFFFFFFF


def _philox(seed: Any, index: Any, draw: Any) -> tuple[int, int, int, int]:
    """Philox4x32-10 (Salmon and others, 2011). The key is `seed`; the counter is the other two."""
    key0, key1 = _words(seed)
    a, b = _words(index)
    c, d = _words(draw)
    for _ in range(10):
        # A kernel's int wraps at 64 bits, which the masks make harmless.
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (
            ((second >> 32) ^ b ^ key0) & 0xFFFFFFFF,
            second & 0xFFFFFFFF,
            ((first >> 32) ^ d ^ key1) & 0xFFFFFFFF,
            first & 0xFFFFFFFF,
        )
        key0, key1 = key0 + 0x9E3779B9, key1 + 0xBB67AE85
    return a, b, c, d


def _fraction(low: int, high: int, digits: int) -> float:
    """The top `digits` bits of a 64-bit number, as a fraction in [0, 1), with no rounding."""
    return (((high << 21) | (low >> 11)) >> (53 - digits)) * 0.5**digits


def _digits_of(dtype: Any) -> int:
    if as_dtype(dtype) == np.float64:
        return 53
    if as_dtype(dtype) == np.float32:
        return 24
    if as_dtype(dtype) == np.float16:
        return 11
    raise TypeError("dtype must be np.float16, np.float32 or np.float64")


def _log(x: float) -> float:
    """The logarithm of a positive `x`, by the series for atanh."""
    mantissa, exponent = math.frexp(x)
    if mantissa < 0.7071067811865476:
        mantissa, exponent = mantissa * 2, exponent - 1
    ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
    for power in (21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1):
        series = series * ratio * ratio + 2 / power
    return ratio * series + exponent * 0.6931471805599453


def _sin(x: float) -> float:
    """The sine of an `x` between -pi/2 and pi/2, by its Taylor series."""
    series = 1.0
    for power in (21, 19, 17, 15, 13, 11, 9, 7, 5, 3):
        series = 1 - series * x * x * (1 / (power * (power - 1)))
    return x * series


def random_bits(seed: SupportsIndex, index: SupportsIndex, draw: SupportsIndex = 0) -> np.uint64:
    """Return 64 random bits, as a `np.uint64`.

    There is no hidden state: the same three integers give the same bits on every scheduler.

    Args:
        seed: An integer that chooses the whole set of numbers.
        index: An integer that differs for each row, such as the row's position.
        draw: An integer that differs for each number that one row needs: 0, 1, 2 and so on.

    >>> hex(random_bits(0, 0))
    '0xe169c58d6627e8d5'
    """
    low, high, _, _ = _philox(seed, index, draw)
    return np.uint64(low) | (np.uint64(high) << np.uint64(32))


def random_uniform(
    seed: SupportsIndex, index: SupportsIndex, draw: SupportsIndex = 0, dtype: Any = np.float64
) -> Any:
    """Return a random number that is uniformly distributed in [0, 1).

    It is made from the top bits of `random_bits`, so it is the same on every scheduler.

    Args:
        seed: An integer that chooses the whole set of numbers.
        index: An integer that differs for each row, such as the row's position.
        draw: An integer that differs for each number that one row needs: 0, 1, 2 and so on.
        dtype: The result's type: `np.float16`, `np.float32` or `np.float64`.
    """
    low, high, _, _ = _philox(seed, index, draw)
    return as_dtype(dtype).type(_fraction(low, high, _digits_of(dtype)))


def random_normal(
    seed: SupportsIndex, index: SupportsIndex, draw: SupportsIndex = 0, dtype: Any = np.float64
) -> Any:
    """Return a random number from the normal distribution with mean 0 and variance 1.

    It uses the Box-Muller transform, and is the same on every scheduler. It is not independent of a
    `random_uniform` with the same arguments, so give each its own `draw`.

    Args:
        seed: An integer that chooses the whole set of numbers.
        index: An integer that differs for each row, such as the row's position.
        draw: An integer that differs for each number that one row needs: 0, 1, 2 and so on.
        dtype: The result's type: `np.float16`, `np.float32` or `np.float64`.
    """
    _digits_of(dtype)
    a, b, c, d = _philox(seed, index, draw)
    radius = math.sqrt(-2 * _log(1 - _fraction(a, b, 53)))
    return as_dtype(dtype).type(radius * _sin((_fraction(c, d, 53) - 0.5) * 3.141592653589793))
