"""What a region asks of a processor, in order."""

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
    """One of a run's concurrent lines of work."""

    number: int = 0
    watched: int = 1  # a bit for each branch whose error skips this one's kernels

    def child(self, number: int) -> Branch:
        return Branch(number, self.watched | 1 << number % 64)


class Start(NamedTuple):
    """Where a plan begins. Only a run with an `enqueue` has plans after its first."""

    branch: Branch = Branch()
    branches: int = 1  # how many the run has had
    is_here: bool = True  # whether the values are on the target, as after `just` they may not be
    is_inner: bool = False  # whether its steps are inside another, and must all be taken
    follows_work: bool = False  # which may still be writing
    uses_host_arrays: bool = False
    is_first: bool = True
    is_straight: bool = True  # whether no step so far may skip others


FIRST = Start()


N = TypeVar("N")  # an int, or a kernel's argument for one


class FoldSizes(NamedTuple, Generic[N]):
    rows: N  # in a line
    segments: N  # likewise, where they are counted
    length: N  # of a segment, where they are equal
    lines: N
    room: N  # the rows of a line of results, where segments could write the same ones


class Launch:
    # These are set as it takes its place in a region.
    branch = Branch()
    id = 0
    ends_round = False
    layout: Layout  # It is chosen as the plan is bound.
    axes: tuple[Axes, ...] = ()  # how it sees its first views, where that is not as they are
    sizes: FoldSizes[int]  # of a fold
    has_later_axes = False  # whether one after a fold's is longer than 1
    is_partial = False  # whether it takes only the first of its rows, in C order
    is_preparation = False  # for a later launch of the same steps
    # Of `views`, those that it writes and never reads, and whether it writes all their elements.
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
        """Whether its index means something to the user."""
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
    """Run `body` so many times, or with `until`, fewer."""

    branch: Branch
    body: list[Command]
    times: int
    until: PendingNumber | None
    counter: PendingNumber  # room to count them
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
