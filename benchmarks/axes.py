"""GPU scans and reductions along an axis. Times include building the pipeline and its result."""

import importlib
from collections.abc import Iterator
from typing import Any

import cupy as cp
import numpy as np

from examples.graph_softmax import softmax
from senders import just
from senders.algorithms import reduce, scan
from senders.schedulers import counters, default_scheduler, submit

from . import _folds
from ._measure import (
    FLOOR,
    US,
    Case,
    floor_seconds,
    medians_in_turns,
    on_stream,
    peer,
    require_close,
    waited,
)
from ._segments import offsets_for

_FLA, _TRITON = "fla", "Triton"


def _random(*shape: int, seed: int = 0) -> Any:
    return cp.random.default_rng(seed).standard_normal(shape, np.float32)


def _against_torch(case: Case, x: Any, name: str, axis: int, expected: Any, limit: float) -> None:
    if torch := peer("torch"):
        given, function = torch.from_dlpack(x), getattr(torch, name)
        run = waited(lambda: function(given, axis))
        case.time("torch", run, lambda it: require_close(cp.from_dlpack(it), expected))
        case.limits["torch"] = limit


def axis_scans() -> Iterator[Case]:
    for shape in ((65536, 2048), (16, 4096, 2048), (1 << 24, 8)):
        x = _random(*shape)
        floor = floor_seconds(2 * x.nbytes)
        for axis in range(x.ndim):
            expected = cp.cumsum(x, axis, np.float64)
            case = Case(f"scan of {shape} float32", f"axis {axis}", limits={FLOOR: 1.4})
            ours = on_stream(lambda: scan(axis=axis), x)
            case.time(US, ours, lambda it: require_close(it[0], expected))
            case.seconds[FLOOR] = floor
            _against_torch(case, x, "cumsum", axis, expected, 1)
            yield case


def axis_sums() -> Iterator[Case]:
    for shape in ((1 << 21, 64), (16384, 8192)):
        x = _random(*shape)
        case, expected = Case(f"sum of {shape} float32", "axis 0"), x.sum(0, np.float64)
        ours = on_stream(lambda: reduce(axis=0), x)
        case.time(US, ours, lambda it: require_close(it[0], expected))
        _against_torch(case, x, "sum", 0, expected, 1.15)
        case.seconds[FLOOR] = floor_seconds(x.nbytes)
        yield case


def recurrences() -> Iterator[Case]:
    if not (torch := peer("torch")):
        return
    hgrn = peer(_FLA) and importlib.import_module("fla.ops.hgrn").fused_recurrent_hgrn
    for shape, lengths, limit in (
        ((65536, 2048), ("mean 8", "mean 512", "one"), 1.35),
        ((1 << 20, 128), ("one",), 1.6),
    ):
        for dtype in ("bfloat16", "float32"):
            g, x = (
                torch.from_dlpack(it).to(getattr(torch, dtype))
                for it in (-abs(_random(*shape, seed=1)) / 8, _random(*shape))
            )
            floor = floor_seconds(3 * x.nbytes)
            for length in lengths:
                # fla does not accept empty sequences, so repeated offsets are removed.
                offsets = cp.unique(offsets_for(length, shape[0], cp))
                bounds = torch.from_dlpack(offsets).long()

                def check(result: Any) -> None:
                    h, *given = (cp.from_dlpack(it.float()) for it in (result[0].view(shape), g, x))
                    expected = _folds.follows_recurrence(h, *given, offsets, cp)
                    require_close(h, expected, 1e-2 if dtype == "bfloat16" else 1e-5)

                case = Case(f"recurrence on {shape}, {dtype}", length, limits={FLOOR: limit})
                case.time(US, on_stream(lambda: _folds.recurrence(bounds, x.dtype), g, x), check)
                case.seconds[FLOOR] = floor
                if hgrn:
                    case.time(
                        _FLA, waited(lambda: hgrn(x[None], g[None], cu_seqlens=bounds)), check
                    )
                    case.limits[_FLA] = 1
                yield case


def graphs() -> Iterator[Case]:
    x = _random(rows := 1 << 22, 64)
    for name, degrees in (("even degrees", "mean 16"), ("skewed degrees", "skewed")):
        offsets = offsets_for(degrees, rows, cp)
        count, lengths = len(offsets) - 1, cp.diff(offsets)
        ids = cp.searchsorted(offsets, cp.arange(rows, dtype=np.int32), "right") - 1

        def sums_of(array: Any) -> Any:
            sums = cp.zeros((count, 64))
            cp.add.at(sums, ids, array.astype(float))
            return sums

        expected = sums_of(x) / cp.maximum(lengths, 1)[:, None]
        case = Case("segment mean of (2^22, 64) by ids", name, limits={FLOOR: 1.5})
        ours = on_stream(lambda: _folds.segment_mean(ids, count), x)
        case.time(US, ours, lambda it: require_close(it[0], expected))
        case.seconds[FLOOR] = floor_seconds(x.nbytes + ids.nbytes + count * 64 * 4)
        if torch := peer("torch"):
            given, bounds = torch.from_dlpack(x), torch.from_dlpack(offsets).long()
            case.time(
                "torch",
                waited(lambda: torch.segment_reduce(given, "mean", offsets=bounds, unsafe=True)),
                lambda it: require_close(cp.nan_to_num(cp.from_dlpack(it)), expected, 1e-3),
            )
        yield case

        expected = cp.exp(x) / sums_of(cp.exp(x))[ids]
        case = Case("segment softmax of (2^22, 64) by ids", name, limits={FLOOR: 2.2})
        ours = on_stream(lambda: softmax(ids, count), x)
        case.time(US, ours, lambda it: require_close(it[0], expected))
        case.seconds[FLOOR] = floor_seconds(2 * x.nbytes)
        yield case


def rollouts() -> Iterator[Case]:
    if not (torch := peer("torch")) or not peer("triton"):
        return
    from ._triton import twice_plus_one
    from .calls import BATCH, called

    decay, scheduler = 0.94, default_scheduler()
    pairs = [
        (torch.randn(24, 4096, device="cuda"), torch.rand(24, 4096, device="cuda") < 0.05)
        for _ in range(BATCH)
    ]

    def ours(errors: Any, done: Any) -> Any:
        return submit(scheduler, just(errors) | _folds.advantages(done, decay)).values[0]

    launches, (errors, done) = counters().launches, pairs[0]
    result = ours(errors, done)
    if counters().launches != launches + 1:
        raise AssertionError("the advantages take more than one launch")
    expected = errors + decay * result.roll(-1, 0) * ~done * (torch.arange(24) < 23).cuda()[:, None]
    require_close(cp.from_dlpack(result), cp.from_dlpack(expected), 1e-6)

    def timer(call: Any) -> Any:
        return lambda: (called(call)(pairs, id) / BATCH, torch.cuda.synchronize())[0]

    case = Case("new tensors of (24, 4096)", "advantages", limits={_TRITON: 4})
    twice_plus_one(errors)
    timers = {US: timer(ours), _TRITON: timer(lambda errors, done: twice_plus_one(errors))}
    case.seconds |= medians_in_turns(timers)
    yield case
