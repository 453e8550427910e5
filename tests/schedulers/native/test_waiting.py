"""Which thread runs a plan that `sync_wait` waits for."""

import asyncio
import threading
import time

import numpy as np
import pytest

from senders import (
    Stopped,
    StopSource,
    bulk,
    continues_on,
    just,
    let_value,
    repeat_n,
    sync_wait,
    then,
)
from senders.algorithms import reduce
from senders.schedulers import NativeScheduler
from senders.schedulers.native import _run

from ...support import assert_same, run, thread_name


@pytest.fixture
def launchers(monkeypatch):
    """Record the thread of each launch. Every run counts as brief, however slow the machine is."""
    threads, launch = [], _run.NativeRun._launch

    def noted(*args):
        threads.append(threading.current_thread())
        return launch(*args)

    monkeypatch.setattr(_run.NativeRun, "_launch", noted)
    monkeypatch.setattr(_run, "_BRIEF_SECONDS", float("inf"))
    return threads


def add_one(i, x):
    x[i] += 1


def add_all(i, x):
    for k in range(i):
        x[i] += k


def is_run_here(launchers, scheduler, adaptor):
    run(scheduler, adaptor, np.zeros(4))
    return launchers[-1] is threading.current_thread()


@pytest.mark.parametrize("adaptor", [bulk(4, add_one), then(lambda x: x[1:] + x[:-1]), reduce()])
def test_the_waiting_thread_runs_a_brief_plan(native, launchers, adaptor):
    assert is_run_here(launchers, native, adaptor)


@pytest.mark.parametrize("adaptor", [bulk(4, add_all), repeat_n(100, bulk(4, add_one))])
def test_a_worker_runs_a_plan_with_a_loop(native, launchers, adaptor):
    assert not is_run_here(launchers, native, adaptor)


def test_a_worker_runs_a_plan_that_will_last(native, launchers, monkeypatch):
    monkeypatch.setattr(_run, "_BRIEF_SECONDS", 0)
    assert not is_run_here(launchers, native, bulk(4, add_one))


def test_a_scheduler_of_one_thread_keeps_all_its_work(launchers):
    with NativeScheduler(1) as scheduler:
        assert not is_run_here(launchers, scheduler, bulk(4, add_one))


def test_an_event_loop_runs_no_kernel(native, launchers):
    async def main():
        for _ in range(2):
            await (just(np.zeros(4)) | continues_on(native) | bulk(4, add_one))

    asyncio.run(main())
    assert threading.current_thread() not in launchers


def test_a_later_host_step_is_still_on_a_worker(native):
    adaptor = bulk(4, add_one) | let_value(lambda _: just(thread_name()))
    for _ in range(3):
        assert run(native, adaptor, np.zeros(4))[0].startswith("NativeScheduler")


@pytest.mark.parametrize("limit", [0, float("inf")])
def test_a_shape_is_asked_for_once_a_run(native, monkeypatch, limit):
    monkeypatch.setattr(_run, "_BRIEF_SECONDS", limit)
    asked = []
    for _ in range(3):
        run(native, bulk(lambda x: asked.append(1) or len(x), add_one), np.zeros(4))
    assert len(asked) == 3


def test_a_brief_plan_heeds_stops_errors_and_closing(launchers):
    x, source = np.zeros(4), StopSource()
    source.request_stop()
    with NativeScheduler(2) as scheduler:
        sender = just(x) | continues_on(scheduler) | bulk(4, add_one)
        assert is_run_here(launchers, scheduler, bulk(4, add_one))
        with pytest.raises(Stopped):
            sync_wait(sender, stop_token=source.get_token())
        with pytest.raises(TimeoutError):
            sync_wait(sender, timeout=0)
        with pytest.raises(IndexError):
            run(scheduler, bulk(5, add_one), np.zeros(4))
        assert launchers[-1] is threading.current_thread()
    with pytest.raises(RuntimeError, match="closed"):
        sync_wait(sender)
    assert_same(x, np.zeros(4))


def test_work_that_is_being_planned_outlasts_closing():
    scheduler = NativeScheduler(2)
    closer = threading.Thread(target=scheduler.close)

    def shape(x):
        closer.start()
        while not scheduler._workers._closing:
            time.sleep(0.001)
        return len(x)

    assert_same(run(scheduler, bulk(shape, add_all), np.zeros(4))[0], [0.0, 0, 1, 3])
    closer.join()


def test_many_waiting_threads_share_the_helpers(monkeypatch):
    monkeypatch.setattr(_run, "_SECONDS_A_THREAD", 1e-12)
    arrays = np.zeros((4, 1001))

    def count(x):
        for _ in range(100):
            run(scheduler, bulk(len(x), add_one) | then(lambda _: None), x)

    with NativeScheduler(70) as scheduler:
        threads = [threading.Thread(target=count, args=(it,)) for it in arrays]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert_same(arrays, np.full(arrays.shape, 100.0))
