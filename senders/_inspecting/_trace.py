"""`trace`: a record of what happened, where, and for how long."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator

from .._core import Event, Recorder, context_manager, recorders


class Trace(Recorder):
    """The record that `trace()` makes. Print it to see the events in order."""

    @property
    def events(self) -> list[Event]:
        """A list of each `Event` that has been recorded, in order of time."""
        return sorted(self._events, key=lambda event: event.time)

    def __repr__(self) -> str:
        events = self.events
        width = max((len(event.where) for event in events), default=0)
        lines = []
        for kind, name, where, at, duration in events:
            took = "" if duration is None else f"  ({duration * 1e3:.3f} ms)"
            lines.append(f"{at * 1e3:9.3f} ms  {where:{width}}  {kind:11}  {name}{took}")
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the events to a JSON file in Chrome's trace format.

        You can open the file at https://ui.perfetto.dev.

        Args:
            path: The file to write. An existing file is replaced.
        """
        events, process = self.events, os.getpid()
        tracks = {where: k for k, where in enumerate(dict.fromkeys(it.where for it in events), 1)}
        records: list[dict[str, object]] = [
            {
                "ph": "M",
                "name": "thread_name",
                "pid": process,
                "tid": track,
                "args": {"name": where},
            }
            for where, track in tracks.items()
        ]
        for kind, name, where, at, duration in events:
            span = {"ph": "i", "s": "t"} if duration is None else {"ph": "X", "dur": duration * 1e6}
            title = f"{kind}: {name}" if duration is None else name
            records.append(
                {
                    "name": title,
                    "cat": kind,
                    "ts": at * 1e6,
                    "pid": process,
                    "tid": tracks[where],
                    **span,
                }
            )
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": records}, file)


@context_manager
def trace() -> Iterator[Trace]:
    """Record what senders do during a `with` block, on every thread.

    The block gets a `Trace`. It holds an event for each connect, start, step, kernel and
    completion, with the time that each step and kernel took.

    >>> from senders import just, sync_wait, then
    >>> with trace() as t:
    ...     _ = sync_wait(just(1) | then(str))
    >>> [event.kind for event in t.events]
    ['connect', 'start', 'step', 'step', 'set_value']
    """
    recorders.append(recording := Trace())
    try:
        yield recording
    finally:
        recorders.remove(recording)
