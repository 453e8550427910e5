"""Futures and coroutines as senders, and event loops other than asyncio's own."""

import asyncio
import contextvars
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest

from senders import (
    Scope,
    Stopped,
    StopSource,
    Values,
    continues_on,
    from_async,
    from_future,
    just,
    schedule,
    split,
    starts_on,
    sync_wait,
    then,
    to_future,
    when_all,
    when_any,
)
from senders.algorithms import reduce
from senders.schedulers import AsyncioScheduler, default_scheduler


@pytest.fixture(params=["asyncio", "uvloop"])
def run(request):
    return pytest.importorskip(request.param).run


async def echo(value):
    await asyncio.sleep(0)
    return value


async def running_loop():
    return asyncio.get_running_loop()


async def fail():
    raise KeyError("from the task")


@pytest.mark.parametrize(
    ("result", "sent"), [(3, (3,)), (None, ()), ((1, 2), ((1, 2),)), (Values(1, 2), (1, 2))]
)
def test_results_are_sent_as_then_sends_them(result, sent):
    with ThreadPoolExecutor(1) as executor:
        assert sync_wait(from_future(executor.submit(lambda: result))) == sent
    assert sync_wait(from_async(echo, result)) == sent


def test_errors_and_cancellations_arrive(run):
    failed, cancelled = Future(), Future()
    failed.set_exception(KeyError("from the future"))
    cancelled.cancel()
    with pytest.raises(KeyError, match="from the future"):
        sync_wait(from_future(failed))
    with pytest.raises(Stopped):
        sync_wait(from_future(cancelled))
    with pytest.raises(KeyError, match="from the task"):
        sync_wait(from_async(fail))

    async def main():
        with pytest.raises(KeyError, match="from the task"):
            await from_async(fail)
        with pytest.raises(KeyError, match="from the task"):
            await from_future(asyncio.create_task(fail()))

    run(main())


def test_a_stop_cancels_a_future_and_waits_for_one_that_runs():
    pending, running = Future(), Future()
    with pytest.raises(TimeoutError):
        sync_wait(from_future(pending), timeout=0.01)
    assert pending.cancelled()

    running.set_running_or_notify_cancel()
    race = to_future(when_any(from_future(running), just("first")))
    assert not race.done()
    running.set_result("second")
    assert race.result(10) == ("first",)


def test_a_stop_cancels_a_task_and_waits_for_its_clean_up(run):
    log = []

    async def for_ever(begun):
        try:
            begun.set_result(None)
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            log.append("cleaned")

    def race(make):
        begun = Future()
        return when_any(make(begun), from_future(begun))

    async def main():
        await race(lambda begun: from_async(for_ever, begun))
        assert len(log) == 2
        await race(lambda begun: from_future(asyncio.create_task(for_ever(begun))))
        assert len(log) == 3

    sync_wait(race(lambda begun: from_async(for_ever, begun)))
    assert log == ["cleaned"]
    run(main())


def test_each_run_calls_the_function_unless_it_is_stopped_first():
    calls, source = [], StopSource()
    sender = from_async(lambda: echo(calls.append(1)))
    sync_wait(when_all(sender, sender))
    source.request_stop()
    with pytest.raises(Stopped):
        sync_wait(sender, stop_token=source.get_token())
    assert calls == [1, 1]


def test_which_loop_runs_the_task(run, pool):
    sender = from_async(running_loop)

    async def main():
        loop = asyncio.get_running_loop()
        assert await sender == (loop,)
        assert await starts_on(pool, when_all(sender, sender | split())) == (loop, loop)
        async with Scope() as scope:
            assert await scope.spawn_future(starts_on(AsyncioScheduler(), sender)) == (loop,)
        assert sync_wait(sender) != (loop,)  # This blocks inside a running loop, as in a notebook.

    run(main())


def test_work_goes_on_at_the_environments_scheduler():
    with ThreadPoolExecutor(1) as executor:
        for sender in from_async(echo, None), from_future(executor.submit(int)):
            thread = sync_wait(sender | then(lambda *_: threading.get_ident()))
            assert thread == (threading.get_ident(),)
    loaded = from_async(echo, np.arange(5))
    assert sync_wait(starts_on(default_scheduler(), loaded | reduce())) == (10,)


def test_a_task_on_its_own_loop_sees_the_callers_context():
    variable = contextvars.ContextVar("variable")
    variable.set("set")
    assert sync_wait(from_async(lambda: echo(variable.get()))) == ("set",)


def test_a_loop_that_cannot_turn_is_refused(run):
    async def main():
        future = asyncio.get_running_loop().create_future()
        for sender in from_future(future), starts_on(AsyncioScheduler(), from_async(echo, 1)):
            with pytest.raises(RuntimeError, match="sync_wait is blocking.*await"):
                sync_wait(sender)
        finished = asyncio.create_task(echo(4))
        await finished
        return future, finished

    future, finished = run(main())
    assert sync_wait(from_future(finished)) == (4,)
    with pytest.raises(RuntimeError, match="not running"):
        sync_wait(from_future(future))


def test_a_later_wait_that_blocks_the_loop_is_refused_too(run):
    async def main():
        future = asyncio.get_running_loop().create_future()
        for sender in from_future(future), starts_on(AsyncioScheduler(), from_async(echo, 1)):
            with pytest.raises(RuntimeError, match="is blocking"):
                to_future(sender).result()
            with pytest.raises(RuntimeError, match="is blocking"), Scope() as scope:
                scope.spawn(sender)
        await asyncio.sleep(0)
        assert not future.done()

    run(main())


def test_a_timeout_ends_a_wait_for_a_loop_that_has_stopped():
    shared = from_async(asyncio.sleep, 600) | split()

    async def start():
        task = asyncio.ensure_future(shared)
        await asyncio.sleep(0.01)
        return task, to_future(shared)

    loop = asyncio.new_event_loop()
    task, other = loop.run_until_complete(start())
    task.cancel()
    loop.run_until_complete(asyncio.wait([task]))
    other.cancel()
    with pytest.raises((Stopped, TimeoutError)):
        sync_wait(shared, timeout=0.01)
    loop.run_until_complete(asyncio.sleep(0.01))
    loop.close()


def test_mistakes_show_the_right_call():
    coroutine = echo(1)
    with pytest.raises(TypeError, match=r"from_async\(echo, \*args\)"):
        from_async(coroutine)
    with pytest.raises(TypeError, match=r"write from_async\(fn"):
        from_future(coroutine)
    coroutine.close()
    with pytest.raises(TypeError, match=r"must be an async function.*then\(fn\)"):
        sync_wait(from_async(abs, -1))


def test_sync_wait_runs_the_work_of_the_loop_that_it_blocks(run, pool):
    async def main():
        here = AsyncioScheduler()
        for there in schedule(here), schedule(pool) | continues_on(here):
            assert sync_wait(there | then(threading.get_ident)) == (threading.get_ident(),)

    run(main())


def test_an_await_that_anyio_cancels_waits_idly(monkeypatch):
    anyio = pytest.importorskip("anyio")
    slow, calls = Future(), []
    slow.set_running_or_notify_cancel()

    async def main():
        loop = asyncio.get_running_loop()
        call_soon = loop.call_soon
        monkeypatch.setattr(
            loop, "call_soon", lambda *args, **kw: calls.append(1) or call_soon(*args, **kw)
        )
        loop.call_later(0.2, slow.set_result, 1)
        with anyio.move_on_after(0.01) as scope:
            await from_future(slow)
        assert scope.cancelled_caught and slow.done()

    asyncio.run(main())
    assert len(calls) < 50
