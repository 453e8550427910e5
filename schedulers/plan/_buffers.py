"""Gives new arrays their memory. One that nobody reads gets none, and memory is reused."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from ._commands import Choose, Command, ForkBranches, JoinBranches, Launch, Repeat, all_commands
from ._memory import Buffer

# Returns what owns the memory, and its address. It is told whether the array leaves the region.
Allocator = Callable[[Buffer, bool], tuple[Any, int]]


def _used_by(command: Command) -> list[Buffer]:
    if isinstance(command, Launch):
        return command.reads
    if isinstance(command, Repeat):
        return [cell.buffer for cell in (command.until, command.counter) if cell is not None]
    return [command.condition.buffer] if isinstance(command, Choose) else []


def _made_by(command: Command) -> list[Buffer]:
    return [output.buffer for output in command.outputs] if isinstance(command, Launch) else []


def _last_uses(commands: Sequence[Command]) -> dict[Buffer, int]:
    last = {buffer: position for position, it in enumerate(commands) for buffer in _used_by(it)}
    for position, loop in enumerate(commands):
        if isinstance(loop, Repeat):  # The next round reads again what was made before the loop.
            parts = all_commands([loop])
            made = {buffer for part in parts for buffer in _made_by(part)}
            for buffer in {buffer for part in parts for buffer in _used_by(part)} - made:
                last[buffer] = max(last[buffer], position + len(parts))
    return last


def assign_memory(
    commands: Sequence[Command], live: Collection[Buffer], allocate: Allocator
) -> None:
    """`live` are the buffers that are still needed after the commands."""
    for buffer in live:
        if buffer.array is None:
            buffer.array, buffer.address = allocate(buffer, True)
    commands = all_commands(commands)
    last_use = _last_uses(commands)
    ending: dict[int, list[Buffer]] = {}
    spare: dict[tuple[int, int], list[Buffer]] = {}  # by branch and size
    born_on: dict[Buffer, int] = {}

    for position, command in enumerate(commands if last_use else ()):
        if type(command) is Launch and not (command.reads or command.outputs or position in ending):
            continue
        branch = (
            command.parent
            if isinstance(command, ForkBranches | JoinBranches)
            else command.branch.number
        )
        for buffer in (*_made_by(command), *_used_by(command)):
            if buffer.array is None and buffer in last_use:
                if donors := spare.get((branch, buffer.nbytes)):
                    donor = donors.pop()
                    buffer.array, buffer.address = donor.array, donor.address
                else:
                    buffer.array, buffer.address = allocate(buffer, False)
                born_on[buffer] = branch
                ending.setdefault(last_use[buffer], []).append(buffer)
        for buffer in ending.pop(position, ()):
            if born_on[buffer] == branch:  # Otherwise, another branch may still be reading it.
                spare.setdefault((branch, buffer.nbytes), []).append(buffer)
