"""Whatever goes wrong, there is no hang, no leak and no lost error."""

import collections
import gc
import os
import sys
import threading

import numpy as np
import pytest

from senders import (
    CudaError,
    Scope,
    Stopped,
    StopSource,
    bulk,
    continues_on,
    enqueue,
    fork_join,
    just,
    repeat_n,
    sync_wait,
    then,
    to_future,
    trace,
    when_all,
)
from senders.algorithms import reduce, scan, transform
from senders.schedulers import submit
from senders.schedulers.cuda import _driver
from senders.schedulers.cuda._ranges import ranges

from ..support import Frozen, assert_same, is_gpu, one, python, raise_frozen, resident, run


def add_one(i, a):
    a[i] += 1


class Spy:
    """Passes calls on to the real driver and counts them, but fails the one numbered `failing`."""

    # These calls release resources or describe an error, so nobody could act on their failure.
    EXEMPT = ("Destroy", "Free", "Unload", "PopCurrent", "GetError", "CaptureMode")

    def __init__(self, api):
        self.api, self.calls, self.failing, self.failed = api, collections.Counter(), None, None
        # Reentrant, since a finalizer may call the driver while the lock is held.
        self._lock = threading.RLock()
        self._last = None

    def __getattr__(self, name):
        real = getattr(self.api, name)
        if not name.startswith("cu"):
            return real

        def call(*args):
            with self._lock:
                is_another_poll, self._last = name == self._last == "cuEventQuery", name
                if (
                    self.failing is not None
                    and not is_another_poll
                    and not any(it in name for it in self.EXEMPT)
                ):
                    self.failing -= 1
                    if self.failing < 0:
                        self.failing, self.failed = None, name
                        return self.api.CUresult.CUDA_ERROR_UNKNOWN, None
                self.calls[name] += 1
            return real(*args)

        return call

    def alive(self):
        calls = self.calls
        return {
            "events": calls["cuEventCreate"] - calls["cuEventDestroy"],
            "streams": calls["cuStreamCreateWithPriority"],
            "graphs": calls["cuGraphCreate"] - calls["cuGraphDestroy"],
            "executable graphs": calls["cuGraphInstantiate"] - calls["cuGraphExecDestroy"],
            "allocations": calls["cuMemAlloc"]
            - calls["cuMemFree"]
            + calls["cuMemHostAlloc"]
            - calls["cuMemFreeHost"],
            "contexts": calls["cuCtxPushCurrent"] - calls["cuCtxPopCurrent"],
        }


@pytest.fixture
def spy(gpu, monkeypatch):
    monkeypatch.setattr(_driver, "api", Spy(_driver.api))
    return _driver.api


@pytest.mark.parametrize("way", ["ordinary", "run again", "submitted"])
def test_a_failure_at_each_driver_call_in_turn(gpu, cp, spy, way):
    x = np.zeros(300_000) if way == "ordinary" else cp.zeros(300_000)
    work = transform(lambda it: 1.0, out=x) | bulk(len, add_one)
    loop = repeat_n(40, bulk(1, add_nothing))
    if way == "run again":
        work |= loop
    else:
        work |= fork_join(loop | then(lambda a: None), enqueue(lambda a: a))
    work |= scan() | reduce(max)

    def attempt():
        if way == "submitted":
            return submit(gpu, just(x) | work).wait()
        for _ in range(6 if way == "run again" else 1):
            result = run(gpu, work, x)
        return result

    attempt()
    used = cp.get_default_memory_pool().used_bytes
    gc.collect()
    memory, injected, later_errors = used(), set(), []
    for position in range(2000):
        gpu._device.context.graphs.clear()
        spy.failing, spy.failed = position, None
        try:
            assert attempt() == (600_000,)
        except CudaError as error:
            assert spy.failed in str(error)
            later_errors += [(position, spy.failed, it) for it in getattr(error, "__notes__", ())]
        if spy.failed is None:
            break
        injected.add(spy.failed)
    spy.failing = None
    assert later_errors == []
    assert {"cuLaunchKernel", "cuEventRecord", "cuEventQuery", "cuGraphInstantiate"} <= injected
    assert attempt() == (600_000,)
    gpu.close()
    gc.collect()
    alive = spy.alive()
    assert (
        used() <= memory,
        alive["graphs"],
        alive["contexts"],
        alive["events"] <= 2,
        alive["streams"] <= 4,
    ) == (True, 0, 0, True, True), alive


