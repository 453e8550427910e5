"""Runs a region's commands on the calling thread, with help from the scheduler's others."""

import ctypes
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from senders import Receiver
from senders._internal import View, deliver, in_library, record_event, recorders
from senders.algorithms._internal import host_array

from ..host._internal import Workers
from ..plan._internal import (
    LOG_BYTES,
    MAILBOX_BYTES,
    STATUS_BYTES,
    Buffer,
    Choose,
    Command,
    Launch,
    PendingArray,
    Region,
    Repeat,
    assign_memory,
    count,
    has_failed,
    launches_in,
    mark_halted,
    pending_in,
)
from ._toolchain import entry_of

_SECONDS_A_THREAD = 1e-4  # Less work than this is not worth waking one.


def _address_of(view: View) -> int:
    return view.address + view.buffer.address if isinstance(view, PendingArray) else view.address


def _allocate(buffer: Buffer, escapes: bool) -> tuple[Any, int]:
    array = np.empty(buffer.shape, buffer.dtype)
    return array, array.ctypes.data if array.size else 0


def _is_set(cell: PendingArray) -> bool:
    return ctypes.c_bool.from_address(cell.buffer.address).value


class NativeRegion(Region):
    def __init__(self, scheduler: Any, workers: Workers) -> None:
        super().__init__(scheduler)
        self._workers = workers
        self.threads = workers.limit

    def require_reachable(self, view: View, adaptor: str) -> None:
        host_array(view, adaptor)

    def array_of(self, buffer: Buffer) -> Any:
        return in_library(buffer.array, buffer.library)

    def run(self, receiver: Receiver) -> None:
        launches = launches_in(self.commands)
        self.launches = {launch.id: launch for launch in launches}
        assign_memory(self.commands, [it.buffer for it in pending_in(self.values)], _allocate)
        prints = any(launch.kernel.prints for launch in launches)
        sizes = (
            STATUS_BYTES,
            MAILBOX_BYTES,
            LOG_BYTES * prints,
            max((it.kernel.family.cpu_scratch(it) for it in launches), default=0),
        )
        memory = [np.zeros(size, np.uint8) for size in sizes]
        status, mailbox, log, scratch = (it.ctypes.data for it in memory)
        self._mailbox = memory[1].data
        self._prepared = {
            launch.id: (
                entry_of(launch.kernel),
                launch.pack((status, mailbox, log), scratch, _address_of),
            )
            for launch in launches
            if not launch.is_empty
        }
        self._execute(self.commands)
        completion = self.outcome(
            self.failures(self._mailbox, memory[2].data if prints else None), self._mailbox
        )
        del launches, self.commands, self.values, self.launches
        deliver(receiver, completion)

    def _execute(self, commands: Sequence[Command]) -> bool:
        """False if the rest must be skipped."""
        for command in commands:
            if isinstance(command, Launch):
                goes_on = self._launch(command)
            elif isinstance(command, Choose):
                goes_on = self._execute(
                    command.if_true if _is_set(command.condition) else command.if_false
                )
            else:
                assert isinstance(command, Repeat)
                goes_on = self._repeat(command)
            if not goes_on:
                return False
        return True

    def _repeat(self, loop: Repeat) -> bool:
        for _ in range(loop.times):
            if loop.until is not None and _is_set(loop.until):
                break
            if not self._execute(loop.body):
                return False
        return True

    def _launch(self, launch: Launch) -> bool:
        if launch.id in self._prepared:
            count("launches")
            entry, program = self._prepared[launch.id]
            threads, began = self._threads_for(launch), time.perf_counter()
            entry(program, threads)
            if recorders:
                record_event("kernel", " | ".join(map(repr, launch.steps)), began=began)
            launch.kernel.seconds_each = (
                (time.perf_counter() - began) * threads / (launch.size or 1)
            )
        if launch.ends_round and self.stop_token.stop_requested():
            mark_halted(self._mailbox)
            return False
        return not has_failed(self._mailbox)

    def _threads_for(self, launch: Launch) -> int:
        kernel = launch.kernel
        tasks = kernel.family.cpu_tasks(kernel, launch.size)
        # With no loop, a kernel's last time foretells its next.
        if kernel.is_short and kernel.seconds_each:
            tasks = min(tasks, int(kernel.seconds_each * launch.size / _SECONDS_A_THREAD) + 1)
        return min(tasks, self._workers.spare() + 1)
