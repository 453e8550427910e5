"""Pipelines whose gradients are checked by finite differences, and their arguments' shapes."""

import operator
import random
from typing import NamedTuple

import numpy as np

from senders import fork_join, just, seq, when_all
from senders.algorithms import (
    arg,
    astype,
    reduce,
    scan,
    segmented_reduce,
    segmented_scan,
    select,
    transform,
    with_index,
)

ROWS = 7
# Where the form allows it, there is an empty segment, and there are rows outside every segment.
SEGMENTS = {
    "offsets": {"offsets": [1, 4, 4, 6]},
    "begins": {"begins": [4, 3, 0], "ends": [7, 3, 3]},
    "length": {"length": 3},
    "ids": {"ids": [0, 0, 0, 2, 2, 2, 2], "count": 3},
    "keys": {"keys": [5, 5, 1, 5, 5, 5, 2]},
    "heads": {"heads": [0, 0, 1, 0, 0, 1, 1]},
    "tails": {"tails": [1, 0, 0, 1, 0, 0, 0]},
}
OFFSETS, IDS, KEYS = (SEGMENTS[it] for it in ("offsets", "ids", "keys"))
CASES = {}


class Case(NamedTuple):
    build: object
    shapes: tuple
    zeros: bool = False  # whether some of the numbers are zero
    waits: bool = False  # whether a length depends on the data


def case(*shapes, **options):
    def add(build):
        CASES[build.__name__] = Case(build, shapes, **options)

    return add


def compose(p, q):
    return p[0] * q[0], p[1] * q[0] + q[1]


def matmul(p, q):
    (a, b, c, d), (e, f, g, h) = p, q
    return a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h


class Affine(NamedTuple):
    a: float
    b: float


@case((3, 1), (4,), ())
def maps_that_broadcast(x, y, z):
    return (
        just(x, 0.5, y, z, range(4))
        | with_index(0)
        | transform(lambda x, w, y, z, j, i: (np.sin(x * y) * w + i * z, x > y, y**j))
        | astype((np.float64, np.int32, np.float64))
        | with_index()
    )


@case((ROWS, 2), (ROWS, 2))
def recurrence(g, x):
    return (
        just(g, x)
        | transform(lambda g, x: (np.exp(g), x))
        | segmented_scan(compose, **OFFSETS, axis=0)
        | transform(lambda a, h: h)
    )


@case((ROWS,), (ROWS,))
def weights_along_rays(density, step):
    return (
        just(density, step)
        | transform(lambda density, step: (density * step,) * 2)
        | segmented_scan(**OFFSETS, exclusive=True, columns=1)
        | transform(lambda before, own: np.exp(-before) * -np.expm1(-own))
    )


@case((ROWS, 2))
def softmax(x):
    return (
        just(x)
        | transform(lambda x: (x, x))
        | segmented_reduce(np.logaddexp, **IDS, axis=0, spread=True, columns=1)
        | transform(lambda z, x: np.exp(x - z))
    )


@case((ROWS, 2), (3, 1))
def segment_mean(x, init):
    return (
        just(x)
        | transform(lambda x: (x * x, 1))
        | segmented_reduce(**OFFSETS, axis=0, init=(init, 1))
        | transform(lambda total, rows: total / rows)
    )


@case((ROWS,), zeros=True)
def products_with_zeros(x):
    return just(x) | fork_join(
        scan(operator.mul),
        scan(operator.mul, exclusive=True, reverse=True),
        segmented_reduce(operator.mul, **OFFSETS),
    )


@case((2, 3))
def largest_of_all(x):
    return just(x) | fork_join(reduce(max), reduce(max, spread=True))


@case((2, 3), (3,), ())
def sums_of_all_and_of_lines(x, w, init):
    weighted = transform(operator.mul)
    return just(x, w) | fork_join(weighted | reduce(init=init), weighted | reduce(axis=0, init=w))


@case(*[(5,)] * 4)
def matrices(*entries):
    return just(*entries) | reduce(matmul)


@case((2, ROWS), (2,))
def moving_average_in_order(x, first):
    return just(x) | scan(lambda m, x: 0.9 * np.tanh(m) + x * x, axis=-1, init=first, policy=seq)


@case((ROWS, 2), (ROWS, 1), (2,))
def named_rows_with_flags_for_each_line(a, b, first):
    def follow(p, q):
        return Affine(p.a * q.a, p.b * q.a + q.b)

    scanned = segmented_scan(follow, tails=a > 0.4, axis=0, reverse=True, init=Affine(1.0, first))
    return just(a, b) | scanned


@case((ROWS,), (3,))
def arguments_that_are_sent(x, init):
    return just(x, OFFSETS["offsets"], init) | segmented_scan(offsets=arg(1), init=arg(2))


@case((ROWS,), (ROWS,))
def other_columns_are_sent_on(x, y):
    return when_all(just(x, y, 2.0) | scan(columns=1), just(y))


@case((ROWS,), ())
def only_init_is_active(x, init):
    return just(x > 0) | transform(lambda it: it + 2) | scan(operator.mul, init=init)


@case((ROWS,), (), waits=True)
def selected_rows(x, w):
    return just(x, w) | select(lambda x, w: x > 0) | transform(operator.mul)


@case((ROWS, 2), (ROWS, 2), (2,), waits=True)
def runs_and_their_first_rows(x, y, init):
    return just(x, y) | segmented_reduce(**KEYS, axis=0, columns=1, init=init)


@case((ROWS, 2), waits=True)
def windows_that_overlap(x):
    windows = {"begins": [0, 1, 9, 2], "ends": [3, 7, -1, 4], "axis": 0}
    return just(x) | segmented_reduce(np.logaddexp, **windows, init=0.5)


def some_case(kind, spelling, seed):
    """A case that composes affine maps or sums numbers, with options that are chosen at random."""
    choose = random.Random(f"{kind} {spelling} {seed}").choice
    segments, is_counted = SEGMENTS[spelling], spelling not in ("keys", "heads", "tails")
    axis, shape = choose([(None, (ROWS,)), (0, (ROWS, 2)), (-1, (2, ROWS))])
    op, init = choose([compose, compose, operator.add]), choose(["none", "number", "array"])
    options = {"axis": axis, **segments}
    if kind == "scan":
        options |= {"reverse": choose([False, True]), "exclusive": choose([False, True])}
        options |= choose([{}, {}, {"policy": seq}])
    elif kind == "spread":
        options["spread"] = True
    if init == "none" and op is compose and (options.get("exclusive") or kind == "reduce"):
        init = "number"
    totals = [it if it != ROWS else 3 if is_counted else 1 for it in shape]
    totals = totals if init == "array" and (is_counted or axis is not None) else []

    def build(a, b, first):
        fold = segmented_scan if kind == "scan" else segmented_reduce
        return just(a, b) | fold(op, **options, init=None if init == "none" else (0.5, first))

    shapes = shape, choose([shape, shape[-1:]]), tuple(totals)
    return Case(build, shapes, waits=kind == "reduce" and not is_counted)
