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
    """A launch. Its item in `arguments` is the packed `Program`, and the back end's geometry."""

    slot: int
    branch: Branch
    name: str
    kernel: Kernel
    entries: tuple[str, ...]  # on a GPU, the names of the `__global__` functions to launch
    id: int  # by which its errors and printed lines are reported
    has_index: bool
    ends_round: bool


class Loop(NamedTuple):
    """A loop. Its item in `arguments` is its count, and the addresses of its flag and counter."""

    slot: int
    branch: Branch
    name: str
    bodies: tuple[Sequence[Instruction]]
    is_counted_on_host: bool


class Choice(NamedTuple):
    """A conditional. Its item in `arguments` is like a loop's, but only the flag is used."""

    slot: int
    branch: Branch
    name: str
    bodies: tuple[Sequence[Instruction], Sequence[Instruction]]  # if true, and if false


Instruction: TypeAlias = KernelCall | Loop | Choice | ForkBranches | JoinBranches
# For each slot: the source lines that built its steps, and the objects that its messages show.
Notes: TypeAlias = Sequence[tuple[Sequence[SourceLine | None], Sequence[Any]]]
# What `bind` gives: the notes, each slot's steps, the arrays in use, and the inputs of `pack`.
Bound: TypeAlias = tuple[Notes, Sequence[Sequence[Step]], tuple[Any, ...], tuple[Any, ...]]


@dataclass(eq=False, slots=True)
class Plan:
    # Takes a route's four fields, the values, the scheduler and a memo. Returns `None` if a guard
    # fails.
    bind: Callable[..., Bound | None]
    # Returns the arguments, the values to send, and the memory that the commands use.
    pack: Callable[[Any, Any, tuple[Any, ...]], tuple[Any, tuple[Any, ...], Any]]
    instructions: Any  # as the back end has prepared them
    calls: dict[int, KernelCall]  # by id
    last_id: int
    taken: int  # how many steps the plan covers
    end: Start
    has_work: bool
    has_loops: bool
    has_foreign_arrays: bool
    must_settle: bool  # whether its values hold placeholders that `settled` must replace
    learns_lengths: bool  # whether the length of some value is known only after its kernels run
    sends_host_values: bool
    never_returns: bool
    is_cut: bool  # whether it ended only because it reached the limit on steps
    calls_host: bool  # whether the next step is, or holds, an `enqueue`
    needs_contents: bool  # whether the next step could be planned once this plan's work is done
    needs_length: bool  # whether the next step waits only for the length of a result
    obstacle: Exception | None  # the exception that ended the region; None once the plan is cached
    loaded_in: set[Any]  # the CUDA contexts, or the CPU back end, that have loaded its kernels
    # A back end notes these once it has run the plan.
    is_routine: bool = False  # whether a run needs no `Extras` beyond what `pack` asks for
    begins_quickly: bool = False  # whether a run has no kernel to load, no host array and no loop


# The plans that a run has begun, each as (the last launch id before it, the plan, its notes).
Begun: TypeAlias = Sequence[tuple[int, Plan, Notes]]
