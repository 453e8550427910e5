"""A pipeline that is run again uses a cached plan. That must not change its behaviour."""

import gc
import traceback
import weakref
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from senders import (
    CompileError,
    Values,
    bulk,
    continues_on,
    just,
    read_env,
    repeat_n,
    starts_on,
    sync_wait,
    then,
)
from senders.algorithms import arg, reduce, scan, segmented_scan, transform
from senders.schedulers import NativeScheduler, submit
from senders.schedulers.plan._tracer import Tracer

from ...support import assert_same, counting, is_gpu, one, python, resident, run
from ..cuda.test_stream import nap

RUNS = range(6)


def test_captured_numbers_and_arrays_are_never_stale(compiled):
    state = SimpleNamespace(amount=0.0, target=resident(compiled, np.zeros(3)))

    def put(i):
        state.target[i] = state.amount

    work = just() | continues_on(compiled) | bulk(3, put) | bulk(2, put) | bulk(1, put)
    for amount in (1.0, 1.0, 1.0, 1.0, 2.5, 2.5, 0.0, -0.0, 7, 7, 7):
        state.amount = amount
        sync_wait(work)
        assert repr(state.target.get() if is_gpu(compiled) else state.target) == repr(
            np.full(3, float(amount))
        )
    state.target = resident(compiled, np.zeros(3))
    sync_wait(work)
    assert_same(state.target, [7.0] * 3)


def test_pipelines_built_anew_get_their_own_closures_and_values(compiled):
    x = resident(compiled, np.arange(3))
    for k in RUNS:
        first, second = (lambda it, k=k: it + k), (lambda it, k=k: it * k)
        assert_same(one(compiled, transform(first) | transform(second), x), (np.arange(3) + k) * k)

    def adder(k):
        return lambda it: it + k

    same = adder(1)
    for other, expected in [(same, 2)] * 4 + [(adder(5), 6)] * 4:
        assert_same(one(compiled, transform(same) | transform(other), x), np.arange(3) + expected)


def test_each_run_has_results_of_its_own(compiled):
    x, offsets = resident(compiled, np.zeros(4, int)), resident(compiled, [0, 2, 4])

    def bump(i, x):
        x[i] += 1

    work = starts_on(
        compiled,
        just(x)
        | bulk(len, bump)
        | scan()
        | segmented_scan(offsets=offsets)
        | then(lambda a: Values(a, (a[0], "label"))),
    )
    for k, (array, pair) in enumerate([sync_wait(work) for _ in RUNS], 1):
        assert_same(array, np.array([1, 3, 3, 7]) * k)
        assert repr(pair) == repr((np.int64(k), "label"))


def test_a_shape_function_is_asked_on_every_run(compiled):
    x, sizes = resident(compiled, np.zeros(4, int)), []

    def bump(i, x):
        x[i] += 1

    work = just(x) | continues_on(compiled) | bulk(lambda x: sizes[-1], bump)
    for size in (4, 4, 4, 4, 1, 1, 1, 0, 2):
        sizes.append(size)
        sync_wait(work)
    assert_same(x, [8, 5, 4, 4])


def test_errors_still_arrive_and_are_not_kept(compiled):
    x = resident(compiled, np.array([3]))

    def count_down(i, x):
        x[0] -= 1
        if x[0] == -1:
            raise KeyError(x[0])

    work = just(x) | continues_on(compiled) | bulk(1, count_down) | reduce()
    assert [sync_wait(work) for _ in range(3)] == [(2,), (1,), (0,)]
    with pytest.raises(KeyError, match="-1") as caught:
        sync_wait(work)
    assert "count_down" in caught.value.__notes__[0]
    with counting() as used:
        assert sync_wait(work) == (-2,)
    assert used.host_waits == is_gpu(compiled)


