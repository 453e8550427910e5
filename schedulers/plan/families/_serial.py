"""Folds that must run in order, so that one thread takes a whole segment.

They have their own CUDA header. On the CPU, `fold.h` handles them too.
"""

from .._commands import Launch
from .._kernels import Kernel
from .._layouts import Layout, Way, layout_of
from .._symbols import least
from ._across import AxisFamily, lie_side_by_side
from ._family import Grid
from ._fold import preparing_grid

_THREADS = 64
_MOST_BLOCKS = 1 << 16


class SerialFamily(AxisFamily):
    cuda_header = "serial.cuh"

    def cuda_layout(self, launch: Launch) -> Layout:
        layout = layout_of(launch)
        is_across = lie_side_by_side(launch, layout, self.traits)
        return layout._replace(way=Way.ACROSS_LINES) if is_across else layout

    def cuda_constants(self, kernel: Kernel) -> dict[str, int]:
        return {"THREADS": _THREADS}

    def cuda_grids(self, launch: Launch) -> tuple[Grid, ...]:
        sizes = launch.sizes
        blocks = least((sizes.segments or sizes.rows) * sizes.lines // _THREADS + 1, _MOST_BLOCKS)
        entry = "serial_across" if launch.layout.way is Way.ACROSS_LINES else "serial"
        return preparing_grid(launch), Grid(entry, blocks, _THREADS)

    def cuda_scratch(self, launch: Launch) -> int:
        return 0
