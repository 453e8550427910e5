"""The cost of one small call, when the caller passes different tensors each time."""

import asyncio
import gc
import itertools
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import cupy as cp
import numpy as np

from senders import StopSource, continues_on, just, sync_wait
from senders.algorithms import segmented_scan, transform
from senders.schedulers import as_function, default_scheduler, scheduler_for, submit

from ._folds import compose
from ._measure import US, Case, Timer, medians_in_turns, peer, require_close
from ._segments import offsets_for, segmented_sums

ROWS, TENSORS, GAMMA = 50_000, 1000, 0.99
BATCH = 100  # Too few calls to fill the GPU's queue, so no launch has to wait for room.
MANY = 100_000
_TRITON, _CUMSUM = "Triton", "torch.cumsum"

Pair: TypeAlias = tuple[Any, Any]  # a column and its offsets
Call: TypeAlias = Callable[[Any, Any], Any]
Batch: TypeAlias = Callable[[Sequence[Pair], Callable[[Any], object]], float]


def discounted_returns(episodes: Any, gamma: float) -> Any:
    """The return of each step of an episode, as in reinforcement learning."""
    return (
        transform(lambda r: (np.float32(gamma), r))
        | segmented_scan(compose, offsets=episodes, reverse=True)
        | transform(lambda a, b: b)
    )


class _Inputs:
    """Tensors that all differ in length, and each benchmark's expected results, concatenated."""

    def __init__(self, torch: Any) -> None:
        lengths = np.random.default_rng(0).permutation(TENSORS) + ROWS - TENSORS // 2
        edges = [0, *np.cumsum(lengths).tolist()]
        offsets = [offsets_for("mean 512", int(n), np, seed) for seed, n in enumerate(lengths)]
        whole = cp.random.default_rng(0).standard_normal(edges[-1], np.float32)
        self.arrays = [(whole[a:b].copy(), None) for a, b in itertools.pairwise(edges)]
        self.tensors = [
            (torch.from_dlpack(x).clone(), torch.from_numpy(its).cuda())
            for (x, _), its in zip(self.arrays, offsets, strict=True)
        ]

        begins = [its[:-1] + edge for its, edge in zip(offsets, edges[:-1], strict=True)]
        joined = cp.asarray(np.concatenate([*begins, edges[-1:]]).astype(np.int32))
        self.mapped = 2 * whole.astype(np.float64) + 1
        self.scanned = segmented_sums(whole, joined, cp)
        self.summed = segmented_sums(whole, cp.asarray(np.array(edges, np.int32)), cp)
        self.returns = _returns(whole, joined)


def _returns(x: Any, offsets: Any) -> Any:
    """The expected returns: sum x[k] * GAMMA**k from row t on, then divide by GAMMA**t.

    Both k and t count from the start of the episode.
    """
    rows = cp.arange(len(x), dtype=np.int32)
    segment = cp.searchsorted(offsets, rows, "right") - 1
    weights = cp.exp((rows - offsets[segment]).astype(np.float64) * float(np.log(GAMMA)))
    running = cp.concatenate([cp.zeros(1), cp.cumsum(x * weights)])
    return (running[offsets[segment + 1]] - running[:-1]) / weights


def called(call: Call) -> Batch:
    def batch(pairs: Sequence[Pair], take: Callable[[Any], object]) -> float:
        began = time.perf_counter()
        for x, offsets in pairs:
            take(call(x, offsets))
        return time.perf_counter() - began

    return batch


def _awaited(runner: asyncio.Runner, work: Callable[[Any, Any], Awaitable[Any]]) -> Batch:
    async def batch(pairs: Sequence[Pair], take: Callable[[Any], object]) -> float:
        began = time.perf_counter()
        for x, offsets in pairs:
            take((await work(x, offsets))[0])
        return time.perf_counter() - began

    return lambda pairs, take: runner.run(batch(pairs, take))


def _checked_timer(batch: Batch, pairs: Sequence[Pair], expected: Any) -> Timer:
    """Check the result for each input, and return a timer that cycles through them in batches."""
    wait, results = cp.cuda.Device().synchronize, []
    batch(pairs, results.append)
    wait()
    if [(type(it), it.shape, it.dtype) for it in results] != [
        (type(x), x.shape, x.dtype) for x, _ in pairs
    ]:
        raise AssertionError("a result is wrong: it is not of its input's type and shape")
    require_close(cp.concatenate([cp.from_dlpack(it) for it in results]), expected, 1e-5)
    batches = itertools.cycle([pairs[k : k + BATCH] for k in range(0, len(pairs), BATCH)])

    def timer() -> float:
        seconds = batch(next(batches), id)  # `id` is the cheapest way to drop a result.
        wait()  # Not timed. It lets the next batch start with an empty queue.
        return seconds / BATCH

    return timer


_KEPT = transform(lambda it: 2 * it + 1)


