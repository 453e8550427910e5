"""`to_future`: start a sender now, and collect its result later."""

from concurrent.futures import Future
from typing import Any, TypeVarTuple

from .._core import (
    ERROR,
    VALUE,
    Completion,
    CompletionReceiver,
    Env,
    Sender,
    Stopped,
    StopSource,
    get_stop_token,
    report_undeliverable,
    require_sender,
    run_blocking,
)

Ts = TypeVarTuple("Ts")


class _Future(Future[Any]):
    def result(self, timeout: float | None = None) -> Any:
        # In older Pythons, a plain future overlooks an exception whose truth value is false.
        if (error := self.exception(timeout)) is None:
            return super().result()
        try:
            raise error
        finally:
            del self, error  # Its traceback holds this frame, and a cycle would keep the arrays.


class _Promise(CompletionReceiver):
    def __init__(self) -> None:
        self._source = source = StopSource()
        self.future = _Future()
        self.future.add_done_callback(
            lambda future: source.request_stop() if future.cancelled() else None
        )

    def get_env(self) -> Env:
        return {get_stop_token: self._source.get_token()}

    def complete(self, completion: Completion) -> None:
        if not self.future.set_running_or_notify_cancel():
            if completion.channel is ERROR:
                report_undeliverable(completion.values[0], "the work of a cancelled future")
        elif completion.channel is VALUE:
            self.future.set_result(completion.values)
        elif completion.channel is ERROR:
            self.future.set_exception(completion.values[0])
        else:
            self.future.set_exception(Stopped("the work was stopped"))


def to_future(sender: Sender[*Ts]) -> Future[tuple[*Ts]]:
    """Start `sender`, and return a `concurrent.futures.Future` of what `sync_wait` would give.

    Cancelling the future requests a stop. The environment has no scheduler.

    >>> from senders import just
    >>> to_future(just(1)).result()
    (1,)
    """
    require_sender(sender, "to_future(sender)")
    promise = _Promise()
    run_blocking(lambda: sender.connect(promise).start())
    return promise.future
