"""Kernels that call a program once for each index."""

from .._commands import Launch
from .._kernels import Kernel
from .._symbols import least
from ._family import Family, Grid

_THREADS = 256
_MOST_THREADS = 512  # of a short kernel, whose time goes in starting its blocks
_WIDE_FROM = 1 << 17  # indices; below this, such blocks would leave multiprocessors idle
_BATCH = 4  # indices that a thread takes
_MOST_BLOCKS = 2**31 - 1
BATCHED_FROM = 1 << 20  # indices; below this, a thread for each fills the GPU better


def _batch_of(kernel: Kernel) -> int:
    return _BATCH if kernel.is_short and kernel.groups_indices else 1


def _most_threads(kernel: Kernel) -> int:
    return _MOST_THREADS if kernel.is_short else _THREADS


class _MapFamily(Family):
    cpu_header = "map.h"
    cuda_header = "map.cuh"
    cuda_entries = "map", "map_one", "map_batch"
    waits_for_turn = True

    def cpu_tasks(self, kernel: Kernel, size: int) -> int:
        return 1 if kernel.sequential else size

    def cpu_scratch(self, launch: Launch) -> int:
        return 0

    def cuda_constants(self, kernel: Kernel) -> dict[str, int]:
        most, batch = _most_threads(kernel), _batch_of(kernel)
        return {"THREADS": _THREADS, "MOST_THREADS": most, "BATCH": batch}

    def cuda_grids(self, launch: Launch) -> tuple[Grid, ...]:
        kernel, size = launch.kernel, launch.size
        if kernel.sequential or size == 1:
            return (Grid(0, 1, 1),)
        batch = _batch_of(kernel) if size >= BATCHED_FROM else 1
        entry = 1 + (batch > 1) if kernel.has_arrays and launch.is_packed() else 0
        threads = _most_threads(kernel) if entry == 1 and size >= _WIDE_FROM else _THREADS
        blocks = (size - 1) // (threads * batch) + 1
        return (Grid(entry, blocks if entry else least(blocks, _MOST_BLOCKS), threads),)

    def cuda_scratch(self, launch: Launch) -> int:
        return 0


MAP = _MapFamily()