def _submit_transform(x: Any, offsets: Any) -> Any:
    return submit(scheduler_for(x), just(x) | _KEPT).values[0]


def _submit_scan(x: Any, offsets: Any) -> Any:
    return submit(scheduler_for(x), just(x) | segmented_scan(offsets=offsets)).values[0]


def _submit_returns(x: Any, offsets: Any) -> Any:
    return submit(scheduler_for(x), just(x) | discounted_returns(offsets, GAMMA)).values[0]


@as_function
def _scan_as_function(x: Any, offsets: Any) -> Any:
    return just(x) | segmented_scan(offsets=offsets)


def _scan(x: Any, offsets: Any) -> Any:
    return just(x) | continues_on(default_scheduler()) | segmented_scan(offsets=offsets)


def _submitted(inputs: _Inputs) -> Iterator[Case]:
    peers = {}
    if peer("triton"):
        from ._triton import twice_plus_one

        launches = called(lambda x, offsets: twice_plus_one(x))
        peers[_TRITON] = _checked_timer(launches, inputs.tensors, inputs.mapped)
    for name, call, pairs, expected, limit in (
        (
            "transform, adaptor built beforehand",
            _submit_transform,
            inputs.tensors,
            inputs.mapped,
            2,
        ),
        ("segmented scan", _submit_scan, inputs.tensors, inputs.scanned, 3),
        ("discounted returns", _submit_returns, inputs.tensors, inputs.returns, 4),
        ("segmented scan, as_function", _scan_as_function, inputs.tensors, inputs.scanned, 3),
        ("the first row on CuPy arrays", _submit_transform, inputs.arrays, inputs.mapped, None),
    ):
        seconds = medians_in_turns({US: _checked_timer(called(call), pairs, expected), **peers})
        limits = dict.fromkeys(peers, limit) if limit else {}
        yield Case("new tensors of 50,000", name, seconds, limits)


def _waited_for(inputs: _Inputs, torch: Any) -> Iterator[Case]:
    wait, token = torch.cuda.current_stream().synchronize, StopSource().get_token()

    def cumsum(x: Any, offsets: Any) -> Any:
        result = torch.cumsum(x, 0)
        wait()
        return result

    theirs = _checked_timer(called(cumsum), inputs.tensors, inputs.summed)
    built = {id(x): _scan(x, offsets) for x, offsets in inputs.tensors}
    with asyncio.Runner() as runner:
        for name, batch, limit in (
            ("sync_wait", called(lambda x, at: sync_wait(_scan(x, at))[0]), 2.5),
            ("with timeout", called(lambda x, at: sync_wait(_scan(x, at), timeout=60)[0]), 3),
            (
                "with stop_token",
                called(lambda x, at: sync_wait(_scan(x, at), stop_token=token)[0]),
                3,
            ),
            ("await", _awaited(runner, _scan), 6),
            (
                "sync_wait, built beforehand",
                called(lambda x, at: sync_wait(built[id(x)])[0]),
                None,
            ),
        ):
            ours = _checked_timer(batch, inputs.tensors, inputs.scanned)
            seconds = medians_in_turns({US: ours, _CUMSUM: theirs})
            limits = {_CUMSUM: limit} if limit else {}
            yield Case("segmented scan, new tensors of 50,000", name, seconds, limits)


def _resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _many(inputs: _Inputs, torch: Any) -> Case:
    """Make many calls with no wait between them, to show any memory that piles up."""
    torch.cuda.synchronize()
    resident = _resident_bytes()
    torch.cuda.reset_peak_memory_stats()
    # Unlike allocated bytes, active bytes include memory that is freed but still held for a stream.
    active = torch.cuda.memory_stats()["active_bytes.all.current"]
    began = time.perf_counter()
    for x, offsets in itertools.islice(itertools.cycle(inputs.tensors), MANY):
        last = _submit_scan(x, offsets)
    torch.cuda.synchronize()
    case = Case("new tensors of 50,000", f"segmented scan, {MANY:,} in a row")
    case.seconds[US] = (time.perf_counter() - began) / MANY
    case.peak_bytes["the process grew by"] = _resident_bytes() - resident
    case.peak_bytes["torch's peak"] = torch.cuda.memory_stats()["active_bytes.all.peak"] - active
    require_close(cp.from_dlpack(last), inputs.scanned[-len(last) :], 1e-5)
    return case


def _torch_with_cuda() -> Any:
    if (torch := peer("torch")) and torch.cuda.is_available():
        return torch
    print("calls on new tensors are left out: they need torch with CUDA", file=sys.stderr)
    return None


def submits() -> Iterator[Case]:
    if torch := _torch_with_cuda():
        yield from _submitted(inputs := _Inputs(torch))
        yield _many(inputs, torch)


def waits() -> Iterator[Case]:
    if torch := _torch_with_cuda():
        yield from _waited_for(_Inputs(torch), torch)
