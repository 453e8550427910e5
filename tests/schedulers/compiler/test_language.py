"""A compiled function means what it means in CPython, which is the reference for each test."""

import functools
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from senders import CompileError, Values, bulk, continues_on, just, then
from senders.algorithms import transform
from senders.schedulers import InlineScheduler, explain

from ...support import assert_same, counting, one, run


def agrees(scheduler, fn, *calls):
    for values in calls:
        expected = run(InlineScheduler(), then(fn), *values)
        assert repr(run(scheduler, then(fn), *values)) == repr(expected)


class Point(NamedTuple):
    x: float
    y: float = 2.0

    @property
    def norm(self):
        return math.hypot(self.x, self.y)

    def scaled(self, by):
        return self._replace(x=self.x * by)

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)


def loops(n):
    total, k = 0, n
    while k > 0:
        k -= 1
        if k % 3 == 0:
            continue
        for j in range(k, -2, -2):
            if j == 4:
                break
            total += j
        else:
            total += 1000
    return total


def first_above(a, limit):
    for position, (x, y) in enumerate(zip(a, reversed(a), strict=True), 1):
        if x * y > limit:
            return position
    return -1


def unpacking(a, b):
    a, b = b, a + b
    pair = a, b
    pair = pair[1], pair[0]
    (first, *middle), last = (*pair, 7), b
    return Values(first, tuple(middle), last, (pair * 2)[1:], len(pair + pair))


def logic(x, y):
    return (
        x and y,
        x or y,
        not x,
        0 <= x < y <= 9,
        x in (1, 2),
        y not in range(3),
        x is None,
        (x, y) < (y, x),
    )


def named_tuples(x):
    p = Point(x).scaled(by=3) + Point(1.0, y=x)
    return Values(p, p.norm, p[0] - p.y)


def nested(x):
    def shifted(y, by=x):
        return y + by + offset

    offset = 10
    return shifted(1) + (lambda *rest, scale=2: sum(rest) * scale)(x, x), (z := x + 1) + (
        z := z * 2
    ) + z


def tuple_by_index(k):
    total = 0
    for item in (1, 20, 300):
        if item == k:
            break
        total += item
    return total, (5, 6, 7)[k % 3], max((k, 2, 9), key=lambda it: -abs(it - 3))


def indexing(m, i):
    row = m[i]
    return (
        m[i, -1],
        row[0],
        m[:, 1][i],
        m[..., 2][0],
        sum(m[i, i::-1]),
        m.shape,
        m.size,
        len(row),
        m.ndim,
        m.dtype.type(i),
    )


def builtins(x, n):
    return (
        abs(x),
        round(x),
        round(x, 1),
        round(n, -1),
        int(x),
        float(n),
        bool(x),
        divmod(n, -7),
        min(n, 3, 8),
        pow(n, 5, 13),
        complex(x, n).conjugate(),
        n.bit_length(),
        x.is_integer(),
    )


def maths(x, n):
    return (
        math.floor(x),
        math.ceil(x),
        math.gcd(n, 12, 30),
        math.lcm(n, 4),
        math.isqrt(n),
        math.comb(n + 30, 9),
        math.perm(n, 2),
        math.factorial(n % 20),
        math.fsum((x, 1e20, -1e20)),
        math.isclose(x, 2.5),
        math.modf(x),
        math.frexp(x),
        math.ldexp(x, 3),
        math.copysign(1, x),
        math.prod((n, 2)),
        math.ulp(x),
        math.pi,
    )


# NumPy 2.0's `clip` refuses a bound that does not fit the dtype.
HIGH = 100 if np.__version__.startswith("2.0.") else 300


def numpy_functions(x):
    return (
        np.where(x > 0, x, 0) + 0,
        np.clip(x, -1, HIGH),
        np.round(x, 1),
        np.isclose(x, 2),
        np.nan_to_num(x),
        np.float16(x),
        x.astype(np.int8),
        x.item(),
        np.iinfo(np.int16).max,
        isinstance(x, np.floating),
    )


def text(x):
    return f"{x!r:>5} and {x * 1.5:.2f}" + str(x) + "%d" % x  # noqa: UP031


