"""Subclasses and labelled containers mean in a kernel what they mean in plain Python."""

import enum

import numpy as np
import pandas as pd
import pytest

from senders import CompileError, atomic_add, bulk, then
from senders.algorithms import transform

from ...support import assert_same, counting, one, run

DAYS = pd.date_range("2024-01-01", periods=3)


def assert_as_in_python(scheduler, fn, *values):
    got, expected = one(scheduler, then(fn), *values), fn(*values)
    if np.ndim(expected):
        assert_same(got, np.asarray(expected))
    else:
        assert (got, type(got)) == (expected, type(expected))


def assert_refused(scheduler, fn, *values, match):
    with pytest.raises(CompileError, match=match) as refusal:
        run(scheduler, then(fn), *values)
    assert "Remedy" in str(refusal.value)


def total(items):
    result = 0
    for item in items:
        result += item
    return result


def test_a_series_is_indexed_only_where_labels_are_positions(compiled):
    def lookup(rates):
        return one(compiled, transform(lambda k: rates[k]), np.array([1, 2]))

    assert_same(lookup(pd.Series([0.5, 1.5, 2.5])), [1.5, 2.5])
    assert_same(lookup(pd.Series([0.5, 1.5, 2.5], index=[0, 1, 2])), [1.5, 2.5])
    for index in ([1, 2, 3], [2, 1, 0], range(1, 4), [0, 0, 1]):
        with pytest.raises(CompileError, match=r"(?s)rates \(a Series\).*by label.*np.asarray"):
            lookup(pd.Series([0.5, 1.5, 2.5], index=index))
    assert_same(lookup(np.array([0.5, 1.5, 2.5])), [1.5, 2.5])


@pytest.mark.parametrize("label", [-1, 3])
def test_a_missing_label_is_a_key_error(compiled, label):
    with pytest.raises(KeyError, match=str(label)):
        run(compiled, then(lambda s, k: s[k]), pd.Series([1, 2, 3]), label)


@pytest.mark.parametrize(
    "fn",
    [
        total,
        lambda s: total(s[1:]),
        lambda s: max(s),
        lambda s: len(s) + s.size,
        lambda s: s * 2,
        lambda s: np.maximum(s, 150),
    ],
)
def test_what_a_series_does_by_position_is_compiled(compiled, fn):
    assert_as_in_python(compiled, fn, pd.Series([200, 100, 120], [3, 1, 2], dtype="uint8"))


@pytest.mark.parametrize("fn", [lambda s: s[1:][1], lambda s: 2 in s])
def test_even_default_labels_differ_in_a_slice_and_a_search(compiled, fn):
    assert_refused(compiled, fn, pd.Series([5, 6, 7]), match="by label")


def test_arithmetic_needs_equal_labels(compiled):
    def add(a, b):
        return a * 2 + b

    a = pd.Series([1.0, 2.0, 3.0], DAYS)
    assert_as_in_python(compiled, add, a, a + 1)
    for b in (a[::-1], a[:1], a.reset_index(drop=True)):
        assert_refused(compiled, add, a, b, match="labels differ")
    assert_as_in_python(compiled, add, a, np.arange(3.0))
    frame = pd.DataFrame(np.arange(9.0).reshape(3, 3), index=DAYS)
    assert_as_in_python(compiled, add, frame, frame.iloc[0])
    assert_refused(compiled, add, frame, frame[0], match="labels differ")


def test_xarray_matches_dimensions_by_name(compiled):
    xr = pytest.importorskip("xarray")

    def add(a, b):
        return a + b

    grid = xr.DataArray(np.arange(4.0).reshape(2, 2), {"x": [10, 20]}, ("y", "x"))
    assert_as_in_python(compiled, add, grid, grid * 2)
    assert_as_in_python(compiled, add, grid, grid[0])
    assert one(compiled, then(lambda a: a[1, 0]), grid) == 2
    for other in (grid.T, grid[:, 0], grid[:, ::-1]):
        assert_refused(compiled, add, grid, other, match="labels differ")
    assert_refused(compiled, add, grid[0], grid, match="labels differ")


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("fn", [lambda frame: frame[0][1], lambda frame: total(frame)[0]])
def test_a_frame_is_not_a_matrix(compiled, library, fn):
    frame = pytest.importorskip(library).DataFrame(np.array([[1, 2], [3, 4]]))
    assert_refused(compiled, fn, frame, match="by its columns")


def test_polars_gives_python_numbers(compiled):
    pl = pytest.importorskip("polars")
    assert_as_in_python(compiled, lambda s: s[0] + s[-1], pl.Series([200, 100], dtype=pl.UInt8))
    assert_as_in_python(compiled, lambda f: f[0, 1], pl.DataFrame({"a": [1, 2], "b": [3, 4]}))


@pytest.mark.parametrize(
    ("library", "make"),
    [
        ("pandas", lambda pd, items: pd.Series(items, dtype="Int64")),
        ("polars", lambda pl, items: pl.Series(items)),
        ("pyarrow", lambda pa, items: pa.array(items)),
    ],
)
def test_a_null_is_not_read_as_nan(compiled, library, make):
    module = pytest.importorskip(library)
    assert one(compiled, then(lambda s: s[1]), make(module, [1, 2])) == 2
    assert_refused(compiled, lambda s: s[1] is None, make(module, [1, None]), match="nulls")


