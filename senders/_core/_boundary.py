"""Protects a pipeline from exceptions in a user's own senders and receivers.

A user's adaptor puts its own receiver between the previous sender and our receiver. If it raises
before it forwards the completion, our receiver would wait for ever. So while a user's sender
connects or starts, a thread-local records which of our receivers is waiting for it, and the
exception is sent there.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from ._completion import Completion, CompletionReceiver, deliver, failure, send
from ._env import Env, get_env
from ._errors import report_undeliverable
from ._protocol import OperationState, Receiver, Scheduler
from ._tracebacks import blame

T = TypeVar("T")


class _State(threading.local):
    downstream: _Downstream | None = None
    upstream_place: Scheduler | None = None


_state = _State()


def _within(downstream: _Downstream | None, place: Any, job: Callable[..., T], *args: Any) -> T:
    outer = _state.downstream, _state.upstream_place
    _state.downstream, _state.upstream_place = downstream, place
    try:
        return job(*args)
    finally:
        _state.downstream, _state.upstream_place = outer


class _Downstream(CompletionReceiver):
    """Wraps our receiver for a user's sender. It also wraps that sender's operation state."""

    def __init__(self, sender: Any, receiver: CompletionReceiver) -> None:
        self._receiver = receiver
        self.lowered_by = receiver.lowered_by
        self._lock = threading.Lock()
        self._is_complete = self._has_failed = False
        self._unstarted = [_within(self, None, sender.connect, self)]

    def get_env(self) -> Env:
        return get_env(self._receiver)

    def start(self) -> None:
        self._operation: OperationState | None = self._unstarted.pop()
        _within(self, None, self._operation.start)

    def complete(self, completion: Completion) -> None:
        with self._lock:
            self._is_complete, self._operation = True, None
        if not self._has_failed:  # Otherwise the sender has completed after all, but too late.
            self._receiver.complete(completion)

    def fail(self, error: BaseException) -> bool:
        """Send `error` to our receiver. Returns False if it has already been completed."""
        with self._lock:
            if self._is_complete:
                return False
            self._is_complete = self._has_failed = True
        deliver(self._receiver, failure(blame(error, None)))
        return True


class _Upstream(CompletionReceiver):
    """Wraps a user's receiver for our senders, to catch what it raises."""

    def __init__(self, receiver: Receiver, downstream: _Downstream) -> None:
        self._receiver = receiver
        self._downstream = downstream

    def get_env(self) -> Env:
        return get_env(self._receiver)

    def complete(self, completion: Completion) -> None:
        try:
            _within(self._downstream, completion.place, send, self._receiver, completion)
        except Exception as error:
            if not self._downstream.fail(error):
                method = f"{type(self._receiver).__name__}.set_{completion.channel.value}"
                report_undeliverable(error, method)


def connect_ours(sender: Any, receiver: CompletionReceiver) -> OperationState:
    """Connect one of our receivers to a sender that may be a user's."""
    if type(sender).__module__.startswith("senders."):
        return sender.connect(receiver)  # type: ignore[no-any-return]
    return _Downstream(sender, receiver)


def guarded(receiver: Receiver) -> Receiver:
    """Wrap `receiver` if it belongs to a user's adaptor, so that its exceptions are sent on."""
    if isinstance(receiver, CompletionReceiver) or _state.downstream is None:
        return receiver
    return _Upstream(receiver, _state.downstream)


def place_before_users_adaptor() -> Scheduler | None:
    """The scheduler that the values came from, if a user's receiver is now forwarding them."""
    return _state.upstream_place
