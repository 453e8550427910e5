"""`sync_wait`: run a sender, and block until it completes."""

import threading
import time
from typing import Any, TypeVarTuple

from .._core import (
    ERROR,
    AnySender,
    Completion,
    CompletionReceiver,
    Env,
    Interrupts,
    OperationState,
    Pipeline,
    Sender,
    StopSource,
    StopToken,
    Waiter,
    clock,
    connect_ours,
    get_scheduler,
    get_starting_streams,
    get_stop_token,
    get_waiter,
    require_sender,
    run_blocking,
    serving,
)
from ._run_loop import SPIN_SECONDS, RunLoop
from ._whole import as_one_run, start_waited

Ts = TypeVarTuple("Ts")


class _Wait(CompletionReceiver, Interrupts):
    """The receiver of a `sync_wait`, and the source of its stop requests."""

    completion: Completion | None = None
    has_timed_out = False

    def __init__(self) -> None:
        self.loop = RunLoop()
        self.loop._is_implicit = True
        self.source = StopSource()
        self.waiter = Waiter(self.loop, threading.get_ident(), serving.get())
        self.env: Env = {
            get_scheduler: self.loop,
            get_stop_token: self.source._token,
            get_waiter: self.waiter,
            get_starting_streams: {},
        }

    def get_env(self) -> Env:
        return self.env

    def complete(self, completion: Completion) -> None:
        self.completion = completion
        self.loop.finish()

    def request_stop(self) -> None:
        self.source.request_stop()

    def time_out(self) -> None:
        self.has_timed_out = True
        # Stop callbacks may run users' code, which must not hold up the clock.
        threading.Thread(target=self.request_stop, name="senders-timeout", daemon=True).start()

    def run(self, sender: AnySender, operation: OperationState) -> None:
        start_waited(sender, operation, self)
        if self.completion is None or not self.loop._close_if_idle():
            self.loop.run()


def sync_wait(
    sender: Sender[*Ts], *, stop_token: StopToken | None = None, timeout: float | None = None
) -> tuple[*Ts]:
    """Run a sender, wait until it completes, and return its values as a tuple.

    If the sender fails, its exception is raised here. Steps that have not moved to a scheduler run
    on the calling thread, as plain Python.

    A timeout or Ctrl-C asks the work to stop, waits for whatever is still running, and then raises.
    A second Ctrl-C gives up waiting.

    Args:
        sender: The work to run.
        stop_token: A token from a `StopSource`, with which another thread can ask the work to stop.
        timeout: How many seconds to allow. By default there is no limit.

    Raises:
        Stopped: If the sender completed as stopped.
        TimeoutError: If the timeout passed first, even if the work then succeeded or failed. Any
            error is its `__cause__`.

    >>> from senders import just
    >>> sync_wait(just(1, 2))
    (1, 2)
    """
    if type(sender) is not Pipeline:
        require_sender(sender, "sync_wait(sender)")
    if stop_token is not None and not isinstance(stop_token, StopToken):
        raise TypeError(f"stop_token must be a StopToken, from source.get_token(): {stop_token!r}")
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout must be a number of seconds, at least 0, not {timeout!r}")
    deadline = None if timeout is None else time.monotonic() + min(timeout, threading.TIMEOUT_MAX)
    run = None if timeout == 0 else as_one_run(sender, stop_token)
    if run is None:
        return _wait_for(sender, stop_token, timeout, deadline)  # type: ignore[no-any-return]
    try:
        # Short work needs no run loop, no timer and no handler of signals.
        if run.plan.begins_quickly and (values := run.values_within(SPIN_SECONDS)) is not None:
            if deadline is not None and time.monotonic() > deadline:
                raise _timed_out(timeout)
            return values  # type: ignore[no-any-return]
        return _wait_for(run, stop_token, timeout, deadline)  # type: ignore[no-any-return]
    except BaseException:
        run.abandon()
        raise


def _timed_out(timeout: float | None) -> TimeoutError:
    return TimeoutError(f"the work did not complete within {timeout} s")


def _wait_for(
    sender: AnySender, stop_token: StopToken | None, timeout: float | None, deadline: float | None
) -> Any:
    wait = _Wait()
    operation = connect_ours(sender, wait)
    unlink = stop_token.on_stop(wait.request_stop) if stop_token else None
    timer = None
    if deadline is not None:
        if (left := deadline - time.monotonic()) > 0:
            timer = clock.call_after(left, wait.time_out, is_timeout=True)
        else:
            wait.has_timed_out = True
            wait.request_stop()
    served = serving.set(wait.waiter)
    try:
        wait.watch(wait.waiter.thread)
        run_blocking(wait.run, sender, operation)
    except BaseException:  # A second Ctrl-C, or another signal's handler, has ended the wait.
        wait.request_stop()
        raise
    finally:
        wait.stop_watching()
        serving.reset(served)
        if unlink:
            unlink()
        if timer is not None:
            clock.cancel(timer)

    completion, wait.completion = wait.completion, None
    assert completion is not None
    if wait.was_interrupted or wait.has_timed_out:
        error = completion.values[0] if completion.channel is ERROR else None
        if not wait.was_interrupted:
            raise _timed_out(timeout) from error
        if not isinstance(error, KeyboardInterrupt):
            raise KeyboardInterrupt from error
    return completion.unwrap()
