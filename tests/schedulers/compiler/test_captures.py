import gc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from senders import bulk, continues_on, just, let_value, then
from senders.algorithms import transform
from senders.schedulers import explain

from ...support import assert_same, counting, one, run

K = 10


def read_k():
    return K


@pytest.mark.parametrize("fn", [lambda x: x + K, lambda x: x + read_k()])
def test_a_global_is_read_on_each_run(compiled, monkeypatch, fn):
    assert one(compiled, then(fn), 1) == 11
    monkeypatch.setitem(globals(), "K", 20)
    with counting() as used:
        assert one(compiled, then(fn), 1) == 21
    assert used.compiles == 0


def test_new_closures_share_a_kernel(compiled):
    def adder(k):
        return lambda x: x + k

    run(compiled, then(adder(0)), 1)
    with counting() as used:
        results = [one(compiled, then(adder(k)), 1) for k in range(1000, 1100)]
    assert (results, used.compiles) == (list(range(1001, 1101)), 0)


@pytest.mark.parametrize("kind", [list, tuple, np.array])
def test_a_table_may_change_its_length(compiled, kind):
    def reader(table):
        return lambda k: table[k] * len(table) + sum(table) + table[0]

    assert one(compiled, then(reader(kind([5, 7]))), -1) == 31
    with counting() as used:
        assert one(compiled, then(reader(kind([5, 7, 9]))), -1) == 53
    assert used.compiles == 0


def test_another_layout_of_an_array_does_not_recompile(compiled):
    m = np.arange(12.0).reshape(3, 4)
    corner = then(lambda m: m[1, -1])
    run(compiled, corner, m)
    with counting() as used:
        assert [one(compiled, corner, it) for it in (m.T, m[::-2, :2])] == [9, 1]
    assert used.compiles == 0


def test_a_new_type_or_a_new_helper_is_never_stale(compiled):
    settings = SimpleNamespace(helper=abs, amount=1, mode="add")

    def fn(x):
        return settings.helper(x) + settings.amount if settings.mode == "add" else None

    results = []
    for change in ({}, {"amount": 0.5}, {"helper": lambda x: x * x}, {"mode": "off"}):
        vars(settings).update(change)
        results.append(run(compiled, then(fn), -3))
    assert repr(results) == "[(4,), (3.5,), (9.5,), ()]"


def test_captures_are_read_again_after_a_host_step(compiled):
    state = SimpleNamespace(amount=1)

    def raise_it(x):
        state.amount = 100
        return just(x)

    add = then(lambda x: x + state.amount)
    assert one(compiled, add | let_value(raise_it) | add, 0) == 101


def test_a_property_sees_what_kernels_wrote(compiled):
    class Clock:
        ticks = np.zeros(1, int)

        @property
        def now(self):
            return self.ticks[0]

    clock = Clock()

    def tick(i):
        clock.ticks[0] += 1

    assert one(compiled, bulk(1, tick) | then(lambda: clock.now)) == 1


def test_a_kernel_keeps_nothing_that_it_captured(compiled):
    def scaled_by(table):
        return transform(lambda k: table[k])

    table = np.arange(3.0)
    gc.disable()
    try:
        run(compiled, scaled_by(table.copy()), [0])
        assert_same(one(compiled, scaled_by(table), [2]), [2.0])
        compiled.close()
        alive = weakref.ref(table)
        del table
        assert alive() is None
    finally:
        gc.enable()


def test_compiling_on_many_threads_leaves_the_warning_filters_alone(native):
    def plan(k):
        return explain(
            just(np.ones((1,) * (k % 8), int if k < 8 else float))
            | continues_on(native)
            | transform(lambda x: x * 2 + 1 - x // 3)
        )

    before = list(warnings.filters)
    with ThreadPoolExecutor(8) as threads:
        assert [len(it.kernels) for it in threads.map(plan, range(16))] == [1] * 16
    assert warnings.filters == before
