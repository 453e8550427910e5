"""A pipeline's launches, kept as bytes, and the checks under which they may be run again."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import groupby
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from senders._internal import View, nap_until

from ..plan._internal import (
    HEADER_BYTES,
    MAILBOX_BYTES,
    Buffer,
    Command,
    DryRegion,
    Launch,
    PendingArray,
    PendingNumber,
    Repeat,
    assign_memory,
    count_run,
    errors_in,
    is_quiet,
    launches_in,
    pending_in,
    request_stop,
    settled,
)
from . import _driver
from ._arrays import allocate
from ._device import Device, is_capturing
from ._driver import call, is_done
from ._fingerprints import Description, NotReplayable, filler, of_array
from ._prepared import APART, Prepared, Stretch
from ._state import RESULT_BYTES, RunState
from ._streams import is_replayed_by_host

_STATUS, _MAILBOX = 0, 1  # The first two places in memory; allocations follow.


class _AnyLayout:
    """A fingerprint says more than a layout does."""

    def __eq__(self, other: object) -> bool:
        return True

    def __call__(self, fingerprint: object) -> _AnyLayout:
        return self


class _Check(NamedTuple):
    read: Callable[[Sequence[Any]], Any]  # a kernel's reader, which gives fingerprints for arrays
    roots: Callable[[Sequence[Any]], Any]
    arrays: tuple[Hashable, ...]
    held: Callable[[Sequence[Any]], Any] | None
    pack: Callable[..., bytes]


def _stretches_of(commands: Sequence[Command]) -> list[tuple[list[Launch], int]]:
    """Each loop's body and the launches between loops, with how often they run."""
    found = []
    for is_loop, alike in groupby(commands, lambda it: isinstance(it, Repeat)):
        if not is_loop:
            found.append((launches_in(list(alike)), 1))
            continue
        for loop in alike:
            if not (isinstance(loop, Repeat) and is_replayed_by_host(loop)):
                raise NotReplayable
            loop.counter.buffer.array = True  # The host counts, so this needs no memory.
            found.append((launches_in(loop.body), loop.times))
    return [([it for it in launches if not it.is_empty], times) for launches, times in found]


