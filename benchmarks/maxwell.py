"""The Maxwell example against hand-written kernels, replayed from a CUDA graph."""

from collections.abc import Callable, Iterator
from typing import Any

import cupy as cp
import numpy as np
from cuda.bindings import driver

from examples.maxwell import Grid
from senders import StopSource, continues_on, just, sync_wait
from senders.schedulers import default_scheduler

from ._measure import US, Case, median_seconds, require_close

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


def _by_hand(grid: Grid, steps: int, block: tuple[int, int], overlaps: bool) -> Callable[[], Any]:
    """With `overlaps`, each kernel is begun while the one before it runs."""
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
    grid = Grid(size, cp)  # Zeros can run faster than data.
    grid.dz[:] = cp.random.default_rng(0).standard_normal((size, size), np.float32)
    grid.clock[0] = 6e-8  # the height of the pulse
    return grid


def _after_warm_runs(run: Callable[[], Any], grid: Grid) -> Any:
    """The last takes the way that the timed ones take."""
    for _ in range(3):
        run()
    return cp.concatenate([grid.ez.ravel(), grid.hx.ravel(), grid.hy.ravel()])


def maxwell() -> Iterator[Case]:
    token = StopSource().get_token()
    can_overlap = int(cp.cuda.Device().compute_capability) >= 90
    for size, steps, limit in ((512, 1000, 1.3), (8192, 100, 1.15)):
        ours = _filled(size)
        work = just() | continues_on(default_scheduler()) | ours.advance(steps)
        fields = _after_warm_runs(lambda: sync_wait(work), ours)
        case = Case("Maxwell", f"{size}^2 x {steps:,} steps", limits={_BEST: limit})
        case.time(US, lambda: sync_wait(work))
        case.time("senders, not replayed", lambda: sync_wait(work, stop_token=token))

        times = {}
        for overlaps in (False, True) if can_overlap else (False,):
            for block in _BLOCKS:
                theirs = _filled(size)
                by_hand = _by_hand(theirs, steps, block, overlaps)
                require_close(fields, _after_warm_runs(by_hand, theirs), 1e-3)
                times[overlaps, block] = median_seconds(by_hand)
        case.seconds[_BEST] = min(times.values())
        case.seconds[_PLAIN] = min(times[False, block] for block in _BLOCKS)
        yield case
