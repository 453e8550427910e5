"""Keeps the kernel errors of an `as_function`, which does not wait, for a later call to raise."""

from __future__ import annotations

import atexit
import weakref
from collections import deque
from itertools import islice
from typing import TYPE_CHECKING, Any

from senders._internal import TORCH, adapter_for, add_note

from ..plan._internal import has_failed
from ._driver import is_capturing

if TYPE_CHECKING:
    from ._submitted import StreamSubmission, SubmittedRun

# One call checks at most this many runs, so that its cost does not grow with the GPU's queue.
_MOST_QUEUED, _MOST_CAPTURED = 16, 64
_NOTE = "This comes from an earlier call of the function. SENDERS_SYNC=1 raises it there."

# We are not told when a captured graph is destroyed, so what its kernels use is kept for good.
_captured: list[Any] = []
_all: weakref.WeakSet[LateErrors] = weakref.WeakSet()


class LateErrors:
    """One function's unchecked runs.

    Checking reads only their mailboxes, so it makes no driver call until a run has failed.
    """

    def __init__(self) -> None:
        self.runs: deque[SubmittedRun] = deque()  # runs that may yet fail, or whose error is unseen
        self._replayed: deque[SubmittedRun] = deque()
        self.is_watching = False
        _all.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return LateErrors, ()

    def watch(self, submission: StreamSubmission) -> None:
        run, self.is_watching = submission._run, True
        if run._state is None or not run._state.emitter.is_captured:
            self.runs.append(run)
            return
        # torch keeps a captured graph's memory alive itself, and checks that nobody else holds any
        # of it. So drop our references to tensors.
        run._memory = _not_torchs(run._memory)
        if run._bound is not None:
            run._bound = run._bound[0], _not_torchs(run._bound[2])
        _captured.append((submission._captured, _not_torchs(submission._sent or ())))
        self._replayed.append(run)

    def raise_any(self, scheduler: Any) -> None:
        """Raise an earlier run's error, if one is known. `scheduler` is that of the new call."""
        runs = self.runs
        try:
            while runs and runs[0]._state is None and runs[0].outcome is None:
                runs.popleft()
        except IndexError:  # Another thread has removed the last run.
            pass
        for run in tuple(islice(runs, _MOST_QUEUED)):  # The oldest are the first to end.
            state = run._state
            if (state is not None and has_failed(state.mailbox)) or run.outcome is not None:
                self._raise_concluded(run)
        if self._replayed:
            self._raise_replayed(scheduler)

    def _raise_replayed(self, scheduler: Any) -> None:
        for _ in range(min(len(self._replayed), _MOST_CAPTURED)):
            self._replayed.rotate()
            if (run := self._replayed[0]).has_ended() and not _is_capturing(scheduler):
                run.wait()

    def _raise_concluded(self, run: SubmittedRun) -> None:
        """Raise the first error of the finished runs, with the others as notes.

        One mistake usually fails several runs, such as a forward and a backward pass.
        """
        run.scheduler._unwaited.are_all_concluded()
        errors = []
        for it in tuple(self.runs):
            if (outcome := it.outcome) is not None:
                it.outcome = None
                try:
                    outcome.unwrap()
                except Exception as error:
                    errors.append(error)
        if errors:
            add_note(errors[0], _NOTE)
            for other in dict.fromkeys(map(repr, errors[1:])):
                add_note(errors[0], f"A later run failed too: {other}")
            raise errors[0]


def _not_torchs(arrays: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(it for it in arrays if adapter_for(getattr(it, "source", it)) is not TORCH)


def _is_capturing(scheduler: Any) -> bool:
    handle = getattr(scheduler, "_handle", 0)
    return handle > 1 and is_capturing(handle)


@atexit.register
def _warn_of_the_rest() -> None:
    """Drop the remaining runs at exit, so that each warns of an error that was never raised."""
    for errors in list(_all):
        errors.runs.clear()
        for run in errors._replayed:
            if run.has_ended():
                run._note_outcome()
                run.outcome = None
