import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from senders import (
    Scope,
    Stopped,
    Values,
    bulk,
    connect,
    continues_on,
    get_scheduler,
    just,
    just_error,
    let_value,
    on,
    on_device,
    read_env,
    schedule,
    schedule_after,
    split,
    starts_on,
    sync_wait,
    then,
    to_future,
    upon_error,
    when_all,
    when_any,
)
from senders.schedulers import (
    ExecutorScheduler,
    NativeScheduler,
    RunLoop,
    ThreadPoolScheduler,
)
from senders.testing import (
    CheckingReceiver,
    FailingScheduler,
    SteppingScheduler,
    StoppingScheduler,
    check_scheduler,
)

from ..conftest import COMPILED, opened
from ..support import assert_same, counting, is_gpu, one, run, thread_name


def test_values_cross_between_any_two_schedulers(scheduler, other):
    pipeline = (
        just(4)
        | continues_on(scheduler)
        | then(lambda x: x + 1)
        | continues_on(other)
        | then(lambda x: x * 3)
    )
    assert sync_wait(pipeline) == (15,)


def test_compiled_branches_join_on_a_pool(compiled, pool):
    both = when_all(schedule(compiled) | then(lambda: 2), schedule(compiled) | then(lambda: 5))
    total, name = sync_wait(
        both | continues_on(pool) | then(lambda a, b: Values(a + b, thread_name()))
    )
    assert (total, name.startswith("ThreadPoolScheduler")) == (7, True)


def square(i, squares, where):
    squares[i] = i * i
    where[i] = on_device()


@pytest.mark.parametrize(
    "placed",
    [
        lambda there, start, work: starts_on(there, start | work),
        lambda there, start, work: on(there, start | work),
        lambda there, start, work: start | on(there, work),
        lambda there, start, work: start | continues_on(there) | work,
    ],
)
def test_every_way_to_place_a_bulk_makes_a_kernel(compiled, placed):
    with counting() as used:
        squares, where = sync_wait(
            placed(compiled, just(np.zeros(4, int), np.zeros(4, bool)), bulk(4, square))
        )
    assert_same(squares, [0, 1, 4, 9])
    assert (where.tolist(), used.launches) == ([is_gpu(compiled)] * 4, 1)


def test_work_after_let_value_is_still_a_kernel(compiled):
    def triple(i, a):
        a[i] *= 3

    with counting() as used:
        assert_same(
            one(compiled, let_value(just) | bulk(3, triple), np.array([1, 2, 3])), [3, 6, 9]
        )
    assert used.launches == 1


@pytest.mark.parametrize("kind", [ThreadPoolScheduler, NativeScheduler])
def test_a_task_may_wait_for_its_own_one_thread_pool(kind):
    with kind(1) as pool:
        inner = schedule(pool) | then(lambda: 5)
        assert sync_wait(schedule(pool) | let_value(lambda: just(*sync_wait(inner)))) == (5,)


def joining_a_scope(work):
    with Scope() as scope:
        scope.spawn(work)


def waiting_for_a_spawned_future(work):
    with Scope() as scope:
        assert sync_wait(scope.spawn_future(work) | then(lambda: 5)) == (5,)


def joining_a_split_that_has_begun(work):
    to_future(shared := work | split())
    sync_wait(when_all(shared, shared))


def joining_a_scope_that_waits_for_another(work):
    inner = Scope()
    inner.spawn(work)
    joining_a_scope(inner.join())


@pytest.mark.parametrize(
    "wait",
    [
        joining_a_scope,
        waiting_for_a_spawned_future,
        joining_a_split_that_has_begun,
        joining_a_scope_that_waits_for_another,
    ],
)
@pytest.mark.parametrize("delay", [0, 0.02])
def test_a_task_may_wait_for_work_that_it_began_earlier_on_its_own_pool(wait, delay):
    pool, threads = ThreadPoolScheduler(1), []
    note = then(lambda: threads.append(thread_name()))
    work = (schedule_after(pool, delay) if delay else schedule(pool)) | note | continues_on(pool)
    assert to_future(schedule(pool) | then(lambda: wait(work | note))).result(20) == ()
    assert threads == ["ThreadPoolScheduler-0"] * 2
    pool.close()


def test_spawned_work_may_wait_for_the_pool_of_the_task_that_joins_it():
    pool, other = ThreadPoolScheduler(1), ThreadPoolScheduler(1)
    inner = schedule(pool) | then(thread_name)
    spawned = schedule(other) | then(lambda: sync_wait(inner)[0])

    def task():
        with Scope() as scope:
            return sync_wait(scope.spawn_future(spawned))[0]

    assert to_future(schedule(pool) | then(task)).result(20) == ("ThreadPoolScheduler-0",)
    pool.close()
    other.close()


def test_a_task_may_wait_for_its_own_executor():
    with ThreadPoolExecutor(1) as executor:
        inner = schedule(ExecutorScheduler(executor)) | then(lambda: 5)
        assert executor.submit(sync_wait, inner).result(60) == (5,)


