"""An attribute that the host computes sees what earlier kernels have written."""

import functools

import numpy as np
import pytest

from senders import bulk, just, repeat_n, then
from senders.algorithms import transform
from senders.schedulers import submit

from ...support import assert_same, counting, on_host, one, resident, run


class Holder:
    def __init__(self, array):
        self.array = array


class Cached(Holder):
    @functools.cached_property
    def total(self):
        return int(self.array.sum())


class Dynamic(Holder):
    def __getattr__(self, name):
        if name != "total":
            raise AttributeError(name)
        return int(self.array.sum())


class Total:
    def __get__(self, holder, kind):
        return int(holder.array.sum())


class Described(Holder):
    total = Total()


class Intercepted(Holder):
    def __getattribute__(self, name):
        return int(self.array.sum()) if name == "total" else super().__getattribute__(name)


KINDS = [Cached, Dynamic, Described, Intercepted]


def add_one(i, array):
    array[i] += 1


def set_first(array):
    array[0] = 9
    return array


@pytest.mark.parametrize("kind", KINDS)
def test_a_getter_sees_an_earlier_kernels_writes(compiled, kind):
    def total(adaptor_for):
        holder = kind(resident(compiled, np.zeros(3, np.int64)))
        return one(compiled, adaptor_for(holder), holder.array)

    for _ in range(2):  # The second run uses the cached plan.
        assert total(lambda it: bulk(3, add_one) | then(lambda a: it.total)) == 3
        assert total(lambda it: then(set_first) | then(lambda a: it.total)) == 9
        assert_same(total(lambda it: bulk(3, add_one) | transform(lambda x: it.total)), [3] * 3)
        sized = total(lambda it: bulk(3, add_one) | bulk(lambda a: it.total, add_one))
        assert_same(sized, [2] * 3)


def test_a_getter_is_read_in_each_round_of_a_loop(compiled):
    holder = Dynamic(resident(compiled, np.ones(1, np.int64)))

    def double(i, array):
        array[i] += holder.total

    assert_same(one(compiled, repeat_n(6, bulk(1, double)), holder.array), [64])


def test_submit_waits_for_what_a_getter_reads(compiled):
    holder = Cached(resident(compiled, np.zeros(3, np.int64)))
    work = just(holder.array) | bulk(3, add_one) | transform(lambda x: x + holder.total)
    assert_same(on_host(submit(compiled, work).wait()[0]), [4] * 3)


def test_only_a_getter_that_must_be_called_costs_a_wait(gpu, cp):
    class Forwarding:
        def __init__(self, **settings):
            self.settings = settings

        def __getattr__(self, name):
            if name not in self.settings:
                raise AttributeError(name)
            return self.settings[name]

    def waits(holder):
        with counting() as used:
            run(gpu, bulk(3, add_one) | transform(lambda x: x + holder.total), array)
        return used.host_waits

    array = cp.zeros(3, int)
    least, cached = waits(Forwarding(total=1, array=array)), Cached(array)
    assert [waits(cached), waits(cached)] == [least + 1, least]
