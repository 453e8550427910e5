"""Untuned kernels on `NativeScheduler`, against parallel Numba loops."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from senders import continues_on, just, sync_wait, then
from senders.algorithms import for_each, transform
from senders.schedulers import NativeScheduler

from . import _folds, _natural
from ._measure import US, Case, peer, require_close
from ._segments import offsets_for


def _with_numba(numba: Any) -> SimpleNamespace:
    parallel, prange = numba.njit(parallel=True), numba.prange
    six = np.float32(6)
    a, b, c, d, e, f = np.float32([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])

    @parallel
    def five_point(u: Any, out: Any) -> None:
        for y in prange(1, u.shape[0] - 1):
            for x in range(1, u.shape[1] - 1):
                around = u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1]
                out[y, x] = around - np.float32(4) * u[y, x]

    @parallel
    def seven_point(u: Any, out: Any) -> None:
        for z in prange(1, u.shape[0] - 1):
            for y in range(1, u.shape[1] - 1):
                for x in range(1, u.shape[2] - 1):
                    across = u[z - 1, y, x] + u[z + 1, y, x] + u[z, y - 1, x] + u[z, y + 1, x]
                    out[z, y, x] = across + u[z, y, x - 1] + u[z, y, x + 1] - six * u[z, y, x]

    @parallel
    def polynomial(x: Any, out: Any) -> None:
        for k in prange(len(x)):
            out[k] = ((((a * x[k] + b) * x[k] + c) * x[k] + d) * x[k] + e) * x[k] + f

    @parallel
    def histogram(bins: Any, out: Any) -> None:
        parts = np.zeros((64, len(out)), out.dtype)
        for part in prange(64):
            for k in bins[part * len(bins) // 64 : (part + 1) * len(bins) // 64]:
                parts[part, k] += 1
        out += parts.sum(axis=0)

    @parallel
    def recurrence(g: Any, x: Any, offsets: Any) -> Any:
        h = np.empty_like(x)
        for k in prange(len(offsets) - 1):
            for t in range(offsets[k], offsets[k + 1]):
                if t == offsets[k]:
                    h[t] = x[t]
                    continue
                for channel in range(x.shape[1]):
                    h[t, channel] = np.exp(g[t, channel]) * h[t - 1, channel] + x[t, channel]
        return h

    kernels = five_point, seven_point, polynomial, histogram, recurrence
    return SimpleNamespace(**{it.__name__: it for it in kernels})


def native_kernels() -> Iterator[Case]:
    random = np.random.default_rng(0)
    theirs = (numba := peer("numba")) and _with_numba(numba)

    def compared(work: str, name: str, given: Any, out: Any, expected: Any, ours: Any) -> Case:
        def check(_: Any) -> None:
            require_close(out, expected)

        case = Case(work, name.replace("_", "-"))
        case.time(US, lambda: sync_wait(ours), check)
        if theirs:
            out.fill(0)
            case.time("Numba", lambda: getattr(theirs, name)(given, out), check)
            case.limits["Numba"] = 1.2
        return case

    with NativeScheduler() as scheduler:
        there = continues_on(scheduler)
        for work, shape, fn in (
            ("4096^2 stencil on slices", (4096,) * 2, _natural.five_point),
            ("256^3 stencil on slices", (256,) * 3, _natural.seven_point),
        ):
            u, out, expected = random.random(shape, np.float32), *np.zeros((2, *shape), np.float32)
            fn(u, expected)
            yield compared(work, fn.__name__, u, out, expected, just(u, out) | there | then(fn))

        x, out = random.random((2, 1 << 24), np.float32)
        ours = just(x) | there | transform(_natural.polynomial, out=out)
        yield compared("map of 2^24", "polynomial", x, out, _natural.polynomial(x), ours)

        bins, out = random.integers(0, 256, 1 << 24, np.int32), np.zeros(256, np.int64)
        ours = just(bins) | there | for_each(_natural.adding_to(out))
        yield compared("256 bins of 2^24", "histogram", bins, out, np.bincount(bins), ours)


def native_recurrence() -> Iterator[Case]:
    g, x = np.random.default_rng(0).standard_normal((2, 8192, 512), np.float32)
    g, offsets = -abs(g) / 8, offsets_for("mean 32", len(x), np)

    def check(h: Any) -> None:
        require_close(h, _folds.follows_recurrence(h, g, x, offsets, np), 1e-5)

    case = Case("recurrence on (8192, 512)", "mean 32")
    with NativeScheduler() as scheduler:
        there = just(g, x) | continues_on(scheduler)
        case.time(US, lambda: sync_wait(there | _folds.recurrence(offsets, x.dtype))[0], check)
    if numba := peer("numba"):
        theirs = _with_numba(numba).recurrence
        case.time("Numba", lambda: theirs(g, x, offsets), check)
        case.limits["Numba"] = 1.2
    yield case
