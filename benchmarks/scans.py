"""Segmented scans on the GPU."""

from collections.abc import Iterator
from typing import Any

import cupy as cp
import numpy as np

from senders import continues_on, just, sync_wait
from senders.algorithms import segmented_scan, transform
from senders.schedulers import default_scheduler

from . import _cub
from ._folds import compose
from ._measure import FLOOR, US, Case, floor_seconds, peer, require_close, waited
from ._segments import SHAPES, offsets_for, segmented_sums

ROWS = 1 << 28


def _time_ours(case: Case, x: Any, out: Any, expected: Any, traffic: int, **options: Any) -> None:
    out.fill(np.nan if out.dtype.kind == "f" else -1)
    work = just(x) | continues_on(default_scheduler()) | segmented_scan(out=out, **options)
    case.time(US, lambda: sync_wait(work), lambda _: require_close(out, expected))
    case.seconds[FLOOR] = floor_seconds(x.nbytes + out.nbytes + traffic)


def _labels(offsets: Any) -> Any:
    labels = cp.zeros(int(offsets[-1]) + 1, np.int32)
    labels[offsets] = 1
    return cp.cumsum(labels[:-1], dtype=np.int32)


def shapes() -> Iterator[Case]:
    x = cp.random.default_rng(0).standard_normal(ROWS, np.float32)
    out = cp.empty_like(x)
    for shape in SHAPES:
        offsets = offsets_for(shape, ROWS, cp)
        expected = segmented_sums(x, offsets, cp)
        case = Case("segmented sum, 2^28 float32", shape, limits={FLOOR: 1.5})
        _time_ours(case, x, out, expected, offsets.nbytes, offsets=offsets)
        if _cub.library():
            keys = _labels(offsets)
            for who, call in (
                (
                    "CUB segmented",
                    _cub.prepared("segmented_sum", x, out, offsets, len(offsets) - 1),
                ),
                ("CUB by key", _cub.prepared("sum_by_key", x, out, keys, ROWS)),
            ):
                out.fill(np.nan)
                case.time(who, call, lambda _: require_close(out, expected))
                case.limits[who] = 1
        if shape == "one":  # CuPy and torch have no segmented scan.
            out.fill(np.nan)
            case.time(
                "CuPy",
                waited(lambda: cp.cumsum(x, out=out)),
                lambda it: require_close(it, expected),
            )
            if torch := peer("torch"):
                given, into = torch.from_dlpack(x), torch.from_dlpack(out)
                out.fill(np.nan)
                case.time(
                    "torch",
                    waited(lambda: torch.cumsum(given, 0, out=into)),
                    lambda _: require_close(out, expected),
                )
        yield case


def variants() -> Iterator[Case]:
    padded = cp.random.default_rng(0).standard_normal(ROWS + 1, np.float32)
    x, offsets = padded[:-1], offsets_for("mean 512", ROWS, cp)
    keys = _labels(offsets)
    heads = cp.r_[True, keys[1:] != keys[:-1]]
    for name, column, options in (
        ("int64", lambda: (x * 100).astype(np.int64), {"offsets": offsets}),
        ("float64", lambda: x.astype(np.float64), {"offsets": offsets}),
        ("by keys", lambda: x, {"keys": keys}),
        ("by heads", lambda: x, {"heads": heads}),
        ("reverse", lambda: x, {"offsets": offsets, "reverse": True}),
        ("misaligned", lambda: padded[1:], {"offsets": offsets}),
    ):
        given = column()
        if name == "reverse":
            expected = segmented_sums(x[::-1], ROWS - offsets[::-1], cp)[::-1]
        else:
            expected = segmented_sums(given, offsets, cp)
        out = cp.empty_like(padded)[1:] if name == "misaligned" else cp.empty_like(given)
        case = Case("segmented sum, 2^28, mean 512", name, limits={FLOOR: 1.6})
        _time_ours(case, given, out, expected, next(iter(options.values())).nbytes, **options)
        yield case


def returns() -> Iterator[Case]:
    rows, gamma = ROWS // 2, 0.99
    rewards = cp.random.default_rng(0).random(rows, np.float32)
    episodes = offsets_for("mean 512", rows, cp)
    ends = cp.zeros(rows + 1, bool)
    ends[episodes] = True
    discounts = cp.where(ends[1:], 0, np.float32(gamma)).astype(np.float32)

    def check(result: Any) -> None:
        """Check each return against the next one. If every pair matches, all are right."""
        result = cp.from_dlpack(result).astype(float)
        require_close(result, rewards + discounts * cp.roll(result, -1), 1e-6)

    work = (
        just(rewards)
        | continues_on(default_scheduler())
        | transform(lambda r: (np.float32(gamma), r))
        | segmented_scan(compose, offsets=episodes, reverse=True)
        | transform(lambda a, b: b)
    )
    case = Case("discounted returns, 2^27", "mean 512", limits={FLOOR: 1.6})
    case.time(US, lambda: sync_wait(work)[0], check)
    case.seconds[FLOOR] = floor_seconds(2 * rewards.nbytes)
    if jax := peer("jax"):
        theirs = jax.jit(lambda a, b: jax.lax.associative_scan(compose, (a, b), reverse=True)[1])
        given = [jax.dlpack.from_dlpack(it) for it in (discounts, rewards)]
        case.time("JAX", lambda: theirs(*given).block_until_ready(), check)
    yield case
