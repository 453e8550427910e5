import gc
import warnings

import numpy as np
import pytest

from senders import (
    bulk,
    continues_on,
    enqueue,
    fork_join,
    just,
    let_value,
    read_env,
    repeat_until,
    then,
    to_future,
    when_all,
    write_env,
)
from senders._arrays import view_of
from senders.algorithms import for_each, reduce, scan, segmented_scan, transform
from senders.schedulers import NativeScheduler, scheduler_for, submit

from ..support import assert_same, counting, one, resident, run
from .cuda.test_stream import add_one, nap


def test_submit_gives_the_values_on_every_scheduler(scheduler):
    x = resident(scheduler, [1, 2, 3])
    result = submit(scheduler, just(x) | segmented_scan(offsets=[0, 2, 3]))
    assert_same(*result.values, [1, 3, 3])
    assert result.wait()[0] is result.values[0]


def test_joins_and_environments_are_no_host_steps(scheduler):
    x = resident(scheduler, [1, 2])
    inputs = when_all(just(x), just(x), read_env("k") | write_env({"k": 10}))
    (result,) = submit(scheduler, inputs | then(lambda a, b, k: a + b * k)).values
    assert_same(result, [11, 22])


def test_wait_raises_the_error(scheduler):
    with warnings.catch_warnings(action="error"):
        result = submit(scheduler, just(0) | then(lambda x: 1 // x))
        for _ in range(2):
            with pytest.raises(ZeroDivisionError):
                result.wait()


def test_an_error_that_nobody_waits_for_becomes_a_warning(place):
    with pytest.warns(RuntimeWarning, match="nobody waited.*ZeroDivisionError"):
        submit(place, just(0) | then(lambda x: 1 // x))
        getattr(place, "close", gc.collect)()


def test_host_arrays_get_the_shared_native_scheduler():
    assert isinstance(scheduler_for(np.ones(1), [1]), NativeScheduler)
    assert scheduler_for() is scheduler_for(np.ones(1))


def test_submit_returns_at_once_and_is_ordered_both_ways(gpu, cp):
    a = cp.zeros(1, np.float32)
    double = just(a) | for_each(lambda x: 2 * x, inplace=True)
    submit(gpu, double).wait()
    with cp.cuda.Stream(non_blocking=True) as theirs:
        for scheduler in (gpu, scheduler_for(a)):
            nap(0.3, a, 3)
            with counting() as used:
                submit(scheduler, double)
            assert (theirs.done, used.host_waits) == (False, 0)
            a += 1
            assert_same(a, [7], np.float32)
        assert scheduler_for(a).stream.ptr == theirs.ptr


def test_submit_on_a_stream_refuses_host_steps_and_host_arrays(gpu, cp, pool):
    a = cp.zeros(2)
    first = just(a) | bulk(2, add_one)
    for work, words in [
        (first | let_value(just), "runs on the host"),
        (first | continues_on(pool), "runs on the host"),
        (just(np.ones(2)) | scan(), "no host array"),
        (first | scan(out=np.ones(2)), "no host array"),
        (just([1, 2]) | scan(), "host must make"),
    ]:
        with pytest.raises(TypeError, match=words):
            submit(gpu, work)
    assert_same(a, [0.0, 0.0])


def test_a_submitted_number_is_a_device_scalar_until_waited_for(gpu, cp):
    result = submit(gpu, just(cp.ones(4)) | reduce())
    assert (type(result.values[0]), float(result.values[0])) == (cp.ndarray, 4)
    assert repr(result.wait()) == "(np.float64(4.0),)"


@pytest.mark.parametrize("borrows", [True, False])
def test_a_captured_scan_replays(gpu, cp, borrows):
    x, out = cp.zeros((2, 3), int)
    cp.cuda.Device().synchronize()  # The stream below does not wait for those zeros.
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        result = submit(
            scheduler_for(x) if borrows else gpu, just(x) | segmented_scan(offsets=[0, 3], out=out)
        )
        graph = stream.end_capture()
        for given, expected in (([1, 2, 3], [1, 3, 6]), ([2, 2, 2], [2, 4, 6])):
            x.set(np.array(given))
            graph.launch()
            assert_same(out, expected)
    assert result.wait()[0] is out


def test_loops_forks_and_errors_are_captured_too(cp):
    x = cp.ones(1, int)
    loop = repeat_until(lambda x: 100 // int(x[0]) < 10, bulk(1, add_one))
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        result = submit(scheduler_for(x), just(x) | loop | fork_join(reduce(), transform(abs)))
        graph = stream.end_capture()
        x.fill(-1)
        graph.launch()
        with pytest.raises(ZeroDivisionError):
            result.wait()
        x.fill(1)
        graph.launch()
        assert result.wait()[0] == 11


def test_tensors_are_used_in_place_and_in_order(gpu, cp, torch):
    a, double = torch.zeros(1, device="cuda"), for_each(lambda x: 2 * x, inplace=True)
    run(gpu, double, a)
    theirs = torch.cuda.Stream()
    with torch.cuda.stream(theirs):
        for work in (
            lambda: run(gpu, double, a),
            lambda: submit(gpu, just(a) | double),
            lambda: submit(scheduler_for(a), just(a) | double),
        ):
            with cp.cuda.Stream.from_external(scheduler_for(a).stream):
                nap(0.1, a.data_ptr(), 3)
            work()
            a += 1
            assert (a.item(), torch.cuda.current_stream()) == (7, theirs)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_new_arrays_come_from_torch(gpu, torch, dtype):
    x = torch.ones(4, 6, device="cuda", dtype=getattr(torch, dtype))
    result = one(gpu, transform(lambda it: it + it) | enqueue(lambda t: t.sum(0)) | scan(), x.T)
    assert (result.is_cuda, result.dtype, result.tolist()) == (True, x.dtype, [12, 24, 36, 48])


def test_a_tensor_lives_until_its_kernel_ends(gpu, cp, torch):
    run(gpu, reduce(), torch.ones(1000, device="cuda"))
    with cp.cuda.Stream.from_external(gpu.stream):
        nap(0.3)
    future = to_future(just(torch.ones(1000, device="cuda")) | continues_on(gpu) | reduce())
    nines = [torch.full((1000,), 9.0, device="cuda") for _ in range(50)]
    assert (future.result(), len(nines)) == ((1000,), 50)


def test_a_scan_replays_in_a_torch_graph(gpu, torch):
    x, out = torch.zeros((2, 3), device="cuda")
    submit(scheduler_for(x), just(x) | scan(out=out))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = submit(scheduler_for(x), just(x) | scan(out=out))
    for given, expected in (([1, 2, 3], [1, 3, 6]), ([2, 2, 2], [2, 4, 6])):
        x.copy_(torch.tensor(given))
        graph.replay()
        assert result.values[0].tolist() == expected


def test_a_tensor_that_requires_grad_is_refused(gpu, torch):
    with pytest.raises(TypeError, match=r"requires grad.*detach"):
        run(gpu, scan(), torch.ones(2, device="cuda", requires_grad=True))


def test_jax_arrays_are_read_in_place_and_never_written(gpu, cp, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    for dtype in ("float32", "bfloat16"):
        x = jnp.arange(4, dtype=dtype) + 1
        assert view_of(x).address == x.unsafe_buffer_pointer()
        result = one(gpu, scan(dtype=np.float32), x)
        assert type(result) is cp.ndarray
        assert_same(result, [1, 3, 6, 10], np.float32)
    for writing in (bulk(4, add_one), scan(out=x)):
        with pytest.raises(ValueError, match="read-only"):
            run(gpu, writing, x)
    assert x.tolist() == [1, 2, 3, 4]


class OnlyInterface:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_any_array_protocol_works_with_any_strides(gpu, cp):
    x = cp.arange(12.0).reshape(3, 4)
    for given, wrapped in [
        (x, OnlyDLPack),
        (x.T[::2], OnlyDLPack),
        (x, OnlyInterface),
        (x[::-1, 1::2], OnlyInterface),
        (x[:0], OnlyInterface),
    ]:
        assert_same(one(gpu, transform(lambda it: it + 1), wrapped(given)), given.get() + 1)
    assert_same(one(gpu, scan(), x[0, ::-1]), [3.0, 5, 6, 6])


def test_the_stream_that_an_interface_names_is_waited_for(gpu, cp):
    a, theirs = cp.zeros(1, np.float32), cp.cuda.Stream(non_blocking=True)
    run(gpu, reduce(), a)
    with theirs:
        nap(0.2, a, 3)
    assert one(gpu, reduce(), OnlyInterface(a, stream=theirs.ptr)) == 3
    with pytest.raises(ValueError, match="read-only"):
        run(gpu, bulk(1, add_one), OnlyInterface(a, data=(a.data.ptr, True)))


def test_an_array_on_another_gpu_is_a_clear_error(gpu, cp):
    memory = cp.cuda.UnownedMemory(cp.ones(4).data.ptr, 32, None, device_id=1)
    elsewhere = cp.ndarray(4, np.float64, cp.cuda.MemoryPointer(memory, 0))
    with pytest.raises(ValueError, match="on GPU 1.*runs on GPU 0"):
        run(gpu, scan(), elsewhere)


def test_an_older_interface_and_strides_that_are_no_whole_elements(gpu, cp):
    assert one(gpu, reduce(), OnlyInterface(cp.ones(4), version=2, stream=None)) == 4
    records = np.zeros(3, [("tag", "u1"), ("x", "f8")])
    records["x"] = 1, 2, 3
    raw = cp.asarray(records.view(np.uint8))
    field = OnlyInterface(
        raw,
        typestr="<f8",
        descr=[("", "<f8")],
        shape=(3,),
        strides=(9,),
        data=(raw.data.ptr + 1, False),
    )
    assert one(gpu, reduce(), field) == 6
