"""The Maxwell example against hand-written kernels in one CUDA graph."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import Any

import cupy as cp
import numpy as np
from cuda.bindings import driver

from examples.maxwell import Grid
from senders import StopSource, continues_on, just, sync_wait
from senders.schedulers import default_scheduler, submit

from ._measure import US, Case, Timer, median_seconds, medians_in_turns, require_close

_KERNELS = r"""
#define FIELDS int n, float h, float c_dt, float dt, const float* ALONE eps, const float* ALONE m, \
    float* ALONE hx, float* ALONE hy, float* ALONE ez, float* ALONE dz, float* clock
#define CELL const int j = blockIdx.x * blockDim.x + threadIdx.x, \
    i = blockIdx.y * blockDim.y + threadIdx.y, at = i * n + j
#if OVERLAPS
#define ALONE  // The kernel before may still be writing.
#define SIGNAL asm volatile("griddepcontrol.launch_dependents;")
#define WAIT asm volatile("griddepcontrol.wait;" ::: "memory")
#else
#define ALONE __restrict__
#define SIGNAL
#define WAIT
#endif

extern "C" __global__ void update_h(FIELDS) {
    SIGNAL;
    CELL;
    const int right = j + 1 < n ? at + 1 : at - j, below = i + 1 < n ? at + n : j;
    const float factor = m[at];
    WAIT;
    const float here = ez[at], along = ez[right], down = ez[below], x = hx[at], y = hy[at];
    hx[at] = x - factor * (along - here) / h;
    hy[at] = y - factor * (here - down) / h;
}

extern "C" __global__ void update_e(FIELDS) {
    SIGNAL;
    CELL;
    const int above = i ? at - n : at + (n - 1) * n, left = j ? at - 1 : at + n - 1;
    const float e = eps[at];
    WAIT;
    float d = dz[at] + c_dt * (hy[at] - hy[above] + hx[left] - hx[at]) / h;
    if (i == n / 2 && j == n / 2) {
        const float phase = (*clock - 6e-8f) / 1e-8f;
        d += expf(-phase * phase);
        *clock += dt;
    }
    dz[at] = d;
    ez[at] = d / e;
}
"""
_BLOCKS = (256, 1), (512, 1), (512, 2)
_BEST, _PLAIN = "hand-written", "hand-written, not overlapped"
_CONSUMERS = "sync_wait", "with timeout", "with stop_token", "await", "submit and wait"


def _by_hand(grid: Grid, steps: int, block: tuple[int, int], overlaps: bool) -> Callable[[], Any]:
    """Capture the steps in a CUDA graph, and return a function that runs it and waits.

    With `overlaps`, each kernel may start before the previous one has finished.
    """
    module = cp.RawModule(code=_KERNELS, options=(f"-DOVERLAPS={int(overlaps)}",))
    kernels = [module.get_function(it).kernel for it in ("update_h", "update_e")]
    fields = grid.eps, grid.m, grid.hx, grid.hy, grid.ez, grid.dz, grid.clock
    numbers = np.int32(grid.size), grid.h, grid.c_dt, grid.dt
    arguments = [np.array(it) for it in (*numbers, *(np.uint64(it.data.ptr) for it in fields))]
    addresses = np.array([it.ctypes.data for it in arguments], np.uint64)

    stream = cp.cuda.Stream(non_blocking=True)
    early = driver.CUlaunchAttribute()
    early.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    early.value.programmaticStreamSerializationAllowed = int(overlaps)
    config = driver.CUlaunchConfig()
    config.blockDimX, config.blockDimY, config.blockDimZ = *block, 1
    config.gridDimX, config.gridDimY, config.gridDimZ = *(grid.size // it for it in block), 1
    config.hStream, config.attrs, config.numAttrs = driver.CUstream(stream.ptr), [early], 1

    cp.cuda.Device().synchronize()
    stream.begin_capture()
    for kernel in kernels * steps:
        (status,) = driver.cuLaunchKernelEx(config, kernel.ptr, addresses.ctypes.data, 0)
        if status:
            raise RuntimeError(f"a hand-written kernel was not launched: {status.name}")
    graph = stream.end_capture()
    return lambda: (graph.launch(stream), stream.synchronize(), module)


def _filled(size: int) -> Grid:
    grid = Grid(size, cp)  # A grid of zeros can run faster than real data, so fill it with noise.
    grid.dz[:] = cp.random.default_rng(0).standard_normal((size, size), np.float32)
    grid.clock[0] = 6e-8  # the time at which the pulse peaks
    return grid


def _after_warm_runs(run: Callable[[], Any], grid: Grid) -> Any:
    """The fields after three runs. By the third, a run takes the same path as the timed ones."""
    for _ in range(3):
        run()
    return cp.concatenate([grid.ez.ravel(), grid.hx.ravel(), grid.hy.ravel()])


def _timer(consumer: str, advance: Any, runner: asyncio.Runner) -> Timer:
    gpu, token = default_scheduler(), StopSource().get_token()
    unplaced, work = just() | advance, just() | continues_on(gpu) | advance

    async def awaited() -> float:
        began = time.perf_counter()
        await work
        return time.perf_counter() - began

    if consumer == "await":
        return lambda: runner.run(awaited())
    run = {
        "sync_wait": lambda: sync_wait(work),
        "with timeout": lambda: sync_wait(work, timeout=60),
        "with stop_token": lambda: sync_wait(work, stop_token=token),
        "submit and wait": lambda: submit(gpu, unplaced).wait(),
    }[consumer]

    def called() -> float:
        began = time.perf_counter()
        run()
        return time.perf_counter() - began

    return called


def _hand_written(size: int, steps: int, ours: list[Any]) -> dict[str, float]:
    """The best times of the hand-written graph. Each variant must give the fields in `ours`."""
    can_overlap, times = int(cp.cuda.Device().compute_capability) >= 90, {}
    for overlaps in (False, True) if can_overlap else (False,):
        for block in _BLOCKS:
            grid = _filled(size)
            by_hand = _by_hand(grid, steps, block, overlaps)
            expected = _after_warm_runs(by_hand, grid)
            for fields in ours:
                require_close(fields, expected, 1e-3)
            times[overlaps, block] = median_seconds(by_hand)
    return {_BEST: min(times.values()), _PLAIN: min(times[False, block] for block in _BLOCKS)}


def maxwell() -> Iterator[Case]:
    for size, steps, consumers, rounds, limit in (
        (512, 1000, _CONSUMERS, 30, 1.2),
        (8192, 100, _CONSUMERS[:1], 3, 1.15),
    ):
        timers, fields = {}, []
        with asyncio.Runner() as runner:
            for consumer in consumers:
                grid = _filled(size)
                timers[consumer] = _timer(consumer, grid.advance(steps), runner)
                fields.append(_after_warm_runs(timers[consumer], grid))
            ours = medians_in_turns(timers, rounds)
        theirs = _hand_written(size, steps, fields)
        for consumer, seconds in ours.items():
            work = f"Maxwell, {size}^2 cells, {steps:,} steps"
            yield Case(work, consumer, {US: seconds, **theirs}, {_BEST: limit})
