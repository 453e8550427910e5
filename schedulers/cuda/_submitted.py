"""A run that nobody waits for: its results are valid in stream order. It may be captured."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from senders import CudaError, Receiver, StopSource, get_env, get_scheduler, get_stop_token
from senders._internal import (
    VALUE,
    AnySender,
    Completion,
    View,
    checked_steps,
    deliver,
    get_waiter,
    spell,
    view_of,
)

from ..plan._internal import (
    Deferred,
    EndOfRegion,
    PendingArray,
    PendingNumber,
    count,
    failure_of,
    leaves,
    replaced,
)
from ._completions import when_ready
from ._device import is_capturing
from ._driver import beside_captures, call
from ._region import StreamRegion
from ._streams import StreamEmitter
from ._transfers import SMALL

if TYPE_CHECKING:
    from ._scheduler import StreamScheduler


class _Refused(TypeError):
    pass


class Submitted(StreamRegion):
    def __init__(self, scheduler: StreamScheduler, keep: Callable[[Completion], object]) -> None:
        """`keep` is called with the completion, when that is known."""
        self._stop = StopSource()
        super().__init__(
            scheduler, {get_scheduler: scheduler, get_stop_token: self._stop.get_token()}
        )
        self._keep = keep
        self._finishing = threading.Lock()
        self._is_finished = False
        self._captured: set[int] = set()  # the streams that are being captured

    def submit(self, sender: AnySender) -> tuple[Any, ...] | None:
        """Queue all the work. Returns its values, unless it is known to fail."""
        self.scheduler._require_usable()
        steps = checked_steps(sender, self._env)
        with self.device.current(), beside_captures():
            streams = {self.stream, *super()._callers_streams()}
            self._captured = {it for it in streams if is_capturing(it)}
            returns = self._plan(steps)
            self.launch_all()
        values = replaced(self.values, _unsettled) if returns and not self.errors else None
        refusal = self._refusal()
        if refusal:  # It is raised here, so it is no error that nobody has seen.
            self._keep = lambda completion: None
        if self._captured:
            self.scheduler._forget(self)
        else:
            when_ready(None, self.is_ready, self._finish_once, is_urgent=False)
        if refusal:
            raise TypeError(*refusal.args)
        return values

    def _plan(self, steps: Sequence[Any]) -> bool:
        """False if the work is known to fail."""
        self.commands, self.values, self.errors = [], (), []
        try:
            _, tracer = self.trace(steps, (), self._env)
        except Exception as error:
            self.errors.append(error)
            return False
        self.commands, self.values, self.errors = tracer.commands, tracer.values, tracer.errors
        if tracer.obstacle is not None:
            self.errors.append(_explained(tracer.obstacle))
        elif any(map(_needs_host, leaves(self.values))):
            self.errors.append(
                _Refused(
                    "submit on a stream cannot send what the host must make or choose; "
                    "send device arrays, or wait with sync_wait"
                )
            )
        if self._refusal():
            del self.commands[:]
        return not tracer.never_returns

    def _refusal(self) -> _Refused | None:
        return next((it for it in self.errors if isinstance(it, _Refused)), None)

    def require_reachable(self, view: View, adaptor: str) -> None:
        # Numbers in a list are as good as constants: they are read at once, and never written.
        if view.host is not None and (view_of(view.source) is not None or view.host.nbytes > SMALL):
            raise _Refused(
                f"submit on a stream takes no host array, but {adaptor} got {spell(view.source)}; "
                "copy it to the device, or wait with sync_wait"
            )
        super().require_reachable(view, adaptor)

    def _require_no_capture(self) -> None:
        pass

    def _open(self) -> StreamEmitter:
        if self._state is None and self._captured:
            # Waiting for a captured stream joins its capture. Each replay then clears the status.
            state = self._borrow_state()
            self._follow_caller(())
            state.clean(self.stream)
            state.is_clean = False
        return super()._open()

    def _callers_streams(self) -> set[int]:
        return self._captured - {self.stream} if self._captured else super()._callers_streams()

    def _is_busy(self, stream: int) -> bool:
        return bool(self._captured) or super()._is_busy(stream)

    def _close(self) -> None:
        super()._close()
        for theirs in self._callers_streams():
            call("cuStreamWaitEvent", theirs, self._emitter.state.event, 0)

    def is_ready(self) -> bool:
        return self._is_finished or super().is_ready()

    def _finish_once(self) -> None:
        with self._finishing:
            if not self._is_finished:
                self._is_finished = True
                self._keep(self.finish())
                self._keep = lambda completion: None
                self.scheduler._forget(self)

    def run(self, receiver: Receiver) -> None:
        """Complete `receiver` once `keep` has had the completion."""
        env = get_env(receiver)
        count("host_waits")
        if self._captured:
            self._keep(self._after_replays())
            deliver(receiver, Completion(VALUE, ()))
            return
        unlink = get_stop_token(env).on_stop(self._stop.request_stop)

        def complete() -> None:
            unlink()
            self._finish_once()
            deliver(receiver, Completion(VALUE, ()))

        when_ready(get_waiter(env), self.is_ready, complete)

    def _after_replays(self) -> Completion:
        if self.errors:
            return failure_of(self.errors)
        with self.device.current():
            if is_capturing(self.stream):
                raise CudaError("wait() was called during the capture; call it after a replay")
            call("cuCtxSynchronize")  # The graph may have been launched on any stream.
            completion = self._settle()
            self._emitter.state.forget_messages()
            return completion

    def __del__(self) -> None:
        if self._captured:
            self.release()


def _explained(obstacle: Exception) -> Exception:
    if not isinstance(obstacle, EndOfRegion):
        return obstacle
    if obstacle.cause is not None:
        return obstacle.cause
    return _Refused(
        f"submit on a stream takes no step that runs on the host, as {obstacle.step!r} does; "
        "use enqueue(fn) for library calls, or wait with sync_wait"
    )


def _needs_host(value: Any) -> bool:
    is_array = isinstance(value, PendingArray) and not isinstance(value, PendingNumber)
    return isinstance(value, Deferred) or (is_array and value.device is None)


def _unsettled(value: Any) -> Any:
    return value.within(value.buffer.array) if isinstance(value, PendingArray) else value
