"""1-D work beyond plain scans: selection, ranges, many columns, and scans that run serially."""

from collections.abc import Iterator

import cupy as cp
import numpy as np

from senders import seq
from senders.algorithms import reduce, scan, segmented_reduce, segmented_scan, select, transform

from . import _cub
from ._measure import FLOOR, US, Case, floor_seconds, on_stream, require_close
from ._segments import offsets_for, segmented_sums

ROWS = 1 << 27
_CUB, _OFFSETS, _READING = "CUB", "senders, by offsets", "senders, on an array"


def compactions() -> Iterator[Case]:
    x = cp.random.default_rng(0).standard_normal(ROWS, np.float32)
    out, count = cp.empty_like(x), cp.empty(1, np.int32)
    case, expected = Case("select, 2^27 float32", "half are kept"), x[x > 0]
    ours = on_stream(lambda: select(lambda it: it > 0), x)
    case.time(US, ours, lambda it: require_close(it[0], expected, 0))
    if _cub.library():
        theirs = _cub.prepared("positives", x, out, count, ROWS)
        case.time(_CUB, theirs, lambda _: require_close(out[: int(count[0])], expected, 0))
        case.limits[_CUB] = 1.15
    yield case

    for lengths in ("mean 32", "mean 512"):
        offsets = cp.unique(offsets_for(lengths, ROWS, cp))
        keys = cp.searchsorted(offsets, cp.arange(ROWS, dtype=np.int32), "right").astype(np.int32)
        expected = segmented_sums(x, offsets, cp)[offsets[1:] - 1]
        case = Case("sum by keys, 2^27 float32", lengths)
        ours = on_stream(lambda: segmented_reduce(keys=keys), x)
        case.time(US, ours, lambda it: require_close(it[0], expected))
        if _cub.library():
            firsts = cp.empty_like(keys)
            theirs = _cub.prepared("reduce_by_key", x, out, keys, firsts, count, ROWS)
            case.time(_CUB, theirs, lambda _: require_close(out[: int(count[0])], expected))
            case.limits[_CUB] = 1.15
        yield case


def ranges() -> Iterator[Case]:
    rows = 1 << 30
    case = Case("count over range(2^30)", "k % 3 == 0", limits={_READING: 1})
    for who, column in ((US, range(rows)), (_READING, cp.arange(rows))):
        counting = on_stream(lambda: transform(lambda k: k % 3 == 0) | reduce(), column)
        case.time(
            who, counting, lambda it: require_close(np.array(it), np.array([rows // 3 + 1]), 0)
        )
    yield case

    x = cp.random.default_rng(0).standard_normal(ROWS, np.float32)
    for lengths in ("mean 32", "mean 512"):
        offsets = offsets_for(lengths, ROWS, cp)
        expected = cp.diff(cp.r_[0, cp.cumsum(x, dtype=np.float64)][offsets])
        case = Case("sum by begins and ends, 2^27 float32", lengths, limits={_OFFSETS: 2})
        for who, segments in (
            (US, {"begins": offsets[:-1], "ends": offsets[1:]}),
            (_OFFSETS, {"offsets": offsets}),
        ):
            run = on_stream(lambda: segmented_reduce(**segments), x)
            case.time(who, run, lambda it: require_close(it[0], expected))
        yield case


def wide_and_serial() -> Iterator[Case]:
    x = cp.random.default_rng(0).standard_normal((16, ROWS // 16), np.float32)
    expected, floor = cp.cumsum(x, 1, np.float64), floor_seconds(2 * x.nbytes)
    case = Case("scan, 2^27 float32 in all", "16 columns", {FLOOR: floor}, {FLOOR: 3})
    case.time(US, on_stream(scan, *x), lambda it: require_close(cp.stack(it), expected))
    yield case

    x = x.ravel()
    expected = cp.cumsum(x.reshape(-1, 1024), 1, np.float64).ravel()
    case = Case(case.work, "policy=seq, length 1,024", {FLOOR: floor}, {FLOOR: 3})
    ours = on_stream(lambda: segmented_scan(length=1024, policy=seq), x)
    case.time(US, ours, lambda it: require_close(it[0], expected))
    yield case
