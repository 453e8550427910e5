"""Tunes folds along an axis.

Lines lie *side by side* if neighbouring lines are closer in memory than a line's own elements, as
for `axis=0` in C order. Neighbouring threads then take neighbouring lines, and each thread takes a
*strip* of consecutive rows. Otherwise the lines are folded one after another, by the same kernels
as one long line.
"""

from .._commands import Launch
from .._kernels import Kernel
from .._layouts import Layout, Tiling, Way, firm_rows, layout_of
from .._symbols import greatest, least
from ._family import CHUNK, Grid
from ._fold import FoldFamily, FoldTraits, preparing_grid

_WARP = 32
_THREADS = 256
_WORDS_A_THREAD = 64  # the 32-bit words of its strip that a thread keeps in registers
# Short strips make tiles wait for each other more, and long code is slow to compile when unrolled.
_MOST_STATEMENTS, _SHORTEST_STRIP = 6400, 4
_WIDTH = 32  # the lines in a tile, if there are many
_RESIDENT = 1024  # threads on a multiprocessor, if each keeps 16 words; fewer if it keeps more
_MOST_ROUNDS = 16  # the most strips that a thread of a reduction takes, one after another
_ENOUGH_BLOCKS = 4096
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
        # The CPU kernel that goes across lines cannot fold pairwise, which a long segment needs for
        # accuracy if the operator is the user's.
        if self.traits.is_pairwise and launch.sizes.rows > 2 * CHUNK:
            return layout
        if layout.arrays[launch.kernel.rows[0]].shape[-2] < _FEWEST_ON_CPU:
            return layout
        return layout._replace(way=Way.ACROSS_LINES)

    @property
    def _words_a_row(self) -> int:
        """The number of 32-bit words that a thread keeps for each row of its strip."""
        traits, inputs = self.traits, max(-(-self.traits.input_bytes // 4), 1)
        if traits.reduces:
            return 2 * inputs  # It needs other registers for its totals.
        if traits.rereads:
            return inputs + traits.words * traits.spreads
        return max(traits.words, inputs)

    @property
    def _longest_strip(self) -> int:
        """The most rows that a thread takes at once. A 32-bit mask marks where segments begin."""
        rows = min(max(_WORDS_A_THREAD // self._words_a_row, 1), _WARP)
        affordable = _MOST_STATEMENTS // (self.traits.length or _MOST_STATEMENTS)
        return min(rows, max(affordable, _SHORTEST_STRIP))

    def _strip(self, launch: Launch) -> int:
        longest = self._longest_strip
        return longest if launch.sizes.rows > longest // 2 else longest // 2

    def _resident_blocks(self, kernel: Kernel, strip: int) -> int:
        if self.traits.length is None or self.traits.words > 4:
            return 1
        words = strip * self._words_a_row // (1 + self.traits.reduces)
        quarters = 2 if not kernel.is_short or words > 32 else 3 if words > 16 else 4
        return _RESIDENT * quarters // 4 // self._threads_across

    @property
    def _threads_across(self) -> int:
        return _THREADS if self.traits.words <= 32 else self.threads

    def cuda_layout(self, launch: Launch) -> Layout:
        layout = layout_of(launch)
        if not lie_side_by_side(launch, layout, self.traits):
            return layout
        threads, lines = self._threads_across, launch.sizes.lines
        strips = _ceiling(launch.sizes.rows, self._strip(launch))
        # Short lines need fewer threads each, so the spare threads take more lines.
        width = greatest(threads // strips // _WARP * _WARP, _WIDTH)
        width = lines if _WIDTH < lines < 2 * _WIDTH else least(width, lines)
        each, across, rounds = threads // width, _ceiling(lines, width), 1
        if self.traits.reduces:
            spare = least(strips // each, strips * across // (each * _ENOUGH_BLOCKS))
            rounds = greatest(least(spare, _MOST_ROUNDS), 1)
        tiling = Tiling(width, each, rounds, across, _ceiling(strips, each * rounds))
        return layout._replace(way=Way.ACROSS_LINES, tiling=tiling)

    def cuda_constants(self, kernel: Kernel) -> dict[str, int]:
        strip = self._longest_strip
        return super().cuda_constants(kernel) | {
            "ACROSS_THREADS": self._threads_across,
            "LONG_STRIP": strip,
            "LONG_BLOCKS": self._resident_blocks(kernel, strip),
            "SHORT_BLOCKS": self._resident_blocks(kernel, strip // 2),
        }

    def cuda_grids(self, launch: Launch) -> tuple[Grid, ...]:
        if launch.layout.way is not Way.ACROSS_LINES:
            return super().cuda_grids(launch)
        tiling = launch.layout.tiling
        is_long = self._strip(launch) == self._longest_strip
        entry = "across" if is_long else "across_short"
        main = Grid(entry, tiling.down * tiling.across, self._threads_across)
        if self.traits.is_plain and tiling.down == 1:
            return (main,)
        return preparing_grid(launch)._replace(entry="prepare_across"), main

    def cuda_scratch(self, launch: Launch) -> int:
        if launch.layout.way is not Way.ACROSS_LINES:
            return super().cuda_scratch(launch)
        states = (launch.layout.tiling.down - 1) * launch.sizes.lines * 8 * self.traits.words
        if self.traits.is_plain:
            return states
        return states + 16 * (launch.sizes.rows // self._strip(launch) + 2)