class Replay:
    def __init__(self, description: Description) -> None:
        scheduler, inputs = description.scheduler, description.inputs
        self._device: Device = scheduler._device
        taken, tracer = DryRegion(scheduler).trace(description.steps, description.values, {})
        stretches = _stretches_of(tracer.commands)
        launches = [it for some, _ in stretches for it in some]
        if taken < len(description.steps) or tracer.never_returns or not launches:
            raise NotReplayable

        self._steps = {it.id: description.positions_of(it.steps) for it in launches}
        self._values = filler(tracer.values, inputs)
        self._sizes = [
            (filler((shape, *values), inputs), size) for shape, values, size in tracer.sizes
        ]
        self._checks: list[_Check] = []
        known: dict[Hashable, int] = {}
        checks = {}
        for launch in (*launches_in(tracer.commands), *tracer.unlaunched):
            same = launch.kernel, *map(id, launch.roots)
            if same not in known:
                known[same] = len(self._checks)
                self._checks.append(self._check_of(launch, inputs))
            checks[launch] = known[same]

        self._allocations: list[tuple[Buffer, bool]] = []
        self._results = self._place_memory(tracer.commands, pending_in(tracer.values))
        self._scratch = self._place_scratch(launches)
        with self._device.current():
            prepared = {
                it: Prepared(it, checks[it], self._device, self._packed_twice(it))
                for it in launches
            }
        self._launches = list(prepared.values())
        # The bindings would make these of plain integers on every call.
        self._stream, self._null_stream = map(_driver.api.CUstream, (scheduler._stream.ptr, 0))
        self._stretches = [
            Stretch([prepared[it] for it in some], times, self._stream)
            for some, times in stretches
            if some
        ]
        self._calls: list[tuple[Any, ...]] = []
        self._state: Any = None  # the addresses and the numbers that the launches now hold
        self._is_steady = False  # whether two runs in a row have had that state

    def _check_of(self, launch: Launch, inputs: Sequence[Any]) -> _Check:
        kernel: Any = launch.kernel
        for view in launch.views:
            if not isinstance(view, PendingArray) and (
                view.device != self._device.ordinal or of_array(view) is None
            ):
                raise NotReplayable
        quick = {**kernel.read.__globals__, "view_of": of_array, "layout_of": _AnyLayout()}
        read = FunctionType(kernel.read.__code__, quick)
        if kernel.prints or (found := read(launch.roots)) is None:
            raise NotReplayable
        held = filler(launch.held, inputs) if launch.held else None
        return _Check(read, filler(launch.roots, inputs), found[1], held, kernel.numbers.pack)

    def _stand_in(self, buffer: Buffer, escapes: bool) -> tuple[Any, int]:
        self._allocations.append((buffer, escapes))
        return True, (_MAILBOX + len(self._allocations)) * APART

    def _place_memory(
        self, commands: Sequence[Command], results: Sequence[PendingArray]
    ) -> dict[Buffer, int]:
        """Numbers for the host go straight to its memory, so no kernel may read them."""
        cells = list(
            dict.fromkeys(
                it.buffer for it in results if isinstance(it, PendingNumber) or it.device is None
            )
        )
        read = {it.memory() for launch in launches_in(commands) for it in launch.views}
        if (
            read.intersection(cells)
            or 16 * len(cells) > RESULT_BYTES
            or any(it.shape for it in cells)
        ):
            raise NotReplayable
        offsets = {buffer: MAILBOX_BYTES + 16 * k for k, buffer in enumerate(cells)}
        for buffer, offset in offsets.items():
            buffer.array, buffer.address = True, _MAILBOX * APART + offset
        assign_memory(commands, [it.buffer for it in results], self._stand_in)
        self._has_results = bool(results)
        return offsets

    def _place_scratch(self, launches: Sequence[Launch]) -> int:
        if not (size := max(it.kernel.family.cuda_scratch(it) for it in launches)):
            return 0
        library = launches[0].views[0].library if launches[0].views else "cupy"
        return self._stand_in(Buffer(np.dtype(np.uint8), (size,), library, None), False)[1]

    def _packed_twice(self, launch: Launch) -> list[bytes]:
        """The words in which the two differ are those that depend on the run's memory."""
        packed = []
        for shift in (0, 1):

            def address_of(view: View, shift: int = shift) -> int:
                if not isinstance(view, PendingArray):
                    return view.address
                return view.buffer.address and view.buffer.address + view.address + shift

            launch._words = []
            header = _STATUS + shift, _MAILBOX * APART + shift, 0
            packed.append(launch.pack(header, self._scratch and self._scratch + shift, address_of))
        return packed

    def read(self, inputs: Sequence[Any]) -> list[bytes] | None:
        """Each check's numbers, if nothing else has changed."""
        readings = []
        for read, roots, arrays, held, pack in self._checks:
            found = read(roots(inputs))
            if found is None or found[1] != arrays:
                return None
            if held and any(a is not b for a, b in zip(found[2], held(inputs), strict=True)):
                return None
            readings.append(pack(*found[0]))
        for fill, size in self._sizes:
            shape, *values = fill(inputs)
            try:
                now = shape(*values)
            except Exception:
                return None
            if type(now) is not int or now != size:
                return None
        return readings

    def run(self, description: Description, readings: list[bytes]) -> tuple[Any, ...] | None:
        device, scheduler = self._device, description.scheduler
        stream, state = scheduler._stream.ptr, None
        was_pushed = device.enter()
        try:
            callers = device.current_handles()
            for handle in callers if scheduler._give_back else (stream, *callers):
                if handle and is_capturing(handle):
                    return None
            state = device.borrow_state()
            memory, addresses = [], [state.status, state.mailbox_on_device]
            for buffer, escapes in self._allocations:
                owner, address = allocate(device, buffer, escapes)
                memory.append(owner)
                addresses.append(address)
            try:
                if (addresses, readings) != self._state:
                    self._fill_in(addresses, readings, state)
                elif not self._is_steady:
                    self._choose_calls(state, True)
                self._launch(stream, state, callers)
                # Whatever can be done while the kernels run costs nothing.
                count_run(len(self._calls))
                values = tuple(self._values(description.inputs))
                done = partial(is_done, "cuEventQuery", state.event)
                if not (done() or done() or done()):
                    nap_until(done)
            except BaseException:  # Nothing may be freed, or raised, while kernels are running.
                state.is_clean = False  # first, as another Ctrl-C may come at any point
                request_stop(state.mailbox)
                _driver.api.cuStreamSynchronize(stream)
                raise
            if not is_quiet(state.mailbox):
                state.is_clean = False
                raise self._error(state, description)
            return (
                settled(values, partial(self._array_of, memory, state))
                if self._has_results
                else values
            )
        finally:
            if state:
                device.give_back_state(state)
            if was_pushed:
                device.leave(True)

    def _fill_in(self, addresses: list[Any], readings: list[bytes], state: RunState) -> None:
        self._state = None
        for prepared in self._launches:
            numbers = readings[prepared.check]
            struct.pack_into(f"{len(numbers)}s", prepared.memory, HEADER_BYTES, numbers)
            for offset, place, within in prepared.addresses:
                struct.pack_into(
                    "<Q", prepared.memory, offset, addresses[place] and addresses[place] + within
                )
        self._choose_calls(state, False)
        self._state = addresses, readings

    def _choose_calls(self, state: RunState, is_steady: bool) -> None:
        calls = []
        for stretch in self._stretches:
            calls += stretch.calls(self._device, state, is_steady)
        self._calls, self._is_steady = calls, is_steady

    def _launch(self, stream: int, state: RunState, callers: Sequence[int]) -> None:
        if not state.is_clean:
            state.clean(stream)
        for theirs in callers:
            if theirs != stream and not is_done("cuStreamQuery", theirs or self._null_stream):
                call("cuEventRecord", state.event, theirs)
                call("cuStreamWaitEvent", stream, state.event, 0)
        for arguments in self._calls:
            call(*arguments)
        call("cuEventRecord", state.event, self._stream)

    def _error(self, state: RunState, description: Description) -> BaseException:
        launches = {}
        for prepared in self._launches:
            launches[prepared.launch.id] = launch = prepared.launch.twin()
            held = self._checks[prepared.check].held
            launch.held = tuple(held(description.inputs)) if held else ()
            launch.steps = tuple(description.kernel_steps[it] for it in self._steps[launch.id])
        return errors_in(state.mailbox, launches)[0][1]

    def _array_of(self, memory: Sequence[Any], state: RunState, buffer: Buffer) -> Any:
        if buffer in self._results:
            number = np.frombuffer(state.mailbox, buffer.dtype, 1, self._results[buffer])
            return number.reshape(()).copy()
        return memory[buffer.address // APART - _MAILBOX - 1]
