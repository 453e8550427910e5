"""What tracing and binding need to know of a compiled scheduler."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from senders._internal import Allocator, View

from ._commands import Launch, Repeat
from ._layouts import Layout
from ._memory import Buffer
from ._plan import Instruction
from ._symbols import Ref


class Target:
    """What tracing needs to know of a scheduler. `explain` and type inference need no more."""

    forks = False  # whether the children of a join can run side by side
    # Whether a run can call an `enqueue` between two plans.
    enqueues = False
    waits = False  # whether a region that ends early can be followed by another
    most_steps = math.inf  # A region ends after this many steps in a row.

    def threads(self, scheduler: Ref) -> int:
        """Return how many threads may run at once."""
        return 1 << 62

    def require_reachable(self, view: View, adaptor: str) -> None:
        """Raise if kernels cannot use the array."""


class BackEnd(Target, ABC):
    """A target that can also bind plans. Schedulers that can run each other's plans share one.

    A plan's `pack` is given a run, and that run's state. The state has the addresses `status`,
    `mailbox_address`, `workspace` and `results`. The run has `last_id` and `log_address()`, and
    `mirror(uses)` if it copies host arrays.
    """

    copies_host_arrays = False
    waits = True
    workspace_bytes = 0  # the size of a state's ready-made room for temporaries
    result_bytes = 0  # the size of a state's room for numbers that go straight to the host

    @abstractmethod
    def layout(self, launch: Launch) -> Layout: ...

    @abstractmethod
    def geometry(self, launch: Launch) -> Any:
        """Return what a run needs to launch the kernel, such as its grids. It may hold `Size`s."""

    def entries_of(self, geometry: Any) -> tuple[str, ...]:
        return ()

    @abstractmethod
    def scratch_bytes(self, launch: Launch) -> int: ...

    def counts_on_host(self, loop: Repeat) -> bool:
        return loop.until is None

    @abstractmethod
    def result_allocator(self, buffer: Buffer) -> tuple[Allocator, bool]:
        """Return an allocator, and whether the user gets its arrays as they are, with no copy."""

    @abstractmethod
    def workspace_allocator(self, launches: Sequence[Launch]) -> Allocator: ...

    def prepare(self, instructions: Sequence[Instruction]) -> Any:
        """Convert the instructions to the form that this back end runs."""
        return instructions
