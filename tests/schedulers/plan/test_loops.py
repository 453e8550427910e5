import tracemalloc

import numpy as np
import pytest

from senders import (
    Values,
    bulk,
    conditional,
    fork_join,
    just,
    let_value,
    repeat_n,
    repeat_until,
    sync_wait,
    then,
)
from senders.algorithms import reduce, scan, transform
from senders.schedulers import InlineScheduler

from ...support import assert_same, counting, is_gpu, on_host, one, resident, run

increment = then(lambda x: x + 1)


def test_a_million_rounds_inline():
    assert sync_wait(just(0) | repeat_n(10**6, increment)) == (10**6,)


def test_a_million_rounds_on_a_stream(gpu):
    with counting() as used:
        assert one(gpu, repeat_n(10**6, increment), 0) == 10**6
    assert (used.host_waits, used.launches < 100) == (1, True)


@pytest.mark.parametrize("n", [0, 1, 2, 32, 33, 34, 1001])
def test_each_round_feeds_the_next(compiled, n):
    assert one(compiled, repeat_n(n, increment), 0) == n


def relax(i, old, new):
    new[i] = (old[i - 1] + old[i]) % 1009


def bump(i, a, *rest):
    a[i] += 1


collatz = conditional(
    lambda n, steps: n % 2,
    then(lambda n, steps: Values(3 * n + 1, steps + 1)),
    then(lambda n, steps: Values(n // 2, steps + 1)),
)
swap = then(lambda a, b: Values(b, a))

# Each loop body, and a function that makes its starting values. None needs the host between rounds.
BODIES = {
    "in place": (bulk(5, bump), lambda x: (x,)),
    "swapping": (bulk(5, relax) | swap, lambda x: (x, x.copy())),
    "only swapping": (swap, lambda x: (x, x + 1)),
    "new arrays": (transform(lambda it: it + 1), lambda x: (x,)),
    "scanning": (scan() | transform(lambda it: it % 1009), lambda x: (x,)),
    "keeping the last": (
        then(lambda new, old: Values((new + old) % 1009, new)),
        lambda x: (x, x.copy()),
    ),
    "changing type once": (then(lambda a, k: Values(a + 0.5, k * 0.5)), lambda x: (x, 64)),
    "nested": (repeat_n(40, bulk(5, bump)), lambda x: (x,)),
    "choosing": (
        conditional(lambda a: a[0] % 2, transform(lambda it: it + 1), transform(lambda it: it + 3)),
        lambda x: (x,),
    ),
    "forking": (
        fork_join(then(lambda a, total: a + 1), then(lambda a, total: a) | reduce()),
        lambda x: (x, np.int64(0)),
    ),
}


def check_loop(compiled, loop, start):
    plain, given = start(np.arange(5)), start(resident(compiled, np.arange(5)))
    expected = run(InlineScheduler(), loop(), *plain)
    with counting() as used:
        got = run(compiled, loop(), *given)
    assert used.host_waits <= 1
    for mine, theirs in zip((*got, *given), (*expected, *plain), strict=True):
        assert_same(mine, theirs)
    assert [[a is b for b in given] for a in got if np.ndim(a)] == [
        [a is b for b in plain] for a in expected if np.ndim(a)
    ]


@pytest.mark.parametrize("name", BODIES)
def test_repeat_n_agrees_with_plain_python(compiled, name):
    body, start = BODIES[name]
    for n in (3, 100, 101):
        check_loop(compiled, lambda: repeat_n(n, body), start)


@pytest.mark.parametrize("name", BODIES)
def test_repeat_until_agrees_with_plain_python(compiled, name):
    body, start = BODIES[name]

    def ending_after(rounds):
        left = np.array([rounds])

        def is_last(*values):
            left[0] -= 1
            return left[0] == 0

        return repeat_until(is_last, body)

    for rounds in (1, 2, 3, 4, 51):
        check_loop(compiled, lambda: ending_after(rounds), start)


def test_choices_inside_a_loop_are_made_on_the_device(compiled):
    with counting() as used:
        assert run(compiled, repeat_until(lambda n, steps: n == 1, collatz), 27, 0) == (1, 111)
    assert used.host_waits == is_gpu(compiled)


def test_arms_may_send_different_things(scheduler):
    a, b = np.zeros(2), np.ones(3)
    pick = conditional(lambda flag: flag, then(lambda flag: a), then(lambda flag: b))
    assert one(scheduler, pick, True) is a
    assert one(scheduler, pick | then(len), False) == 3
    uneven = conditional(lambda x: x > 0, then(lambda x: Values(x, x)), then(lambda x: None))
    assert (run(scheduler, uneven, 1), run(scheduler, uneven, 0)) == ((1, 1), ())


def test_the_arm_not_taken_has_no_effect(place):
    def refuse(x):
        raise KeyError("taken")

    out = np.full(3, 9)
    choice = conditional(lambda x: x[0], transform(abs, out=out), transform(abs))
    assert_same(one(place, choice, np.array([0, -1, -2])), [0, 1, 2])
    assert_same(out, [9, 9, 9])
    assert one(place, conditional(bool, then(refuse), increment), 0) == 1
    with pytest.raises(KeyError, match="taken"):
        run(place, conditional(bool, then(refuse), increment), 1)


def test_a_body_with_a_host_step_or_changing_shapes_goes_round_by_round(compiled):
    seen = []
    noted = let_value(lambda x: seen.append(x) or just(x))
    assert one(compiled, repeat_until(lambda x: x == 3, increment | noted), 0) == 3
    assert seen == [1, 2, 3]
    shrink = then(lambda a: a[1:] + a[:-1])
    assert_same(one(compiled, repeat_n(59, shrink), np.ones(60, int)), [2**59])


def test_past_max_rounds_is_an_error(scheduler):
    loop = repeat_until(lambda x: x == 5, increment, max_rounds=5)
    assert one(scheduler, loop, 0) == 5
    with pytest.raises(RuntimeError, match="max_rounds=5"):
        run(scheduler, loop, -1)


def test_an_error_ends_the_loop_in_its_round(compiled):
    def step(i, a):
        if a[0] == 77:
            raise KeyError("far enough")
        a[0] += 1

    a = np.zeros(1, int)
    with pytest.raises(KeyError, match="far enough"):
        run(compiled, repeat_n(10**15, bulk(1, step)), a)
    assert a[0] == 77


def test_memory_does_not_grow_with_the_rounds(compiled):
    x = resident(compiled, np.zeros(2**16))

    def peak(n):
        loop = repeat_n(n, transform(lambda it: it + 1))
        if not is_gpu(compiled):
            tracemalloc.start()
            run(compiled, loop, x)
            return (tracemalloc.get_traced_memory()[1], tracemalloc.stop())[0]
        import cupy

        pool = cupy.cuda.MemoryPool()
        with cupy.cuda.using_allocator(pool.malloc):
            assert on_host(one(compiled, loop, x))[0] == n
        return pool.total_bytes()

    peak(100)  # This run compiles.
    assert peak(3000) < 6 * x.nbytes


def test_a_value_that_is_chosen_at_run_time_is_a_plain_value_afterwards(place):
    x = np.arange(1.0, 6)
    maybe = conditional(lambda a: a[0] > 0, transform(lambda v: v * 2), then(lambda a: a))
    assert run(place, maybe | then(lambda a: Values(len(a), a[0])), x) == (5, 2)
    assert one(place, maybe | conditional(lambda a: len(a) > 4, reduce(), reduce(max)), x) == 30
    ping_pong = repeat_until(lambda a, b: a[0] > 2, bulk(5, bump) | swap)
    assert_same(one(place, ping_pong | then(lambda a, b: a[1:] + b[1:]), x, x * 0), [6.0, 7, 8, 9])
    assert one(place, then(lambda k: [k, k + 1]) | repeat_n(1, then(len)), 1) == 2