def add_nothing(i, a):
    a[i] += 0


def test_out_of_device_memory(gpu, cp):
    huge = cp.broadcast_to(cp.ones(1), (2**36,))
    a = np.zeros(2)
    with pytest.raises(MemoryError):
        run(gpu, bulk(2, add_one) | enqueue(lambda a: huge) | transform(abs), a)
    assert_same(a, [1.0, 1.0])
    assert one(gpu, reduce(), [1, 2]) == 3


def test_after_a_sticky_error_every_waiter_gets_a_cuda_error(gpu):
    program = """
import cupy, threading
from senders import *
from senders.schedulers import *
gpu, a = StreamScheduler(), cupy.zeros(1)
work = just(a) | continues_on(gpu) | then(lambda a: a[0])
sync_wait(work)
body = "for (int k = 0; k < 300; ++k) __nanosleep(1000000); __trap();"
trap = cupy.RawKernel('extern "C" __global__ void f() {' + body + "}", "f")
futures = [to_future(schedule(gpu) | enqueue(lambda: trap((1,), (1,), ())))]
futures += [to_future(work) for _ in range(5)]
names = [type(it.exception(60)).__name__ for it in futures]
for again in (lambda: sync_wait(work), lambda: submit(gpu, work).wait()):
    try:
        again()
    except Exception as error:
        names.append(type(error).__name__)
gpu.close()
print(*names)
"""
    assert python("-c", program, check=False).stdout.split() == ["CudaError"] * 8


def test_a_forked_child_runs_on_the_cpu_and_is_told_about_the_gpu(compiled):
    program = f"""
import os
from senders import *
from senders.schedulers import *
mine = {type(compiled).__name__}()
def attempt(scheduler):
    try:
        return sync_wait(just(1) | continues_on(scheduler) | then(lambda x: x + 1))
    except CudaError as error:
        return "spawn" in str(error)
attempt(mine), attempt(default_scheduler())
if os.fork() == 0:
    print(attempt(mine), attempt(default_scheduler()), flush=True)
    os._exit(0)
os.wait()
print(attempt(mine))
"""
    assert python("-c", program).stdout == f"{True if is_gpu(compiled) else (2,)} (2,)\n(2,)\n"


@pytest.mark.parametrize("changing", ["number", "result", "array"])
def test_a_loop_keeps_its_graph_while_things_around_it_change(gpu, cp, spy, changing):
    x, arrays, k = cp.zeros(4), [cp.zeros(4), cp.zeros(4)], 0
    adaptor = {
        "number": bulk(4, lambda i, a: a[i] + k) | repeat_n(99, bulk(4, add_one)),
        "result": repeat_n(99, bulk(4, add_one)) | transform(abs),
        "array": repeat_n(99, bulk(4, lambda i, a: add_one(i, arrays[0]))),
    }[changing]
    for k in range(100):  # noqa: B007
        arrays.reverse()
        (result,) = run(gpu, adaptor, x)
    assert (result + sum(arrays)).tolist() == [9900] * 4
    assert spy.calls["cuGraphInstantiate"] < 12


def test_exit_with_work_in_flight(compiled):
    program = f"""
import time, numpy
from senders import *
from senders.schedulers import *
def bump(i, a): a[i] += 1
start = just(numpy.zeros(9999)) | continues_on({type(compiled).__name__}())
sync_wait(start | repeat_n(99, bulk(len, bump)))
to_future(start | repeat_n(10**15, bulk(len, bump)))
time.sleep(0.2)
"""
    assert python("-c", program).stderr == ""


def test_ranges_are_named_after_the_steps(gpu, monkeypatch):
    nvtx, names = pytest.importorskip("nvtx"), []
    real = nvtx.annotate
    monkeypatch.setattr(
        nvtx, "annotate", lambda name, **options: names.append(name) or real(name, **options)
    )
    monkeypatch.setattr(ranges, "are_shown", True)
    run(gpu, transform(abs) | scan() | enqueue(lambda a: a) | bulk(2, add_one), [1, 2])
    assert names == ["transform | scan", "enqueue", "bulk"]


