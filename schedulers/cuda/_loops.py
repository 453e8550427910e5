"""Tracks a run's device loops, so that a stop request can end them and the loader can see them."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from senders import StopToken

from ..plan._internal import is_quiet, request_stop
from ._driver import is_done
from ._state import RunState

if TYPE_CHECKING:
    from ._loader import Loader


class LoopWatch:
    def __init__(self, state: RunState, stop_token: StopToken, loader: Loader) -> None:
        self._state: RunState | None = state
        self._loader = loader
        # The lock keeps a stop request from reaching a state that is passing to another run.
        self._lock = threading.RLock()
        self.is_emitting = False
        self.is_closed = False  # whether the run's event has been recorded after all its work
        self._unlink = stop_token.on_stop(self.request_stop)

    def begin_emitting(self) -> None:
        self.is_emitting = True
        if self._state is not None and not self._state.emitter.is_captured:
            self._loader.add_loop(self)

    def request_stop(self) -> None:
        with self._lock:
            if self._state is not None:
                request_stop(self._state.mailbox)

    def may_be_looping(self) -> bool:
        if (state := self._state) is None:
            return False
        if self.is_closed:
            return not is_done("cuEventQuery", state.event)
        streams = list(state.emitter.streams.values())
        return self.is_emitting or not all(is_done("cuStreamQuery", it) for it in streams)

    def end(self) -> None:
        self._unlink()
        self._loader.loops.discard(self)
        with self._lock:
            state, self._state = self._state, None
        if state is not None:
            state.is_clean &= is_quiet(state.mailbox)  # A stop request may just have come.
