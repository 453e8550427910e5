"""Broadcasting of arrays, numbers and ranges as columns. Also `astype` and `with_index`."""

import tracemalloc

import numpy as np
import pytest

from senders import Values, continues_on, just, then
from senders.algorithms import (
    astype,
    for_each,
    for_each_n,
    reduce,
    scan,
    transform,
    with_index,
)
from senders.schedulers import explain
from tests.support import assert_same, counting, one, resident, run


def numbers(*shape):
    return np.arange(np.prod(shape)).reshape(shape) + 1


@pytest.mark.parametrize(
    "shapes", [[(3, 4), (4,)], [(3, 1), (1, 4)], [(1,), (5,)], [(2, 1, 4), (3, 1)], [(), (2, 3)]]
)
def test_columns_broadcast_as_in_numpy(place, shapes):
    a, b = (numbers(*it).astype(int) for it in shapes)
    got = one(place, transform(lambda a, b: 100 * a + b), resident(place, a), resident(place, b))
    assert_same(got, 100 * a + b)


def test_one_pipeline_follows_which_column_is_stretched(place):
    adaptor = transform(lambda a, b: 100 * a + b)
    for shapes in ([(3, 4), (3, 4)], [(3, 1), (3, 4)], [(3, 4), (1, 4)]):
        a, b = (numbers(*it) for it in shapes)
        assert_same(one(place, adaptor, resident(place, a), resident(place, b)), 100 * a + b)


def test_large_stretched_columns_beside_contiguous_and_strided_ones(compiled):
    x, scale, bias = numbers(2100, 2050).astype(np.int32), numbers(2100, 1), numbers(2050)
    adaptor = with_index(0) | transform(lambda x, s, b, k: x * s + b - k)
    for part in (np.s_[:], np.s_[1:-1]):
        given = (
            resident(compiled, x)[:, part],
            resident(compiled, scale),
            resident(compiled, bias)[part],
        )
        expected = x[:, part] * scale + bias[part] - np.arange(2100)[:, None]
        assert_same(one(compiled, adaptor, *given), expected)


def test_a_python_number_is_weak_and_results_live_with_the_array(place):
    x = resident(place, np.float32([1, 2]))
    for scale in (0.1, 3.0):
        got = one(place, transform(lambda a, x: a * x), scale, x)
        assert type(got) is type(x)
        assert_same(got, scale * np.float32([1, 2]))
    assert_same(one(place, transform(lambda a, x: a * x), np.float64(2), x), [2.0, 4.0])
    computed = then(lambda a, x: Values(a + 1.0, x)) | transform(lambda a, x: a * x)
    assert_same(one(place, computed, 1.0, x), [2, 4], np.float32)


def test_shapes_that_do_not_broadcast_are_named(place):
    with pytest.raises(ValueError, match=r"column 0 has \(3, 4\), column 2 has \(3,\)"):
        run(place, transform(lambda a, b, c: a), numbers(3, 4), 1, numbers(3))


def test_a_stretched_column_is_not_written(place):
    x, row = numbers(3, 4), numbers(4)
    with pytest.raises(ValueError, match=r"column 1 cannot be stretched from \(4,\) to \(3, 4\)"):
        run(place, for_each(lambda x, b: (0, 0), inplace=True), x, row)
    with pytest.raises(ValueError, match="out overlaps the input"):
        run(place, transform(lambda x, b: x + b, out=x), x, x[0])
    assert_same(x, numbers(3, 4))


@pytest.mark.parametrize("column", [range(5), range(7, -9, -3), range(-2, 3), range(4, 5)])
def test_a_range_is_a_column_of_int64(place, column):
    built = np.array(column)
    assert_same(one(place, transform(lambda k: k * (k != 0) + 1), column), built + 1)
    assert_same(one(place, scan(), column), built.cumsum())
    x = numbers(2, 1)
    assert_same(one(place, transform(lambda x, k: x * k), resident(place, x), column), x * built)


def test_a_range_past_64_signed_bits_is_read_as_numpy_would(place):
    column = range(2**63, 2**63 + 3)
    assert_same(one(place, transform(lambda k: k), column), np.asarray(column))


def test_a_range_is_not_built(compiled):
    count = transform(lambda k: k % 3 == 0) | reduce()
    assert one(compiled, count, range(10)) == 4
    tracemalloc.start()
    try:
        with counting() as grown:
            assert one(compiled, count, range(5, 3 * 10**7 + 5)) == 10**7
        assert (tracemalloc.get_traced_memory()[1] < 10**7, grown.compiles) == (True, 0)
    finally:
        tracemalloc.stop()


def test_the_first_rows_of_a_huge_range(place):
    seen = np.zeros(3, int)

    def note(k):
        seen[k] = k + 1

    huge = range(10**15)
    assert run(place, for_each_n(3, note), huge) == (huge,)
    assert_same(seen, [1, 2, 3])


def test_astype_casts_each_column(place):
    x, y = np.array([1.9, -2.9, 300.0]), np.array([1, 0, 257])
    given = resident(place, x), resident(place, y)
    for got, dtype, column in zip(
        run(place, astype((np.int16, "uint8")), *given), (np.int16, np.uint8), (x, y), strict=True
    ):
        assert_same(got, column.astype(dtype))
    for got, column in zip(run(place, astype(bool), *given), (x, y), strict=True):
        assert_same(got, column.astype(bool))


def test_astype_rounds_between_fused_steps(place):
    x = np.float64([0.1, 1 / 3, 2049])
    got = one(place, astype(np.float16) | astype(np.float64), resident(place, x))
    assert_same(got, x.astype(np.float16).astype(np.float64))


@pytest.mark.parametrize("dtype", [None, str, "no such type", (np.int8, object)])
def test_astype_needs_types_of_number(dtype):
    with pytest.raises(TypeError, match="astype: dtype must be a"):
        astype(dtype)


def test_astype_needs_a_type_for_each_column(place):
    with pytest.raises(ValueError, match=r"dtype has 2 item\(s\), for 1 column"):
        run(place, astype((int, int)), numbers(3))


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_another_librarys_types(place, library):
    theirs, x = pytest.importorskip(library), resident(place, numbers(3))
    assert_same(one(place, astype(theirs.float16), x), numbers(3), np.float16)
    assert_same(one(place, scan(dtype=theirs.int8), x), [1, 3, 6], np.int8)
    assert one(place, astype(theirs.bfloat16) | reduce(), x).dtype.name == "bfloat16"


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_with_index_sends_the_same_columns_and_their_positions(place, axis):
    x = resident(place, numbers(4, 3, 2)).T
    same, scale, index = run(place, with_index(axis), x, 2.5)
    assert (same is x, scale) == (True, 2.5)
    assert_same(index, numbers(2, 3, 4) - 1 if axis is None else np.indices((2, 3, 4))[axis])


def test_with_index_follows_each_element_through_a_sum_in_memory_order(place):
    x = numbers(5, 7)
    weighted = with_index() | transform(lambda x, k: x * k) | reduce()
    assert one(place, weighted, resident(place, x).T) == (x.T.ravel() * np.arange(35)).sum()


def test_with_index_names_an_axis_out_of_range(place):
    with pytest.raises(ValueError, match=r"with_index: axis 2 is out of range .* \(2, 3\)"):
        run(place, with_index(2), numbers(2, 3))


def test_they_fuse_with_a_fold(native):
    steps = astype(np.float32) | with_index(1) | transform(lambda x, k: x * k) | scan(axis=0)
    work = just(numbers(3, 4)) | continues_on(native) | steps | with_index() | astype(np.int8)
    assert len(explain(work).kernels) == 1
