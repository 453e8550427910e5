"""`split`: run a sender once, for any number of consumers."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from .._core import (
    STOPPED,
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
    as_pipeline,
    blocked_on,
    bounce,
    deliver,
    failure,
    get_audience,
    get_env,
    get_event_loop,
    get_scheduler,
    get_starting_joins,
    get_stop_token,
    get_waiter,
    guarded,
    pipeable,
    require_sender,
)
from ._place import deliver_at


class _Consumer:
    """One operation that waits for a `split`."""

    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.env = get_env(receiver)
        self.unlink: Callable[[], object] = lambda: None  # removes its stop callback


class Shared(Sender, CompletionReceiver):
    """The sender that `split` makes. Its work belongs to no one consumer, so has no scheduler."""

    def __init__(self, sender: AnySender) -> None:
        self._sender = sender
        self._stop = StopSource()
        self._audience = Audience()
        self._lock = threading.Lock()
        self._env: Env | None = None  # set when it begins
        self._completion: Completion | None = None
        self._waiting: dict[_Consumer, None] = {}  # in order of arrival

    def connect(self, receiver: Receiver) -> OperationState:
        receiver = guarded(receiver)
        return Startable(lambda: self._subscribe(receiver), receiver)

    def _subscribe(self, receiver: Receiver) -> None:
        consumer = _Consumer(receiver)
        with self._lock:
            if (completion := self._completion) is None:
                self._waiting[consumer] = None
                self._audience.admit(blocked_on(consumer.env))
        if completion is not None:
            deliver_at(completion.place, receiver, completion)
            return
        token = get_stop_token(consumer.env)
        consumer.unlink = token.on_stop(lambda: self._leave(consumer))
        if self._completion is not None:  # The work ended before `unlink` was set, so call it now.
            consumer.unlink()
        elif not token.stop_requested():
            self._begin_for(consumer)

    def _leave(self, consumer: _Consumer) -> None:
        """Handle a consumer's stop request.

        The last consumer stops the work and waits for it, so that no work is left running without
        an owner.
        """
        starting = [it for it in get_starting_joins(consumer.env) if not it.stop_requested()]
        with self._lock:
            if consumer not in self._waiting:
                return
            if others := len(self._waiting) - 1:
                del self._waiting[consumer]
                self._audience.release(blocked_on(consumer.env))
        if others:  # Avoid the work's own scheduler, which the work may be keeping busy.
            deliver_at(get_scheduler(consumer.env), consumer.receiver, Completion(STOPPED, ()))
        elif starting:  # A sibling that is yet to start may want the result.
            starting[0].on_stop(lambda: self._leave(consumer))
        else:
            self._stop.request_stop()
            self._begin_for(consumer)

    def _begin_for(self, consumer: _Consumer) -> None:
        self._begin({query: query(consumer.env) for query in (get_waiter, get_event_loop)})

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
            self._operation = as_pipeline(self._sender).connect(self)
            bounce(self._operation.start)
        except Exception as error:
            self.complete(failure(error))

    def get_env(self) -> Env:
        return self._env or {}

    def complete(self, completion: Completion) -> None:
        with self._lock:
            self._completion, self._env = completion, {}
            waiting, self._waiting = self._waiting, {}
            self._audience.dismiss()
        for consumer in waiting:
            consumer.unlink()
            bounce(partial(deliver, consumer.receiver, completion))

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
    """Run the earlier steps only once, and share their result among all who use this sender.

    The steps run when the sender is first started, in an environment that has no scheduler. Every
    consumer gets the same values, error or stop.

    A consumer that is asked to stop leaves at once, and the work goes on for the others. If it is
    the last one waiting, it stops the work and waits for that to end.

    >>> from senders import just, sync_wait, then
    >>> once = just() | then(lambda: print("running")) | split()
    >>> sync_wait(once), sync_wait(once)
    running
    ((), ())
    """
    return Split()
