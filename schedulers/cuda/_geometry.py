"""The tuning of the kernels: how work is cut into blocks. `kernels/` has their logic."""

from typing import NamedTuple

from ..plan._internal import Kernel, Launch

_THREADS = 256  # of a map
_MOST_THREADS = 512  # of a short one, whose time goes in starting its blocks
_WIDE_FROM = 1 << 17  # indices; below this, such blocks would leave multiprocessors idle
_BATCH = 4  # indices that each takes
_FOLD_THREADS = 256
_WORDS_A_THREAD = 32
_LOADS = 16  # words that a thread of a fold has in flight
_BLOCKS = 6  # of a fold, on each multiprocessor
_MOST_BLOCKS = 2**31 - 1
BATCHED_FROM = 1 << 20  # indices; below this, a thread for each fills the GPU better

ENTRIES = {
    "map": ("map", "map_one", "map_batch"),
    "fold": ("prepare", "fold"),
    "serial": ("prepare", "serial"),
}


class Tiling(NamedTuple):
    threads: int
    items: int  # for each thread
    words: int  # in a row

    @property
    def tile(self) -> int:
        return self.threads * self.items


def tiling_of(kernel: Kernel) -> Tiling:
    """A tile is about 32 KiB of rows, whatever their width."""
    words = -(-kernel.row_bytes // 4)
    items = 1 << max(0, (_WORDS_A_THREAD // words).bit_length() - 1)
    items = items if words < 16 else 1  # Padded, two such rows a thread would not fit.
    return Tiling(_FOLD_THREADS if words <= 32 else 128 if words <= 64 else 64, items, words)


def _batch_of(kernel: Kernel) -> int:
    return _BATCH if kernel.is_short and kernel.groups_indices else 1


def _most_threads(kernel: Kernel) -> int:
    return _MOST_THREADS if kernel.is_short else _THREADS


def cuda_source(kernel: Kernel) -> str:
    most, batch = _most_threads(kernel), _batch_of(kernel)
    tuning = f"THREADS = {_THREADS}, MOST_THREADS = {most}, BATCH = {batch}"
    if kernel.family == "fold":
        threads, items, words = tiling_of(kernel)
        # Short code fits in few registers, which lets more blocks hide each other's waits.
        blocks = _BLOCKS if kernel.is_short and words <= 2 else 2 if words <= 8 else 1
        tuning = f"THREADS = {threads}, ITEMS = {items}, LOADS = {_LOADS}, BLOCKS = {blocks}"
    return f'{kernel.source}\nconstexpr int {tuning};\n#include "{kernel.family}.cuh"\n'


def scratch_bytes(launch: Launch) -> int:
    if launch.kernel.family != "fold":
        return 0
    tiling = tiling_of(launch.kernel)
    blocks = launch.size // tiling.tile + 1
    return 8 * (blocks + 1) + 8 * tiling.words * (blocks + blocks // 32 + 1)


def grids_of(launch: Launch) -> tuple[tuple[int, int, int], ...]:
    """The entries to launch, each as its position in `ENTRIES`, its blocks and its threads."""
    kernel, size = launch.kernel, launch.size
    if kernel.family == "map":
        if size == 1 or kernel.sequential:
            return ((0, 1, 1),)
        batch = _batch_of(kernel) if size >= BATCHED_FROM else 1
        entry = 1 + (batch > 1) if kernel.has_arrays and launch.is_packed() else 0
        threads = _most_threads(kernel) if entry == 1 and size >= _WIDE_FROM else _THREADS
        return ((entry, min(-(-size // (threads * batch)), _MOST_BLOCKS), threads),)
    prepare = 0, min(max(size // 8192, launch.segments // 2048) + 1, 2048), 256
    if kernel.family == "serial":
        return prepare, (1, min((launch.segments or size) // 64 + 1, 1 << 16), 64)
    tiling = tiling_of(kernel)
    return prepare, (1, max(1, -(-size // tiling.tile)), tiling.threads)
