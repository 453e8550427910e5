"""Built-in functions that are written in the kernel language, and compiled like a user's."""

import math
import operator
import sys
from fractions import Fraction
from typing import Any

import numpy as np

from ._generators import Generator

_MISSING: Any = ...
# The types for which this Python's `sum` compensates for rounding errors. A version that does so
# for complex numbers also does so for int items that are added to a float.
_SUMS_FLOAT = float if sys.version_info >= (3, 12) else None
_SUMS_COMPLEX = complex if sys.version_info >= (3, 14) else None


def compare(op: Any, left: Any, right: Any) -> Any:
    for mine, theirs in zip(left, right, strict=False):
        if mine != theirs:
            return bool(op(mine, theirs))
    return op(len(left), len(right))


def contains(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110 (a kernel has no lazy generator)
        if item == wanted:
            return True
    return False


def _first_of_array(items: Any) -> Any:
    for item in items:  # `items[0]` would ask a pandas Series for a label.
        return item
    raise IndexError("the array is empty")


def _extreme(beats: Any, name: str, args: Any, key: Any, default: Any) -> Any:
    items = args[0] if len(args) == 1 else args
    if isinstance(items, Generator):
        return _extreme_of_generated(beats, name, items, key, default)
    if not len(items):
        if default is _MISSING:
            raise ValueError(name + "() iterable argument is empty")
        return default
    best = _first_of_array(items) if isinstance(items, np.ndarray) else items[0]
    for position, item in enumerate(items):
        if position:
            better = beats(item, best) if key is None else beats(key(item), key(best))
            best = item if better else best
    return best


def _extreme_of_generated(beats: Any, name: str, items: Any, key: Any, default: Any) -> Any:
    is_empty = True
    for item in items:
        if is_empty:
            best, is_empty = item, False
        elif beats(item, best) if key is None else beats(key(item), key(best)):
            best = item
    if not is_empty:
        return best
    if default is _MISSING:
        raise ValueError(name + "() iterable argument is empty")
    return default


def builtin_min(*args: Any, key: Any = None, default: Any = _MISSING) -> Any:
    return _extreme(operator.lt, "min", args, key, default)


def builtin_max(*args: Any, key: Any = None, default: Any = _MISSING) -> Any:
    return _extreme(operator.gt, "max", args, key, default)


def builtin_sum(items: Any, /, start: Any = 0) -> Any:
    lost = 0.0
    for item in items:
        if type(start) is not _SUMS_FLOAT and type(start) is not _SUMS_COMPLEX:
            start = start + item
        elif type(after := start + item) is not type(start):
            start, lost = _restored(start, lost) + item, 0.0
        else:
            if type(item) is float or _SUMS_COMPLEX is not None:
                added = after - start  # `_sum_error` written out, to save a call for each item
                lost += (start - (after - added)) + (item - added)
            start = after
    if type(start) is _SUMS_FLOAT or type(start) is _SUMS_COMPLEX:
        return _restored(start, lost)
    return start


def _restored(total: Any, lost: Any) -> Any:
    if type(total) is complex:
        return complex(_restored(total.real, lost.real), _restored(total.imag, lost.imag))
    return total + lost if lost and math.isfinite(lost) else total


def _sum_error(a: Any, b: Any) -> Any:
    """Return the rounding error of `a + b`: the exact sum minus the rounded one."""
    added = (a + b) - a
    return (a - ((a + b) - added)) + (b - added)


def product_error(a: Any, b: Any) -> float:
    """Return the rounding error of `a * b`. A kernel uses a fused multiply-add instead of this."""
    return float(Fraction(float(a)) * Fraction(float(b)) - Fraction(a * b))


def builtin_any(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def builtin_all(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def builtin_pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if mod == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    if exp < 0:
        raise ValueError("in a kernel, an int cannot be raised to a negative power")
    size = np.uint64(abs(mod))
    result, square = 1 % size, np.uint64(base % abs(mod))
    while exp:
        if exp & 1:
            result = _times_modulo(result, square, size)
        square, exp = _times_modulo(square, square, size), exp >> 1
    return int(result) % mod


def _times_modulo(a: Any, b: Any, size: Any) -> Any:
    if size <= 2**32:
        return a * b % size
    product = np.uint64(0)
    while b:  # Multiply by doubling, because a * b could overflow.
        product = (product + a * (b & 1)) % size
        a, b = (a + a) % size, b >> 1
    return product


def round_integer(number: Any, digits: Any) -> Any:
    if digits >= 0:
        return number
    if digits < -18:
        return number * 0
    unit = 10**-digits
    whole, rest = divmod(int(number), unit)
    whole += rest > unit - rest or (rest == unit - rest and whole % 2 == 1)
    return type(number)(np.int64(whole * unit))


def bit_length(number: Any) -> int:
    bits, rest = 0, np.uint64(np.int64(abs(number)))
    while rest:
        bits, rest = bits + 1, rest >> 1
    return bits


def math_hypot(*coordinates: Any) -> float:
    norm = 0.0
    for coordinate in coordinates:
        norm = float(np.hypot(norm, float(coordinate)))
    return norm


def math_dist(p: Any, q: Any, /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    norm = 0.0
    for a, b in zip(p, q, strict=False):
        norm = math.hypot(norm, float(a) - float(b))
    return norm


def math_prod(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def math_sumprod(p: Any, q: Any, /) -> Any:
    if len(p) != len(q):
        raise ValueError("Inputs are not the same length")
    # As in CPython, the first run of Python floats is summed in three times their precision.
    total: Any = 0
    high = low = tiny = 0.0
    is_first_run, has_begun = True, False
    for a, b in zip(p, q, strict=False):
        product = a * b
        if type(product) is float and is_first_run and math.isfinite(high + product):
            rest, carry = product_error(a, b), _sum_error(high, product)
            tiny = tiny + _sum_error(low, rest) + _sum_error(low + rest, carry)
            high, low, has_begun = high + product, low + rest + carry, True
            continue
        if has_begun:
            total = total + (tiny + _sum_error(low, high) + (low + high))
        is_first_run = is_first_run and not has_begun and type(product) is int
        total, has_begun = total + product, False
    return total + (tiny + _sum_error(low, high) + (low + high)) if has_begun else total


def math_gcd(*integers: Any) -> int:
    result = 0
    for integer in integers:
        result = int(np.gcd(result, operator.index(integer)))
    return result


def math_lcm(*integers: Any) -> int:
    result = 1
    for integer in integers:
        result = int(np.lcm(result, operator.index(integer)))
    return result


def math_isqrt(n: Any, /) -> int:
    n = operator.index(n)
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(math.sqrt(n))
    return root - int(root * root > n)


def math_factorial(n: Any, /) -> int:
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    return math_perm(n, n)


def _counts(n: Any, k: Any) -> tuple[int, int]:
    if n < 0:
        raise ValueError("n must be a non-negative integer")
    if k < 0:
        raise ValueError("k must be a non-negative integer")
    return operator.index(n), operator.index(k)


def math_perm(n: Any, k: Any = None, /) -> int:
    if k is None:
        k = n
    n, k = _counts(n, k)
    result = int(k <= n)
    for taken in range(min(k, 128)):  # By then the product has wrapped to zero.
        result *= n - taken
    return result


def math_comb(n: Any, k: Any, /) -> int:
    n, k = _counts(n, k)
    result = int(k <= n)
    for taken in range(min(k, n - k)):
        shared = math.gcd(result, taken + 1)
        result, factor = result // shared, (n - taken) // ((taken + 1) // shared)
        if result > (2**63 - 1) // factor:
            raise OverflowError("the result of comb() does not fit a kernel's 64-bit int")
        result *= factor
    return result


def math_isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = float(a), float(b)
    allowed = max(float(rel_tol) * max(abs(a), abs(b)), float(abs_tol))
    return bool(a == b or (not math.isinf(a) and not math.isinf(b) and abs(a - b) <= allowed))


def math_ulp(x: Any, /) -> float:
    size = abs(float(x))
    above = math.nextafter(size, math.inf)
    return size - math.nextafter(size, 0) if math.isinf(above) else above - size


def math_modf(x: Any, /) -> tuple[float, float]:
    fraction, whole = np.modf(float(x))
    return float(fraction), float(whole)


def math_frexp(x: Any, /) -> tuple[float, int]:
    mantissa, exponent = np.frexp(float(x))
    return float(mantissa), int(exponent)


def numpy_where(condition: Any, x: Any, y: Any, /) -> Any:
    common = np.result_type(x, y).type
    x, y = common(x), common(y)
    return x if condition else y


def numpy_clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    result = np.result_type(a).type(a)
    if low is not None:
        result = np.maximum(result, _bound_for(result, low))
    if high is not None:
        result = np.minimum(result, _bound_for(result, high))
    return result


def _bound_for(number: Any, bound: Any) -> Any:
    """Clamp a Python int to `number`'s type, since converting it could overflow."""
    if type(bound) is int and isinstance(number, np.integer):
        limits = np.iinfo(number.dtype)
        return min(max(bound, limits.min), min(limits.max, 2**63 - 1))
    return bound


def numpy_round(a: Any, decimals: Any = 0) -> Any:
    a = np.result_type(a).type(a)
    if isinstance(a, np.integer):
        return round_integer(a, decimals)
    if decimals == 0:
        return np.rint(a)
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale


def numpy_angle(z: Any, deg: Any = False) -> Any:
    angle = np.arctan2(z.imag, z.real)
    return np.degrees(angle) if deg else angle


def numpy_fix(x: Any) -> Any:
    return np.trunc(x)


def numpy_sinc(x: Any) -> Any:
    scaled = np.result_type(x).type(x) * np.pi
    return np.sin(scaled) / scaled if scaled else 1.0


def numpy_isposinf(x: Any) -> Any:
    return np.equal(x, np.inf)


def numpy_isneginf(x: Any) -> Any:
    return np.equal(x, -np.inf)


def numpy_isclose(
    a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False
) -> Any:
    b = b * 1.0
    near = (np.abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)
    return near | (a == b) | (np.isnan(a) & np.isnan(b) & equal_nan)


def numpy_nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.result_type(x).type(x)
    if not isinstance(x, np.floating):
        return x
    if np.isposinf(x):
        return np.finfo(x.dtype).max if posinf is None else x.dtype.type(posinf)
    if np.isneginf(x):
        return np.finfo(x.dtype).min if neginf is None else x.dtype.type(neginf)
    return x.dtype.type(nan) if np.isnan(x) else x


def search_sorted(a: Any, v: Any, side: Any) -> Any:
    if side != "left" and side != "right":
        raise ValueError("search side must be 'left' or 'right'")
    if a.ndim != 1:
        raise ValueError("object too deep for desired array")
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        is_before = (
            _sorts_before(a[middle], v) if side == "left" else not _sorts_before(v, a[middle])
        )
        low, high = (middle + 1, high) if is_before else (low, middle)
    return np.int64(low)


def _sorts_before(a: Any, b: Any) -> bool:
    if type(a) is float:  # NumPy does not first round a Python float to the array's type.
        a = np.float64(a)
    if type(b) is float:
        b = np.float64(b)
    return bool(a < b or (b != b and a == a))


def cross(a: Any, b: Any) -> Any:
    if len(a) != 3 or len(b) != 3:
        raise ValueError("in a kernel, np.cross takes two vectors of 3 elements")
    (x, y, z), (u, v, w) = np.asarray(a), np.asarray(b)
    return np.array((y * w - z * v, z * u - x * w, x * v - y * u))


def norm(x: Any, ord: Any, axis: Any) -> Any:
    if not isinstance(x, np.ndarray):
        x = np.array(x)
    if x.dtype.kind == "b" or x.dtype.kind == "i" or x.dtype.kind == "u":
        x = x * 1.0
    if ord is not None and axis is None and x.ndim != 1:
        raise ValueError("in a kernel, the only norm of a matrix is the default")
    if ord is None or ord == 2:
        return np.sqrt(np.sum(x.real**2 + x.imag**2 if x.dtype.kind == "c" else x * x, axis))
    if ord == np.inf:
        return np.max(np.abs(x), axis)
    if ord == -np.inf:
        return np.min(np.abs(x), axis)
    if ord == 0:
        return np.sum((x != 0).astype(np.abs(x).dtype), axis)
    return np.sum(np.abs(x) ** ord, axis) ** (1 / ord)


def sigmoid(x: Any) -> Any:
    small = np.exp(np.where(x > 0, -x, x))  # Neither this nor its derivative can overflow.
    return np.where(x > 0, 1, small) / (1 + small)
