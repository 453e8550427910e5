"""What every compiled scheduler does with the steps that it is offered."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from senders import OperationState, Receiver, Sender
from senders._internal import (
    STOPPED,
    VALUE,
    AnySender,
    Completion,
    Enqueue,
    Env,
    Route,
    Startable,
    Step,
    View,
    failure,
    first_of,
)

from ._choices import CHOICE_STEPS
from ._commands import Launch
from ._forks import FORK_STEPS
from ._loops import LOOP_STEPS
from ._mailbox import errors_in, has_halted, is_quiet, print_log
from ._memory import Buffer, settled
from ._nesting import NESTING_STEPS
from ._tracer import SIMPLE_STEPS, EndOfRegion, Tracer

HANDLERS = SIMPLE_STEPS | NESTING_STEPS | FORK_STEPS | CHOICE_STEPS | LOOP_STEPS


class DryRegion:
    """A target that only traces."""

    threads = 1 << 62

    def __init__(self, scheduler: Any) -> None:
        self.scheduler = scheduler

    def require_reachable(self, view: View, adaptor: str) -> None:
        pass

    def enqueue(self, step: Enqueue[Any], tracer: Tracer) -> tuple[Any, ...]:
        raise EndOfRegion(step)

    def trace(self, steps: Iterable[Step], values: tuple[Any, ...], env: Env) -> tuple[int, Tracer]:
        tracer = Tracer(self, values, env, HANDLERS)
        taken = tracer.take(
            steps.with_envs() if isinstance(steps, Route) else zip(steps, repeat(env))
        )
        return taken, tracer


class Region(DryRegion, Sender, ABC):
    """One run of the steps that a compiled scheduler has taken. It owns all that the run needs."""

    launches: dict[int, Launch]  # that have been begun, by id

    def lower(
        self, steps: Sequence[Step], values: tuple[Any, ...], env: Env
    ) -> tuple[int, AnySender] | None:
        taken, tracer = self.trace(steps, values, env)
        if not taken:
            return None
        # The tracer refers to this region, so keeping it would keep the arrays from being freed.
        self.commands, self.values = tracer.commands, tracer.values
        self.errors = tracer.errors  # of the host's, apart from the kernels'
        self.stop_token = tracer.stop_token
        return taken, self

    def connect(self, receiver: Receiver) -> OperationState:
        return Startable(lambda: self.run(receiver), receiver)

    @abstractmethod
    def run(self, receiver: Receiver) -> None:
        """Run `commands`, and complete `receiver`."""

    @abstractmethod
    def array_of(self, buffer: Buffer) -> Any:
        """A buffer's contents, at its home, once the work is done."""

    def failures(
        self, mailbox: memoryview, log: memoryview | None
    ) -> list[tuple[Launch, BaseException]]:
        """Print what the kernels printed, and return their errors."""
        if log is not None:
            print_log(log, mailbox, self.launches)
        return [] if is_quiet(mailbox) else errors_in(mailbox, self.launches)

    def outcome(
        self, failures: Sequence[tuple[Launch, BaseException]], mailbox: memoryview
    ) -> Completion:
        if errors := [*(error for _, error in failures), *self.errors]:
            return failure_of(errors)
        if has_halted(mailbox):
            return Completion(STOPPED, ())
        return Completion(VALUE, settled(self.values, self.array_of))


def failure_of(errors: Sequence[BaseException]) -> Completion:
    return failure(first_of(errors, "other work on the stream"))
