"""Running totals of what the compiled schedulers have done."""

import threading
from typing import Literal, NamedTuple

from senders._internal import after_fork


class Counters(NamedTuple):
    """The totals that `counters()` returns, as a named tuple.

    Attributes:
        compiles: How often NVRTC or the C++ compiler has run. Cache hits are not counted.
        launches: How many kernels and CUDA graphs have been launched.
        host_waits: How often the host has waited for a stream.
    """

    compiles: int
    launches: int
    host_waits: int


_totals = dict.fromkeys(Counters._fields, 0)
_lock = threading.Lock()


def count(what: Literal["compiles", "launches", "host_waits"], times: int = 1) -> None:
    with _lock:
        _totals[what] += times


class Tally:
    """Totals that need no lock, since one thread at a time changes them. It is never freed."""

    def __init__(self) -> None:
        self.launches = self.host_waits = 0
        _tallies.append(self)


_tallies: list[Tally] = []


def counters() -> Counters:
    """Return how many compiles, launches and host waits this process has made so far.

    The result is a `Counters`. Call this before and after a run to see what that run cost.
    """
    return Counters(
        _totals["compiles"],
        _totals["launches"] + sum(it.launches for it in _tallies),
        _totals["host_waits"] + sum(it.host_waits for it in _tallies),
    )


def _reset_in_child() -> None:
    global _lock
    _lock = threading.Lock()


after_fork(_reset_in_child)