def test_steps_run_on_the_device_until_they_leave_it(compiled, pool):
    pipeline = (
        schedule(compiled)
        | then(lambda: Values(42, on_device()))
        | then(lambda x, first: Values(x + 1, first, on_device()))
        | continues_on(pool)
        | then(lambda *values: Values(*values, on_device(), thread_name().split("-")[0]))
    )
    assert sync_wait(pipeline) == (
        43,
        is_gpu(compiled),
        is_gpu(compiled),
        False,
        "ThreadPoolScheduler",
    )


def test_an_error_moves_too(scheduler, pool):
    name = one(scheduler, then(lambda x: 1 // x) | continues_on(pool) | upon_error(thread_name), 0)
    assert name.startswith("ThreadPoolScheduler")


def test_on_comes_back(pool):
    def noted(*names):
        return Values(*names, thread_name().split("-")[0])

    with ThreadPoolExecutor(1, "b") as executor:
        b = ExecutorScheduler(executor)
        names = sync_wait(on(pool, on(b, just() | then(noted)) | then(noted)) | then(noted))
        assert names == ("b_0", "ThreadPoolScheduler", thread_name().split("-")[0])
        handled = (
            just_error(KeyError())
            | continues_on(pool)
            | on(b, then(noted))
            | upon_error(thread_name)
        )
        assert sync_wait(handled)[0].startswith("ThreadPoolScheduler")


def test_just_completes_on_the_environments_scheduler(pool):
    assert sync_wait(starts_on(pool, read_env(get_scheduler))) == (pool,)
    assert isinstance(sync_wait(read_env(get_scheduler))[0], RunLoop)


def test_a_join_goes_on_where_its_children_agree_whoever_is_last(compiled):
    stepping, receiver = SteppingScheduler(), CheckingReceiver()
    late = schedule(stepping) | continues_on(compiled) | then(lambda: 1)
    for join in (when_all(late, just(2)), when_any(late, schedule_after(compiled, 60))):
        with counting() as used:
            connect(
                join | then(lambda *values: on_device()), receiver := CheckingReceiver()
            ).start()
            stepping.run()
            assert receiver.expect_value() == (is_gpu(compiled),)
        assert used.launches == 2


def test_a_join_of_different_places_goes_on_as_plain_python(compiled, pool):
    mixed = when_all(schedule(compiled) | then(lambda: 1), schedule(pool) | then(lambda: "a"))
    assert sync_wait(mixed | then(lambda *values: {"got": values})) == ({"got": (1, "a")},)


def test_every_scheduler_keeps_the_protocol(scheduler):
    check_scheduler(scheduler)


@pytest.mark.parametrize("name", ["run_loop", "pool", *COMPILED])
def test_closing_waits_for_the_work_and_then_refuses_more(name):
    def slow(n):
        total = 0.0
        for k in range(n):
            total = total * 0.5 + k
        return n

    with opened(name) as scheduler:
        future = to_future(
            just(200_000) | continues_on(scheduler) | then(slow) | let_value(just) | then(slow)
        )
        scheduler.close()
        assert future.result(0) == (200_000,)
        with pytest.raises(RuntimeError, match=r"is closed.*with \w+\(\) as scheduler"):
            sync_wait(schedule(scheduler))


def test_an_executor_that_discards_work_is_an_error_not_a_hang():
    executor, gate = ThreadPoolExecutor(1), threading.Event()
    executor.submit(gate.wait)
    future = to_future(schedule(ExecutorScheduler(executor)))
    executor.shutdown(wait=False, cancel_futures=True)
    gate.set()
    with pytest.raises(RuntimeError, match="discarded"):
        future.result(60)
    with ProcessPoolExecutor(1) as processes, pytest.raises(TypeError, match=r"remote\(executor"):
        ExecutorScheduler(processes)


def test_a_scheduler_that_fails_or_stops():
    with pytest.raises(OSError, match="down"):
        run(FailingScheduler(OSError("down")), then(print))
    with pytest.raises(Stopped):
        run(StoppingScheduler(), then(print))


class Vectorised:
    """A third party's scheduler, with a `bulk` of its own, through public names only."""

    def __init__(self):
        self.sizes = []

    def schedule(self):
        return just()

    def lower(self, steps, values, env):
        step = steps[0]
        if step.name != "bulk":
            return None
        self.sizes.append(size := step.size(values))
        return 1, just() | then(lambda: step.fn(np.arange(size), *values)) | then(
            lambda: Values(*values)
        )


def test_a_users_scheduler_substitutes_its_own_bulk():
    def square(i, out):
        out[i] = i * i

    mine = Vectorised()
    assert_same(
        one(mine, bulk(len, square) | then(lambda out: out + 1), np.zeros(4, int)), [1, 2, 5, 10]
    )
    assert mine.sizes == [4]
    check_scheduler(mine)


def test_the_conformance_check_names_the_broken_rule():
    class Chatty:
        def schedule(self):
            return just("extra")

    with pytest.raises(AssertionError, match=r"schedule\(\) sends no values"):
        check_scheduler(Chatty())
    with pytest.raises(AssertionError, match="no completion came"):
        check_scheduler(SteppingScheduler(), timeout=0.01)
