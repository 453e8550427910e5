"""A plan is made once and reused for many calls. Reuse must change nothing but the speed."""

import gc
import importlib
import importlib.util
import math
import re
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from senders import (
    CompileError,
    Values,
    bulk,
    conditional,
    continues_on,
    enqueue,
    fork_join,
    just,
    repeat_n,
    repeat_until,
    sequence,
    starts_on,
    sync_wait,
    then,
)
from senders.algorithms import (
    for_each,
    reduce,
    scan,
    segmented_reduce,
    segmented_scan,
    select,
    transform,
)
from senders.schedulers import InlineScheduler, submit
from senders.schedulers.plan._cache import plans

from ...support import assert_same, is_gpu, resident

# What may differ between two calls. A sequence of calls begins with each list's first choice.
CHOICES = {
    "length": [6, 0, 1, 2, 7, 300],
    "dtype": ["float64", "int64"],
    "rank": [1, 2],
    "stride": [1, 2, -1],
    "shift": [0, 1],  # in elements, from an aligned address
    "read_only": [False, True],
    "library": ["resident", "numpy", "torch"],
    "consumer": ["sync_wait", "submit"],
    "second": ["apart", "the first", "overlapping", "longer", "one row"],
    "out": ["absent", "apart", "the input", "overlapping", "short"],
    "number": [2, 3, 0, -1],
    "table": [[1, 2, 3], [4, 5, 6], [7, 8, 9, 10], [5]],
    "function": [0, 1],
    "offsets": ["halves", "whole", "with an empty one", "a part", "none", "too far", "a list"],
    "segment": [2, 1, 3, 1000, 0],
    "init": [10, 0, -4],
    "rounds": [2, 0, 1, 3, 40, 41],
    "shape": ["len", "all", "half", "none", "too many"],
}
ALWAYS = ["length", "stride", "shift", "read_only", "library", "consumer"]


