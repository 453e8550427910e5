"""Kernels that call a program once for each index."""

import math

from ...compiler._internal import PRIVATE_BYTES
from .._commands import Launch
from .._kernels import Kernel
from .._layouts import Layout, Way, as_one_line, by_lines, layout_of, with_private_copies
from .._symbols import least
from ._family import Family, Grid

_THREADS = 256
_MOST_THREADS = 512  # for a short kernel, whose time goes mostly into starting its blocks
# With fewer indices than this, blocks of that size would leave multiprocessors idle.
_WIDE_FROM = 1 << 17
_BATCH = 4  # indices that a thread takes
_MOST_BLOCKS = 2**31 - 1
# With fewer indices than this, a thread for each index fills the GPU better than batches do.
BATCHED_FROM = 1 << 20
LINES_FROM = 1 << 22  # Below this, a thread for each index also beats going by lines.
_MOST_IN_LINES = 1 << 31
_WARP = 32
# The elements of a line that a warp takes. They share the cost of finding the line.
_LINE_PIECE = 512
_SHORTEST_CPU_LINE = 4
# Each block must merge its private copies, and this many blocks fit a large GPU at once.
_PRIVATE_BLOCKS = 1024


def _fills_its_rows(launch: Launch, layout: Layout) -> bool:
    """Whether no array is empty. A `then` that may raise gets one index even if they are."""
    return all(math.prod(layout.arrays[it].shape) > 0 for it in launch.kernel.rows)


def _batch_of(kernel: Kernel) -> int:
    return _BATCH if kernel.is_short and kernel.groups_indices else 1


def _most_threads(kernel: Kernel) -> int:
    return _MOST_THREADS if kernel.is_short else _THREADS


class _MapFamily(Family):
    cpu_header = "map.h"
    cuda_header = "map.cuh"
    waits_for_turn = True

    def cpu_layout(self, launch: Launch) -> Layout:
        layout = layout_of(launch)
        found = with_private_copies(launch, layout)
        if not found and launch.kernel.has_lines and _fills_its_rows(launch, layout):
            found = as_one_line(launch, layout) or by_lines(launch, layout, _SHORTEST_CPU_LINE)
        return found or layout

    def cuda_layout(self, launch: Launch) -> Layout:
        layout = layout_of(launch)
        found = with_private_copies(launch, layout)
        is_strided = not layout.is_packed and any(len(it.shape) > 1 for it in layout.arrays)
        if is_strided and launch.kernel.has_lines and LINES_FROM <= launch.size < _MOST_IN_LINES:
            has_lines = any(len(layout.arrays[it].shape) > 1 for it in launch.kernel.rows)
            found = by_lines(launch, layout, _WARP) if has_lines and not launch.is_partial else None
        return found or layout

    def cpu_tasks(self, kernel: Kernel, size: int) -> int:
        return 1 if kernel.sequential else size

    def cpu_scratch(self, launch: Launch) -> int:
        return 0

    def cuda_constants(self, kernel: Kernel) -> dict[str, int]:
        most, batch = _most_threads(kernel), _batch_of(kernel)
        return {"THREADS": _THREADS, "MOST_THREADS": most, "BATCH": batch} | {
            "LINE_PIECE": _LINE_PIECE,
            "PRIVATE_BYTES": PRIVATE_BYTES,
        }

    def cuda_grids(self, launch: Launch) -> tuple[Grid, ...]:
        kernel, size = launch.kernel, launch.size
        if kernel.sequential or size == 1:
            return (Grid("map", 1, 1),)
        if launch.layout.way is Way.BY_LINES:
            length = launch.layout.line_length
            groups = (size // length - 1) // (_THREADS // _WARP) + 1
            return (Grid("map_lines", groups * ((length - 1) // _LINE_PIECE + 1), _THREADS),)
        if launch.layout.way is Way.WITH_PRIVATE_COPIES:
            return (Grid("map_private", least(size // (_THREADS * 16), _PRIVATE_BLOCKS), _THREADS),)
        batch = _batch_of(kernel) if size >= BATCHED_FROM else 1
        if not (kernel.has_arrays and launch.layout.is_packed):
            blocks = least((size - 1) // (_THREADS * batch) + 1, _MOST_BLOCKS)
            return (Grid("map", blocks, _THREADS),)
        if batch > 1 or (kernel.has_proof and size >= BATCHED_FROM):
            return (Grid("map_batch", (size - 1) // (_THREADS * batch) + 1, _THREADS),)
        threads = _most_threads(kernel) if size >= _WIDE_FROM else _THREADS
        return (Grid("map_one", (size - 1) // threads + 1, threads),)

    def cuda_scratch(self, launch: Launch) -> int:
        return 0


MAP = _MapFamily()