def test_a_function_that_costs_no_launch_is_still_read(compiled):
    x, state = resident(compiled, np.ones(2)), SimpleNamespace()
    work = just(x) | continues_on(compiled) | transform(abs, out=x) | then(lambda x: state.chosen)
    for chosen in [x] * 4 + ["text"] * 4 + [resident(compiled, np.ones(2))]:
        state.chosen = chosen
        assert sync_wait(work)[0] is chosen


def test_the_arrays_are_not_kept(compiled):
    x = resident(compiled, np.ones(5))
    gc.disable()
    try:
        for _ in RUNS:
            (result,) = run(compiled, transform(lambda it, table=x: it + table[0]) | scan(), x)
        alive = weakref.ref(x), weakref.ref(result)
        del x, result
        if not is_gpu(compiled):
            compiled.close()  # The scheduler's thread may still be finishing the last run.
        assert [it() is None for it in alive] == [True, True]
    finally:
        gc.enable()


def test_the_callers_stream_is_still_followed(gpu, cp):
    a = cp.zeros(1, np.float32)
    for k in RUNS:
        with cp.cuda.Stream(non_blocking=True):
            nap(0.02, a, k)
            assert one(gpu, reduce(), a) == k


def test_a_tensor_is_looked_at_again(gpu, torch):
    x = torch.ones(4, device="cuda")
    work = just(x) | continues_on(gpu) | reduce()
    assert [sync_wait(work) for _ in RUNS] == [(4,)] * len(RUNS)
    x.resize_(2)
    assert sync_wait(work) == (2,)
    x.resize_(4).requires_grad_()
    with pytest.raises(TypeError, match="requires grad"):
        sync_wait(work)


def add_one(i, x):
    x[i] += 1


def double(i, x):
    x[i] = 2 * x[i] % 1009


@pytest.mark.parametrize("rounds", [0, 1, 3, 8, 16, 101, 1024, 1500])
def test_a_loop_between_other_steps(compiled, rounds):
    x, expected = resident(compiled, np.arange(5)), np.arange(5)
    loop = repeat_n(rounds, bulk(5, add_one) | bulk(5, double))
    work = just(x) | continues_on(compiled) | bulk(5, double) | loop | loop | reduce()
    for _ in RUNS:
        expected = 2 * expected % 1009
        for _ in range(2 * rounds):
            expected = 2 * (expected + 1) % 1009
        assert sync_wait(work) == (expected.sum(),)


def test_loops_that_differ_only_in_count_or_nesting(compiled):
    x, step = resident(compiled, np.zeros(2, int)), bulk(2, add_one)
    for adaptor, added in [
        (repeat_n(50, step | step), 100),
        (repeat_n(51, step | step), 102),
        (repeat_n(50, step) | step, 51),
        (repeat_n(50, repeat_n(3, step)), 150),
        (repeat_n(3, repeat_n(50, step)), 150),
    ]:
        x[:] = 0
        for k in RUNS:
            assert_same(one(compiled, adaptor, x), [added * (k + 1)] * 2)


def test_a_loop_reads_its_captures_again(compiled):
    state, total = SimpleNamespace(amount=0, target=resident(compiled, np.zeros(2, int))), 0

    def add(i):
        state.target[i] += state.amount

    work = just() | continues_on(compiled) | repeat_n(70, bulk(2, add))
    for state.amount in (1, 1, 1, 1, 5, 6, 6, 6, 1):
        sync_wait(work)
        total += 70 * state.amount
        assert_same(state.target, [total] * 2)
    state.target = resident(compiled, np.zeros(2, int))
    sync_wait(work)
    assert_same(state.target, [70] * 2)


@pytest.mark.parametrize("rounds", [50, 51])
def test_a_loop_that_swaps_its_arrays(compiled, rounds):
    def follow(i, old, new):
        new[i] = old[i] + 1

    loop = repeat_n(rounds, bulk(2, follow) | then(lambda old, new: Values(new, old)))
    a, b = (resident(compiled, np.zeros(2, int)) for _ in range(2))
    for k in RUNS:
        a[:] = k
        last, _ = run(compiled, loop, a, b)
        assert last is (b if rounds % 2 else a)
        assert_same(last, [k + rounds] * 2)


