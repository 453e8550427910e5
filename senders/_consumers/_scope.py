"""`Scope`: work that is started now, and joined later."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Self, TypeVarTuple

from .._adaptors import Shared, deliver_at
from .._core import (
    ERROR,
    VALUE,
    AnySender,
    Audience,
    Blocked,
    Completion,
    CompletionSignatures,
    Env,
    OperationState,
    Receiver,
    Scheduler,
    Sender,
    Startable,
    StopSource,
    blocked_on,
    checked_steps,
    failure,
    first_of,
    get_env,
    get_scheduler,
    get_stop_token,
    guarded,
    report_undeliverable,
    require_sender,
    run_blocking,
)
from ._sync_wait import sync_wait

Ts = TypeVarTuple("Ts")


class Scope:
    """Starts work in the background, and waits for all of it at the end of a block.

    Use it in a `with` or `async with` statement. If some work fails, the rest goes on, and the
    error is raised at the end of the block. If the block itself raises, all the work is asked to
    stop.

    >>> from senders import just, then
    >>> with Scope() as scope:
    ...     scope.spawn(just("spawned") | then(print))
    spawned
    """

    def __init__(self) -> None:
        self._stop = StopSource()
        self._audience = Audience()
        self._lock = threading.Lock()
        self._running: set[_Spawned] = set()
        self._failed: list[_Spawned] = []
        self._joiners: list[Callable[[Completion], object]] = []
        self._closing = False

    def spawn(self, sender: AnySender) -> None:
        """Start a sender now, and drop its values.

        Args:
            sender: The work to run. Its environment has no scheduler, so its steps run on the
                calling thread until it moves to one.
        """
        require_sender(sender, "scope.spawn(sender)")
        self.spawn_future(sender)

    def spawn_future(self, sender: Sender[*Ts]) -> Sender[*Ts]:
        """Start a sender now, and return another sender that sends its result.

        If you run the returned sender, it gets any error, and the scope does not raise that error
        again.

        Args:
            sender: The work to run, as for `spawn`.
        """
        require_sender(sender, "scope.spawn_future(sender)")
        checked_steps(sender, {})
        spawned = _Spawned(sender, self)
        with self._lock:
            if self._closing and not self._running:
                raise RuntimeError(
                    "this scope's with block has ended; spawn inside `with Scope() as scope:`"
                )
            self._running.add(spawned)
        run_blocking(spawned.begin)
        return spawned

    def request_stop(self) -> None:
        """Ask all of this scope's work to stop, including work that is spawned later."""
        self._stop.request_stop()

    def join(self) -> Sender[*tuple[()]]:
        """Return a sender that completes once none of this scope's work is running.

        It sends no values, or the first error if any work failed. Asking it to stop asks all the
        work to stop.
        """
        return _Join(self)

    def _when_idle(self, joiner: Callable[[Completion], object], blocked: Blocked | None) -> None:
        with self._lock:
            self._joiners.append(joiner)
            self._audience.admit(blocked)
        self._retire(None)

    def _retire(self, spawned: _Spawned | None) -> None:
        with self._lock:
            if spawned is not None:
                self._running.remove(spawned)
                if spawned.unseen_error() is not None:
                    self._failed.append(spawned)
            if self._running or not self._joiners:
                return
            joiners, self._joiners = self._joiners, []
            self._audience.dismiss()
            errors = self._take_errors()
        result = Completion(VALUE, ())
        if errors:
            result = failure(first_of(errors, "other work of the scope"))
        for joiner in joiners:
            joiner(result)

    def _take_errors(self) -> list[BaseException]:
        failed, self._failed = self._failed, []
        return [error for it in failed if (error := it.unseen_error()) is not None]

    def _close(self, error: BaseException | None) -> AnySender:
        self._closing = True
        if error is not None:
            self.request_stop()
        return self.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            sync_wait(self._close(error))
        except Exception as later:
            if error is None:
                raise
            first_of([error, later], "work of the scope")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            await self._close(error)
        except Exception as later:
            if error is None:
                raise
            first_of([error, later], "work of the scope")

    def __del__(self) -> None:
        for error in self._take_errors():
            report_undeliverable(error, "the work of a scope that was never joined")


class _Spawned(Shared):
    def __init__(self, sender: AnySender, scope: Scope) -> None:
        super().__init__(sender)
        self._scope = [scope]  # emptied on completion, to release the scope
        self._has_consumer = False

    def begin(self) -> None:
        (scope,) = self._scope
        self._unlink = scope._stop.get_token().on_stop(self._stop.request_stop)
        self._audience.admit(scope._audience)
        self._begin({})

    def _subscribe(self, receiver: Receiver) -> None:
        self._has_consumer = True
        super()._subscribe(receiver)

    def complete(self, completion: Completion) -> None:
        self._unlink()
        super().complete(completion)
        self._scope.pop()._retire(self)

    def unseen_error(self) -> BaseException | None:
        if self._has_consumer or self._completion is None or self._completion.channel is not ERROR:
            return None
        error: BaseException = self._completion.values[0]
        return error

    def __repr__(self) -> str:
        return f"spawn_future({self._sender!r})"


class _Join(Sender):
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def connect(self, receiver: Receiver) -> OperationState:
        env, receiver = get_env(receiver), guarded(receiver)

        def begin() -> None:
            unlink = get_stop_token(env).on_stop(self._scope.request_stop)

            def finish(result: Completion) -> None:
                unlink()
                deliver_at(get_scheduler(env), receiver, result)

            self._scope._when_idle(finish, blocked_on(env))

        return Startable(begin, receiver)

    def completion_signatures(self, env: Env) -> CompletionSignatures:
        return CompletionSignatures(values=[()], errors=[Exception])

    def completion_scheduler(self, env: Env) -> Scheduler | None:
        return get_scheduler(env)

    def __repr__(self) -> str:
        return "scope.join()"