@pytest.mark.parametrize(
    ("fn", "calls"),
    [
        (loops, [(0,), (11,)]),
        (first_above, [(np.arange(6), 5), (np.arange(6), 50), (np.arange(0), 0)]),
        (unpacking, [(1, 2)]),
        (logic, [(0, 1), (2, 0), (1, 5)]),
        (named_tuples, [(1.5,)]),
        (nested, [(4,)]),
        (tuple_by_index, [(20,), (4,)]),
        (indexing, [(np.arange(12).reshape(3, 4), 1), (np.arange(12).reshape(4, 3).T, -1)]),
        (builtins, [(2.5, 25), (-0.35, -135), (0.25, 35)]),
        (maths, [(2.5, 18), (-7.25, 0)]),
        (numpy_functions, [(np.float32(2.26),), (np.int8(-7),)]),
        (text, [(3,)]),
    ],
    ids=lambda it: getattr(it, "__name__", ""),
)
def test_code_gives_cpythons_values_and_types(compiled, fn, calls):
    agrees(compiled, fn, *calls)


@dataclass
class Scaler:
    factor: float
    __secret = 100

    def apply(self, x, *, shift=0):
        return x * self.factor + shift + self.__secret

    def __call__(self, x):
        return self.apply(x, shift=1)


def passed_through(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords):
        return function(*args, **keywords)

    return wrapper


@passed_through
def decorated(x, by=5):
    return x * by


def test_every_sort_of_callable(compiled):
    pair = (lambda x: x + 1), (lambda x: x + 2)
    scaler = Scaler(2.0)
    for fn in (
        *pair,
        scaler,
        scaler.apply,
        functools.partial(scaler.apply, shift=3),
        functools.partial(operator.sub, 9),
        functools.partial(decorated, by=2),
        abs,
        np.sqrt,
        float,
    ):
        agrees(compiled, fn, (4,))


def test_names_and_messages_stay_text(compiled):
    def awkward(this):
        float, größe, __global_, x_ = this + 1, 2, 3, 4
        if this:
            raise ValueError('a "quote", %s, */ and\na newline \\')
        return float * größe + __global_ + x_

    assert one(compiled, then(awkward), 0) == 9
    with pytest.raises(ValueError, match="quote") as caught:
        run(compiled, then(awkward), 1)
    assert caught.value.args == ('a "quote", %s, */ and\na newline \\',)


def test_python_numbers_are_weak(compiled):
    assert_same(
        one(compiled, transform(lambda x: x * 0.5), np.array([2, 4], np.float32)),
        [1, 2],
        np.float32,
    )


@pytest.mark.nvrtc
def test_a_float32_kernel_has_no_64_bit_arithmetic(native):
    halved = just(np.ones(2, np.float32)) | continues_on(native) | transform(lambda x: x * 0.5)
    (kernel,) = explain(halved, arch="sm_90").kernels
    assert "mul.rn.f32" in kernel.ptx
    assert "f64" not in kernel.ptx


def test_the_stated_differences(compiled):
    assert one(compiled, then(lambda x: x * x), 2**32 + 1) == 2**33 + 1
    assert repr(one(compiled, then(lambda x: 1 if x else 0.5), True)) == "1.0"
    for values in ((2, -1), (-8.0, 0.5)):
        with pytest.raises(ValueError, match="negative"):
            run(compiled, then(operator.pow), *values)


def test_a_large_sentinel_does_not_overflow_a_narrow_variable(compiled):
    def smallest(a):
        best = 10**18
        for x in a:
            if x < best:
                best = x
        return best

    assert one(compiled, then(smallest), np.array([5, 3], np.int8)) == 3


def test_64_bit_hash_constants(compiled):
    golden = 0x9E3779B97F4A7C15
    with np.errstate(over="ignore"):
        agrees(
            compiled,
            lambda x: (x * np.uint64(golden)) >> 7 & 0xFFFFFFFFFFFFFFFF,
            (np.uint64(12345),),
        )


def test_print_arrives_in_order_and_before_an_error(compiled, capsys):
    def report(x):
        print("x is", x, f"{x / 3:.1f} %s", sep="|", end="!\n")
        assert x

    with pytest.raises(AssertionError):
        run(compiled, then(report) | then(lambda: 0) | then(report), 2)
    assert capsys.readouterr().out == "x is|2|0.7 %s!\nx is|0|0.0 %s!\n"


def test_too_much_printing_is_cut_with_a_warning(compiled, capsys):
    with pytest.warns(RuntimeWarning, match="the rest is left out"):
        run(compiled, bulk(70_000, print))
    assert capsys.readouterr().out.count("\n") == 2**16


def test_arithmetic_on_whole_arrays_is_one_kernel(compiled):
    x, y = np.linspace(0, 1, 3000, dtype=np.float32), np.ones(3000, np.float32)
    with counting() as used:
        result = one(compiled, then(lambda x, y: 2 * x + np.sin(y)), x, y)
    assert (used.launches, result.dtype) == (1, np.float32)
    np.testing.assert_allclose(result, 2 * x + np.sin(y), rtol=1e-6)


