"""Scans and reductions, whose work is cut into equal runs of elements."""

from typing import NamedTuple

from .._commands import Launch
from .._kernels import Kernel
from .._symbols import greatest, least
from ._family import CHUNK, Family, Grid

_THREADS = 256
_WORDS_A_THREAD = 32
_LOADS = 16  # the 32-bit words that a thread loads at once
_BLOCKS, _WIDE_BLOCKS = 6, 4  # blocks on each multiprocessor, for narrow and for wide rows


class FoldTraits(NamedTuple):
    """What tuning needs to know of a fold's program."""

    row_bytes: int
    input_bytes: int
    rereads: bool  # whether it needs a row's inputs again to write its result
    spreads: bool
    length: int | None  # the number of statements in the code for one row; None if it has loops
    reduces: bool
    has_out: bool
    is_scattered: bool  # whether `begins` or `out_offsets` gives each segment its own position
    is_plain: bool  # whether there are no segments to check or to look up
    is_pairwise: bool

    @property
    def words(self) -> int:
        return -(-self.row_bytes // 4)


def preparing_grid(launch: Launch) -> Grid:
    """The grid of the first kernel, which checks the segments."""
    blocks = greatest(launch.size // 8192, launch.sizes.segments // 2048) + 1
    return Grid("prepare", least(blocks, 2048), 256)


class FoldFamily(Family):
    cpu_header = "fold.h"
    cuda_header = "fold.cuh"
    runs_when_empty = True  # It still has segments to check.

    def __init__(self, traits: FoldTraits) -> None:
        self.traits, words = traits, traits.words
        # A tile is about 32 KiB of rows, whatever their width. Wide rows take fewer threads, since
        # what a thread folds by itself is cheaper than what a warp folds together.
        self.threads = _THREADS if words <= 8 else 128 if words <= 64 else 64
        share = _WORDS_A_THREAD * _THREADS // self.threads
        self.items = 1 << max(0, (share // words).bit_length() - 1) if words < 32 else 1

    def cpu_tasks(self, kernel: Kernel, size: int) -> int:
        return size // CHUNK + 1

    def cpu_scratch(self, launch: Launch) -> int:
        return (launch.size // CHUNK + 1) * (4 * self.traits.row_bytes + 40)

    def cuda_constants(self, kernel: Kernel) -> dict[str, int]:
        # Short code fits in few registers, which lets more blocks hide each other's waits.
        words = self.traits.words
        blocks = (
            _BLOCKS
            if kernel.is_short and words <= 2
            else 2
            if words <= 8
            else _WIDE_BLOCKS
            if words <= 16
            else 1
        )
        blocks -= blocks == _BLOCKS and self.traits.is_scattered  # Their tables take shared memory.
        loads = _LOADS if words <= 4 else 4 * _LOADS
        return {"THREADS": self.threads, "ITEMS": self.items, "LOADS": loads, "BLOCKS": blocks}

    def cuda_grids(self, launch: Launch) -> tuple[Grid, ...]:
        blocks = (launch.size - 1) // (self.threads * self.items) + 1 if launch.size else 1
        return preparing_grid(launch), Grid("fold", blocks, self.threads)

    def cuda_scratch(self, launch: Launch) -> int:
        # There is a boundary and a look-back state for each block, a state for each group of 32
        # blocks, and room to round up.
        return (launch.size // (self.threads * self.items) + 2) * (8 + 9 * self.traits.words)