def resident_megabytes():
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_mixed_runs_leak_nothing(compiled, pool, request):
    """Set SENDERS_SOAK_RUNS=100000 for a long soak test."""
    runs = int(os.environ.get("SENDERS_SOAK_RUNS", 2000))
    spy = request.getfixturevalue("spy") if is_gpu(compiled) else None
    x, stopped, seen = resident(compiled, np.ones(1000)), StopSource(), collections.Counter()
    there = continues_on(compiled)
    stopped.request_stop()

    def cancel_midway():
        source = StopSource()
        future = to_future(just(x) | there | repeat_n(10**15, bulk(1, add_nothing)))
        future.cancel()
        sync_wait(just(x) | there | reduce(), stop_token=source.get_token())
        raise Stopped

    kinds = [
        *[lambda: sync_wait(just(x) | there | scan() | reduce())] * 10,
        *[lambda: sync_wait(just(x) | there | bulk(len, add_nothing))] * 18,
        *[lambda: sync_wait(just(np.ones(100)) | there | transform(abs))] * 2,
        *[lambda: submit(compiled, just(x) | scan()).wait()] * 2,
        lambda: sync_wait(just(x) | there | fork_join(reduce(), reduce(max))),
        lambda: sync_wait(just(x) | there | repeat_n(40, bulk(1, add_nothing))),
        lambda: to_future(just(x) | there | reduce() | continues_on(pool)).result(),
        lambda: sync_wait(just(x) | there | enqueue(lambda x: x + 1) | reduce()),
        *[lambda: sync_wait(just(x) | there | bulk(1001, add_nothing))] * 2,
        lambda: sync_wait(just(x) | there | scan(), stop_token=stopped.get_token()),
        cancel_midway,
    ]

    def measured(count):
        for k in range(count):
            try:
                kinds[k % len(kinds)]()
            except (IndexError, Stopped) as error:
                seen[type(error)] += 1
        gc.collect()
        now = {
            "threads": threading.active_count(),
            "megabytes": resident_megabytes(),
            "objects": len(gc.get_objects()),
        }
        if spy:
            now |= spy.alive() | {
                "device kilobytes": sys.modules["cupy"].get_default_memory_pool().total_bytes()
                / 1024
            }
        return now

    before, after = measured(max(400, runs // 10)), measured(runs)
    print(f"{runs} runs: {before} -> {after}")
    assert seen[IndexError] == seen[Stopped] > runs // 20
    # Pools may grow by the few runs that are in flight at once.
    slack = collections.defaultdict(
        lambda: 4,
        {
            "megabytes": 8,
            "objects": 1500,
            "executable graphs": 12,
            "device kilobytes": 256,
            "allocations": 8,
        },
    )
    assert all(after[name] <= before[name] + slack[name] for name in before), (before, after)


class Problems(Exception):
    """An exception with a length, which is therefore falsy when it is empty."""

    def __len__(self):
        return len(self.args)


def complain(*values):
    raise Problems


@pytest.mark.parametrize("step", [then, enqueue])
def test_an_error_that_is_false_is_still_an_error(scheduler, step):
    failing = just() | continues_on(scheduler) | step(complain)
    with pytest.raises(Problems):
        sync_wait(failing)
    with pytest.raises(Problems):
        to_future(failing).result()
    with pytest.raises(Problems):
        submit(scheduler, just() | step(complain)).wait()
    with pytest.raises(Problems), Scope() as scope:
        scope.spawn(failing)


def test_an_undeliverable_error_that_is_false_is_logged(caplog):
    source = StopSource()
    source.get_token().on_stop(complain)
    source.request_stop()
    assert "Problems" in caplog.text


@pytest.mark.parametrize("step", [then, enqueue])
def test_a_frozen_error_arrives_as_itself(scheduler, step):
    failing = just() | continues_on(scheduler) | step(raise_frozen)
    with pytest.raises(Frozen), trace():
        sync_wait(failing)
    with pytest.raises(Frozen):
        sync_wait(when_all(failing, failing))
    with pytest.raises(Frozen):
        submit(scheduler, just() | step(raise_frozen)).wait()


def test_a_frozen_error_from_a_captured_property(place):
    class Settings:
        scale = property(raise_frozen)

    settings = Settings()
    with pytest.raises(Frozen):
        run(place, then(lambda x: x * settings.scale), 1)


def test_a_trace_is_entered_once():
    with (used := trace()):
        pass
    with pytest.raises(RuntimeError, match="entered already"), used:
        pass


def test_a_stop_iteration_leaves_a_trace_as_itself():
    with pytest.raises(StopIteration), trace():
        next(iter(()))
