"""Running totals of what the compiled schedulers have done."""

import threading
from typing import Literal, NamedTuple

from senders._internal import after_fork


class Counters(NamedTuple):
    compiles: int  # calls of NVRTC or the C++ compiler; a cache hit is none
    launches: int  # kernels and graphs launched
    host_waits: int  # times that the host has waited for a stream


_totals = dict.fromkeys(Counters._fields, 0)
_lock = threading.Lock()


def count(what: Literal["compiles", "launches", "host_waits"], times: int = 1) -> None:
    with _lock:
        _totals[what] += times


class Tally:
    """Totals that only one thread changes at a time, and so need no lock. It is kept for good."""

    def __init__(self) -> None:
        self.launches = self.host_waits = 0
        _tallies.append(self)


_tallies: list[Tally] = []


def counters() -> Counters:
    """This process's totals so far: `.compiles`, `.launches` and `.host_waits`."""
    return Counters(
        _totals["compiles"],
        _totals["launches"] + sum(it.launches for it in _tallies),
        _totals["host_waits"] + sum(it.host_waits for it in _tallies),
    )


def _reset_in_child() -> None:
    global _lock
    _lock = threading.Lock()


after_fork(_reset_in_child)