class Tagged(np.ndarray):
    unit = "m"


class Doubling(np.ndarray):
    def __add__(self, other):
        return np.asarray(self) + 2 * other


class FromOne(np.ndarray):
    def __getitem__(self, k):
        return super().__getitem__(k - 1)


class Clamped(np.ndarray):
    def __setitem__(self, k, value):
        super().__setitem__(k, min(value, 1))


class Hooked(np.ndarray):
    def __array_ufunc__(self, *args, **named):
        return 0


class Wrapper:
    def __array__(self, dtype=None, copy=None):
        return np.arange(3)

    def __getitem__(self, k):
        return k - 1


def write(a):
    a[0] = 5


def add_in_place(a):
    a += 1


@pytest.mark.parametrize(
    ("kind", "fn", "method"),
    [
        (Doubling, lambda a: a + 1, "__add__"),
        (Doubling, lambda a: a[1:] * 2 + 1, "__add__"),
        (FromOne, lambda a: a[1], "__getitem__"),
        (FromOne, total, "__getitem__"),
        (FromOne, lambda a: atomic_add(a, 1, 1), "__getitem__"),
        (Clamped, write, "__setitem__"),
        (Hooked, lambda a: np.sqrt(a), "__array_ufunc__"),
        (Hooked, add_in_place, "__array_ufunc__"),
    ],
)
def test_an_arrays_override_is_refused(compiled, kind, fn, method):
    # The kernel that is cached for a plain array must not be reused for the subclass.
    run(compiled, then(fn), np.arange(3))
    assert_refused(compiled, fn, np.arange(3).view(kind), match=f"{kind.__name__}.*{method}")


def test_a_wrapper_with_its_own_indexing_is_refused(compiled):
    assert_refused(compiled, lambda a: a[1], Wrapper(), match="Wrapper.*__getitem__")


@pytest.mark.parametrize(
    ("kind", "fn"),
    [
        (Tagged, lambda a: a + a[1]),
        (Doubling, lambda a: a * 3),
        (Doubling, lambda a: a[1] + 1),
        (FromOne, lambda a: a + 1),
        (Hooked, lambda a: a[2]),
        (np.memmap, lambda a: a + a[1]),
    ],
)
def test_an_override_that_is_not_used_does_no_harm(compiled, kind, fn):
    assert_as_in_python(compiled, fn, np.arange(3).view(kind))


def test_a_tensor_subclass_is_held_to_its_overrides(compiled, torch):
    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *args, **named):
            return super().__torch_function__(*args, **named)

    parameter = torch.nn.Parameter(torch.arange(3.0), requires_grad=False)
    assert one(compiled, then(lambda a: a[2]), parameter) == 2
    logged = torch.arange(3.0).as_subclass(Logged)
    assert_refused(compiled, lambda a: a[2], logged, match="(?s)__torch_function__.*as_subclass")


class Hour(int):
    def __add__(self, other):
        return (int(self) + other) % 24

    __radd__ = __add__


class Truthy(float):
    def __bool__(self):
        return True


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2
    RUN = 4


class Level(enum.IntEnum):
    HIGH = 100


HOURS = [Hour(23), Hour(22)]


@pytest.mark.parametrize(
    ("fn", "value", "method"),
    [
        (lambda h: h + 2, Hour(23), "__add__"),
        (lambda h: 2 + h, Hour(23), "__radd__"),
        (lambda h: (h if h > 0 else 0) + 2, Hour(23), "__add__"),
        (lambda k: HOURS[k] + 2, 0, "__add__"),
        (lambda x: 1 if x else 0, Truthy(0), "__bool__"),
        (lambda k: ~(k & Access.READ), 3, "__invert__"),
    ],
)
def test_a_numbers_override_is_refused(compiled, fn, value, method):
    assert_refused(compiled, fn, value, match=f"overrides {method}")


@pytest.mark.parametrize(
    ("fn", "value"),
    [
        (lambda h: h * 2 - 1, Hour(23)),
        (lambda x: x + HOURS[0], np.int64(2)),
        (lambda x: int(x & ~Access.READ), 15),
        (lambda x: int(x & ~(Access.READ | Access.RUN)), 15),
        (lambda x: int(x & ~(Access.READ | 2)), 15),
        (lambda flag: int(~flag), Access.WRITE),
        (lambda x: x + Level.HIGH, np.uint8(20)),
        (lambda x: x + Level.HIGH, np.array([20, 30], np.uint8)),
    ],
)
def test_a_number_subclass_is_as_in_python(compiled, fn, value):
    assert_as_in_python(compiled, fn, value)


def test_another_flag_shares_the_kernel(compiled):
    def clear(flag):
        bits = np.full(2, 7)
        run(compiled, bulk(2, lambda i, out: atomic_add(out, i, -(7 & ~flag))), bits)
        return bits

    assert_same(clear(Access.READ), [1, 1])
    with counting() as used:
        assert_same(clear(Access.RUN), [4, 4])
    assert used.compiles == 0