class Call:
    """One call's own arrays and arguments, so that no call sees another's writes."""

    def __init__(self, scheduler, chosen):
        vars(self).update(chosen)
        self.scheduler = scheduler
        self.memory, self.notes = [], []
        self._first = self._block()
        self.x = self._view(self._first, self.length)
        if self.read_only and isinstance(self.x, np.ndarray):
            self.x.flags.writeable = False
        self.y = self._beside(self.second)
        self.out = self._beside(self.out)

    def array(self, items, dtype):
        plain = np.array(items, dtype)
        if self.library == "torch":
            tensor = importlib.import_module("torch").from_numpy(plain)
            return tensor.cuda() if is_gpu(self.scheduler) else tensor
        return plain if self.library == "numpy" else resident(self.scheduler, plain)

    def _block(self):
        """Small whole numbers, whose sums are exact in any order."""
        places = np.arange(4 * self.length + 16) + len(self.memory)
        self.memory.append(self.array(places * 5 % 7 - 2, self.dtype))
        return self.memory[-1]

    def _view(self, block, rows, later=0):
        step = abs(self.stride)
        view = block[self.shift + later * step :: step][: rows * self.rank]
        if self.stride < 0 and self.library != "torch":  # torch has no negative strides.
            view = view[::-1]
        return view.reshape(rows, 2) if self.rank == 2 else view

    def _beside(self, how):
        if how in ("absent", "the first", "the input"):
            return None if how == "absent" else self.x
        if how == "overlapping":
            return self._view(self._first, self.length, later=1)
        rows = {"longer": self.length + 1, "one row": 1, "short": self.length // 2}
        return self._view(self._block(), rows.get(how, self.length))

    def positions(self):
        n = self.length
        items = {
            "whole": [0, n],
            "with an empty one": [0, n // 3, n // 3, n],
            "a part": [n // 3, n // 2],
            "none": [0],
            "too far": [0, n + 1],
        }.get(self.offsets, [0, n // 2, n])
        return items if self.offsets == "a list" else self.array(items, np.int64)

    def indices(self):
        n = self.length
        return {"len": count_rows, "all": n, "half": n // 2, "none": 0, "too many": n + 1}[
            self.shape
        ]


def count_rows(a, *rest):
    return len(a)


def times(number):
    return lambda it: it * number


def plus(number):
    return lambda it: it + number


def adding(number):
    def add(i, a):
        a[i] += number

    return add


def looking_up(table):
    return lambda it: it + table[len(table) - 1]


def add_the_second(i, a, b):
    a[i] += b[i]


def add_in_place(a, b):
    a[1:] += b[1:]
    return a


captured = SimpleNamespace()
KEPT = transform(lambda it: captured.function(it) * captured.number + captured.table[0])


def kept(call):
    captured.function, captured.number = (abs, math.floor)[call.function], call.number
    captured.table = call.array(call.table, call.dtype)
    return just(call.x) | KEPT


def noted(call):
    number = call.number

    def note(a):
        call.notes.append(tuple(a.shape))
        return a * number

    add = bulk(count_rows, adding(number))
    return just(call.x) | add | enqueue(note) | add


def counted_down(call):
    left = call.array([max(call.rounds, 1)], np.int64)

    def is_last(a):
        left[0] -= 1
        return left[0] == 0

    return just(call.x) | repeat_until(
        is_last, bulk(count_rows, adding(call.number)), max_rounds=40
    )


def below(number):
    return lambda it: it < number


def chosen_by(number):
    return lambda a: a[0] < number


def in_sequence(call):
    add = bulk(count_rows, adding(call.number))
    return sequence(just(call.x) | add, just(call.y) | add, just(call.x) | reduce(init=call.init))


# Each pipeline, and the choices to vary for it besides those in ALWAYS. A new dtype, rank or
# function compiles another kernel, so only a few pipelines vary those.
PIPELINES = {
    "slices": (lambda c: just(c.x, c.y) | then(lambda a, b: a[1:] + b[:-1]), "second rank"),
    "slices in place": (lambda c: just(c.x, c.y) | then(add_in_place), "second"),
    "views": (lambda c: just(c.x) | then(lambda a: Values(a[1::2], a[-3:], len(a))), "dtype"),
    "bulk": (lambda c: just(c.x) | bulk(c.indices(), adding(c.number)), "shape number dtype"),
    "bulk of two": (lambda c: just(c.x, c.y) | bulk(count_rows, add_the_second), "second"),
    "transform": (
        lambda c: just(c.x) | transform((times, plus)[c.function](c.number), out=c.out),
        "function number out",
    ),
    "columns": (
        lambda c: just(c.x, c.y) | transform(lambda a, b: a - b, out=c.out),
        "second out",
    ),
    "a captured array": (
        lambda c: just(c.x) | transform(looking_up(c.array(c.table, c.dtype))),
        "table",
    ),
    "kept": (kept, "function number table"),
    "scan": (lambda c: just(c.x) | scan(init=c.init, out=c.out), "init out dtype"),
    "fused": (
        lambda c: (
            just(c.x)
            | transform(times(c.number))
            | segmented_scan(offsets=c.positions(), out=c.out)
        ),
        "number offsets out",
    ),
    "equal segments": (
        lambda c: just(c.x) | segmented_reduce(length=c.segment, init=c.init),
        "segment init",
    ),
    "reduce": (lambda c: just(c.x) | reduce(init=c.init), "init rank"),
    "along an axis": (
        lambda c: just(c.x) | segmented_scan(offsets=c.positions(), axis=0, out=c.out),
        "offsets out rank",
    ),
    "a number and a range": (
        lambda c: just(c.x, c.number, range(c.init, c.init + c.length)) | scan(),
        "number init",
    ),
    "select": (lambda c: just(c.x) | select(below(c.number)) | reduce(init=c.init), "number init"),
    "repeat_n": (
        lambda c: just(c.x) | repeat_n(c.rounds, bulk(c.indices(), adding(c.number))),
        "rounds shape number",
    ),
    "new arrays in a loop": (
        lambda c: just(c.x) | repeat_n(c.rounds, transform(plus(c.number))),
        "rounds number",
    ),
    "repeat_until": (counted_down, "rounds number"),
    "conditional": (
        lambda c: (
            just(c.x)
            | conditional(
                chosen_by(c.number), transform(times(c.number)), transform(plus(1), out=c.out)
            )
        ),
        "number out",
    ),
    "fork_join": (
        lambda c: just(c.x) | fork_join(reduce(init=c.init), transform(times(c.number))),
        "init number",
    ),
    "enqueue": (noted, "number"),
    "sequence": (in_sequence, "second number init"),
}


def has_a_race(name, chosen):
    """One index writes what another reads, so there is no one right result."""
    return name == "bulk of two" and chosen["second"] == "overlapping"


def listed(value):
    return value.tolist() if hasattr(value, "tolist") else value


def outcome_of(name, scheduler, chosen, **changes):
    call = Call(scheduler, chosen | changes)
    work, outcome = PIPELINES[name][0](call), {"error": None}
    try:
        if call.consumer == "submit":
            values = submit(scheduler, work).wait()
        else:
            values = sync_wait(starts_on(scheduler, work))
    except Exception as error:
        outcome |= {"error": type(error), "message": str(error)}
        if isinstance(error, IndexError):
            outcome["message"] = re.sub(r"^index \d+", "index", str(error))
        # If several indices fail, any of them may be the one that is reported.
        outcome["notes"] = re.sub(r"at index \d+", "", str(getattr(error, "__notes__", None)))
    else:
        outcome["values"] = [listed(it) for it in values]
        outcome["types"] = [(type(it), str(getattr(it, "dtype", ""))) for it in values]
        outcome["shapes"] = [tuple(getattr(it, "shape", ())) for it in values]
        outcome["same"] = [[it is own for own in (call.x, call.y, call.out)] for it in values]
    # What a failing kernel writes is unspecified.
    if outcome["error"] is not IndexError and chosen["offsets"] != "too far":
        outcome["memory"] = [listed(it) for it in call.memory]
    return outcome | {"enqueued": call.notes}


def check_against_plain_python(name, scheduler, chosen, outcome):
    if outcome["error"] is CompileError or "submit on a stream" in outcome.get("message", ""):
        return
    if name == "slices in place" and chosen["second"] == "overlapping":
        return  # NumPy copies what it reads first, and a kernel refuses.
    is_queued_whole = is_gpu(scheduler) and chosen["consumer"] == "submit"
    if name == "conditional" and is_queued_whole and outcome["error"] is ValueError:
        return  # Both branches are queued, so a bad `out` fails even in the one not taken.
    if name == "columns" and chosen["length"] == 0:
        return  # With no row to call the function on, plain Python cannot count its results.
    is_numpy = chosen["library"] == "numpy" or (
        chosen["library"] == "resident" and not is_gpu(scheduler)
    )
    plain = outcome_of(
        name,
        InlineScheduler(),
        chosen,
        library="numpy",
        read_only=chosen["read_only"] and is_numpy,
        stride=abs(chosen["stride"]) if chosen["library"] == "torch" else chosen["stride"],
    )
    compared = ["error"] if plain["error"] else ["error", "values", "shapes", "same", "memory"]
    assert {it: outcome.get(it) for it in compared} == {it: plain.get(it) for it in compared}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_cached_plan_gives_what_a_fresh_one_gives(compiled, name):
    changes = [
        (what, choice)
        for what in (*PIPELINES[name][1].split(), *ALWAYS)
        for choice in CHOICES[what]
        if choice != "torch" or importlib.util.find_spec("torch")
    ]

    @settings(max_examples=6)
    @given(st.permutations(changes))
    def check(in_order):
        plans.clear()
        last = {what: choices[0] for what, choices in CHOICES.items()}
        outcome_of(name, compiled, last)
        for what, choice in in_order:
            if has_a_race(name, chosen := last | {what: choice}):
                continue
            cached = outcome_of(name, compiled, chosen)
            with plans.set_aside():
                assert cached == outcome_of(name, compiled, chosen), chosen
            check_against_plain_python(name, compiled, chosen, cached)
            if not cached["error"]:  # Otherwise one bad argument would hide every later change.
                last = chosen

    check()


def consume(consumer, scheduler, adaptor, *values):
    if consumer == "submit":
        return submit(scheduler, just(*values) | adaptor).wait()
    return sync_wait(just(*values) | continues_on(scheduler) | adaptor)


def sums_in_threes(x, k):
    return np.add.reduceat(x, np.arange(0, len(x), 3)) + k


def halves(scheduler, x):
    return resident(scheduler, [0, len(x) // 2, len(x)])


def sums_in_halves(x, k):
    return np.concatenate([np.cumsum(it) for it in np.split(x * k, [len(x) // 2])])


# Pairs of functions: one builds an adaptor from a scheduler, a column and a number, and the other
# computes the expected result with NumPy.
SIZED = {
    "slices": (
        lambda s, x, k: then(lambda a: a[1:] + k * a[:-1]),
        lambda x, k: x[1:] + k * x[:-1],
    ),
    "bulk by len": (lambda s, x, k: bulk(count_rows, adding(k)), np.add),
    "bulk by a count": (lambda s, x, k: bulk(len(x), adding(k)), np.add),
    "transform": (lambda s, x, k: transform(times(k)), np.multiply),
    "scan": (lambda s, x, k: scan(init=k), lambda x, k: np.cumsum(x) + k),
    "reduce": (lambda s, x, k: reduce(init=k), lambda x, k: x.sum() + k),
    "offsets": (
        lambda s, x, k: transform(times(k)) | segmented_scan(offsets=halves(s, x)),
        sums_in_halves,
    ),
    "equal segments": (lambda s, x, k: segmented_reduce(length=3, init=k), sums_in_threes),
    "a loop in place": (
        lambda s, x, k: repeat_n(3, bulk(count_rows, adding(k))),
        lambda x, k: x + 3 * k,
    ),
    "a long loop": (lambda s, x, k: repeat_n(40, transform(plus(k))), lambda x, k: x + 40 * k),
    "conditional": (
        lambda s, x, k: conditional(chosen_by(k), transform(times(k)), transform(plus(1))),
        lambda x, k: x * k if x[0] < k else x + 1,
    ),
    "fork_join": (
        lambda s, x, k: fork_join(transform(times(k)), reduce(init=k)),
        np.multiply,
    ),
    "enqueue": (
        lambda s, x, k: transform(times(k)) | enqueue(lambda a: a) | transform(plus(k)),
        lambda x, k: x * k + k,
    ),
}


def check_sized(scheduler, name, consumer, length, number):
    build, expected = SIZED[name]
    x = np.arange(length) % 5.0
    adaptor = build(scheduler, x, number)
    result, *_ = consume(consumer, scheduler, adaptor, resident(scheduler, x.copy()))
    assert_same(result, expected(x, number))


@pytest.mark.parametrize("name", SIZED)
def test_a_thousand_lengths_make_a_handful_of_plans(compiled, name):
    plans.clear()
    before = plans.traced
    for k in range(1000):
        length = 2 + k if k % 50 else 2000 + 100 * k  # Some need many blocks, or many threads.
        check_sized(compiled, name, "submit" if k % 2 else "sync_wait", length, 2)
    assert 1 <= plans.traced - before <= 6


@pytest.mark.parametrize("consumer", ["sync_wait", "submit"])
@pytest.mark.parametrize("name", SIZED)
def test_another_number_makes_no_plan(compiled, name, consumer):
    check_sized(compiled, name, consumer, 100, 2)
    before = plans.traced
    for number in (3, 0, 1, -1, 2**40, *range(4, 20)):
        check_sized(compiled, name, consumer, 100, number)
    assert plans.traced == before


def test_another_sent_number_or_length_of_segments_makes_no_plan(compiled):
    x, traced = np.arange(60.0), []
    for k in range(2, 30):
        adaptor = then(lambda a, number: a * number) | segmented_reduce(length=k, init=0)
        (sums,) = consume("sync_wait", compiled, adaptor, resident(compiled, x), k)
        assert_same(sums, np.add.reduceat(x * k, np.arange(0, 60, k)))
        traced.append(plans.traced)
    assert len(set(traced)) == 1


class Scale:
    def __init__(self, table):
        self.table = table

    def apply(self, it):
        return it * self.table[0]


@pytest.mark.parametrize("consumer", ["sync_wait", "submit"])
@pytest.mark.parametrize("kind", ["functions", "arguments", "control", "a failure"])
def test_a_cached_plan_keeps_nothing_of_the_users_alive(compiled, kind, consumer):
    def run_and_drop():
        x, out, table = (resident(compiled, np.ones(6)) for _ in range(3))
        offsets = resident(compiled, [0, 3, 7 if kind == "a failure" else 6])
        scale, look_up, add, is_small = Scale(table), looking_up(table), adding(1), chosen_by(5)

        def shape(a):
            return len(table)

        def pass_on(a):
            return a if len(table) else None

        scanned = transform(times(2)) | segmented_scan(offsets=offsets, out=out)
        adaptor = {
            "functions": bulk(shape, add) | enqueue(pass_on) | for_each(scale.apply, inplace=True),
            "control": repeat_n(40, bulk(shape, add))
            | conditional(is_small, transform(look_up), transform(look_up))
            | fork_join(transform(look_up), transform(look_up)),
        }.get(kind, scanned)
        try:
            values = consume(consumer, compiled, adaptor, x)
        except ValueError:
            values = ()
        assert bool(values) == (kind != "a failure")
        named = {**locals(), "a result": values[0] if values else x}
        names = "x", "out", "table", "offsets", "a result"
        names += "scale", "look_up", "add", "is_small", "shape", "pass_on"
        return {name: weakref.ref(named[name]) for name in names}

    plans.clear()
    runs = [run_and_drop() for _ in range(2)]  # The second run reuses the first one's plan.
    before = plans.traced
    for _ in range(20):  # Another thread may still be finishing the run.
        gc.collect()
        if not (alive := [name for run in runs for name, it in run.items() if it() is not None]):
            break
        time.sleep(0.05)
    assert alive == []
    run_and_drop()
    assert plans.traced == before  # The plan outlives the functions that it was made from.
