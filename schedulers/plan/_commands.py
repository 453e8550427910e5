"""What a region asks of a processor, in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from senders._internal import Call, Step, View, packed_strides

from ._kernels import Bound
from ._memory import PendingArray, PendingNumber

_SMALL = 1 << 31
FEW_TIMES = 128  # A back end may queue a `Repeat` of so many by itself, body after body.


class Branch(NamedTuple):
    """One of a run's concurrent lines of work."""

    number: int = 0
    watched: int = 1  # a bit for each branch whose error skips this one's kernels


class Launch:
    # These are set as it takes its place in a region.
    branch = Branch()
    id = 0
    ends_round = False
    segments = 0  # of a fold, where they are counted

    def __init__(
        self,
        steps: tuple[Step, ...],
        bound: Bound,
        size: int,
        outputs: Sequence[PendingArray] = (),
        overwritten: Sequence[View] = (),
    ) -> None:
        self.steps = steps
        self.kernel, self.roots, self.numbers, self.views, self.held = bound
        self.reads = [view.buffer for view in self.views if isinstance(view, PendingArray)]
        self.size = size
        self.outputs = outputs  # the new arrays and numbers that it makes
        self.overwritten = overwritten  # of `views`: those that it writes wholly, and never reads
        self.has_index = size != 1 or not isinstance(steps[0], Call)
        self.name = steps[0].name if len(steps) == 1 else " | ".join([it.name for it in steps])
        self._words: list[Any] = []  # shared with its copies in other rounds

    def twin(self) -> Launch:
        twin = object.__new__(Launch)
        twin.__dict__.update(self.__dict__)
        return twin

    @property
    def is_empty(self) -> bool:
        return not (self.kernel.family.runs_when_empty or self.size)

    def pack(
        self, header: tuple[int, ...], scratch: int, address_of: Callable[[View], int]
    ) -> bytes:
        """The bytes of the kernel's `Program`. Its arrays' addresses are asked for only once."""
        words = self._words
        if not words:
            words += (self.is_packed(), *self.numbers)
            for view in self.views:
                words += (address_of(view), *view.shape, *view.strides)
            for output in self.outputs:
                words.append(address_of(output))
        number, watched = self.branch
        return self.kernel.arguments.pack(
            *header, scratch, watched, self.size, self.id, number % 64, self.ends_round, *words
        )

    def is_packed(self) -> bool:
        """Whether all arrays are small and in C order, and those of a rank above 1 are alike."""
        if self._words:
            return bool(self._words[0])
        shapes: dict[int, tuple[int, ...]] = {}
        for view in self.views:
            shape = view.shape
            if len(shape) == 1:
                if view.strides[0] != view.dtype.itemsize or shape[0] >= _SMALL:
                    return False
            elif shape and (
                shapes.setdefault(len(shape), shape) != shape
                or view.strides != packed_strides(shape, view.dtype.itemsize)
                or max(view.size, *shape) >= _SMALL
            ):
                return False
        return self.size < _SMALL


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
    step: Step

    @property
    def bodies(self) -> tuple[list[Command], ...]:
        return (self.body,)


class Choose(NamedTuple):
    branch: Branch
    condition: PendingNumber
    if_true: list[Command]
    if_false: list[Command]
    step: Step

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
