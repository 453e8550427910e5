"""The events that running work reports to any active traces."""

import textwrap
import threading
import time
from typing import NamedTuple


class Event(NamedTuple):
    """One thing that happened while a trace was recording.

    Attributes:
        kind: `"connect"`, `"start"`, `"step"`, `"kernel"`, `"set_value"`, `"set_error"` or
            `"set_stopped"`.
        name: The step or the pipeline, as text.
        where: The name of the thread or the stream.
        time: When it began, in seconds since the start of the trace.
        duration: How many seconds a step or a kernel took. It is `None` for other events.
    """

    kind: str
    name: str
    where: str
    time: float
    duration: float | None


class Recorder:
    def __init__(self) -> None:
        self._began = time.perf_counter()
        self._events: list[Event] = []


# The traces that are recording. When there are none, tracing costs only a test of this list.
recorders: list[Recorder] = []


def record_event(
    kind: str,
    name: str,
    *,
    began: float | None = None,
    ended: float | None = None,
    where: str | None = None,
) -> None:
    """Record an instant or, with `began`, a span. Times come from `time.perf_counter()`."""
    ended = time.perf_counter() if ended is None else ended
    name = textwrap.shorten(name[:400], 160, placeholder=" ...")
    where = where or threading.current_thread().name
    for recording in tuple(recorders):
        at = (ended if began is None else began) - recording._began
        recording._events.append(
            Event(kind, name, where, at, None if began is None else ended - began)
        )
