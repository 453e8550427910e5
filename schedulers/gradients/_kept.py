"""A cache of derived steps. Each call gets copies that hold its own functions and segments."""

import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any

from senders._internal import Step
from senders.algorithms._internal import Fold, Transform

from ._stage import Stage


def _copy(step: Step, **changes: Any) -> Step:
    """Copy a step with some changes. The copy keeps the cached form, which is slow to compute."""
    made = object.__new__(type(step))
    made.__dict__ = vars(step) | changes
    return made


def widened(step: Step) -> Step:
    """Copy a step without its limit on columns, because a backward pass needs more of them."""
    return _copy(step, most_columns=sys.maxsize)


def _emptied(step: Any) -> Step:
    """Return the step without the user's functions and segments, so that it can be cached."""
    if type(step) is Transform:
        return _copy(step, fn=vars(step)["fn"].func)
    return _copy(step, segments=None) if isinstance(step, Fold) else step


class KeptSteps:
    """Caches the derived steps of one rule. All stages that use the rule have the same form."""

    def __init__(self) -> None:
        self._steps: dict[Hashable, list[Any]] = {}

    def steps(
        self, build: Callable[..., list[Step]], stage: Stage, *options: Hashable
    ) -> list[Step]:
        """Return `build(stage, *options)` from the cache, with this stage's functions and segments.

        Each `Transform` that `build` returns must come from `derived_map`, and each fold must be
        over the stage's segments.
        """
        if (kept := self._steps.get(key := (build.__name__, *options))) is None:
            kept = self._steps[key] = [_emptied(widened(it)) for it in build(stage, *options)]
        steps, captured = [], None
        for step in kept:
            if type(step) is Transform:
                captured = captured or stage.captured
                step = _copy(step, fn=functools.partial(step.fn, *captured))
            elif isinstance(step, Fold):
                step = _copy(step, segments=stage.fold.segments)  # type: ignore[union-attr]
            steps.append(step)
        return steps
