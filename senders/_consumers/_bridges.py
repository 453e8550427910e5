"""`from_future` and `from_async`: futures and coroutines as senders."""

from __future__ import annotations

import concurrent.futures
import contextlib
import contextvars
import inspect
import sys
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from .._adaptors import ContinuesOn
from .._core import (
    STOPPED,
    VALUE,
    Completion,
    Detour,
    Env,
    Foreign,
    Inferred,
    OperationState,
    Outcome,
    Pipeline,
    Receiver,
    Sender,
    Startable,
    Step,
    StopToken,
    Ticket,
    TypeChecker,
    anything,
    blame,
    blocked_on,
    deliver,
    failure,
    frozen_step,
    get_audience,
    get_env,
    get_event_loop,
    get_stop_token,
    get_waiter,
    name_of,
    require_callable,
    spell,
    values_of,
)
from ._asyncio import AsyncioScheduler
from ._future import SenderFuture

if TYPE_CHECKING:
    import asyncio

    from .._core import AnySender

# An event loop holds its tasks only weakly.
_tasks: set[asyncio.Task[Completion]] = set()


class _Begun(Sender):
    """A sender whose start is `begin(receiver)`."""

    def __init__(self, begin: Callable[[Receiver], None]) -> None:
        self._begin = begin

    def connect(self, receiver: Receiver) -> OperationState:
        return Startable(lambda: self._begin(receiver), receiver)


class _Bridge(Step):
    """Waits for a future or a task, then returns to the scheduler on which it started."""

    def begin(self, receiver: Receiver, place: object) -> None:
        raise NotImplementedError

    def receive(self, completion: Completion, env: Env) -> Outcome:
        outside = _Begun(lambda receiver: self.begin(receiver, completion.place))
        return Detour(completion.at(None), (Foreign(outside), ContinuesOn(completion.place)), env)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return anything(before.place)


def _completion_of(future: Any) -> Completion:
    if future.cancelled():
        return Completion(STOPPED, ())
    if (error := future.exception()) is not None:
        return failure(error)
    return Completion(VALUE, values_of(future.result()))


def _soon(loop: asyncio.AbstractEventLoop, job: Callable[[], object]) -> None:
    with contextlib.suppress(RuntimeError):  # The loop has closed, so its work is gone too.
        loop.call_soon_threadsafe(job)


class _WaitOnLoop:
    """A wait for something on an event loop. It ends early if that loop is halted or blocked."""

    def __init__(self, loop: asyncio.AbstractEventLoop, receiver: Receiver, name: str) -> None:
        env = get_env(receiver)
        blocking = RuntimeError(
            f"{name} needs the event loop that sync_wait is blocking; write `await sender`"
        )
        if (waiter := get_waiter(env)) and waiter.event_loop is loop and not waiter.has_left:
            raise blocking
        if not loop.is_running():
            raise RuntimeError(
                f"{name} needs an event loop that is not running, and would never end"
            )
        self._unfinished = [receiver]
        self._unlink: Callable[[], object] = lambda: None
        self._unlink = get_stop_token(env).on_stop(partial(self._stop_if_halted, loop))
        # This job fails the wait. Only a thread that blocks the loop, now or later, will run it.
        self._refusal = Ticket(lambda: self.finish(failure(blocking)), lambda reason: None, None)
        if audience := get_audience(env):
            audience.offer(self._refusal, AsyncioScheduler(loop))

    def _stop_if_halted(self, loop: asyncio.AbstractEventLoop) -> None:
        if not loop.is_running():
            self.finish(Completion(STOPPED, ()))

    def finish(self, completion: Completion) -> None:
        try:
            receiver = self._unfinished.pop()
        except IndexError:
            return
        self._unlink()
        deliver(receiver, completion)

    @property
    def is_over(self) -> bool:
        return not self._unfinished


@frozen_step
class FromFuture(_Bridge):
    name = "from_future"
    future: Any

    def begin(self, receiver: Receiver, place: object) -> None:
        future, env = self.future, get_env(receiver)

        def watch(cancel: Callable[[], object], finish: Callable[[Completion], None]) -> None:
            def on_done(_: object) -> None:
                unlink()
                finish(_completion_of(future))

            unlink = get_stop_token(env).on_stop(cancel)
            future.add_done_callback(on_done)

        if future.done():
            deliver(receiver, _completion_of(future))
        elif isinstance(future, concurrent.futures.Future):
            if isinstance(future, SenderFuture):
                future.audience.admit(blocked_on(env))
            watch(future.cancel, partial(deliver, receiver))
        else:  # An asyncio future may be touched only on its loop's thread.
            loop = future.get_loop()
            wait = _WaitOnLoop(loop, receiver, self.name)
            cancel = partial(_soon, loop, future.cancel)
            loop.call_soon_threadsafe(lambda: None if wait.is_over else watch(cancel, wait.finish))


