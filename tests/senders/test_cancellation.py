import asyncio
import logging
import threading
import time

import numpy as np
import pytest

from senders import (
    Scope,
    Stopped,
    StopSource,
    bulk,
    continues_on,
    get_scheduler,
    just,
    just_error,
    read_env,
    repeat_n,
    repeat_until,
    schedule,
    schedule_after,
    sync_wait,
    then,
    to_future,
    unstoppable,
    upon_stopped,
    when_any,
)
from senders.schedulers import AsyncioScheduler, InlineScheduler

from ..support import one, python, thread_name


def first(i, counts):
    counts[0, i] += 1


def second(i, counts):
    counts[1, i] += 1


class Endless:
    """An endless loop with two passes per round. Their counts differ if it stops mid-round."""

    def __init__(self, scheduler, kind):
        self.scheduler, self.counts = scheduler, np.zeros((2, 600), int)
        body = bulk(600, first) | bulk(600, second)
        start = just(self.counts) | continues_on(scheduler)
        loop = (
            repeat_n(10**15, body) if kind == "n" else repeat_until(lambda it: it[0, 0] < 0, body)
        )
        self.sender = start | loop
        sync_wait(start | body)

    def check(self):
        assert len(np.unique(self.counts)) == 1
        assert one(self.scheduler, then(lambda x: x + 1), 1) == 2


@pytest.fixture(params=["n", "until"])
def endless(scheduler, request):
    loop = Endless(scheduler, request.param)
    yield loop
    loop.check()


def test_a_stop_token_ends_a_loop(endless):
    source = StopSource()
    threading.Timer(0.05, source.request_stop).start()
    with pytest.raises(Stopped):
        sync_wait(endless.sender, stop_token=source.get_token())


def test_a_timeout_ends_a_loop(endless):
    with pytest.raises(TimeoutError):
        sync_wait(endless.sender, timeout=0.05)


def test_ctrl_c_ends_a_loop(compiled):
    program = f"""
import os, signal, threading
from senders import *
from senders.schedulers import *
scheduler = {type(compiled).__name__}()
count = just(0) | continues_on(scheduler) | then(lambda x: x + 1)
threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    sync_wait(count | repeat_n(10**15, then(lambda x: x + 1)))
except KeyboardInterrupt:
    print("interrupted", sync_wait(count))
"""
    assert python("-c", program).stdout == "interrupted (1,)\n"


def test_ctrl_c_interrupts_plain_python_on_the_waiting_thread():
    program = """
import signal, time
from senders import *
signal.signal(signal.SIGINT, signal.default_int_handler)
work = just() | then(lambda: signal.raise_signal(signal.SIGINT) or time.sleep(600))
try:
    sync_wait(work | finally_(just("cleaned") | then(print)))
except KeyboardInterrupt:
    print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""
    assert python("-c", program).stdout == "cleaned\nTrue\n"


def test_cancelling_a_task_ends_a_loop(compiled):
    loop = Endless(compiled, "n")

    async def main():
        async with asyncio.timeout(0.05):
            await loop.sender

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    loop.check()


def test_the_loser_of_when_any_is_ended(compiled, pool):
    loop = Endless(compiled, "until")
    assert sync_wait(when_any(loop.sender, schedule_after(pool, 0.05))) == ()
    loop.check()


def test_a_timeout_waits_for_what_is_running(pool):
    done = []
    with pytest.raises(TimeoutError):
        sync_wait(schedule(pool) | then(lambda: time.sleep(0.5) or done.append(True)), timeout=0.2)
    assert done == [True]


def test_unstoppable_work_sees_no_request(scheduler):
    source = StopSource()
    source.request_stop()
    work = just(0) | continues_on(scheduler) | repeat_n(50, then(lambda x: x + 1))
    assert sync_wait(work | unstoppable(), stop_token=source.get_token()) == (50,)
    with pytest.raises(Stopped):
        sync_wait(work, stop_token=source.get_token())


def test_schedule_after_waits_and_then_runs_there(pool):
    began = time.monotonic()
    (name,) = sync_wait(schedule_after(pool, 0.05) | then(thread_name))
    assert time.monotonic() - began >= 0.05
    assert name.startswith("ThreadPoolScheduler")
    with pytest.raises(ValueError, match="at least 0"):
        schedule_after(pool, float("nan"))


def test_await_gives_what_sync_wait_does_with_the_loop_as_scheduler(scheduler):
    async def main():
        assert await (just(1) | continues_on(scheduler) | then(lambda x: x + 1)) == (2,)
        assert await read_env(get_scheduler) == (AsyncioScheduler(),)
        with pytest.raises(ZeroDivisionError):
            await (just(0) | continues_on(scheduler) | then(lambda x: 1 // x))

    asyncio.run(main())


def test_cancelling_a_future_stops_its_work(pool):
    stopped = threading.Event()
    future = to_future(schedule_after(pool, 600) | upon_stopped(stopped.set))
    assert future.cancel()
    assert stopped.wait(60)


def test_a_scope_joins_its_work(pool):
    done = []
    with Scope() as scope:
        for k in range(20):
            scope.spawn(schedule_after(pool, 0.001 * k) | then(lambda k=k: done.append(k)))
        future = scope.spawn_future(schedule(pool) | then(lambda: 5))
    assert (sorted(done), sync_wait(future)) == (list(range(20)), (5,))
    with pytest.raises(RuntimeError, match="has ended"):
        scope.spawn(just())


def test_a_scope_raises_every_error_that_nobody_took():
    with pytest.raises(KeyError) as caught, Scope() as scope:
        taken = scope.spawn_future(just_error(ValueError("taken")))
        scope.spawn(just_error(KeyError("spawned")))
        scope.spawn_future(just_error(OSError("never read")))
        with pytest.raises(ValueError, match="taken"):
            sync_wait(taken)
    assert caught.value.__notes__ == ["other work of the scope also failed: OSError('never read')"]


def test_an_exception_in_the_block_stops_the_scopes_work(pool):
    async def main():
        async with Scope() as scope:
            scope.spawn(schedule_after(pool, 600))
            scope.spawn(just_error(OSError("spawned")))
            raise KeyError("block")

    with pytest.raises(KeyError, match="block") as caught:
        asyncio.run(main())
    assert "OSError('spawned')" in caught.value.__notes__[0]


def test_stopping_a_join_stops_the_work():
    scope = Scope()
    scope.spawn(schedule_after(InlineScheduler(), 600))
    with pytest.raises(TimeoutError):
        sync_wait(scope.join(), timeout=0.01)
    assert sync_wait(scope.join()) == ()


def test_a_scope_that_is_never_joined_logs_its_errors(caplog):
    with caplog.at_level(logging.ERROR):
        Scope().spawn(just_error(KeyError("lost")))
    assert "never joined" in caplog.text


def test_a_short_loop_of_slow_rounds_also_ends_between_rounds(compiled):
    def slow_first(i, counts, spin):
        for k in range(100_000):
            spin[0] = spin[0] * 0.5 + k
        counts[0, i] += 1

    counts, body = (
        np.zeros((2, 1), int),
        bulk(1, slow_first) | bulk(1, lambda i, counts, spin: second(i, counts)),
    )
    start = just(counts, np.zeros(1)) | continues_on(compiled)
    sync_wait(start | repeat_n(40, body))
    with pytest.raises(TimeoutError):
        sync_wait(start | repeat_n(2000, body), timeout=0.1)
    assert counts[0] == counts[1] < 2040
