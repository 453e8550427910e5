"""The `schedule()` sender of every scheduler that is a queue of jobs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

from ._boundary import guarded
from ._completion import STOPPED, VALUE, Completion, deliver, failure
from ._env import Env, get_env, get_stop_token
from ._protocol import OperationState, Receiver, Scheduler
from ._sender import AnySender, Sender
from ._signatures import CompletionSignatures
from ._startable import Startable
from ._waiters import Blocked, Waiter, blocked_on, serving

Job: TypeAlias = Callable[[], object]

SCHEDULE_SIGNATURES = CompletionSignatures(values=[()], errors=[RuntimeError], stopped=True)


class Ticket:
    """A job that runs at most once, whichever of several threads gets to it first."""

    def __init__(
        self, job: Job, dropped: Callable[[BaseException], object], blocked: Blocked | None
    ) -> None:
        self._unclaimed = [(job, dropped, blocked)]

    def __call__(self) -> None:
        try:
            job, _, blocked = self._unclaimed.pop()
        except IndexError:
            return
        token = serving.set(blocked)
        try:
            job()
        finally:
            serving.reset(token)

    def drop(self, reason: BaseException) -> None:
        """Report that the queue discarded the job, unless it has already run."""
        try:
            _, dropped, _ = self._unclaimed.pop()
        except IndexError:
            return
        dropped(reason)


class QueueScheduler(ABC):
    """A scheduler whose threads take jobs from a queue."""

    _is_implicit = False  # whether a consumer made it for one run, and the user never named it

    @abstractmethod
    def _post(self, job: Ticket) -> None:
        """Queue `job`, or raise if closed."""

    @abstractmethod
    def _owns(self, waiter: Waiter) -> bool:
        """Whether the waiter's thread is one that runs this scheduler's jobs."""

    def _post_for(self, receiver: Receiver, job: Job) -> None:
        """Queue `job`. If one of this scheduler's threads is waiting for it, that may run it."""
        blocked = blocked_on(get_env(receiver))
        ticket = Ticket(job, lambda reason: deliver(receiver, failure(reason)), blocked)
        self._post(ticket)
        if blocked is not None:
            blocked.offer(ticket, self)

    def schedule(self) -> AnySender:
        """Return a sender that completes on this scheduler, with no values."""
        return _Turn(self)


class _Turn(Sender):
    def __init__(self, scheduler: QueueScheduler) -> None:
        self._scheduler = scheduler

    def connect(self, receiver: Receiver) -> OperationState:
        env, receiver = get_env(receiver), guarded(receiver)

        def take_turn() -> None:
            channel = STOPPED if get_stop_token(env).stop_requested() else VALUE
            deliver(receiver, Completion(channel, (), self._scheduler))

        return Startable(lambda: self._scheduler._post_for(receiver, take_turn), receiver)

    def completion_signatures(self, env: Env) -> CompletionSignatures:
        return SCHEDULE_SIGNATURES

    def completion_scheduler(self, env: Env) -> Scheduler:
        return self._scheduler

    def __repr__(self) -> str:
        return f"schedule({self._scheduler!r})"
