"""`await sender`, and the event loop as a scheduler."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from .._core import (
    ERROR,
    Completion,
    CompletionReceiver,
    Env,
    Job,
    QueueScheduler,
    Sender,
    StopSource,
    Waiter,
    connect_ours,
    get_event_loop,
    get_scheduler,
    get_stop_token,
)
from ._run_loop import SPIN_SECONDS
from ._whole import as_one_run

if TYPE_CHECKING:
    import asyncio

    from .._core import AnySender


class AsyncioScheduler(QueueScheduler):
    """A scheduler that runs plain Python on an asyncio event loop.

    Args:
        loop: The event loop. By default it is the one that is running.

    Raises:
        RuntimeError: If no loop is given and none is running.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        import asyncio  # Slow to import, and most programs never need it.

        try:
            self._loop = loop or asyncio.get_running_loop()
        except RuntimeError:
            raise RuntimeError(
                "no event loop is running; make AsyncioScheduler() inside a coroutine, "
                "or write AsyncioScheduler(loop)"
            ) from None

    def _post(self, job: Job) -> None:
        self._loop.call_soon_threadsafe(job)

    def _owns(self, waiter: Waiter) -> bool:
        return waiter.event_loop is self._loop

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AsyncioScheduler) and other._loop is self._loop

    def __hash__(self) -> int:
        return hash(self._loop)

    def __repr__(self) -> str:
        return "AsyncioScheduler()"


class _Awaiter(CompletionReceiver):
    def __init__(self, env: Env, done: asyncio.Future[Completion]) -> None:
        self._env = env
        self._done = done

    def get_env(self) -> Env:
        return self._env

    def complete(self, completion: Completion) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            self._done.get_loop().call_soon_threadsafe(self._done.set_result, completion)


class _Awaiting:
    """One `await`. A cancellation requests a stop, and is raised once the work has ended."""

    def __init__(self) -> None:
        self.source = StopSource()
        self.cancelled: BaseException | None = None

    async def pause(self, until: Awaitable[Any]) -> None:
        import asyncio

        # anyio repeats a cancellation on every turn of the loop, which would spin a core.
        anyio = sys.modules.get("anyio") if self.cancelled is not None else None
        try:
            with anyio.CancelScope(shield=True) if anyio else contextlib.nullcontext():
                await until
        except asyncio.CancelledError as error:
            self.cancelled = error
            self.source.request_stop()

    async def polled(self, run: Any) -> Completion | None:
        """Poll short work from the event loop, since a wake-up from a thread would come late."""
        import asyncio

        try:
            run.begin()
            deadline = time.perf_counter() + SPIN_SECONDS
            while not run.copies_much and time.perf_counter() < deadline:
                await self.pause(asyncio.sleep(0))
                if run.is_ready_beside_captures():
                    return run.finish()  # type: ignore[no-any-return]
        except BaseException:  # The coroutine is being discarded, or is interrupted.
            self.source.request_stop()
            run.leave()
            raise
        return None

    async def delivered(self, sender: AnySender) -> Completion:
        import asyncio

        done = asyncio.get_running_loop().create_future()
        scheduler = AsyncioScheduler()
        scheduler._is_implicit = True
        env = {
            get_scheduler: scheduler,
            get_stop_token: self.source.get_token(),
            get_event_loop: done.get_loop(),
        }
        operation = connect_ours(sender, _Awaiter(env, done))
        operation.start()
        try:
            while not done.done():
                await self.pause(asyncio.shield(done))
        finally:
            if not done.done():  # The coroutine is being discarded.
                self.source.request_stop()
        return done.result()  # type: ignore[no-any-return]


async def awaited(sender: AnySender) -> tuple[Any, ...]:
    waiting = _Awaiting()
    run = as_one_run(sender, waiting.source.get_token())
    completion = None if run is None else await waiting.polled(run)
    completion = completion or await waiting.delivered(run or sender)
    if waiting.cancelled is not None:
        raise waiting.cancelled from (completion.values[0] if completion.channel is ERROR else None)
    return completion.unwrap()


Sender._awaited = awaited
