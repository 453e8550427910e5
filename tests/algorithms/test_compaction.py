"""Results whose length depends on the data: `select`, and reductions by keys or flags."""

import numpy as np
import pandas as pd
import pytest

from senders import continues_on, just, on, then, when_all
from senders.algorithms import (
    astype,
    reduce,
    scan,
    segmented_reduce,
    segmented_scan,
    select,
    transform,
    with_index,
)
from senders.schedulers import explain, submit
from tests.support import assert_same, counting, is_gpu, one, resident, run


@pytest.mark.parametrize("rows", [0, 1, 31, 8192, 70_001])
@pytest.mark.parametrize("limit", [0, 1, 50, 100])
def test_select_keeps_rows_in_order(place, rows, limit):
    x = np.random.default_rng(0).integers(0, 100, rows, np.int16)
    adaptor = select(lambda x, k: x < limit)
    kept, positions = run(place, adaptor, resident(place, x), range(rows))
    assert type(kept) is type(positions) is type(resident(place, x))
    assert_same(kept, x[x < limit])
    assert_same(positions, np.flatnonzero(x < limit))


def test_select_fuses_with_the_maps_around_it(place, native):
    steps = (
        with_index()
        | transform(lambda x, k: (x * 2, k))
        | select(lambda x, k: k % 2)
        | with_index()
        | transform(lambda x, k, j: 60 // int(x) + 100 * k + 1000 * j)
        | astype(np.int32)
    )
    x = np.array([0, 1, 0, 2, 0, 3])  # The zeros would raise if `select` did not drop them.
    assert_same(one(place, steps, resident(place, x)), [130, 1315, 2510], np.int32)
    assert len(explain(just(x) | continues_on(native) | steps).kernels) == 1


def test_later_steps_see_the_true_length(place):
    x, odd = resident(place, np.arange(10)), select(lambda x: x % 2)
    assert one(place, odd | reduce(), x) == 25
    assert one(place, odd | then(len), x) == 5
    assert_same(one(place, odd | select(lambda x: x > 3) | scan(), x), [5, 12, 21])
    out = resident(place, np.zeros(5, int))
    assert_same(one(place, odd | transform(lambda x: -x, out=out), x), [-1, -3, -5, -7, -9])


def test_a_short_result_does_not_hold_the_inputs_length(compiled):
    got = one(compiled, select(lambda x: x < 3), resident(compiled, np.arange(10_000)))
    assert_same(got, [0, 1, 2])
    assert got.base is None


def test_select_from_a_range(place):
    assert_same(one(place, select(lambda k: k % 7 == 0), range(30)), [0, 7, 14, 21, 28])


def test_a_predicates_error_is_sent(place):
    with pytest.raises(ZeroDivisionError):
        run(place, select(lambda x: 1 // int(x)) | reduce(), resident(place, [1, 0, 2]))


def test_select_takes_one_dimension_and_one_answer(place):
    with pytest.raises(ValueError, match=r"select takes 1-D columns, not .* \(2, 2\)"):
        run(place, select(lambda x: x), np.eye(2))
    with pytest.raises(TypeError, match="must be true or false, not a tuple"):
        run(place, select(lambda x: (x, x)), np.ones(2))


def test_run_length_encoding(place):
    x = resident(place, np.float32([7, 7, 7, 2, 7, 7]))
    lengths, values = run(place, segmented_reduce(keys=x, columns=1), 1, x)
    assert_same(lengths, [3, 1, 2])
    assert_same(values, [7, 2, 7], np.float32)


def test_long_runs_of_floats_match_a_sum_in_doubles(place):
    x = np.random.default_rng(0).random(200_000, np.float32)
    got = one(place, segmented_reduce(keys=np.arange(len(x)) // 50_000), x)
    np.testing.assert_allclose(got, x.reshape(4, -1).sum(1, np.float64), 1e-6)


def test_runs_under_an_operator_that_is_not_associative(place):
    adaptor = segmented_reduce(np.subtract, tails=[0, 0, 1, 0, 0])
    assert_same(one(place, adaptor, np.array([9, 2, 3, 7, 1])), [4, 6])


def test_runs_along_a_later_axis_are_contiguous(place):
    x = np.arange(12).reshape(3, 4)
    got = one(place, segmented_reduce(keys=[1, 1, 1, 2], axis=1), resident(place, x))
    assert_same(got, np.add.reduceat(x, [0, 3], 1))
    assert got.flags.c_contiguous


DAYS = np.array(["2024-01-01", "2024-01-01", "2024-01-03"], "M8[D]")


@pytest.mark.parametrize(
    "keys",
    [DAYS, DAYS - DAYS[0], list(DAYS), pd.Series(DAYS), pd.Series(DAYS).dt.tz_localize("UTC")],
)
def test_times_are_keys(place, keys):
    for _ in "ab":
        assert_same(one(place, segmented_reduce(keys=keys), np.array([1, 2, 4])), [3, 4])
    assert_same(one(place, segmented_scan(keys=keys), np.array([1, 2, 4])), [1, 3, 4])


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pd.Categorical])
def test_text_keys_are_refused_with_the_line_that_converts_them(place, make):
    with pytest.raises(TypeError, match=r"keys = pd\.factorize\(keys\)\[0\]"):
        run(place, segmented_reduce(keys=make(["a", "a", "b"])), np.ones(3))


def test_a_table_of_text_is_not_called_ragged(place):
    with pytest.raises(TypeError, match="string type") as caught:
        run(place, reduce(), np.array([["a", "b"], ["c", "d"]]))
    assert "different lengths" not in str(caught.value)


@pytest.mark.parametrize("kind", ["list", "pandas", "arrow", "chunked"])
def test_the_line_for_ragged_data_works(place, kind):
    lists, arrow = [[1, 2], [3]], pytest.importorskip("pyarrow")
    a = {
        "list": lists,
        "pandas": pd.Series(lists),
        "arrow": arrow.array(lists),
        "chunked": arrow.chunked_array([lists]),
    }[kind]
    with pytest.raises((TypeError, ValueError), match="lists of different lengths") as caught:
        run(place, reduce(), a)
    exec(str(caught.value).rpartition("as well: ")[2], names := {"a": a, "np": np})
    assert_same(one(place, segmented_reduce(offsets=names["offsets"]), names["values"]), [3, 3])


@pytest.mark.parametrize(
    "wrap", [lambda it, scheduler: it, lambda it, scheduler: on(scheduler, it)]
)
def test_submit_waits_once_for_the_length(compiled, wrap):
    x = resident(compiled, np.arange(10))
    work = wrap(just(x) | select(lambda x: x % 2) | scan(), compiled)
    for _ in "ab":
        with counting() as grown:
            (got,) = submit(compiled, work).values
        assert_same(got, [1, 4, 9, 16, 25])
        assert grown.host_waits == is_gpu(compiled)


def test_submit_sends_selections_from_each_branch(compiled):
    x = resident(compiled, np.arange(6))
    work = when_all(just(x) | select(lambda x: x < 2), just(x) | select(lambda x: x > 2) | scan())
    low, high = submit(compiled, work).values
    assert_same(low, [0, 1])
    assert_same(high, [3, 7, 12])


def test_submit_sends_a_predicates_error(compiled):
    work = just(resident(compiled, [1, 0])) | select(lambda x: 1 // int(x)) | scan()
    with pytest.raises(ZeroDivisionError):
        submit(compiled, work).wait()


def test_explain_shows_the_wait(gpu, cp):
    work = just(cp.arange(9)) | continues_on(gpu) | select(lambda x: x > 2) | scan()
    shown = str(explain(work))
    assert (
        shown.index("select") < shown.index("host wait, to learn the length") < shown.index("scan")
    )


def test_a_capture_refuses_it_with_a_remedy(gpu, cp):
    work, stream = just(cp.arange(9)) | select(lambda x: x > 2), cp.cuda.Stream(non_blocking=True)
    submit(gpu, work).wait()
    with stream:
        stream.begin_capture()
        try:
            with pytest.raises(TypeError, match="a graph cannot hold select.*spread=True"):
                submit(gpu, work)
        finally:
            stream.end_capture()


def test_torch_tensors_stay_tensors(gpu, torch):
    x = torch.arange(100, device="cuda")
    for limit in (3, 90):
        (got,) = submit(gpu, just(x) | select(lambda x: x < limit)).values
        assert torch.equal(got, x[:limit])


def test_more_rows_than_31_bits_count(gpu, cp):
    x = cp.ones((1 << 31) + 9, np.uint8)
    x[-2] = 0
    x[-1] = 7
    got = one(gpu, select(lambda x: x), x)
    assert (len(got), int(got[-1]), int(got[-2])) == (len(x) - 1, 7, 1)
