"""What plans need to know of a GPU: its grids, its memory, and how launches are grouped."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from senders._internal import CUPY, Allocator, View, spell, view_of

from ..plan._internal import (
    BATCHED_FROM,
    BackEnd,
    Buffer,
    Choice,
    ForkBranches,
    Instruction,
    JoinBranches,
    KernelCall,
    Launch,
    Layout,
    Loop,
    Repeat,
    example_of,
)
from ._state import RESULT_BYTES, WORKSPACE_BYTES
from ._transfers import SMALL

_MOST_HOST_ROUNDS = 128
GRAPH_FROM = 3  # A graph is used from this many kernels in a row. Fewer launch as fast one by one.


class Refused(TypeError):
    """A pipeline that `submit` cannot queue. `submit` raises this at once, as a `TypeError`."""


class Batch(NamedTuple):
    """Kernels that follow each other on one stream."""

    branch: int
    calls: tuple[KernelCall, ...]
    slots: slice


class Control(NamedTuple):
    """A loop or a choice, which runs as a graph."""

    instruction: Loop | Choice
    slots: slice  # the slots of all the instructions that go into the graph


class Queue(NamedTuple):
    """A plan's instructions, grouped for launching on streams."""

    items: tuple[Batch | Control | ForkBranches | JoinBranches, ...]
    is_plain: bool  # whether it is only kernels on one stream
    few_calls: tuple[KernelCall, ...]  # all its kernels, if they are too few for a graph
    decides: bool  # whether the GPU may have to decide a loop or a choice


def _last_slot(instruction: Instruction) -> int:
    if isinstance(instruction, Loop | Choice):
        inner = (_last_slot(it) for body in instruction.bodies for it in body)
        return max(instruction.slot, max(inner, default=0))
    return instruction.slot if isinstance(instruction, KernelCall) else 0


class CudaBackEnd(BackEnd):
    """A device has two of these: one for runs that are waited for, and one for `submit`."""

    forks = enqueues = copies_host_arrays = True
    workspace_bytes = WORKSPACE_BYTES
    # Tracing takes a millisecond a step, so a long pipeline is cut into regions. Those with the
    # same steps share one plan.
    most_steps = 1024

    def __init__(self, gpu: int, *, waits: bool) -> None:
        self._gpu = gpu
        self.waits = waits
        self.result_bytes = RESULT_BYTES * waits

    def require_reachable(self, view: View, adaptor: str) -> None:
        source = example_of(view).source
        # A small Python list of numbers is allowed, like a constant: it is read at once, and never
        # written.
        if (
            not self.waits
            and view.host is not None
            and (view_of(source) is not None or view.size * view.dtype.itemsize > SMALL)
        ):
            raise Refused(
                f"submit on a stream takes no host array, but {adaptor} got {spell(source)}; "
                "copy it to the device, or wait with sync_wait"
            )
        if view.device is not None and view.device != self._gpu and view.size:
            raise ValueError(
                f"{adaptor} got an array on GPU {view.device}, {spell(source)}, but runs on "
                f"GPU {self._gpu}; use scheduler_for(array), or copy the array"
            )

    def layout(self, launch: Launch) -> Layout:
        return launch.kernel.family.cuda_layout(launch)

    def geometry(self, launch: Launch) -> Any:
        return tuple(map(tuple, launch.kernel.family.cuda_grids(launch)))

    def entries_of(self, geometry: Any) -> tuple[str, ...]:
        return tuple(entry for entry, _, _ in geometry)

    def scratch_bytes(self, launch: Launch) -> int:
        return launch.kernel.family.cuda_scratch(launch)

    def counts_on_host(self, loop: Repeat) -> bool:
        """Whether the host should launch the loop's body once for each round.

        Small kernels run sooner in a plain graph than in a graph's loop, since their launches
        overlap there. The rounds must be few enough to be queued without waiting, and to be skipped
        quickly.
        """
        return (
            loop.until is None
            and all(isinstance(it, Launch) and it.size < BATCHED_FROM for it in loop.body)
            and loop.times <= _MOST_HOST_ROUNDS
        )

    def result_allocator(self, buffer: Buffer) -> tuple[Allocator, bool]:
        is_at_home = buffer.device is not None
        library: Any = buffer.library if is_at_home else CUPY
        return library.array_allocator(buffer.dtype, self._gpu), is_at_home

    def workspace_allocator(self, launches: Sequence[Launch]) -> Allocator:
        views = (view for launch in launches for view in launch.views)
        library: Any = next((it.library for it in views if it.device is not None), CUPY)
        return library.byte_allocator(self._gpu)  # type: ignore[no-any-return]

    def prepare(self, instructions: Sequence[Instruction]) -> Queue:
        items: list[Any] = []
        runs = itertools.groupby(instructions, lambda it: type(it) is KernelCall and it.branch)
        for branch, alike in runs:
            if branch:
                calls: tuple[Any, ...] = tuple(alike)
                slots = slice(calls[0].slot, calls[-1].slot + 1)
                items.append(Batch(branch.number, calls, slots))
                continue
            for it in alike:
                if isinstance(it, Loop | Choice):
                    first = it.slot + (isinstance(it, Loop) and it.is_counted_on_host)
                    items.append(Control(it, slice(first, _last_slot(it) + 1)))
                else:
                    items.append(it)
        # During a graph capture the GPU counts every loop, and only `submit` can be captured.
        controls = [it.instruction for it in items if type(it) is Control]
        decides = any(
            not (self.waits and getattr(it, "is_counted_on_host", False)) for it in controls
        )
        is_plain = all(type(it) is Batch for it in items)
        few = items[0].calls if is_plain and 0 < len(instructions) < GRAPH_FROM else ()
        return Queue(tuple(items), is_plain, few, decides)
