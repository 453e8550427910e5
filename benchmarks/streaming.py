"""Work that only streams through memory: saxpy, a dot product, and copies from the host."""

from collections.abc import Iterator
from typing import Any

import cupy as cp
import numpy as np

from senders import bulk, continues_on, just, sync_wait, to_future
from senders.algorithms import for_each, reduce, transform
from senders.schedulers import default_scheduler

from . import _cub
from ._measure import FLOOR, US, Case, floor_seconds, peer, require_close, waited

ROWS = 1 << 28
_ROUNDS = 200


def _by_index(i: int, x: Any, y: Any) -> None:
    y[i] = 2 * x[i] + y[i]


def saxpy() -> Iterator[Case]:
    x, start = cp.random.default_rng(0).standard_normal((2, ROWS), np.float32)
    y, expected = cp.empty_like(x), 2 * x.astype(float) + start
    peers = Case("", "")

    def time(case: Case, who: str, run: Any) -> None:
        y[:] = start
        case.time(who, run, lambda _: require_close(y, expected))

    if _cub.library():
        time(peers, "CUB", _cub.prepared("saxpy", x, y, ROWS))
    kernel = cp.ElementwiseKernel("float32 x", "float32 y", "y = 2 * x + y", "saxpy")
    time(peers, "CuPy", waited(lambda: kernel(x, y)))
    if torch := peer("torch"):
        given, into = torch.from_dlpack(x), torch.from_dlpack(y)
        time(peers, "torch", waited(lambda: into.add_(given, alpha=2)))
    if jax := peer("jax"):
        theirs, arrays = (
            jax.jit(lambda x, y: 2 * x + y),
            [jax.dlpack.from_dlpack(it) for it in (x, start)],
        )
        peers.time(
            "JAX",
            lambda: theirs(*arrays).block_until_ready(),
            lambda it: require_close(cp.from_dlpack(it), expected),
        )
    peers.seconds[FLOOR] = floor_seconds(3 * x.nbytes)

    there = just(x, y) | continues_on(default_scheduler())
    for name, work in (
        ("bulk", there | bulk(ROWS, _by_index)),
        ("for_each", there | for_each(lambda x, y: (x, 2 * x + y), inplace=True)),
        ("transform", there | transform(lambda x, y: 2 * x + y, out=y)),
    ):
        case = Case("saxpy, 2^28 float32", name, limits={"CUB": 1.03} if _cub.library() else {})
        time(case, US, lambda: sync_wait(work))
        case.seconds |= peers.seconds
        yield case


def dot() -> Iterator[Case]:
    x, y = cp.random.default_rng(0).random((2, ROWS), np.float32)
    expected = np.float64(float(x.astype(float) @ y.astype(float)))

    def check(total: Any) -> None:
        require_close(np.float64(float(total)), expected)

    case = Case("dot product, 2^28 float32", "transform, reduce", limits={FLOOR: 1.15})
    work = just(x, y) | continues_on(default_scheduler()) | transform(lambda x, y: x * y) | reduce()
    case.time(US, lambda: sync_wait(work)[0], check)
    case.seconds[FLOOR] = floor_seconds(2 * x.nbytes)
    if _cub.library():
        total = cp.empty((), np.float32)
        call = _cub.prepared("dot", x, y, total, ROWS)
        case.time("CUB", lambda: call() or float(total), check)
    case.time("CuPy", lambda: float(x @ y), check)
    if torch := peer("torch"):
        tensors = [torch.from_dlpack(it) for it in (x, y)]
        case.time("torch", lambda: torch.dot(*tensors).item(), check)
    if jax := peer("jax"):
        theirs, arrays = (
            jax.jit(lambda x, y: (x * y).sum()),
            [jax.dlpack.from_dlpack(it) for it in (x, y)],
        )
        case.time("JAX", lambda: float(theirs(*arrays)), check)
    yield case


def round_trip() -> Iterator[Case]:
    x = np.random.default_rng(0).random(1 << 27, np.float32)
    out = np.full_like(x, np.nan)

    def check(_: Any) -> None:
        require_close(out, 2 * x, 0)
        out.fill(np.nan)

    case = Case("512 MB of NumPy, in and out", "transform", limits={"CuPy": 0.7})
    work = just(x) | continues_on(default_scheduler()) | transform(lambda it: 2 * it, out=out)
    case.time(US, lambda: sync_wait(work), check)
    case.time("CuPy", lambda: (2 * cp.asarray(x)).get(out=out), check)
    yield case


def _settled(x: Any) -> Any:
    """Do enough arithmetic per row that the kernel takes about as long as uploading its input."""
    for _ in range(_ROUNDS):
        x = np.cos(x)
    return x


def overlapped() -> Iterator[Case]:
    """The cookbook's recipe for overlapping copies with work."""
    chunks = np.random.default_rng(0).random((8, 1 << 24), np.float32)
    work = continues_on(default_scheduler()) | transform(_settled) | reduce()
    expected = _settled(cp.asarray(chunks)).sum(1, np.float64).get()

    def together() -> Any:
        return [it.result() for it in [to_future(just(chunk) | work) for chunk in chunks]]

    def in_turn() -> Any:
        return [sync_wait(just(chunk) | work) for chunk in chunks]

    case = Case("512 MB of NumPy, in 8 chunks", "to_future for each")
    for who, run in (US, together), ("senders, one chunk at a time", in_turn):
        case.time(who, run, lambda it: require_close(np.ravel(it), expected))
    yield case