@frozen_step
class FromAsync(_Bridge):
    name = "from_async"
    fn: Callable[..., Awaitable[Any]]
    args: tuple[Any, ...]

    def begin(self, receiver: Receiver, place: object) -> None:
        import asyncio  # Slow to import, and most programs never need it.

        env = get_env(receiver)
        token = get_stop_token(env)
        loop = place._loop if isinstance(place, AsyncioScheduler) else get_event_loop(env)

        def on_its_own_loop() -> None:
            try:
                completion = asyncio.run(self._call(token))
            except BaseException as error:
                completion = failure(error)
            deliver(receiver, completion)

        def on_that_loop() -> None:
            if not wait.is_over:
                _tasks.add(task := asyncio.create_task(self._call(token)))
                task.add_done_callback(finish)

        def finish(task: asyncio.Task[Completion]) -> None:
            _tasks.discard(task)
            wait.finish(Completion(STOPPED, ()) if task.cancelled() else task.result())

        if loop is None:
            run = contextvars.copy_context().run
            threading.Thread(
                target=run, args=(on_its_own_loop,), name="senders-async", daemon=True
            ).start()
        else:
            wait = _WaitOnLoop(loop, receiver, self.name)
            loop.call_soon_threadsafe(on_that_loop)

    async def _call(self, token: StopToken) -> Completion:
        import asyncio

        task = asyncio.current_task()
        assert task is not None
        if token.stop_requested():
            return Completion(STOPPED, ())
        unlink = token.on_stop(lambda: _soon(task.get_loop(), task.cancel))
        try:
            if not inspect.isawaitable(awaitable := self.fn(*self.args)):
                raise TypeError(
                    f"from_async: {name_of(self.fn)} must be an async function, but returned "
                    f"{spell(awaitable)}; for a plain one, write just(...) | then(fn)"
                )
            return Completion(VALUE, values_of(await awaitable))
        except asyncio.CancelledError:
            return Completion(STOPPED, ())
        except BaseException as error:
            return failure(blame(error, self._built_at))
        finally:
            unlink()

    def __repr__(self) -> str:
        return f"from_async({', '.join(map(spell, (self.fn, *self.args)))})"


def from_future(future: concurrent.futures.Future[Any] | asyncio.Future[Any]) -> AnySender:
    """Make a sender that waits for a future, and sends its result or its exception.

    A result of `None` sends no value, as in `then`. If the future is cancelled, the sender
    completes as stopped. A stop request cancels the future, or waits for it if it is too late to
    cancel.

    Args:
        future: A `concurrent.futures` future, or an asyncio future or task.

    >>> from concurrent.futures import ThreadPoolExecutor
    >>> from senders import sync_wait
    >>> with ThreadPoolExecutor() as executor:
    ...     sync_wait(from_future(executor.submit(pow, 2, 5)))
    (32,)
    """
    import asyncio

    if not (isinstance(future, concurrent.futures.Future) or asyncio.isfuture(future)):
        raise TypeError(
            f"from_future needs a concurrent.futures or asyncio future, not {spell(future)}; "
            "for an async function, write from_async(fn, *args)"
        )
    return Pipeline(FromFuture(future))


def from_async(fn: Callable[..., Awaitable[Any]], *args: Any) -> AnySender:
    """Make a sender that runs an async function, and sends its result or its exception.

    Each run creates a new asyncio task, which a stop request cancels. A result of `None` sends no
    value, as in `then`.

    If the sender starts on an `AsyncioScheduler`, the task runs on that scheduler's event loop.
    Otherwise it runs on the loop that awaits the sender. If there is no such loop, as under
    `sync_wait`, it gets a loop and a thread of its own.

    Args:
        fn: The async function itself, not a coroutine that it returned.
        *args: The arguments to call it with.

    >>> import asyncio
    >>> from senders import just, sync_wait, when_all
    >>> sync_wait(when_all(from_async(asyncio.sleep, 0.01, "slept"), just(1)))
    ('slept', 1)
    """
    if inspect.iscoroutine(fn):
        raise TypeError(
            "from_async needs the function, since a coroutine runs only once: "
            f"write from_async({fn.__name__}, *args), not from_async({fn.__name__}(*args))"
        )
    require_callable(fn, "from_async(fn, *args)")
    step, caller = FromAsync(fn, args), sys._getframe(1)
    step._built_at = caller.f_code.co_filename, caller.f_lineno, caller.f_code.co_name
    return Pipeline(step)
