"""All that the back ends need to know of a kind of kernel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from ...compiler._internal import PRIVATE_BYTES
from .._layouts import Layout, layout_of

if TYPE_CHECKING:
    from .._commands import Launch
    from .._kernels import Kernel

CHUNK = 1 << 14  # the number of positions of a fold that one CPU task takes


class Grid(NamedTuple):
    entry: str  # a `__global__` function of the family's `cuda_header`
    blocks: int
    threads: int


class Family(ABC):
    """A kind of kernel: the header that runs its programs on each processor, and its tuning.

    A launch's sizes may be symbols. Each comparison of one becomes a guard of the plan, so use
    `least` and `greatest` where no decision is needed.
    """

    cpu_header: str  # in `native/kernels/`
    cuda_header: str  # in `cuda/kernels/`
    # Whether the kernel itself waits for the one before it (`wait_for_turn` in `launch.h`). Such a
    # kernel may be started early, and can be the last of a loop's round.
    waits_for_turn: ClassVar[bool] = False
    runs_when_empty: ClassVar[bool] = False

    def cpu_layout(self, launch: Launch) -> Layout:
        return layout_of(launch)

    def cuda_layout(self, launch: Launch) -> Layout:
        return layout_of(launch)

    @abstractmethod
    def cpu_tasks(self, kernel: Kernel, size: int) -> int:
        """How many threads a launch could keep busy."""

    @abstractmethod
    def cpu_scratch(self, launch: Launch) -> int:
        """Return the bytes of scratch memory that a launch needs. They are not cleared."""

    @abstractmethod
    def cuda_constants(self, kernel: Kernel) -> dict[str, int]:
        """The constants that `cuda_header` expects."""

    @abstractmethod
    def cuda_grids(self, launch: Launch) -> tuple[Grid, ...]:
        """The entries to launch, in order."""

    @abstractmethod
    def cuda_scratch(self, launch: Launch) -> int:
        """Return the bytes of scratch memory that a launch needs. They are not cleared."""


def cpu_source(kernel: Kernel) -> str:
    header = kernel.family.cpu_header
    constants = f"CHUNK = {CHUNK}, PRIVATE_BYTES = {PRIVATE_BYTES}"
    return f'{kernel.source}\n{kernel.cpu_helpers}constexpr i64 {constants};\n#include "{header}"\n'


def cuda_source(kernel: Kernel, entries: Sequence[str] = ()) -> str:
    """Return the kernel's CUDA source. Naming `entries` leaves out others, to compile sooner."""
    family = kernel.family
    constants = ", ".join(f"{name} = {it}" for name, it in family.cuda_constants(kernel).items())
    lines = [kernel.source, f"constexpr int {constants};"]
    lines += [f"#define WANTED_{it} 1" for it in entries]
    lines.append(f"#define WANTED(entry) {'WANTED_##entry' if entries else 1}")
    return "\n".join([*lines, f'#include "{family.cuda_header}"\n'])