def test_whole_arrays_broadcast_and_slice(compiled):
    m, row = np.arange(12.0).reshape(3, 4), np.arange(4, dtype=np.int8)
    agrees(
        compiled,
        lambda m, row: np.where(m > 5, m * row, -row[1]) + m[:, :1],
        (m, row),
        (m.T.copy().T, row[::-1]),
    )
    agrees(compiled, lambda u, k: Values(u[1:] - u[:-1], u, k + 1), (row, 2), (row[:1], 2))


def test_whole_arrays_are_updated_in_place(compiled):
    def update(x, y):
        y += 2 * x
        x[:] = 0
        return y

    x, y = np.arange(3.0), np.ones(3, np.float32)
    assert one(compiled, then(update), x, y) is y
    assert_same(y, [1, 3, 5], np.float32)
    assert_same(x, [0.0, 0.0, 0.0])


def test_whole_array_work_that_one_kernel_cannot_do_is_refused(compiled):
    def smooth(u):
        u[1:] = u[:-1] + 1

    x = np.ones(4)
    for fn in (
        smooth,
        lambda u: u / sum(u),
        lambda u: Values(u + 1, u[1:] + 1),
        lambda u: 1 if u > 0 else 0,
    ):
        with pytest.raises(CompileError, match="Remedy"):
            run(compiled, then(fn), x)
    with pytest.raises(ValueError, match="broadcast"):
        run(compiled, then(operator.add), x, np.ones(3))
    assert_same(x, np.ones(4))


def horner(a, k):
    y = 0
    for coefficient in range(3):
        y = y * a + coefficient
        a = a + 1 if k else a
    return y + a


def test_whole_arrays_pass_through_loops_and_branches(compiled):
    x = np.arange(4, dtype=np.float32)
    agrees(compiled, horner, (x, 0), (x, 1))
    agrees(compiled, lambda m, k: m.T[k] * 2, (np.arange(6).reshape(2, 3), 1))


def test_whole_arrays_raise_as_numpy_does_even_when_empty(place):
    def divided(a, k):
        assert k
        y = a * 2
        y /= k
        return y

    for values, error in [((np.ones(0), 0), AssertionError), ((np.ones(2, int), 4), TypeError)]:
        with pytest.raises(error):
            run(place, then(divided), *values)
    with pytest.raises(OverflowError):
        run(place, then(lambda a: a + 300), np.ones(0, np.int8))
    assert_same(one(place, then(divided), np.ones(0), 1), [])
    assert_same(one(place, then(lambda a: a * 2), np.ones((0, 2))), np.ones((0, 2)))


def test_one_computed_array_that_is_sent_twice_stays_one(place):
    def twice(a, k):
        a[k:] += 1
        y = a[k:] * 2
        return Values(y, y, y + 0)

    first, second, third = run(place, then(twice), np.ones(3), 1)
    assert (first is second, first is third, third.tolist()) == (True, False, [4, 4])


def test_constants_beyond_64_bits(compiled):
    assert one(compiled, then(lambda x: x % 2**64 + 2**64), 3) == 3
    assert one(compiled, then(lambda x: x * 1.0 / 2**70), 2**62) == 2**-8
    with pytest.raises(CompileError, match="does not fit"):
        run(compiled, then(lambda x: x // 2**70), 3)


def test_a_class_decides_its_own_truth_and_length(compiled):
    class Pair(NamedTuple):
        count: int
        other: int

        def __bool__(self):
            return self.count > 0

    agrees(compiled, lambda p: 1 if p else 0, (Pair(0, 1),), (Pair(1, 0),))


def test_a_list_never_equals_a_tuple(compiled):
    pair = [1, 2]

    def compares(x):
        return (x, 2) == [x, 2], (x, 2) != pair, [x, 2] == pair, (x, 2) in [pair], Point(x) == pair

    agrees(compiled, compares, (1,))
    with pytest.raises(CompileError, match="a tuple of 2 and a list of 2"):
        run(compiled, then(lambda x: (x, 2) < pair), 1)


def test_a_comprehension_skips_its_later_filters_once_one_fails(compiled):
    assert one(compiled, then(lambda x: x + len([k for k in (0, 1) if k if 1 // k])), 5) == 6


def test_an_import_in_a_kernel_loads_submodules(compiled, tmp_path, monkeypatch):
    (tmp_path / "kernel_settings").mkdir()
    for name, text in ("__init__", ""), ("first", "K = 3"), ("second", "K = 40"):
        (tmp_path / f"kernel_settings/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)

    def imports(x):
        import kernel_settings.first
        from kernel_settings import second

        return x + kernel_settings.first.K + second.K

    assert one(compiled, then(imports), 500) == 543
