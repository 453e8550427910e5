"""Turns a traced region into a plan: decides where memory comes from, and writes `pack`."""

import functools
from collections.abc import Sequence
from typing import Any

from senders._internal import Allocator, ForeignView, View

from ._buffers import lay_out, used_by
from ._commands import (
    Choose,
    Command,
    ForkBranches,
    JoinBranches,
    Launch,
    Repeat,
    all_commands,
    launches_in,
)
from ._endings import CallsHost, NeedsContents, NeedsLength
from ._host_arrays import host_uses
from ._memory import (
    Deferred,
    PendingArray,
    PendingNumber,
    has_unknown_length,
    needs_host,
    pending_in,
    replaced,
)
from ._plan import Bound, Choice, Instruction, KernelCall, Loop, Plan
from ._region import Region
from ._steps import argument_of, origin_of
from ._symbols import Ref, value_of
from ._target import BackEnd
from ._views import TracedView, buffer_ref, rebuilt

_RESULT_ALIGNMENT = 16


class _Binder:
    def __init__(self, region: Region, back_end: BackEnd) -> None:
        self._script, self._back_end = region.script, back_end
        self._commands, self._values = region.tracer.commands, region.tracer.values
        self._launches = [it for it in launches_in(self._commands) if not it.is_empty]
        self._results = list(dict.fromkeys(it.buffer for it in pending_in(self._values)))
        self._is_first = region.start.is_first
        self._slots: list[tuple[Any, Any]] = []  # each slot's command, and a launch's geometry
        # The addresses that kernels use, keyed by `Buffer`, or for a host array's copy, by the
        # view's id.
        self._addresses: dict[Any, int] = {}
        self._memory: list[Ref] = []
        self.calls: dict[int, KernelCall] = {}

    # The methods that can add guards come first, since none can be added once packing has begun.

    def instructions(self, commands: Sequence[Command]) -> list[Instruction]:
        found: list[Instruction] = []
        for command in commands:
            slot = len(self._slots)
            if isinstance(command, ForkBranches | JoinBranches):
                found.append(command)
            elif not isinstance(command, Launch):
                self._slots.append((command, None))
                bodies: Any = tuple(map(self.instructions, command.bodies))
                common = slot, command.branch, value_of(command.step).name, bodies
                if isinstance(command, Repeat):
                    found.append(Loop(*common, self._back_end.counts_on_host(command)))
                else:
                    found.append(Choice(*common))
            elif not command.is_empty:
                command.layout = self._back_end.layout(command)
                self._slots.append((command, geometry := self._back_end.geometry(command)))
                code = command.kernel, self._back_end.entries_of(geometry)
                details = *code, command.id, command.has_index, command.ends_round
                self.calls[command.id] = call = KernelCall(
                    slot, command.branch, command.name, *details
                )
                found.append(call)
        return found

    def arrays(self) -> list[TracedView]:
        views = (view for launch in self._launches for view in launch.views)
        return list({id(it): it for it in views if isinstance(it, TracedView)}.values())

    def bound(self) -> tuple[Any, ...]:
        notes, steps = [], []
        for command, _ in self._slots:
            if isinstance(command, Launch):
                lines = tuple(argument_of(it, "_built_at") for it in command.steps)
                notes.append(self._script.ref((lines, command.shown)))
                steps.append(self._script.ref(tuple(map(origin_of, command.steps))))
            else:
                notes.append(self._script.ref(None))
                steps.append(self._script.ref((command.step,)))
        return tuple(notes), tuple(steps), tuple(it.owner for it in self.arrays())

    def packed(self, *, ends_run: bool) -> tuple[tuple[Any, ...], bool]:
        """Return the result of `pack`, and whether its values must still go through `settled`."""
        script, back_end = self._script, self._back_end
        workspace = lay_out(self._commands, self._results, back_end.scratch_bytes)
        # Only a run's first plan may use the state's workspace: later ones may run concurrently.
        fits_state = self._is_first and workspace.size <= back_end.workspace_bytes
        uses = host_uses(self._launches) if back_end.copies_host_arrays else []
        described = [it.view.described() for it in uses]

        script.begin_packing()
        run, state = script.parameter("run"), script.parameter("state")
        first_id = 0 if self._is_first else run.attribute("last_id").as_size()
        base = 0
        if workspace.offsets or workspace.scratch:
            if fits_state:
                base = state.attribute("workspace").as_size()
            else:
                allocator = back_end.workspace_allocator(self._launches)
                base = self._allocated(allocator, workspace.size).item(1).as_size()
        self._addresses |= {it: base + offset for it, offset in workspace.offsets.items()}
        values, must_settle = self._sent(state if ends_run and self._is_first else None)
        if uses:
            given = tuple(
                (view, it.is_written, first_id + it.overwritten_by if it.overwritten_by else 0)
                for view, it in zip(described, uses, strict=True)
            )
            mirrored = script.follow("{}.mirror({})", run, given, is_required=True)
            for position, use in enumerate(uses):
                self._addresses.setdefault(id(use.view), mirrored.item(position).as_size())
        for launch in self._launches:
            for view in map(launch.views.__getitem__, launch.kernel.written):
                if isinstance(view, TracedView) and not isinstance(view.example, PendingArray):
                    view.mark_written()
        prints = any(it.kernel.prints for it in self._launches)
        log = script.follow("{}.log_address()", run) if prints else 0
        header = state.attribute("status"), state.attribute("mailbox_address"), log
        scratch = {branch: base + offset for branch, offset in workspace.scratch.items()}
        arguments = tuple(
            self._launch_arguments(it, header, scratch, first_id, geometry)
            if isinstance(it, Launch)
            else self._control_arguments(it)
            for it, geometry in self._slots
        )
        return (arguments, values, tuple(self._memory)), must_settle

    def _allocated(self, allocator: Allocator, size: Any) -> Ref:
        # The script merges identical lines, so a numbered comment keeps two allocations apart.
        memory = self._script.follow(
            f"{{}}({{}})  # {len(self._memory)}", allocator, size, is_required=True
        )
        self._memory.append(memory)
        return memory

    def _sent(self, state: Ref | None) -> tuple[tuple[Any, ...], bool]:
        """Allocate the results. Return the values to send, and whether they must be settled.

        With a `state`, a number that no kernel reads is written straight to the host's memory.
        """
        script, arrays, buffers = self._script, {}, {}
        read = {it for command in all_commands(self._commands) for it in used_by(command)}
        numbers = {it.buffer for it in pending_in(self._values) if isinstance(it, PendingNumber)}
        offsets = iter(range(0, self._back_end.result_bytes if state else 0, _RESULT_ALIGNMENT))
        for buffer in self._results:
            offset = next(offsets, None) if buffer in numbers and buffer not in read else None
            if state and offset is not None:
                self._addresses[buffer] = address = state.attribute("results").as_size() + offset
                buffers[buffer] = buffer_ref(script, buffer, (None, address))
                continue
            allocator, is_final = self._back_end.result_allocator(buffer)
            memory = self._allocated(allocator, buffer.shape)
            self._addresses[buffer] = memory.item(1).as_size()
            buffers[buffer] = buffer_ref(script, buffer, memory)
            if is_final and buffer not in numbers:
                arrays[buffer] = memory.item(0)

        def final(value: Any) -> Any:
            if isinstance(value, Deferred):
                return Deferred(value.recipe, *replaced((value.parts, value.held), final))
            if isinstance(value, PendingArray) and value.buffer in arrays:
                return functools.reduce(Ref.item, value.slices, arrays[value.buffer])
            return value

        values = replaced(self._values, final)
        made = rebuilt(script, values, buffers.__getitem__)
        return made, made is not values

    def _address_of(self, view: View) -> int:
        if isinstance(view, PendingArray):
            return self._addresses.get(view.buffer, 0) + view.address
        return self._addresses.get(id(view), view.address)

    def _launch_arguments(
        self,
        launch: Launch,
        header: tuple[Any, ...],
        scratch: dict[int, int],
        first_id: int,
        geometry: Any,
    ) -> tuple[Any, Any]:
        number, watched = launch.branch
        words = [*header, scratch.get(number, 0), watched, launch.size, *launch.layout.tiling]
        words += first_id + launch.id, number % 64, launch.ends_round
        words += launch.layout.is_packed, int(launch.layout.way)
        words += launch.numbers
        for view, axes in zip(launch.views, launch.layout.arrays, strict=True):
            words += self._address_of(view), *axes.shape, *axes.strides
        words += map(self._address_of, launch.outputs)
        template = f"{{}}({', '.join(['{}'] * len(words))})"
        return self._script.follow(template, launch.kernel.pack, *words), geometry

    def _control_arguments(self, command: Repeat | Choose) -> tuple[int, int, int]:
        if isinstance(command, Choose):
            return 0, self._address_of(command.condition), 0
        flag = 0 if command.until is None else self._address_of(command.until)
        return command.times, flag, self._address_of(command.counter)


