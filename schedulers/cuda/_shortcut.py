"""The quick way for `sync_wait` to run a short pipeline that has run before.

A pipeline of kernels on device arrays is traced once more, the second time that its like is seen,
and its launches are kept as bytes. Later runs only check that everything they read is as it was,
fill in numbers and new memory, launch, and poll. Any doubt falls back to the ordinary way.
"""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Hashable
from typing import Any

from senders._internal import Pipeline, checked_steps, recorders

from ._fingerprints import Description, NotReplayable
from ._ranges import ranges
from ._replay import Replay

_MOST_SHAPES, _MOST_VARIANTS = 256, 16
_MOST_PATIENCE = 63  # runs
_REFUSED = "refused"


class _Variant:
    """A shape of pipeline on certain arrays, which has been seen before."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # A signal's handler may close the scheduler during a run.
        self.is_running = False
        self.replay: Replay | None = None
        self._runs_to_wait: float = 0
        self._patience = 0

    def prepared(self, sender: Any, description: Description) -> Replay | None:
        if self._runs_to_wait:
            self._runs_to_wait -= 1
            return None
        self._runs_to_wait = math.inf
        with contextlib.suppress(Exception):  # The ordinary way reports it.
            checked_steps(sender, {})
            self.replay = Replay(description)
        return self.replay

    def outdate(self) -> None:
        """Captures that keep changing must not cost a new plan each time."""
        self.replay, self._runs_to_wait = None, self._patience
        self._patience = min(2 * self._patience + 1, _MOST_PATIENCE)


class Replays:
    """A scheduler's replays. They hold no array and no function of the user's."""

    def __init__(self) -> None:
        self._by_shape: dict[Hashable, dict[Hashable, _Variant]] = {}

    def like(self, key: Hashable) -> dict[Hashable, _Variant]:
        if len(self._by_shape) >= _MOST_SHAPES and key not in self._by_shape:
            self.forget()
        return self._by_shape.setdefault(key, {})

    def forget(self) -> None:
        """Waits for any that is running."""
        forgotten, self._by_shape = self._by_shape, {}
        for variants in list(forgotten.values()):
            for variant in list(variants.values()):
                with variant.lock:
                    pass
            variants.clear()


def replayed(sender: Any) -> tuple[Any, ...] | None:
    if type(sender) is not Pipeline or recorders or ranges.are_shown:
        return None
    description: Any = sender.__dict__.get("_description")
    if description is None:
        try:
            description = Description(sender)
            description.replays = description.scheduler._replays.like(description.key)
        except NotReplayable:
            description = _REFUSED
        sender.__dict__["_description"] = description
    if description is _REFUSED or description.scheduler._closed:
        return None

    replays = description.replays
    try:
        where = tuple([describe(array) for describe, array in description.arrays])
    except RuntimeError:  # a tensor with no memory
        return None
    variant: _Variant | None = replays.get(where)
    if variant is None:
        if len(replays) >= _MOST_VARIANTS:
            replays.clear()
        replays[where] = _Variant()
        return None
    if variant.is_running or not variant.lock.acquire(False):
        return None
    try:
        variant.is_running = True
        if (replay := variant.replay or variant.prepared(sender, description)) is None:
            return None
        if (readings := replay.read(description.inputs)) is None:
            variant.outdate()
            return None
        return replay.run(description, readings)
    finally:
        variant.is_running = False
        variant.lock.release()
