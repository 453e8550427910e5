"""`await sender`, and the event loop as a scheduler."""

from __future__ import annotations

import contextlib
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
    def __init__(self, env: Env, done: asyncio.Future[Completion]) -> None:
        self._env = env
        self._done = done

    def get_env(self) -> Env:
        return self._env

    def complete(self, completion: Completion) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            self._done.get_loop().call_soon_threadsafe(self._done.set_result, completion)


async def awaited(sender: AnySender) -> tuple[Any, ...]:
    import asyncio

    source, done = StopSource(), asyncio.get_running_loop().create_future()
    env = {get_scheduler: AsyncioScheduler(), get_stop_token: source.get_token()}
    operation = sender.connect(_Awaiter(env, done))
    operation.start()
    cancelled = None
    try:
        while not done.done():
            try:
                await asyncio.shield(done)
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
