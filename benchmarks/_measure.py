"""Timing, checking, and the record of one comparison."""

import importlib
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from senders import continues_on, just, sync_wait
from senders.schedulers import default_scheduler

US, FLOOR = "senders", "floor"
# Limits are ratios, so a limit in seconds is a ratio to this dummy contestant, which takes 1 s.
SECOND = "one second"

Timer: TypeAlias = Callable[[], float]  # A timer runs one round, and returns the seconds per call.


@dataclass
class Case:
    work: str
    name: str
    seconds: dict[str, float] = field(default_factory=dict)  # by contestant
    # By contestant: the highest ratio of our time to theirs that meets the target.
    limits: dict[str, float] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)  # by contestant or other label

    def time(
        self, who: str, run: Callable[[], Any], check: Callable[[Any], object] | None = None
    ) -> None:
        """`run` must wait for its work. `check` gets the result of the first call."""
        result = run()
        if check:
            check(result)
        del result
        self.seconds[who] = median_seconds(run)

    def ratio(self, to: str) -> float:
        return self.seconds[US] / self.seconds[to]


def median_seconds(run: Callable[[], Any], budget: float = 0.15) -> float:
    """The median time of as many calls as fit in `budget` seconds, and of at least three."""
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def medians_in_turns(timers: Mapping[str, Timer], rounds: int = 30) -> dict[str, float]:
    """Each timer's median. They take turns, so that drift in the host's speed affects all alike."""
    times: dict[str, list[float]] = {who: [] for who in timers}
    for _ in range(rounds):
        for who, timer in timers.items():
            times[who].append(timer())
    return {who: statistics.median(its) for who, its in times.items()}


def require_close(got: Any, expected: Any, tolerance: float = 1e-4) -> None:
    """Compare by the relative 2-norm, in float64. NaN never passes."""
    error = float(((got - expected) ** 2).sum(dtype=float)) ** 0.5
    size = float((expected.astype(float) ** 2).sum()) ** 0.5
    if not error <= tolerance * size:
        raise AssertionError(
            f"a result is wrong: its error is {error:.3g}, and its norm should be {size:.3g}"
        )


def waited(run: Callable[[], Any]) -> Callable[[], Any]:
    """Wrap `run` so that it waits for CuPy's current stream, where the peers queue their work."""
    import cupy

    wait = cupy.cuda.get_current_stream().synchronize
    return lambda: (run(), wait())[0]


def on_stream(build: Callable[[], Any], *values: Any) -> Callable[[], Any]:
    """Return a function that builds the adaptor, runs it on the values, and waits."""
    return lambda: sync_wait(just(*values) | continues_on(default_scheduler()) | build())


def floor_seconds(traffic: int) -> float:
    """The floor: the time of a device copy whose reads and writes add up to `traffic` bytes."""
    import cupy

    source = cupy.random.default_rng(0).integers(0, 2**32, traffic // 8, dtype=cupy.uint32)
    target = cupy.empty_like(source)
    return median_seconds(
        waited(lambda: target.data.copy_from_device_async(source.data, source.nbytes))
    )


def peer(name: str) -> Any:
    """The peer's module, or `None` if it is not installed or is left out by SENDERS_SKIP_PEERS."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        return (
            None
            if name in os.environ.get("SENDERS_SKIP_PEERS", "").split(",")
            else importlib.import_module(name)
        )
    except ImportError:
        return None
