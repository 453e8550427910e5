"""Every way to specify segments, with a non-commutative operator, against a serial loop."""

import numpy as np
import pytest

from senders import par, seq
from senders.algorithms import segmented_reduce, segmented_scan

from ..support import assert_same, ranges_of, resident, run, serial_reduce, serial_scan

# Sizes near the number of rows in a thread, a warp, a tile, a CPU chunk, and a group of 32 tiles.
SIZES = [
    0,
    1,
    2,
    15,
    16,
    17,
    31,
    32,
    33,
    511,
    512,
    513,
    4095,
    4096,
    4097,
    8193,
    16384,
    16385,
    140_000,
]
MODULUS = 2**32


def compose(p, q):
    return p[0] * q[0], p[1] * q[0] + q[1]


def compose_exactly(p, q):
    return p[0] * q[0] % MODULUS, (p[1] * q[0] + q[1]) % MODULUS


def random_offsets(random, rows, *, whole):
    mean = random.choice([1, 3, 40, 3000, 10**6])
    cuts = random.integers(0, rows + 1, min(rows // mean + random.integers(3), 20_000))
    cuts = np.r_[cuts, random.choice([0, 16, 512, 4096, 8192, rows], 3).clip(0, rows)]
    return np.sort(np.r_[0, cuts, rows] if whole or random.random() < 0.5 else cuts)


def spelled(spelling, random, rows, *, may_overlap):
    """Keyword arguments that specify random segments, and each segment's (begin, end)."""
    if spelling == "length":
        length = int(random.choice([1, 7, 32, 4096, 5000, 10**9]))
        return {"length": length}, [(at, min(at + length, rows)) for at in range(0, rows, length)]
    offsets = random_offsets(random, rows, whole=spelling not in ("offsets", "begins"))
    ranges = ranges_of(offsets)
    if spelling == "offsets":
        return {"offsets": offsets.astype(np.uint32)}, ranges
    if spelling == "begins":
        ranges = [ranges[k] for k in random.permutation(len(ranges))[: len(ranges) * 3 // 4 + 1]]
        ranges += [(rows + 5, -3), *[(rows // 3, rows)] * (2 * may_overlap)]
        begins, ends = np.array(ranges).T
        return {"begins": begins, "ends": ends}, ranges
    labels = np.repeat(np.arange(len(ranges)), np.diff(offsets))
    starts = np.r_[True, labels[1:] != labels[:-1]][:rows]
    marks = {"keys": np.cumsum(starts) % 2 * 0.5, "heads": starts, "tails": np.roll(starts, -1)}
    return {spelling: marks[spelling]}, ranges


def cases(place, spelling, seed, *, may_overlap):
    random = np.random.default_rng(seed)
    is_plain = type(place).__name__ == "InlineScheduler"
    for rows in SIZES[:12] if is_plain else SIZES:
        columns = random.integers(0, MODULUS, (2, rows), np.uint32) | np.uint32([[1], [0]])
        keywords, ranges = spelled(spelling, random, rows, may_overlap=may_overlap)
        keywords = {k: it if k == "length" else resident(place, it) for k, it in keywords.items()}
        yield random, columns, list(zip(*columns.tolist(), strict=True)), keywords, ranges


def random_inits(random, ranges, style):
    if style == "each":
        columns = random.integers(0, MODULUS, (2, len(ranges)), np.uint32)
        return tuple(columns), list(zip(*columns.tolist(), strict=True))
    return ((3, 5), [(3, 5)] * len(ranges)) if style else (None, None)


def assert_rows(columns, expected):
    for k, column in enumerate(columns):
        assert_same(column, [row[k] for row in expected], np.uint32)


@pytest.mark.parametrize(
    ("spelling", "init", "options"),
    [
        ("offsets", None, ""),
        ("offsets", "each", "reverse exclusive"),
        ("offsets", "one", "placed"),
        ("offsets", "each", "seq reverse"),
        ("begins", None, ""),
        ("begins", "each", "reverse exclusive placed"),
        ("begins", None, "seq placed"),
        ("length", None, "reverse"),
        ("length", "each", "placed"),
        ("keys", None, ""),
        ("keys", "one", "seq reverse exclusive"),
        ("heads", "one", "reverse"),
        ("tails", "one", "exclusive"),
        ("tails", None, "reverse"),
    ],
)
def test_scans(place, spelling, init, options):
    flags = {name: name in options for name in ("reverse", "exclusive")}
    for random, columns, rows, keywords, ranges in cases(
        place, spelling, len(options), may_overlap="placed" in options
    ):
        given, inits = random_inits(random, ranges, init)
        places = before = None
        if "placed" in options:
            *places, room = np.cumsum([2, *(max(end - begin, 0) + 1 for begin, end in ranges)])
            keywords |= {
                "out_offsets": np.array(places, int),
                "out": tuple(np.full((2, room), 9, np.uint32)),
            }
            before = [(9, 9)] * room
        scanned = segmented_scan(
            compose, init=given, policy=seq if "seq" in options else par, **flags, **keywords
        )
        expected = serial_scan(
            compose_exactly, rows, ranges, inits=inits, places=places, out=before, **flags
        )
        assert_rows(run(place, scanned, *columns), expected)


@pytest.mark.parametrize(
    ("spelling", "init"),
    [("offsets", "one"), ("offsets", "each"), ("begins", "each"), ("length", None)],
)
def test_reductions(place, spelling, init):
    for random, columns, rows, keywords, ranges in cases(place, spelling, 1, may_overlap=True):
        given, inits = random_inits(random, ranges, init)
        totals = run(place, segmented_reduce(compose, init=given, **keywords), *columns)
        assert_rows(totals, serial_reduce(compose_exactly, rows, ranges, inits))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_sums_over_many_groups_of_tiles(compiled, dtype):
    random = np.random.default_rng(0)
    for rows in (8192 * 32, 8192 * 33 + 1, 12_000_001):
        x = random.integers(-9, 10, rows).astype(dtype)
        running = np.r_[0, np.cumsum(x)]
        for offsets in (
            np.array([0, rows]),
            *(random_offsets(random, rows, whole=True) for _ in range(2)),
        ):
            expected = running[1:] - np.repeat(running[offsets[:-1]], np.diff(offsets))
            assert_same(
                *run(compiled, segmented_scan(offsets=offsets, dtype=dtype), x),
                expected.astype(dtype),
            )
            assert_same(
                *run(compiled, segmented_reduce(offsets=offsets, dtype=dtype), x),
                np.diff(running[offsets]).astype(dtype),
            )
