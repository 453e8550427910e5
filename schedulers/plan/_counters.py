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


def count_run(launches: int, host_waits: int) -> None:
    with _lock:
        _totals["launches"] += launches
        _totals["host_waits"] += host_waits


def counters() -> Counters:
    """This process's totals so far: `.compiles`, `.launches` and `.host_waits`."""
    return Counters(**_totals)


def _reset_in_child() -> None:
    global _lock
    _lock = threading.Lock()


after_fork(_reset_in_child)
