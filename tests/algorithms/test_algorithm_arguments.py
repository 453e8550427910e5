import numpy as np
import pandas as pd
import pytest

from senders import just, sync_wait
from senders.algorithms import (
    arg,
    for_each,
    for_each_in_extents,
    reduce,
    scan,
    segmented_reduce,
    segmented_scan,
    transform,
)
from senders.schedulers import InlineScheduler

from ..support import assert_same, one, resident, run


def frozen(array):
    array.flags.writeable = False
    return array


def misaligned(values):
    array = np.frombuffer(bytearray(8 * len(values) + 1), np.int64, offset=1)
    array[:] = values
    return array


@pytest.mark.parametrize(
    "given",
    [
        [1, 2, 3],
        (1, 2, 3),
        range(1, 4),
        pd.Series([1, 2, 3], index=[7, 8, 9]),
        frozen(np.array([1, 2, 3])),
        np.array([3, 2, 1])[::-1],
        np.array([0, 1, 2, 3])[1:],
        np.asfortranarray([[1, 2, 3], [0, 0, 0]])[0],
        misaligned([1, 2, 3]),
    ],
    ids=lambda it: type(it).__name__,
)
def test_ordinary_input_gives_the_clean_result(place, given):
    assert_same(one(place, segmented_scan(offsets=[0, 2, 3]), given), [1, 3, 3])


def test_a_misaligned_out(place):
    assert_same(one(place, scan(out=misaligned([0, 0, 0])), [1, 2, 3]), [1, 3, 6])


def test_a_cpu_tensor_gives_a_cpu_tensor(place, torch):
    result = one(place, scan(), torch.tensor([1.0, 2.0]))
    assert torch.equal(result, torch.tensor([1.0, 3.0]))
    halves = torch.ones(3, dtype=torch.bfloat16)
    assert torch.equal(one(place, scan(), halves), halves.cumsum(0))
    with pytest.raises(TypeError, match=r"requires grad.*detach"):
        run(place, scan(), torch.ones(2, requires_grad=True))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint64"])
def test_offsets_of_any_integer_type(place, dtype):
    result = one(
        place,
        segmented_scan(offsets=np.array([0, 200, 255], dtype), reverse=True),
        np.ones(300, int),
    )
    assert_same(result, [*range(200, 0, -1), *range(55, 0, -1), *[1] * 45])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (np.array([1, None]), "object"),
        (np.array(["a", "b"]), "string"),
        (np.ma.array([1, 2], mask=[0, 1]), "masked"),
        (np.array([1, 2], np.dtype(int).newbyteorder()), "byte order"),
    ],
)
def test_what_cannot_work_is_refused_by_name(place, given, words):
    for adaptor in (scan(), transform(abs), reduce()):
        with pytest.raises(TypeError, match=words):
            run(place, adaptor, given)


@pytest.mark.parametrize(
    ("segments", "words"),
    [
        ({"offsets": [0, 6]}, r"offsets\[1\] is 6, out of range for 5 rows"),
        ({"offsets": [-1, 5]}, r"offsets\[0\] is -1"),
        ({"offsets": [7]}, r"offsets\[0\] is 7"),
        ({"offsets": [0, -(2**62), 2**62, 5]}, r"offsets\[[12]\]"),
        ({"offsets": np.array([0, 2**64 - 1], np.uint64)}, f"is {2**64 - 1}"),
        ({"offsets": [0, 4, 2, 5]}, r"must not decrease, but offsets\[2\] is 2, after 4"),
        ({"begins": [0, -2], "ends": [1, 3]}, r"begins\[1\] is -2"),
        ({"begins": [0, 2], "ends": [1, 2**62]}, r"ends\[1\]"),
        ({"offsets": [0, 2, 5], "out_offsets": [0, 3]}, r"out_offsets\[1\] is 3"),
        ({"length": 2, "out_offsets": [0, -1, 4]}, r"out_offsets\[1\] is -1"),
    ],
)
def test_bad_positions_are_named_and_change_nothing_but_out(place, segments, words):
    x, around = np.arange(5), np.full(9, -1)
    segments = {k: it if k == "length" else resident(place, it) for k, it in segments.items()}
    with pytest.raises(ValueError, match=words):
        run(place, segmented_scan(**segments, out=around[2:7]), x)
    assert_same(x, range(5))
    assert_same(around[[0, 1, 7, 8]], [-1] * 4)
    if "out_offsets" not in segments:
        with pytest.raises(ValueError, match=words):
            run(place, segmented_reduce(**segments), x)


def test_bad_shapes_and_outs_are_named(place):
    x = np.arange(4)
    cases = [
        (scan(), (x, x[:3]), "one shape"),
        (scan(), (x.reshape(2, 2),), "1-D"),
        (scan(out=np.zeros(3, int)), (x,), "out has shape"),
        (scan(out=frozen(np.zeros(4, int))), (x,), "out is read-only"),
        (scan(out=x[1:]), (x[:3],), "out overlaps the input"),
        (transform(abs, out=x[::-1]), (x,), "out overlaps the input"),
        (transform(lambda it: (it, it), out=x), (x,), "2 item"),
        (segmented_scan(offsets=[0, 4], out_offsets=[0], out=x), (x,), "out overlaps the input"),
        (segmented_scan(keys=[1, 2]), (x,), "keys has 2"),
        (segmented_scan(length=0), (x,), "length must be at least 1"),
        (segmented_scan(offsets=[0, 4], init=[1, 2]), (x,), "init has shape"),
        (for_each(abs, inplace=True), (frozen(x.copy()),), "read-only"),
        (scan(), (x,) * 33, "at most 32 columns"),
        (reduce(), (np.zeros((1,) * 9),), "limit is 8"),
    ]
    for adaptor, values, words in cases:
        with pytest.raises(ValueError, match=words):
            run(place, adaptor, *values)
    assert_same(x, range(4))


def test_arguments_of_the_wrong_type(place):
    for adaptor, words in [
        (segmented_scan(offsets=[0.0, 2.0]), "offsets must be integers"),
        (segmented_scan(offsets=arg(1)), r"arg\(1\) is past"),
        (scan(init="0"), "init must be a number"),
        (transform(lambda it: None), "must be a number"),
    ]:
        with pytest.raises(TypeError, match=words):
            run(place, adaptor, [1, 2])


def test_mistakes_that_show_when_the_adaptor_is_built():
    with pytest.raises(TypeError, match=r"offsets=\[0, 3, 5\].*offsets=arg\(1\)"):
        segmented_scan()
    with pytest.raises(TypeError, match="one spelling"):
        segmented_scan(offsets=[0], length=2)
    with pytest.raises(ValueError, match="out_offsets needs an out="):
        segmented_scan(offsets=[0], out_offsets=[0])
    with pytest.raises(ValueError, match="must not be negative"):
        for_each_in_extents((2, -1), print)
    with pytest.raises(TypeError, match="no columns"):
        sync_wait(just() | scan())


def test_a_host_scheduler_refuses_a_device_array(cp, native):
    for scheduler in (InlineScheduler(), native):
        with pytest.raises(TypeError, match="device array"):
            run(scheduler, scan(), cp.ones(3))
