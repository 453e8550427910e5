"""Folds along an axis. Where lines lie side by side, neighbouring threads take neighbouring lines.

Otherwise the lines follow each other, and the kernels of one long line serve.
"""

from .._commands import Launch
from .._kernels import Kernel
from .._layouts import Layout, Tiling, Way, firm_rows, layout_of
from .._symbols import greatest, least
from ._family import CHUNK, Grid
from ._fold import FoldFamily, FoldTraits, preparing_grid

_WARP = 32
_WORDS_A_THREAD = 32  # that it keeps in registers
_LONG_STRIP = 4  # rows of a thread, in code that is too long to unroll further
_WIDTH = 64  # lines of a tile, if there are more than twice as many
_BLOCKS = 4  # on each multiprocessor
_FEWEST_ON_CPU = 4


def lie_side_by_side(launch: Launch, layout: Layout, traits: FoldTraits) -> bool:
    if not launch.kernel.has_axis or traits.is_scattered or not launch.size:
        return False
    if launch.sizes.lines == 1:
        return False
    if launch.has_later_axes and not (traits.reduces or traits.has_out):
        return True  # New results are in C order.
    for array in firm_rows(launch, layout.arrays)[:1]:
        beside, along = (greatest(it, -it) for it in array.strides[-2:])
        return array.shape[-2] > 1 and beside < along
    return launch.has_later_axes


def _ceiling(dividend: int, divisor: int) -> int:
    return (dividend - 1) // divisor + 1


class AxisFamily(FoldFamily):
    cuda_header = "across.cuh"

    def cpu_layout(self, launch: Launch) -> Layout:
        layout = layout_of(launch)
        if not lie_side_by_side(launch, layout, self.traits):
            return layout
        # Only the other way folds by halves, which a long segment of a user's operator needs.
        if self.traits.is_pairwise and launch.sizes.rows > 2 * CHUNK:
            return layout
        if layout.arrays[launch.kernel.rows[0]].shape[-2] < _FEWEST_ON_CPU:
            return layout
        return layout._replace(way=Way.ACROSS_LINES)

    def _strip(self, kernel: Kernel) -> int:
        """The rows that one thread takes."""
        traits, inputs = self.traits, -(-self.traits.input_bytes // 4)
        words = traits.words + inputs if traits.rereads else max(traits.words, inputs)
        rows = min(max(_WORDS_A_THREAD // words, 1), _WARP)  # Its heads are the bits of a word.
        return rows if kernel.is_short else min(rows, _LONG_STRIP)

    def cuda_layout(self, launch: Launch) -> Layout:
        layout = layout_of(launch)
        if not lie_side_by_side(launch, layout, self.traits):
            return layout
        lines, strips = launch.sizes.lines, _ceiling(launch.sizes.rows, self._strip(launch.kernel))
        # Short lines leave threads over, which take more lines.
        width = greatest(self.threads // strips // _WARP * _WARP, _WIDTH)
        width = least(lines if lines < 2 * _WIDTH else least(width, lines), self.threads)
        each = self.threads // width
        tiling = Tiling(width, each, _ceiling(lines, width), _ceiling(strips, each))
        return layout._replace(way=Way.ACROSS_LINES, tiling=tiling)

    def cuda_constants(self, kernel: Kernel) -> dict[str, int]:
        blocks = _BLOCKS if kernel.is_short and self.traits.words <= 4 else 1
        return super().cuda_constants(kernel) | {
            "STRIP": self._strip(kernel),
            "ACROSS_BLOCKS": blocks,
        }

    def cuda_grids(self, launch: Launch) -> tuple[Grid, ...]:
        if launch.layout.way is not Way.ACROSS_LINES:
            return super().cuda_grids(launch)
        _, _, across, down = launch.layout.tiling
        main = Grid("across", down * across, self.threads)
        if self.traits.is_plain and down == 1:
            return (main,)
        return preparing_grid(launch)._replace(entry="prepare_across"), main

    def cuda_scratch(self, launch: Launch) -> int:
        if launch.layout.way is not Way.ACROSS_LINES:
            return super().cuda_scratch(launch)
        states = (launch.layout.tiling.down - 1) * launch.sizes.lines * 8 * self.traits.words
        if self.traits.is_plain:
            return states
        return states + 16 * (launch.sizes.rows // self._strip(launch.kernel) + 2)
