"""Folds that run in order: one thread takes a whole segment. The CPU's fold does that too."""

from .._commands import Launch
from .._kernels import Kernel
from .._symbols import least
from ._family import Grid
from ._fold import FoldFamily, preparing_grid

_THREADS = 64
_MOST_BLOCKS = 1 << 16


class _SerialFamily(FoldFamily):
    cuda_header = "serial.cuh"

    def cuda_constants(self, kernel: Kernel) -> dict[str, int]:
        return {"THREADS": _THREADS}

    def cuda_grids(self, launch: Launch) -> tuple[Grid, ...]:
        blocks = least((launch.segments or launch.size) // _THREADS + 1, _MOST_BLOCKS)
        return preparing_grid(launch), Grid("serial", blocks, _THREADS)

    def cuda_scratch(self, launch: Launch) -> int:
        return 0


SERIAL = _SerialFamily()
