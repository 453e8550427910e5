"""What steps share: a `split`'s work, a `let_*`'s values, and the context they were started in."""

import asyncio
import contextvars
import os
import threading
import weakref
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from senders import (
    Stopped,
    StopSource,
    bulk,
    continues_on,
    from_future,
    just,
    just_error,
    let_error,
    let_value,
    schedule,
    schedule_after,
    split,
    sync_wait,
    then,
    to_future,
    upon_stopped,
    when_all,
    when_any,
)
from senders.schedulers import ThreadPoolScheduler

NAME = contextvars.ContextVar("name", default="unset")


def test_a_stopped_consumer_does_not_stop_a_split_for_its_sibling(pool):
    shared = schedule_after(pool, 0.1) | then(lambda: 7) | split()
    assert sync_wait(when_all(when_any(shared, just(0)), shared)) == (0, 7)


def test_a_consumer_that_times_out_leaves_while_the_work_goes_on(pool):
    release = threading.Event()
    shared = schedule(pool) | then(lambda: release.wait(60)) | split()
    patient = to_future(shared)
    with pytest.raises(TimeoutError):
        sync_wait(shared, timeout=0.01)
    assert not patient.done()
    release.set()
    assert patient.result() == sync_wait(shared) == (True,)


def test_the_last_consumer_stops_a_split_and_waits_for_it(pool):
    stops = []
    shared = schedule_after(pool, 600) | upon_stopped(lambda: stops.append(1)) | split()
    first = to_future(shared)
    with pytest.raises(TimeoutError):
        sync_wait(shared, timeout=0.01)
    assert not stops
    first.cancel()
    assert sync_wait(shared, timeout=60) == ()
    assert stops == [1]

    alone = schedule_after(pool, 600) | split()
    (source := StopSource()).request_stop()
    with pytest.raises(Stopped):
        sync_wait(alone, stop_token=source.get_token())


@pytest.mark.filterwarnings("ignore:Implicitly cleaning up")
def test_let_value_keeps_its_values_until_the_inner_sender_completes(host):
    released = threading.Event()

    def exists(folder):
        weakref.finalize(folder, released.set)
        return just(folder.name) | continues_on(host) | then(os.path.exists)

    assert sync_wait(just() | then(TemporaryDirectory) | let_value(exists)) == (True,)
    assert released.wait(60)


def test_let_error_and_outer_lets_keep_theirs_too(pool):
    class Failure(Exception):
        pass

    def is_alive(value):
        reference = weakref.ref(value)
        inner = schedule(pool) | then(lambda: reference() is not None)
        return just(0) | let_value(lambda zero: inner)

    failed = just() | let_value(lambda: just_error(Failure()))
    assert sync_wait(failed | let_error(is_alive)) == (True,)
    assert sync_wait(just(3) | then(np.ones) | let_value(is_alive)) == (True,)


@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: {"state": it}])
def test_a_let_that_recurs_does_not_pile_up_data(wrap):
    rounds = []

    def new_state():
        rounds.append(weakref.ref(array := np.ones(3)))
        return wrap(array)

    def step(state):
        if len(rounds) == 50:
            return just() | then(lambda: sum(it() is not None for it in rounds))
        return just() | then(new_state) | let_value(step)

    assert sync_wait(step(None)) == (1,)


@pytest.mark.filterwarnings("ignore:Implicitly cleaning up")
def test_one_function_inside_itself_keeps_both_its_resources():
    def with_folder(body):
        return just() | then(TemporaryDirectory) | let_value(lambda folder: body(folder.name))

    def both_exist(*names):
        return just(*names) | then(lambda *names: all(map(os.path.exists, names)))

    assert sync_wait(with_folder(lambda a: with_folder(lambda b: both_exist(a, b)))) == (True,)


def in_two_tasks(sender):
    async def named(name):
        NAME.set(name)
        return await sender

    async def both():
        return await asyncio.gather(named("a"), named("b"))

    return asyncio.run(both())


def test_a_step_sees_its_starters_context(scheduler):
    read = schedule(scheduler) | let_value(lambda: just(NAME.get()))
    assert in_two_tasks(read) == [("a",), ("b",)]


def test_each_consumer_of_a_split_keeps_its_own_context(pool):
    shared = schedule_after(pool, 0.05) | split()
    assert in_two_tasks(shared | then(NAME.get)) == [("a",), ("b",)]


def test_a_bulks_threads_and_a_joins_children_see_it_too(pool):
    def read_all():
        seen = []
        return when_all(schedule(pool) | bulk(8, lambda i: seen.append(NAME.get())), just(seen))

    assert in_two_tasks(just() | let_value(read_all)) == [(["a"] * 8,), (["b"] * 8,)]


def test_what_a_step_sets_reaches_later_steps_and_no_other_work():
    with ThreadPoolScheduler(1) as first, ThreadPoolScheduler(1) as second:
        renamed = schedule(first) | then(lambda: NAME.set("set") and None)
        assert sync_wait(renamed | continues_on(second) | then(NAME.get)) == ("set",)
        assert sync_wait(schedule(first) | then(NAME.get)) == ("unset",)
    assert NAME.get() == "unset"


@pytest.mark.parametrize(
    "result_of",
    [
        lambda it: it.result(),
        lambda it: it.exception() or (5,),
        lambda it: sync_wait(from_future(it))[0],
    ],
)
def test_a_future_can_be_waited_for_on_its_own_only_thread(result_of):
    with ThreadPoolScheduler(1) as pool:
        work = schedule(pool) | then(lambda: 5)
        outer = schedule(pool) | then(lambda: result_of(to_future(work)))
        assert sync_wait(outer, timeout=60) == ((5,),)
