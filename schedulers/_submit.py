"""`submit`: how a library runs a pipeline on its caller's scheduler."""

import warnings
from typing import Any

from senders import Scheduler, Stopped, starts_on, sync_wait
from senders._internal import (
    ERROR,
    STOPPED,
    VALUE,
    AnySender,
    Completion,
    failure,
    require_scheduler,
    require_sender,
)

from .cuda._internal import StreamScheduler, Submitted


class _Outcome:
    """Whoever lets go of it last, the caller or the stream, warns of an error that nobody saw."""

    def __init__(self, completion: Completion | None) -> None:
        self.completion = completion
        self.was_seen = False

    def keep(self, completion: Completion) -> None:
        self.completion = completion

    def __del__(self) -> None:
        if self.completion and self.completion.channel is ERROR and not self.was_seen:
            error = self.completion.values[0]
            lines = (
                f"submitted work failed, and nobody waited for it: {error!r}",
                *getattr(error, "__notes__", ()),
            )
            warnings.warn("\n".join(lines), RuntimeWarning, stacklevel=1)


class Submission:
    """Work that `submit` has begun."""

    def __init__(
        self, outcome: _Outcome, values: tuple[Any, ...] | None = None, run: Submitted | None = None
    ) -> None:
        self._outcome = outcome
        self._values = values
        self._run = run

    @property
    def values(self) -> tuple[Any, ...]:
        """The values. On a stream they are valid in stream order, and numbers are 0-d arrays.

        If the work is already known to have none, this raises as `wait()` does.
        """
        return self.wait() if self._values is None else self._values

    def wait(self) -> tuple[Any, ...]:
        """Wait for the work, and return or raise what `sync_wait` would."""
        if self._run is not None:
            sync_wait(self._run)
        self._outcome.was_seen = True
        assert self._outcome.completion is not None
        return self._outcome.completion.unwrap()


def submit(scheduler: Scheduler, sender: AnySender) -> Submission:
    """Start `sender` on `scheduler`. The result has `.values` and `.wait()`.

    On a stream it returns at once, ordered both ways with the caller's current CuPy and torch
    streams, and host steps and host arrays are a `TypeError`. On other schedulers it returns
    when the work is done. An error that nobody waits for becomes a `RuntimeWarning`.

    Inside a CUDA graph capture, captured scalars are frozen, and the result owns the scratch
    memory: keep it for as long as the graph.

    >>> from senders import just, then
    >>> from senders.schedulers import InlineScheduler
    >>> submit(InlineScheduler(), just(2) | then(lambda x: x + 1)).values
    (3,)
    """
    require_scheduler(scheduler, "submit(scheduler, sender)")
    require_sender(sender, "submit(scheduler, sender)")
    if not isinstance(scheduler, StreamScheduler):
        # No variable holds the outcome, or an error's traceback would keep it from being dropped.
        return Submission(_Outcome(_completion_of(starts_on(scheduler, sender))))
    outcome = _Outcome(None)
    run = Submitted(scheduler, outcome.keep)
    return Submission(outcome, run.submit(sender), run)


def _completion_of(sender: AnySender) -> Completion:
    try:
        return Completion(VALUE, sync_wait(sender))
    except Stopped:
        return Completion(STOPPED, ())
    except Exception as error:
        return failure(error)
