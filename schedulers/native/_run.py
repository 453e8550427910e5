"""Runs a plan on the calling thread, with help from other threads."""

import ctypes
import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from senders import Sender, get_stop_token
from senders._internal import (
    STOPPED,
    VALUE,
    Completion,
    Env,
    Run,
    Step,
    failure,
    record_event,
    recorders,
)

from ..host._internal import Workers
from ..plan._internal import (
    LOG_BYTES,
    MAILBOX_BYTES,
    Bound,
    Buffer,
    Choice,
    Instruction,
    Kernel,
    KernelCall,
    Loop,
    Plan,
    count,
    errors_in,
    failure_of,
    has_failed,
    has_halted,
    is_quiet,
    mark_halted,
    number_in,
    print_log,
    settled,
)
from ._back_end import NATIVE
from ._toolchain import entry_of

_SECONDS_A_THREAD = 1e-4  # Less work than this is not worth waking a thread for.
# A run is brief if its threads take less than this in total. A signal's handler, as for Ctrl-C, can
# wait that long.
_BRIEF_SECONDS = 0.2
_STATUS_ROOM = 512


class _State:
    """The small memory that every run needs. One run has it at a time."""

    def __init__(self) -> None:
        sizes = _STATUS_ROOM, NATIVE.workspace_bytes, NATIVE.result_bytes, MAILBOX_BYTES
        self._memory = np.zeros(sum(sizes), np.uint8)
        starts = itertools.accumulate(sizes[:-1], initial=self._memory.ctypes.data)
        self.status, self.workspace, self.results, self.mailbox_address = starts
        self.mailbox = self._memory[-MAILBOX_BYTES:].data


_spare_states: list[_State] = []  # only those that a run has left clean


def _is_set(address: int) -> bool:
    return ctypes.c_bool.from_address(address).value


def _note_time(kernel: Kernel, size: int, seconds: float) -> None:
    """Update the kernel's time for one index.

    A small launch's time is mostly the call's overhead, so it gives only an upper bound.
    """
    each = seconds / (size or 1)
    kernel.seconds_each = each if seconds > _SECONDS_A_THREAD else min(each, kernel.seconds_each)


def _array_of(buffer: Buffer) -> Any:
    return number_in(buffer) if buffer.array is None else buffer.array


class NativeRun(Run, Sender):
    _log: NDArray[np.uint8] | None = None
    _packed: tuple[_State, Any, tuple[Any, ...], Any] | None = None
    _launches = 0

    def __init__(
        self, scheduler: Any, workers: Workers, plan: Plan, bound: Bound, env: Env
    ) -> None:
        if NATIVE not in plan.loaded_in:  # No kernel runs unless all can be compiled.
            for call in plan.calls.values():
                entry_of(call.kernel)
            plan.loaded_in.add(NATIVE)
        self._scheduler = scheduler
        self._workers = workers
        self._unbegun = [(plan, bound)]
        self._stop_token = get_stop_token(env)
        self._completions: list[Completion] = []

    def log_address(self) -> int:
        self._log = np.zeros(LOG_BYTES, np.uint8)
        return self._log.ctypes.data

    def is_brief(self) -> bool:
        """Whether the run is known to end soon. Finding out may allocate the run's memory."""
        plan, bound = self._unbegun[0]
        calls = plan.instructions
        if not all(type(it) is KernelCall and it.kernel.is_short for it in calls):
            return False
        _, arguments, _, _ = self._packed = self._pack(plan, bound)
        seconds: float = sum(it.kernel.seconds_each * arguments[it.slot][1] for it in calls)
        return seconds < _BRIEF_SECONDS

    def begin(self) -> None:
        if self._unbegun:
            try:
                self._completions.append(self._run(*self._unbegun.pop()))
            except Exception as error:
                self._completions.append(failure(error, self._scheduler))
            finally:
                count("launches", self._launches)

    def is_ready(self) -> bool:
        return True

    def finish(self) -> Completion:
        return self._completions.pop()

    def _pack(self, plan: Plan, bound: Bound) -> tuple[_State, Any, tuple[Any, ...], Any]:
        try:
            state = _spare_states.pop()
        except IndexError:
            state = _State()
        return state, *plan.pack(self, state, bound[3])

    def _run(self, plan: Plan, bound: Bound) -> Completion:
        notes, steps, _, _ = bound
        state, arguments, values, _memory = self._packed or self._pack(plan, bound)
        self._packed = None
        self._mailbox = mailbox = state.mailbox
        self._execute(plan.instructions, arguments, steps)
        begun = [(0, plan, notes)]
        if self._log is not None:
            print_log(self._log.data, mailbox, begun)
        if not (was_quiet := is_quiet(mailbox)):
            if errors := [error for _, error in errors_in(mailbox, begun)]:
                return failure_of(errors, self._scheduler)
            if has_halted(mailbox):
                return Completion(STOPPED, (), self._scheduler)
        values = settled(values, _array_of) if plan.must_settle else values
        if was_quiet and self._log is None:
            _spare_states.append(state)
        return Completion(VALUE, values, self._scheduler)

    def _execute(self, instructions: Sequence[Instruction], arguments: Any, steps: Any) -> bool:
        """Run the instructions. Returns False if an error or a stop means the rest is skipped."""
        for instruction in instructions:
            if type(instruction) is KernelCall:
                program, size = arguments[instruction.slot]
                goes_on = self._launch(instruction, program, size, steps[instruction.slot])
            elif type(instruction) is Choice:
                body = instruction.bodies[not _is_set(arguments[instruction.slot][1])]
                goes_on = self._execute(body, arguments, steps)
            else:
                assert type(instruction) is Loop
                goes_on = self._repeat(instruction, arguments, steps)
            if not goes_on:
                return False
        return True

    def _repeat(self, loop: Loop, arguments: Any, steps: Any) -> bool:
        times, until, _ = arguments[loop.slot]
        for _ in range(times):
            if until and _is_set(until):
                break
            if not self._execute(loop.bodies[0], arguments, steps):
                return False
            # Count now, so that `counters()` shows a loop's progress.
            count("launches", self._launches)
            self._launches = 0
        return True

    def _launch(self, call: KernelCall, program: bytes, size: int, steps: Sequence[Step]) -> bool:
        kernel = call.kernel
        tasks = kernel.family.cpu_tasks(kernel, size)
        # A short kernel has no loop, so its last time predicts its next.
        if kernel.is_short:
            tasks = min(tasks, int(kernel.seconds_each * size / _SECONDS_A_THREAD) + 1)
        threads = tasks if tasks == 1 else min(tasks, self._workers.spare() + 1)
        self._launches += 1
        began = time.perf_counter()
        kernel.loaded["native"](program, threads)
        if is_complete := not has_failed(self._mailbox):
            _note_time(kernel, size, (time.perf_counter() - began) * threads)
        if recorders:
            record_event("kernel", " | ".join(map(repr, steps)), began=began)
        if call.ends_round and self._stop_token.stop_requested():
            mark_halted(self._mailbox)
            return False
        return is_complete