def test_loops_and_new_arrays(compiled):
    x, out = resident(compiled, np.arange(4)), resident(compiled, np.zeros(4, int))
    carried = in_place = np.arange(4)
    for _ in range(40):
        carried, in_place = 2 * carried.cumsum() % 1009, 2 * in_place % 1009
    for adaptor, expected in (
        (repeat_n(40, scan() | bulk(4, double)), carried),
        (repeat_n(40, scan() | bulk(4, double) | transform(abs, out=out)), carried),
        (transform(abs) | repeat_n(40, bulk(4, double)) | scan(), in_place.cumsum()),
    ):
        for result in [one(compiled, adaptor, x) for _ in RUNS]:
            assert_same(result, expected)


def test_an_error_ends_a_loop_and_is_not_kept(compiled):
    def count(i, x):
        x[i] += 1
        if x[0] == 430:
            raise KeyError(x[0])

    x = resident(compiled, np.zeros(1, int))
    work = just(x) | continues_on(compiled) | repeat_n(100, bulk(1, count))
    for _ in range(4):
        sync_wait(work)
    with pytest.raises(KeyError, match="430"):
        sync_wait(work)
    assert_same(x, [430])
    assert_same(*sync_wait(work), [530])


def test_a_loop_is_planned_no_more_once_it_has_run(compiled, monkeypatch):
    work = (
        just(resident(compiled, [0, 0])) | continues_on(compiled) | repeat_n(1000, bulk(2, add_one))
    )
    for _ in range(2):
        sync_wait(work)
    monkeypatch.delattr("senders.schedulers.plan._tracer.Tracer.take")
    assert_same(*sync_wait(work), [3000] * 2)


@pytest.mark.parametrize("delays", [[0.2], [0.2, 0.3]], ids=["once", "twice"])
def test_ctrl_c_ends_a_loop_that_has_run_before(gpu, tmp_path, delays):
    (tmp_path / "program.py").write_text(f"""
import os, signal, threading, time, cupy
from senders import *
from senders.schedulers import *

def count(i, a):
    for _ in range(work_each):
        a[i, 1] = a[i, 1] * 0.5 + 1
    a[i, 0] += 1

a, work_each = cupy.zeros((2, 2)), 1
work = just(a) | continues_on(StreamScheduler()) | repeat_n(2000, bulk(2, count))
for _ in range(4):
    sync_wait(work)
work_each = 50_000_000
signal.signal(signal.SIGINT, signal.default_int_handler)
for delay in {delays}:
    threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    try:
        sync_wait(work)
    finally:
        time.sleep({len(delays) - 1})  # until the second has come
except KeyboardInterrupt:
    cupy.cuda.Device().synchronize()  # A second Ctrl-C does not wait for the last round.
    work_each, done = 1, float(a[0, 0])
    sync_wait(work)
    print(done < 10_000, float(a[0, 0]) - done)
""")
    assert python(tmp_path / "program.py").stdout == "True 2000.0\n"


def test_an_error_blames_its_own_step_after_a_pipeline_that_used_one_step_twice(compiled):
    def fussy(i, x):
        x[i] += 1
        assert x[i] != -5

    x = resident(compiled, np.zeros(1, int))
    first = bulk(1, fussy)
    second = bulk(1, fussy)
    for _ in RUNS:
        run(compiled, first | repeat_n(40, first), x)
    x[0] = -9
    with pytest.raises(AssertionError) as caught:
        run(compiled, first | repeat_n(40, second), x)
    assert "second = bulk(1, fussy)" in [it.line for it in traceback.extract_tb(caught.tb)]


def test_a_function_may_close_the_scheduler_of_its_own_run(gpu, cp):
    closes = []

    def size(x):
        if closes:
            gpu.close()
        return 2

    work = just(cp.zeros(2, int)) | continues_on(gpu) | bulk(size, add_one)
    for _ in range(3):
        sync_wait(work)
    closes.append(True)
    assert_same(*sync_wait(work), [4, 4])


