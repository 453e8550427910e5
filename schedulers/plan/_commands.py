"""The commands that tracing records: launches, forks, joins, loops and choices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

from senders._internal import Call, Step, View

from ._kernels import Kernel
from ._layouts import Axes, Layout
from ._memory import PendingArray, PendingNumber
from ._readers import Arguments
from ._symbols import Ref


class Branch(NamedTuple):
    """A sequence of work that can run beside others, such as one child of `when_all`."""

    number: int = 0
    watched: int = 1  # a bit for each branch whose error skips this one's kernels

    def child(self, number: int) -> Branch:
        return Branch(number, self.watched | 1 << number % 64)


class Start(NamedTuple):
    """The state in which a plan begins. Most runs have one plan, which begins at `FIRST`."""

    branch: Branch = Branch()
    branches: int = 1  # how many branches the run has had so far
    is_here: bool = True  # whether the values are on this scheduler; after `just` they may not be
    is_inner: bool = False  # whether the steps are nested in another step, so all must be taken
    follows_work: bool = False  # whether an earlier plan's kernels may still be writing
    uses_host_arrays: bool = False
    is_first: bool = True
    # Whether no loop, choice or fork so far could cause a step to be skipped.
    is_straight: bool = True


FIRST = Start()


N = TypeVar("N")  # an int, or the kernel argument that holds the int


class FoldSizes(NamedTuple, Generic[N]):
    rows: N  # the number of rows in a line
    segments: N  # the number of segments in a line, or 0 if the host does not know it
    length: N  # the length of a segment, if all have the same
    lines: N
    room: N  # the rows in a line of the output, if segments could overlap there; otherwise 0


class Launch:
    # These three are set when the launch is added to a region.
    branch = Branch()
    id = 0
    ends_round = False
    layout: Layout  # chosen when the region is turned into a plan
    # The shapes and strides with which the kernel sees its first views, which may be broadcast or
    # have an axis moved.
    axes: tuple[Axes, ...] = ()
    sizes: FoldSizes[int]  # only for a fold
    has_later_axes = False  # whether an axis after the fold's axis is longer than 1
    is_partial = False  # whether it takes only the first `size` rows, in C order
    is_preparation = False  # whether it only prepares for a later launch of the same steps
    # `overwritten` lists the views that the launch writes and never reads. `covers` says whether it
    # writes all their elements.
    overwritten: Sequence[View] = ()
    covers: Literal[True] | Callable[[], bool] = True

    def __init__(
        self,
        steps: tuple[Step, ...],
        kernel: Kernel,
        arguments: Arguments,
        size: int,
        outputs: Sequence[PendingArray] = (),
    ) -> None:
        self.steps = steps
        self.kernel = kernel
        self.numbers, self.views, _, self.shown = arguments
        self.reads = [view.buffer for view in self.views if isinstance(view, PendingArray)]
        self.size = size
        self.outputs = outputs  # the new arrays and numbers that it makes
        self.name = " | ".join([it.name for it in steps])

    @property
    def has_index(self) -> bool:
        """Whether an error's message should name the kernel's index."""
        if self.kernel.has_axis:
            return False
        return not isinstance(self.steps[0], Call) or self.size != 1

    @property
    def is_empty(self) -> bool:
        return not (self.kernel.family.runs_when_empty or self.size)

    def overwrites(self, view: View) -> bool:
        is_output = any(view.source is it.source for it in self.overwritten)
        return is_output and bool(self.size) and (self.covers is True or self.covers())


class ForkBranches(NamedTuple):
    parent: int
    children: tuple[int, ...]


class JoinBranches(NamedTuple):
    parent: int
    children: tuple[int, ...]


class Repeat(NamedTuple):
    """Run `body` `times` times, or stop sooner once the flag `until` is true."""

    branch: Branch
    body: list[Command]
    times: int
    until: PendingNumber | None
    counter: PendingNumber  # the memory in which to count the rounds
    step: Ref

    @property
    def bodies(self) -> tuple[list[Command], ...]:
        return (self.body,)


class Choose(NamedTuple):
    branch: Branch
    condition: PendingNumber
    if_true: list[Command]
    if_false: list[Command]
    step: Ref

    @property
    def bodies(self) -> tuple[list[Command], ...]:
        return self.if_true, self.if_false


Command: TypeAlias = Launch | ForkBranches | JoinBranches | Repeat | Choose


def all_commands(commands: Sequence[Command]) -> list[Command]:
    found: list[Command] = []
    for command in commands:
        found.append(command)
        if type(command) is Repeat or type(command) is Choose:
            for body in command.bodies:
                found += all_commands(body)
    return found


def launches_in(commands: Sequence[Command]) -> list[Launch]:
    return [it for it in all_commands(commands) if type(it) is Launch]
