"""`submit`: how a library runs a pipeline on its caller's scheduler."""

import os

from senders import Scheduler, Stopped, starts_on, sync_wait
from senders._internal import (
    STOPPED,
    VALUE,
    AnySender,
    Completion,
    Pipeline,
    failure,
    require_scheduler,
    require_sender,
)

from .host._internal import Submission

_ALWAYS_WAITS = os.environ.get("SENDERS_SYNC", "0") not in ("", "0")


def submit(scheduler: Scheduler, sender: AnySender) -> Submission:
    """Start `sender` on `scheduler`. The result has `.values` and `.wait()`.

    On a stream it returns at once, ordered both ways with the caller's current CuPy and torch
    streams, and host steps and host arrays are a `TypeError`. On other schedulers it returns
    when the work is done. An error that nobody waits for becomes a `RuntimeWarning`. With
    `SENDERS_SYNC=1` in the environment it always waits, and raises at once.

    Inside a CUDA graph capture, captured scalars are frozen, and the result owns the scratch
    memory: keep it for as long as the graph.

    >>> from senders import just, then
    >>> from senders.schedulers import InlineScheduler
    >>> submit(InlineScheduler(), just(2) | then(lambda x: x + 1)).values
    (3,)
    """
    own_way = getattr(type(scheduler), "_submit_pipeline", None)
    if own_way is None or type(sender) is not Pipeline:
        require_scheduler(scheduler, "submit(scheduler, sender)")
        require_sender(sender, "submit(scheduler, sender)")
    # No variable holds the result yet, or an error's traceback would keep it from being dropped.
    submission: Submission = (own_way and own_way(scheduler, sender)) or Submission(
        _completion_of(starts_on(scheduler, sender)), sender
    )
    if _ALWAYS_WAITS and submission._captured is None:
        submission.wait()
    return submission


def _completion_of(sender: AnySender) -> Completion:
    try:
        return Completion(VALUE, sync_wait(sender))
    except Stopped:
        return Completion(STOPPED, ())
    except Exception as error:
        return failure(error)
