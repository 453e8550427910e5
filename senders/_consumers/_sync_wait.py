"""`sync_wait`: run a sender, and block until it completes."""

import threading
from collections.abc import Callable
from typing import Any, TypeVarTuple, cast

from .._core import (
    ERROR,
    Completion,
    CompletionReceiver,
    Env,
    Interrupts,
    Sender,
    StopSource,
    StopToken,
    Waiter,
    blocking,
    get_scheduler,
    get_stop_token,
    get_waiter,
    require_sender,
    serving,
)
from ._run_loop import RunLoop

Ts = TypeVarTuple("Ts")

# A scheduler may know a quicker way to the same result. It returns `None` where it does not.
shortcuts: list[Callable[[Any], Any]] = []


class _Result(CompletionReceiver):
    def __init__(self, loop: RunLoop, env: Env) -> None:
        self._loop = loop
        self._env = env
        self.completions: list[Completion] = []

    def get_env(self) -> Env:
        return self._env

    def complete(self, completion: Completion) -> None:
        self.completions.append(completion)
        self._loop.finish()


class _Deadline:
    """Requests a stop after `seconds`, from a thread, since the waiting one may be at work."""

    def __init__(self, seconds: float, source: StopSource) -> None:
        self._source = source
        self.passed = False
        self._timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), self._pass)
        self._timer.daemon = True
        self._timer.start()

    def _pass(self) -> None:
        self.passed = True
        self._source.request_stop()

    def cancel(self) -> None:
        self._timer.cancel()
        self._timer.join()


def sync_wait(
    sender: Sender[*Ts], *, stop_token: StopToken | None = None, timeout: float | None = None
) -> tuple[*Ts]:
    """Run `sender` and return the tuple of its values, or raise its error, or `Stopped`.

    This thread drives a run loop meanwhile, which is the environment's scheduler. A `timeout`
    in seconds, or Ctrl-C, requests a stop, waits for what is running, and then raises
    `TimeoutError` or `KeyboardInterrupt`.

    >>> from senders import just
    >>> sync_wait(just(1, 2))
    (1, 2)
    """
    if stop_token is None and timeout is None:
        for shortcut in shortcuts:
            if (values := shortcut(sender)) is not None:
                return values  # type: ignore[no-any-return]
    require_sender(sender, "sync_wait(sender)")
    if stop_token is not None and not isinstance(stop_token, StopToken):
        raise TypeError(f"stop_token must be a StopToken, from source.get_token(): {stop_token!r}")
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout must be a number of seconds, at least 0, not {timeout!r}")

    loop, source = RunLoop(), StopSource()
    waiter = Waiter(loop, threading.get_ident(), serving.get())
    env: dict[Any, Any] = {
        get_scheduler: loop,
        get_stop_token: source.get_token(),
        get_waiter: waiter,
    }
    result = _Result(loop, env)
    operation = sender.connect(result)

    unlink = stop_token.on_stop(source.request_stop) if stop_token else None
    deadline = None if timeout is None else _Deadline(timeout, source)
    served = serving.set(waiter)
    try:
        with Interrupts(source.request_stop) as interrupts, blocking():
            operation.start()
            loop.run()
    except BaseException:  # A second Ctrl-C, or another signal's handler: nobody waits any more.
        source.request_stop()
        raise
    finally:
        serving.reset(served)
        if unlink:
            unlink()
        if deadline:
            deadline.cancel()

    completion = result.completions.pop()
    error = completion.values[0] if completion.channel is ERROR else None
    if interrupts.happened and not isinstance(error, KeyboardInterrupt):
        raise KeyboardInterrupt from error
    if deadline and deadline.passed and not interrupts.happened:
        raise TimeoutError(f"the work did not complete within {timeout} s") from error
    return cast("tuple[*Ts]", completion.unwrap())
