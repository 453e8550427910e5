"""Scans whose segments could write the same rows. Two more passes over the segments rule it out."""

from .._commands import Launch
from .._kernels import Kernel
from .._symbols import least
from ._family import Family, Grid

_THREADS = 256
_MOST_BLOCKS = 2048


class CheckedForOverlaps(Family):
    """A family of folds, with the passes of `overlaps.h` between its two kernels."""

    runs_when_empty = True

    def __init__(self, fold: Family) -> None:
        self._fold = fold
        self.cpu_header, self.cuda_header = fold.cpu_header, fold.cuda_header

    def _tree_bytes(self, launch: Launch) -> int:
        return 8 * (launch.sizes.room // 63 + 12)

    def cpu_tasks(self, kernel: Kernel, size: int) -> int:
        return self._fold.cpu_tasks(kernel, size)

    def cpu_scratch(self, launch: Launch) -> int:
        return self._tree_bytes(launch) + self._fold.cpu_scratch(launch)

    def cuda_constants(self, kernel: Kernel) -> dict[str, int]:
        return self._fold.cuda_constants(kernel)

    def cuda_grids(self, launch: Launch) -> tuple[Grid, ...]:
        prepare, fold = self._fold.cuda_grids(launch)
        blocks = least(launch.sizes.segments // _THREADS + 1, _MOST_BLOCKS)
        marks, finds = (Grid(it, blocks, _THREADS) for it in ("mark_starts", "find_overlaps"))
        return prepare, marks, finds, fold

    def cuda_scratch(self, launch: Launch) -> int:
        return self._tree_bytes(launch) + self._fold.cuda_scratch(launch)