def test_one_step_in_two_places_asks_its_shape_function_for_each(compiled):
    def bump(i, x):
        x[i] += 1

    def all_but_one():
        return bulk(lambda x: len(x) - 1, bump)

    first = all_but_one()
    for second in (all_but_one(), first):
        work = first | then(lambda x: x[:3]) | second
        assert_same(one(compiled, work, resident(compiled, np.zeros(6))), [2.0, 2.0, 1.0])


def test_a_query_is_asked_once_however_many_plans_are_tried(compiled):
    answers = [1, 2.5, True, 4]
    query = partial(next, iter(answers))
    work = starts_on(compiled, read_env(query) | then(lambda it: it + 1))
    assert [sync_wait(work) for _ in answers] == [(it + 1,) for it in answers]


def test_a_none_that_arg_brings_is_no_absent_argument(compiled):
    x = resident(compiled, np.ones(3))
    with pytest.raises(TypeError, match="out must be an array, or a tuple of arrays, not None"):
        run(compiled, transform(lambda it: it + 1, out=arg(1)), x, None)
    with pytest.raises(TypeError, match="init must be a number, or a tuple of numbers, not None"):
        run(compiled, scan(init=arg(1)), x, None)


def test_a_dtype_that_is_taken_from_an_object_is_never_stale(compiled):
    x = resident(compiled, np.ones(3, int))
    for dtype in map(np.dtype, ("float64", "int64")):
        assert one(compiled, scan(dtype=SimpleNamespace(dtype=dtype)), x).dtype == dtype


def test_a_bad_slice_of_a_new_array_fails_as_on_a_first_run(compiled):
    def every(step):
        work = transform(lambda it: it + 1) | then(lambda x: x[::step])
        return one(compiled, work, resident(compiled, np.zeros(4)))

    assert_same(every(2), [1.0, 1.0])
    with pytest.raises(CompileError):
        every(0)


def test_a_tensor_with_no_memory_is_refused_after_an_ordinary_one():
    torch = pytest.importorskip("torch")
    work = transform(lambda it: it + 1)
    with NativeScheduler(1) as native:
        assert one(native, work, torch.zeros(3)).tolist() == [1, 1, 1]
        with pytest.raises(TypeError, match="no memory"):
            one(native, work, torch._efficientzerotensor(3))


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_long_pipeline_on_the_cpu_is_traced_only_in_part(monkeypatch, is_nested):
    def bump(i, x):
        x[i] += 1

    launches, add = [], Tracer.add
    monkeypatch.setattr(Tracer, "add", lambda *args: (launches.append(None), add(*args)))
    with NativeScheduler(1) as native:
        work = just(np.zeros(2)) if is_nested else just(np.zeros(2)) | continues_on(native)
        for _ in range(5000):
            work |= bulk(2, bump)
        (x,) = sync_wait(starts_on(native, work) if is_nested else work)
    assert_same(x, [5000.0] * 2)
    assert len(launches) < 1000


@pytest.mark.parametrize("consumer", ["sync_wait", "submit"])
def test_thousands_of_steps_cost_one_wait(compiled, consumer):
    work = just(resident(compiled, [0, 1])) | continues_on(compiled) | reduce()
    for _ in range(2100):
        work |= bulk(1, lambda i, total: None)
    work |= then(lambda total: total + 1)
    with counting() as used:
        values = sync_wait(work) if consumer == "sync_wait" else submit(compiled, work).wait()
    assert (values, used.host_waits) == ((2,), is_gpu(compiled))


def test_a_plan_does_not_write_what_numpy_only_lends_for_reading(native):
    def fill(out):
        out[:] = 1

    run(native, then(fill), np.zeros((1, 4)))
    lent, _ = np.broadcast_arrays(np.zeros(4), np.zeros((1, 4)))
    with pytest.raises(ValueError, match="read-only"):
        run(native, then(fill), lent)
    assert not lent.any()
