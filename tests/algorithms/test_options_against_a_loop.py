"""Every option of the folds, in combination with the others, against a serial loop.

The operator composes affine maps modulo a prime. It is exact and not commutative, so a row that is
lost, repeated or out of order shows.
"""

import dataclasses
import itertools
import os
import random

import numpy as np
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

from senders import par, seq
from senders.algorithms import (
    reduce,
    scan,
    segmented_reduce,
    segmented_scan,
    transform,
    with_index,
)
from senders.schedulers import InlineScheduler
from tests.conftest import opened
from tests.support import assert_same, resident, run

PRIME = 32749
MARKS = "keys", "heads", "tails"
SPELLINGS = "whole", "offsets", "begins", "placed", "length", "ids", "bare ids", *MARKS
# Each combination compiles a kernel or two, so the default is low. Set the variable to try more.
COMBINATIONS = int(os.environ.get("SENDERS_COMBINATIONS", 1))


def compose(p, q):
    return p[0] * q[0] % PRIME, (p[1] * q[0] + q[1]) % PRIME


def shifted(a, b, c, k):
    return a, (b + k) % PRIME, c


def mixed(a, b, c=0, k=0):
    return a + 2 * b + 3 * c, b + 5 * k


@dataclasses.dataclass
class Options:
    kind: str  # scan, reduce or spread
    spelling: str
    rank: int
    axis: int
    init: str  # none, number or array
    exclusive: bool
    reverse: bool
    serial: bool
    carries: bool  # whether a third column is sent on
    stretched: bool
    own_marks: bool  # whether each line has its own keys, heads or tails
    before: bool
    after: bool
    out: bool

    @property
    def is_counted(self):
        return self.spelling not in ("bare ids", *MARKS)


def some_options(choose, kind, spelling):
    rank = choose([2, 3, 2, 1])
    found = Options(
        kind,
        spelling,
        rank,
        choose(range(-rank, rank)),
        choose(["array", "number", "none"]),
        *(choose([False, True]) for _ in range(9)),
    )
    if found.init == "array" and rank == 1 and (spelling == "whole" or not found.is_counted):
        found.init = "number"
    if found.init == "none" and kind == "reduce" and found.is_counted:
        found.init = "number"  # A segment may be empty.
    found.exclusive &= kind == "scan" and found.init != "none"
    found.reverse &= kind == "scan"
    found.serial &= kind == "scan"
    found.carries &= kind != "reduce" or not found.is_counted
    found.own_marks &= kind != "reduce" and spelling in MARKS and rank > 1
    found.out &= kind == "scan" or (spelling != "whole" and (kind == "spread" or found.is_counted))
    if spelling == "placed":
        found.out, found.after = True, False
    return found


