"""`split`: run a sender once, for any number of consumers."""

import threading
from functools import partial
from typing import Any

from .._core import (
    Adaptor,
    AnySender,
    Audience,
    Completion,
    CompletionReceiver,
    CompletionSignatures,
    Env,
    OperationState,
    Receiver,
    Scheduler,
    Sender,
    Startable,
    StopSource,
    blocked_on,
    bounce,
    deliver,
    failure,
    get_audience,
    get_env,
    get_event_loop,
    get_stop_token,
    get_waiter,
    pipeable,
    require_sender,
)
from ._place import deliver_at


class Shared(Sender, CompletionReceiver):
    """Keeps its predecessor's completion. It belongs to no consumer, so it has no scheduler."""

    def __init__(self, sender: AnySender) -> None:
        self._sender = sender
        self._stop = StopSource()
        self._audience = Audience()
        self._lock = threading.Lock()
        self._env: Env | None = None  # set when it begins
        self._completion: Completion | None = None
        self._waiting: list[tuple[Receiver, Any]] = []  # each with what withdraws its stop callback

    def connect(self, receiver: Receiver) -> OperationState:
        return Startable(lambda: self._subscribe(receiver), receiver)

    def _subscribe(self, receiver: Receiver) -> None:
        env = get_env(receiver)
        unlink = get_stop_token(env).on_stop(self._stop.request_stop)
        with self._lock:
            if (completion := self._completion) is None:
                self._waiting.append((receiver, unlink))
                self._audience.admit(blocked_on(env))
        if completion is None:
            self._begin({get_waiter: get_waiter(env), get_event_loop: get_event_loop(env)})
        else:
            unlink()
            deliver_at(completion.place, receiver, completion)

    def _begin(self, env: Env) -> None:
        with self._lock:
            if self._env is not None:
                return
            self._env = {
                **env,
                get_stop_token: self._stop.get_token(),
                get_audience: self._audience,
            }
        try:
            self._operation = self._sender.connect(self)
            bounce(self._operation.start)
        except Exception as error:
            self.complete(failure(error))

    def get_env(self) -> Env:
        return self._env or {}

    def complete(self, completion: Completion) -> None:
        with self._lock:
            self._completion, self._env = completion, {}
            waiting, self._waiting = self._waiting, []
            self._audience.dismiss()
        for receiver, unlink in waiting:
            unlink()
            bounce(partial(deliver, receiver, completion))

    def completion_signatures(self, env: Env) -> CompletionSignatures:
        return self._sender.completion_signatures({})

    def completion_scheduler(self, env: Env) -> Scheduler | None:
        return self._sender.completion_scheduler({})

    def __repr__(self) -> str:
        return f"{self._sender!r} | split()"

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self._sender,)


class Split(Adaptor):
    def __call__(self, sender: AnySender) -> AnySender:
        require_sender(sender, "split(sender)")
        return Shared(sender)

    def __repr__(self) -> str:
        return "split()"


@pipeable
def split() -> Split:
    """Run the predecessor once, when first started, and give every consumer its completion.

    The predecessor's environment has no scheduler. A stop request from any consumer that is
    waiting goes to it.

    >>> from senders import just, sync_wait, then
    >>> once = just() | then(lambda: print("running")) | split()
    >>> sync_wait(once), sync_wait(once)
    running
    ((), ())
    """
    return Split()
