"""Scans and reductions, whose work is cut into equal runs of elements."""

from typing import NamedTuple

from .._commands import Launch
from .._kernels import Kernel
from .._symbols import greatest, least
from ._family import CHUNK, Family, Grid

_THREADS = 256
_WORDS_A_THREAD = 32
_LOADS = 16  # words that a thread has in flight
_BLOCKS = 6  # on each multiprocessor


class _Tiling(NamedTuple):
    threads: int
    items: int  # for each thread
    words: int  # in a row


def _tiling_of(kernel: Kernel) -> _Tiling:
    """A tile is about 32 KiB of rows, whatever their width."""
    words = -(-kernel.row_bytes // 4)
    items = 1 << max(0, (_WORDS_A_THREAD // words).bit_length() - 1)
    items = items if words < 16 else 1  # Padded, two such rows a thread would not fit.
    return _Tiling(_THREADS if words <= 32 else 128 if words <= 64 else 64, items, words)


def preparing_grid(launch: Launch) -> Grid:
    """The grid of the first kernel, which checks the segments."""
    blocks = greatest(launch.size // 8192, launch.segments // 2048) + 1
    return Grid("prepare", least(blocks, 2048), 256)


class FoldFamily(Family):
    cpu_header = "fold.h"
    cuda_header = "fold.cuh"
    runs_when_empty = True  # It still has segments to check.

    def cpu_tasks(self, kernel: Kernel, size: int) -> int:
        return size // CHUNK + 1

    def cpu_scratch(self, launch: Launch) -> int:
        return (launch.size // CHUNK + 1) * (4 * launch.kernel.row_bytes + 40)

    def cuda_constants(self, kernel: Kernel) -> dict[str, int]:
        threads, items, words = _tiling_of(kernel)
        # Short code fits in few registers, which lets more blocks hide each other's waits.
        blocks = _BLOCKS if kernel.is_short and words <= 2 else 2 if words <= 8 else 1
        return {"THREADS": threads, "ITEMS": items, "LOADS": _LOADS, "BLOCKS": blocks}

    def cuda_grids(self, launch: Launch) -> tuple[Grid, ...]:
        threads, items, _ = _tiling_of(launch.kernel)
        blocks = (launch.size - 1) // (threads * items) + 1 if launch.size else 1
        return preparing_grid(launch), Grid("fold", blocks, threads)

    def cuda_scratch(self, launch: Launch) -> int:
        threads, items, words = _tiling_of(launch.kernel)
        # A boundary and a state for each block, a state for each 32 of them, and room to round up.
        return (launch.size // (threads * items) + 2) * (8 + 9 * words)


FOLD = FoldFamily()