def some_segments(chance, options, shape, axis):
    """Keyword arguments for random segments, and each segment's (begin, end, output position).

    For keys, heads and tails the list is `None`, since the segments may differ from line to line.
    """
    rows, spelling = shape[axis], options.spelling
    count = int(chance.choice([0, 1, 3, rows // 40 + 2, rows // 3 + 1, 2 * rows]))
    if spelling == "whole":
        return {}, [(0, rows, 0)]
    if spelling == "length":
        length = rows // (count + 1) + 1
        return {"length": length}, [(k, min(k + length, rows), k) for k in range(0, rows, length)]
    if spelling in MARKS:
        own = [it if k == axis or chance.random() < 0.8 else 1 for k, it in enumerate(shape)]
        flags = chance.random(own if options.own_marks else rows) * rows < count
        along = axis if options.own_marks else 0
        marks = np.cumsum(flags, along) % 3 if spelling == "keys" else flags * np.float32(0.5)
        return {spelling: marks}, None
    if spelling.endswith("ids"):
        ids = np.sort(chance.integers(0, count + 1, rows)).astype(np.int32)
        edges = [int(np.sum(ids < k)) for k in range(count + 3)]
        ranges = [(*it, it[0]) for it in itertools.pairwise(edges)]
        return {"ids": ids} | ({"count": count + 2} if spelling == "ids" else {}), ranges
    edges = np.sort(chance.integers(0, rows + 1, count + 1))
    if chance.random() < 0.5 and count:
        edges[0], edges[-1] = 0, rows
    if spelling == "offsets":
        return {"offsets": edges}, [(*it, it[0]) for it in itertools.pairwise(edges)]
    order = chance.permutation(count)
    begins, ends = edges[:-1][order], edges[1:][order] - chance.integers(0, 2, count)
    if options.kind == "reduce":
        ends = np.minimum(ends + 5, rows)
    places = np.cumsum([0, *np.maximum(ends - begins, 0)])[:-1] if spelling == "placed" else begins
    given = {"begins": begins, "ends": ends}
    given |= {"out_offsets": places} if spelling == "placed" else {}
    return given, list(zip(begins, ends, places, strict=True))


def runs_in(marks, spelling):
    breaks = [
        k
        for k in range(1, len(marks))
        if {"keys": marks[k] != marks[k - 1], "heads": marks[k], "tails": marks[k - 1]}[spelling]
    ]
    edges = [0, *breaks, len(marks)] if len(marks) else []
    return [(*it, it[0]) for it in itertools.pairwise(edges)]


def by_a_loop(options, columns, ranges, inits, results):
    """The reference. The folded axis comes first in each array, so a step handles all lines."""
    for k, (begin, end, target) in enumerate(ranges):
        total = inits and [it[k if options.is_counted else 0] for it in inits]
        for at in reversed(range(begin, end)) if options.reverse else range(begin, end):
            row = [it[at] for it in columns[:2]]
            before, total = total, row if total is None else compose(total, row)
            for result, item in zip(results, before if options.exclusive else total, strict=False):
                if options.kind == "scan":
                    result[target + at - begin] = item
        if options.kind == "reduce":
            for result, item in zip(
                results, [*total, *(it[begin] for it in columns[2:])], strict=True
            ):
                result[k] = item
        elif options.kind == "spread" and end > begin:
            for result, item in zip(results, total, strict=False):
                result[begin:end] = item


def laid_out(chance, scheduler, array):
    """A copy of `array` for the scheduler, often with different strides."""
    if chance.random() < 0.6 or not array.ndim:
        return resident(scheduler, array.copy())
    if chance.random() < 0.5:
        return resident(scheduler, array.T.copy()).T
    return resident(scheduler, np.repeat(array[::-1], 2, -1))[::-1][..., ::2]


def check(scheduler, options, shape, seed):
    chance, axis = np.random.default_rng(seed), options.axis % options.rank
    first = [1 if options.stretched and k == 0 else it for k, it in enumerate(shape)]
    given = [chance.integers(1, PRIME, it, np.int32) for it in (first, shape, shape)]
    given = given[: 2 + options.carries]
    columns = [np.broadcast_to(it, shape).astype(np.int64) for it in given]
    # Plain Python learns how many columns a function makes only by calling it.
    is_compiled = not isinstance(scheduler, InlineScheduler)
    steps = []
    if options.before and (is_compiled or all(shape)):
        positions = np.arange(np.prod(shape)).reshape(shape)
        columns[1] = (columns[1] + positions) % PRIME
        shift = shifted if options.carries else lambda a, b, k: (a, (b + k) % PRIME)
        steps += [with_index(), transform(shift)]

    segments, ranges = some_segments(chance, options, shape, axis)
    marks = segments.get(options.spelling) if ranges is None else None
    if ranges is None and not options.own_marks:
        ranges = runs_in(marks, options.spelling)
    totals = [*shape[:axis], len(ranges) if options.is_counted else 1, *shape[axis + 1 :]]
    inits, arguments = None, {"dtype": np.int32, "axis": options.axis}
    if options.init != "none":
        inits, arguments["init"] = [np.full(totals, 3), np.full(totals, 5)], (3, 5)
    if options.init == "array":
        inits[1] = own = chance.integers(0, PRIME, totals)
        own = own.squeeze(axis) if options.spelling == "whole" else own
        arguments["init"] = 3, laid_out(chance, scheduler, own)

    if options.kind == "reduce":
        totals[axis] = len(ranges)
        expected = [np.zeros(totals, np.int64) for _ in columns]
    else:
        expected = [np.full(shape, -1) if options.out else it.copy() for it in columns[:2]]
    along = [[np.moveaxis(it, axis, 0) for it in part or ()] for part in (columns, inits, expected)]
    if ranges is not None:
        by_a_loop(options, along[0], ranges, along[1] or None, along[2])
    else:
        marks = np.moveaxis(np.broadcast_to(marks, shape), axis, 0)
        for line in np.ndindex(marks.shape[1:]):
            own = [[it[:, *line] for it in part] for part in along]
            by_a_loop(
                options, own[0], runs_in(marks[:, *line], options.spelling), own[1] or None, own[2]
            )
    if options.kind != "reduce":
        expected += columns[2:]
    elif options.spelling == "whole":
        expected = [it.squeeze(axis) for it in expected]

    if options.out:
        blank = np.full(expected[0].shape, -1, np.int32)
        arguments["out"] = tuple(laid_out(chance, scheduler, blank) for _ in "ab")
    if options.kind == "scan":
        arguments |= {"exclusive": options.exclusive, "reverse": options.reverse}
        arguments["policy"] = seq if options.serial else par
    else:
        arguments["spread"] = options.kind == "spread"
    arguments |= {"columns": 2} if options.carries else {}
    for name, it in segments.items():
        arguments[name] = it if isinstance(it, int) else laid_out(chance, scheduler, it)
    folds = (scan, segmented_scan) if options.kind == "scan" else (reduce, segmented_reduce)
    steps.append(folds[bool(segments)](compose, **arguments))
    if options.after and expected[0].ndim and (is_compiled or expected[0].size):
        positions = np.indices(expected[0].shape)[-1]
        expected = mixed(*expected, k=positions)
        mix = mixed if options.carries else lambda a, b, k: mixed(a, b, 0, k)
        steps += [with_index(-1), transform(mix)]

    pipeline = steps[0]
    for step in steps[1:]:
        pipeline |= step
    sent = run(scheduler, pipeline, *(laid_out(chance, scheduler, it) for it in given))
    for got, wanted in zip(sent, expected, strict=True):
        assert_same(got.astype(np.int64), wanted)


def shapes_for(options, *, are_large):
    """Shapes to test. The sizes of the axes that are not folded decide how a GPU tiles the work."""
    cases = [(7, (3, 5)), (1, (4, 2)), (0, (2, 3)), (5, (0, 2)), (40, (1, 1))]
    if are_large:
        cases += [(19, (300, 2)), (700, (2, 67)), (9000, (3, 2)), (300, (131, 1))]
    for rows, others in cases:
        others = (
            sorted(others, key=lambda it: -it if it else -np.inf)[:1]
            if options.rank == 2
            else others
        )
        others = list(others[: options.rank - 1])
        others.insert(options.axis % options.rank, rows * (4 if options.rank == 1 else 1))
        yield tuple(others)


CASES = [
    (kind, spelling)
    for kind in ("scan", "reduce", "spread")
    for spelling in SPELLINGS
    if (kind, spelling) not in (("reduce", "placed"), ("spread", "placed"), ("reduce", "bare ids"))
]


@pytest.mark.parametrize(("kind", "spelling"), CASES)
@settings(max_examples=25)
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_in_plain_python(kind, spelling, data, seed):
    chosen = some_options(lambda it: data.draw(st.sampled_from(it)), kind, spelling)
    with opened("inline") as scheduler:
        for shape in shapes_for(chosen, are_large=False):
            check(scheduler, chosen, shape, seed)


@pytest.mark.parametrize(("kind", "spelling"), CASES)
def test_compiled(compiled, kind, spelling):
    @settings(max_examples=COMBINATIONS, phases=[Phase.generate])
    @given(st.integers(0, 2**32))
    def holds(seed):
        # Hypothesis would try the simplest options first, and there is time for only a few
        # examples. So the options are chosen at random.
        chosen = some_options(random.Random(f"{kind} {spelling} {seed}").choice, kind, spelling)
        note(chosen)
        for shape in shapes_for(chosen, are_large=True):
            check(compiled, chosen, shape, seed)

    holds()
