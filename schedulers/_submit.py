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
    """Start a sender on a scheduler, and return a `Submission` with `.values` and `.wait()`.

    On a `StreamScheduler` it returns without waiting, unless the host needs a length or a count
    that a kernel computes. The work runs after whatever is already queued on the caller's current
    CuPy and torch streams, and before whatever is queued there later.
    On other schedulers it returns when the work is done.

    If the work fails and you never ask for its result, you get a `RuntimeWarning`. Start Python
    with `SENDERS_SYNC=1` to make `submit` wait, and raise errors at once.

    During a CUDA graph capture, numbers that the functions read from outer variables are frozen
    into the graph. The result owns the graph's scratch memory, so keep it as long as the graph.

    Args:
        scheduler: Where the work runs, often `scheduler_for(*arrays)`.
        sender: The work to run.

    Raises:
        TypeError: On a `StreamScheduler`, if the sender uses a NumPy array, has a step other
            than `enqueue` that runs on the host, or needs a wait inside a loop, a `conditional` or
            a graph capture.

    >>> from senders import just, then
    >>> from senders.schedulers import InlineScheduler
    >>> submit(InlineScheduler(), just(2) | then(lambda x: x + 1)).values
    (3,)
    """
    own_way = getattr(type(scheduler), "_submit_pipeline", None)
    if own_way is None or type(sender) is not Pipeline:
        require_scheduler(scheduler, "submit(scheduler, sender)")
        require_sender(sender, "submit(scheduler, sender)")
    # Keep the result out of a variable until the work ends: a traceback would keep it alive.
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
