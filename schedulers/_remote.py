"""`remote`: run a sender in another process, or on another machine."""

import traceback
import uuid
from concurrent import futures

from senders import (
    CompletionSignatures,
    OperationState,
    Receiver,
    Scheduler,
    Sender,
    Stopped,
    get_env,
    get_scheduler,
    get_stop_token,
    starts_on,
    sync_wait,
)
from senders._internal import (
    STOPPED,
    VALUE,
    AnySender,
    Completion,
    Env,
    Startable,
    add_note,
    deliver_at,
    dump_with_source,
    failure,
    guarded,
    load_with_source,
    require_sender,
)

from ._defaults import default_scheduler


def _run_shipped(shipped: bytes, unique: str) -> bytes:
    """Runs on the worker. `unique` stops Dask from merging two runs that have equal arguments."""
    try:
        values = sync_wait(starts_on(default_scheduler(), load_with_source(shipped)))
        return dump_with_source(Completion(VALUE, values))
    except Stopped:
        return dump_with_source(Completion(STOPPED, ()))
    except Exception as error:
        where = "on the worker:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip()
        add_note(error, where)
        try:
            load_with_source(pickled := dump_with_source(failure(error)))
        except Exception:
            stand_in = RuntimeError(f"{type(error).__name__}, which cannot be pickled: {error}")
            stand_in.__notes__ = error.__notes__
            return dump_with_source(failure(stand_in))
        return pickled


class _Remote(Sender):
    def __init__(self, executor: futures.Executor, sender: AnySender) -> None:
        self._executor = executor
        self._sender = sender

    def connect(self, receiver: Receiver) -> OperationState:
        receiver = guarded(receiver)
        return Startable(lambda: self._begin(receiver), receiver)

    def _begin(self, receiver: Receiver) -> None:
        env = get_env(receiver)
        token = get_stop_token(env)
        future: futures.Future[bytes] = futures.Future()
        if not token.stop_requested():
            future = self._executor.submit(
                _run_shipped, dump_with_source(self._sender), uuid.uuid4().hex
            )
        unlink = token.on_stop(future.cancel)

        def finish(done: futures.Future[bytes]) -> None:
            unlink()
            try:
                completion = load_with_source(done.result())
            except futures.CancelledError:
                completion = Completion(STOPPED, ())
            except BaseException as error:  # The worker has died, or its answer cannot be read.
                completion = failure(error)
            deliver_at(get_scheduler(env), receiver, completion)

        future.add_done_callback(finish)

    def completion_signatures(self, env: Env) -> CompletionSignatures:
        return self._sender.completion_signatures({}) | CompletionSignatures(
            errors=[Exception], stopped=True
        )

    def completion_scheduler(self, env: Env) -> Scheduler | None:
        return get_scheduler(env)

    def __repr__(self) -> str:
        return f"remote({type(self._executor).__name__}, {self._sender!r})"


def remote(executor: futures.Executor, sender: AnySender) -> AnySender:
    """Make a sender that runs another sender in a different process, or on another machine.

    The work starts on the worker's `default_scheduler()`, and its result is sent here, on the
    environment's scheduler. Arrays are copied in both directions, so the worker's writes do not
    change your arrays. A stop request cancels only work that has not begun.

    Args:
        executor: A `concurrent.futures.Executor`, such as a `ProcessPoolExecutor` or Dask's
            `client.get_executor()`.
        sender: The work to run. It is pickled, so it cannot hold a scheduler that owns threads or a
            stream. Lambdas and local functions need `cloudpickle` to be installed.
    """
    if not callable(getattr(executor, "submit", None)) or hasattr(executor, "get_executor"):
        raise TypeError(
            "remote(executor, sender) needs a concurrent.futures.Executor, such as "
            f"ProcessPoolExecutor() or Dask's client.get_executor(), not {type(executor).__name__}"
        )
    require_sender(sender, "remote(executor, sender)")
    return _Remote(executor, sender)