def plan_of(region: Region, back_end: BackEnd) -> tuple[Plan, Bound]:
    """Return the region's plan, and the result of its `bind` for the first run."""
    binder, obstacle = _Binder(region, back_end), region.obstacle
    instructions = binder.instructions(region.tracer.commands)
    bound = binder.bound()
    has_foreign_arrays = any(isinstance(it.example, ForeignView) for it in binder.arrays())
    calls_host = isinstance(obstacle, CallsHost)
    packed, must_settle = binder.packed(ends_run=not (calls_host or region.is_cut))
    bind, pack, first = region.script.finish(bound, packed)
    plan = Plan(
        bind,
        pack,
        back_end.prepare(instructions),
        binder.calls,
        max(binder.calls, default=0),
        region.taken,
        region.end,
        has_work=bool(instructions or pending_in(region.tracer.values)),
        has_loops=any(it.ends_round for it in binder.calls.values()),
        has_foreign_arrays=has_foreign_arrays,
        must_settle=must_settle,
        learns_lengths=has_unknown_length(region.tracer.values),
        sends_host_values=needs_host(region.tracer.values),
        never_returns=region.never_returns,
        is_cut=region.is_cut,
        calls_host=calls_host,
        needs_contents=isinstance(obstacle, NeedsContents),
        needs_length=isinstance(obstacle, NeedsLength),
        obstacle=obstacle,
        loaded_in=set(),
    )
    return plan, first
