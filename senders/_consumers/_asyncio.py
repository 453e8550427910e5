"""`await sender`, and the event loop as a scheduler."""

from __future__ import annotations

import contextlib
import threading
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
    get_scheduler,
    get_stop_token,
)

if TYPE_CHECKING:
    import asyncio

    from .._core import AnySender


class AsyncioScheduler(QueueScheduler):
    """Runs plain Python on an asyncio event loop, by default the one that is running."""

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

    def _owns(self, thread: int) -> bool:
        return thread == getattr(self._loop, "_thread_id", None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AsyncioScheduler) and other._loop is self._loop

    def __hash__(self) -> int:
        return hash(self._loop)

    def __repr__(self) -> str:
        return "AsyncioScheduler()"


class _Awaiter(CompletionReceiver):
    _patience = 100e-6  # The loop stands still meanwhile, as it does during a few launches.

    def __init__(self, env: Env, done: asyncio.Future[Completion]) -> None:
        self._env = env
        self._done = done
        self.starting_thread: int | None = threading.get_ident()  # until `start` returns

    def get_env(self) -> Env:
        return self._env

    def complete(self, completion: Completion) -> None:
        if threading.get_ident() == self.starting_thread:
            self._done.set_result(completion)
            return
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            self._done.get_loop().call_soon_threadsafe(self._done.set_result, completion)


async def awaited(sender: AnySender) -> tuple[Any, ...]:
    import asyncio

    loop = asyncio.get_running_loop()
    source, done = StopSource(), loop.create_future()
    env = {get_scheduler: AsyncioScheduler(loop), get_stop_token: source.get_token()}
    operation = sender.connect(awaiter := _Awaiter(env, done))
    operation.start()
    awaiter.starting_thread = None
    cancelled, has_yielded = None, False
    try:
        while not (has_yielded and done.done()):
            has_yielded = True  # Even work that is done at once gives other tasks a turn.
            try:
                await (asyncio.sleep(0) if done.done() else asyncio.shield(done))
            except asyncio.CancelledError as error:
                cancelled = error
                source.request_stop()
    finally:
        if not done.done():  # The coroutine is being discarded.
            source.request_stop()
    completion: Completion = done.result()
    if cancelled is not None:
        raise cancelled from (completion.values[0] if completion.channel is ERROR else None)
    return completion.unwrap()


Sender._awaited = awaited
