"""A plan: a region's work, with no address, size or number in it, and none of the user's objects.

Each instruction has a slot. A run's `arguments`, `notes` and `steps` have an item for each slot.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from senders._internal import SourceLine, Step

from ._commands import Branch, ForkBranches, JoinBranches, Start
from ._kernels import Kernel


class KernelCall(NamedTuple):
    """Its arguments are the bytes of the kernel's `Program`, and the back end's geometry."""

    slot: int
    branch: Branch
    name: str
    kernel: Kernel
    entries: tuple[str, ...]  # those of the kernel that it launches, on a GPU
    id: int  # by which its errors and printed lines are reported
    has_index: bool
    ends_round: bool


class Loop(NamedTuple):
    """Its arguments are how often it runs, and the addresses of its flag and its counter."""

    slot: int
    branch: Branch
    name: str
    bodies: tuple[Sequence[Instruction]]
    is_counted_on_host: bool


class Choice(NamedTuple):
    """Its arguments are a loop's, of which only the flag is used."""

    slot: int
    branch: Branch
    name: str
    bodies: tuple[Sequence[Instruction], Sequence[Instruction]]  # if true, and if false


Instruction: TypeAlias = KernelCall | Loop | Choice | ForkBranches | JoinBranches
# For each slot, the lines that built its steps and the objects that its messages show.
Notes: TypeAlias = Sequence[tuple[Sequence[SourceLine | None], Sequence[Any]]]
# What `bind` gives: the notes, each slot's steps, the arrays in use, and the inputs of `pack`.
Bound: TypeAlias = tuple[Notes, Sequence[Sequence[Step]], tuple[Any, ...], tuple[Any, ...]]


@dataclass(eq=False, slots=True)
class Plan:
    bind: Callable[..., Bound | None]  # of a route's parts, the values, the scheduler and a memo
    # Returns the arguments, the values to send, and the memory that the commands use.
    pack: Callable[[Any, Any, tuple[Any, ...]], tuple[Any, tuple[Any, ...], Any]]
    instructions: Any  # as the back end has prepared them
    calls: dict[int, KernelCall]  # by id
    last_id: int
    taken: int  # how many steps
    end: Start
    has_work: bool
    has_loops: bool
    has_foreign_arrays: bool
    must_settle: bool  # whether its values are not yet what the user gets
    learns_lengths: bool  # whether only its kernels tell how long some of its values are
    sends_host_values: bool
    never_returns: bool
    is_cut: bool  # whether it has ended only for its length
    calls_host: bool  # whether the next step is, or holds, an `enqueue`
    needs_contents: bool  # whether the next step could be planned once this plan's work is done
    needs_length: bool  # whether all that it lacks for that is how long a result is
    obstacle: Exception | None  # what ended it, in a plan that is not cached
    loaded_in: set[Any]  # the places where its kernels are ready to run
    # A back end notes these once it has run the plan.
    is_routine: bool = False  # whether a run needs no more than its `pack` asks for
    begins_quickly: bool = False  # whether a run has nothing to load, to copy or to stop


# The plans of a run, each with the last id before it, and its notes.
Begun: TypeAlias = Sequence[tuple[int, Plan, Notes]]
