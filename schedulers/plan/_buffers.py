"""Lays out a plan's temporaries in one workspace, and reuses their memory after their last use."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ._commands import Choose, Command, ForkBranches, JoinBranches, Launch, Repeat, all_commands
from ._memory import Buffer
from ._symbols import greatest, value_of

_ALIGNMENT = 256


def used_by(command: Command) -> list[Buffer]:
    if isinstance(command, Launch):
        return command.reads
    if isinstance(command, Repeat):
        return [it.buffer for it in (command.until, command.counter) if it is not None]
    return [command.condition.buffer] if isinstance(command, Choose) else []


def _made_by(command: Command) -> list[Buffer]:
    return [output.buffer for output in command.outputs] if isinstance(command, Launch) else []


def _last_uses(commands: Sequence[Command]) -> dict[Buffer, int]:
    last = {buffer: position for position, it in enumerate(commands) for buffer in used_by(it)}
    for position, loop in enumerate(commands):
        if isinstance(loop, Repeat):  # The next round reads again what was made before the loop.
            parts = all_commands([loop])
            made = {buffer for part in parts for buffer in _made_by(part)}
            for buffer in {buffer for part in parts for buffer in used_by(part)} - made:
                last[buffer] = max(last[buffer], position + len(parts))
    return last


class _Place:
    """A piece of the workspace that temporaries use in turn. It fits the largest of them."""

    def __init__(self, size: int, branch: int) -> None:
        self.size = size
        self.branch = branch

    def suits(self, size: int) -> bool:
        """Whether reusing this place for `size` bytes would waste little memory.

        Any place would be correct, so the first run's sizes decide, with no guard.
        """
        small, large = sorted(max(value_of(it), _ALIGNMENT) for it in (self.size, size))
        return type(size) is type(self.size) and large <= 2 * small


class Workspace(NamedTuple):
    size: int
    offsets: dict[Buffer, int]  # A buffer that nothing reads has no offset.
    scratch: dict[int, int]  # the offset of each branch's scratch, if it needs any


def lay_out(
    commands: Sequence[Command], results: Collection[Buffer], scratch_of: Callable[[Launch], int]
) -> Workspace:
    commands = all_commands(commands)
    last_use = _last_uses(commands)
    places: dict[Buffer, _Place] = {}
    scratch: dict[int, _Place] = {}
    free: list[_Place] = []
    ending: dict[int, list[_Place]] = {}
    for position, command in enumerate(commands):
        is_fork = isinstance(command, ForkBranches | JoinBranches)
        branch = command.parent if is_fork else command.branch.number  # type: ignore[union-attr]
        if isinstance(command, Launch) and (
            type(size := scratch_of(command)) is not int or size > 0
        ):
            place = scratch.setdefault(branch, _Place(size, branch))
            place.size = greatest(place.size, size)
        for buffer in (*_made_by(command), *used_by(command)):
            if buffer in last_use and buffer not in places and buffer not in results:
                size = buffer.nbytes
                suited = (it for it in free if it.branch == branch and it.suits(size))
                places[buffer] = place = next(suited, None) or _Place(size, branch)
                place.size = greatest(place.size, size)
                free = [it for it in free if it is not place]
                ending.setdefault(last_use[buffer], []).append(place)
        # If another branch was the last to use a place, it may still be reading there.
        free += [it for it in ending.pop(position, ()) if it.branch == branch]
    offsets: dict[_Place, int] = {}
    end = 0
    for place in dict.fromkeys([*places.values(), *scratch.values()]):
        offsets[place] = (end + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT
        end = offsets[place] + place.size
    return Workspace(
        end,
        {buffer: offsets[it] for buffer, it in places.items()},
        {branch: offsets[it] for branch, it in scratch.items()},
    )
