"""`to_future`: start a sender now, and collect its result later."""

from concurrent.futures import Future
from typing import Any, TypeVarTuple

from .._core import (
    ERROR,
    VALUE,
    Audience,
    Completion,
    CompletionReceiver,
    Env,
    OperationState,
    Receiver,
    Sender,
    Startable,
    Stopped,
    StopSource,
    blocked_on,
    connect_ours,
    deliver,
    get_audience,
    get_env,
    get_stop_token,
    report_undeliverable,
    require_sender,
    run_blocking,
)
from ._sync_wait import sync_wait

Ts = TypeVarTuple("Ts")


class SenderFuture(Future[Any]):
    """The future of `to_future`. A thread that waits for it also runs work queued for itself."""

    def __init__(self) -> None:
        super().__init__()
        self.audience = Audience()
        # A stop source signals the end because, unlike a future, it lets callbacks be removed.
        self._ended = ended = StopSource()
        self.add_done_callback(lambda _: ended.request_stop())

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if not self.done():
            sync_wait(_Ended(self), timeout=None if timeout is None else max(timeout, 0))
        return super().exception(0)

    def result(self, timeout: float | None = None) -> Any:
        # In older Pythons, a plain future overlooks an exception whose truth value is false.
        if (error := self.exception(timeout)) is None:
            return super().result()
        try:
            raise error
        finally:
            del self, error  # The traceback holds this frame; a cycle would keep arrays alive.


class _Ended(Sender):
    """Completes when the future is done, or when asked to stop. It never cancels the future."""

    def __init__(self, future: SenderFuture) -> None:
        self._future = future

    def connect(self, receiver: Receiver) -> OperationState:
        env, audience = get_env(receiver), self._future.audience
        woken = StopSource()

        def begin() -> None:
            def finish() -> None:
                audience.release(blocked_on(env))
                unlink()
                deliver(receiver, Completion(VALUE, ()))

            audience.admit(blocked_on(env))
            get_stop_token(env).on_stop(woken.request_stop)
            unlink = self._future._ended.get_token().on_stop(woken.request_stop)
            woken.get_token().on_stop(finish)

        return Startable(begin, receiver)


class _Promise(CompletionReceiver):
    def __init__(self) -> None:
        self._source = source = StopSource()
        self.future = SenderFuture()
        self.future.add_done_callback(
            lambda future: source.request_stop() if future.cancelled() else None
        )

    def get_env(self) -> Env:
        return {get_stop_token: self._source.get_token(), get_audience: self.future.audience}

    def complete(self, completion: Completion) -> None:
        self.future.audience.dismiss()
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
    """Start a sender now, and return a `concurrent.futures.Future` for its result.

    The future's `result()` returns or raises what `sync_wait` would. Cancelling the future asks the
    work to stop.

    Args:
        sender: The work to run. Its environment has no scheduler, so its steps run on the calling
            thread until it moves to one.

    >>> from senders import just
    >>> to_future(just(1)).result()
    (1,)
    """
    require_sender(sender, "to_future(sender)")
    promise = _Promise()
    run_blocking(lambda: connect_ours(sender, promise).start())
    return promise.future
