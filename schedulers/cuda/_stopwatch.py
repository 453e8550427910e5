"""Times kernels on the device, for `senders.trace`."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

from senders import CudaError
from senders._internal import Step, context_manager, record_event

from . import _driver
from ._driver import call, is_capturing


class Stopwatch:
    def __init__(self) -> None:
        self._events: list[Any] = []
        self._spans: list[tuple[str, int, Any, Any]] = []

    def _now(self, stream: int) -> Any:
        self._events.append(event := call("cuEventCreate", 0))
        call("cuEventRecord", event, stream)
        return event

    @context_manager
    def timing(self, steps: Sequence[Step], stream: int) -> Iterator[None]:
        began = None if is_capturing(stream) else self._now(stream)
        yield
        if began is not None:
            self._spans.append((" | ".join(map(repr, steps)), stream, began, self._now(stream)))

    def report(self) -> None:
        """Record the timings once the work is done. This assumes that it has just ended."""
        with contextlib.suppress(CudaError):  # The run has its own error.
            since_first = {
                int(it): call("cuEventElapsedTime", self._events[0], it) / 1e3
                for it in self._events
            }
            first = time.perf_counter() - max(since_first.values(), default=0)
            for name, stream, *ends in self._spans:
                began, ended = (first + since_first[int(it)] for it in ends)
                record_event("kernel", name, began=began, ended=ended, where=f"stream {stream:#x}")
        for event in self._events:
            _driver.api.cuEventDestroy(event)
