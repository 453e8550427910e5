"""Tracks which threads are blocked waiting for a piece of work.

A thread that waits for work on its own scheduler may be the only one that could run it. So each job
that is queued is also offered to the threads that wait for it.
"""

from __future__ import annotations

import sys
import threading
import weakref
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeAlias

from ._env import Env, Query

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from .._consumers import RunLoop
    from ._queued import QueueScheduler, Ticket


class Waiter:
    """A thread that is blocked in `sync_wait`."""

    __slots__ = ("event_loop", "loop", "outer", "thread")

    def __init__(self, loop: RunLoop, thread: int, outer: Blocked | None) -> None:
        self.loop = loop
        self.thread = thread
        self.outer = outer  # who waits, in turn, for the work that called sync_wait
        asyncio = sys.modules.get("asyncio.events")  # No loop runs unless it has been imported.
        running = getattr(asyncio, "_get_running_loop", None)
        # The event loop that cannot run while this thread is blocked.
        self.event_loop: AbstractEventLoop | None = running and running()

    @property
    def has_left(self) -> bool:
        """Whether the wait has its result, so the thread must not be given long work."""
        return self.loop._finishing

    def offer(self, ticket: Ticket, scheduler: QueueScheduler) -> None:
        if scheduler._owns(self):
            self.loop._offer(ticket)
        elif self.outer is not None:
            self.outer.offer(ticket, scheduler)


class Audience:
    """The waiters for shared or spawned work, which may have begun before they arrived."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._members: list[Blocked] = []
        self._queued = weakref.WeakKeyDictionary["Ticket", "QueueScheduler"]()

    def offer(self, ticket: Ticket, scheduler: QueueScheduler) -> None:
        with self._lock:
            members = [] if ticket in self._queued else list(self._members)
            self._queued[ticket] = scheduler
        for member in members:
            member.offer(ticket, scheduler)

    def admit(self, member: Blocked | None) -> None:
        if member is None:
            return
        with self._lock:
            self._members.append(member)
            queued = list(self._queued.items())
        for ticket, scheduler in queued:
            member.offer(ticket, scheduler)

    def release(self, member: Blocked | None) -> None:
        """Remove a member that has stopped waiting."""
        with self._lock:
            if member in self._members:
                self._members.remove(member)

    def dismiss(self) -> None:
        with self._lock:
            self._members.clear()


Blocked: TypeAlias = Waiter | Audience

get_waiter: Query[Waiter | None] = Query("get_waiter", None)
get_audience: Query[Audience | None] = Query("get_audience", None)
# Who waits for the work that this thread is running. A nested sync_wait offers jobs to them too.
serving: ContextVar[Blocked | None] = ContextVar("serving", default=None)


def blocked_on(env: Env) -> Blocked | None:
    return get_audience(env) or get_waiter(env)
