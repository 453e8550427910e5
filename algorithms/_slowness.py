"""Warns when many rows run as plain Python, and the user did not choose that."""

import warnings
from typing import Any

from senders import get_scheduler
from senders._internal import Env, Step, place_before_users_adaptor

_MANY_ROWS = 100_000  # about a tenth of a second
_shown: dict[Any, Any] = {}  # `warnings` registries by file, so that each line warns once


def _reason(place: Any) -> str | None:
    if place is None and (before := place_before_users_adaptor()) is not None:
        if hasattr(before, "_submit_pipeline"):  # Only compiled schedulers have this.
            return (
                f"the values left {before!r} through a sender that does not say where it "
                "completes. Define completion_scheduler(env) on that sender, or put "
                "continues_on(scheduler) after it"
            )
        place = before
    if place is None or getattr(place, "_is_implicit", False):
        return (
            "no scheduler was named for it. Put continues_on(default_scheduler()) before it, or "
            "continues_on(InlineScheduler()) if plain Python is what you want"
        )
    return None


def warn_if_slow(step: Step, rows: int, place: Any, env: Env) -> None:
    if rows < _MANY_ROWS or (reason := _reason(place)) is None:
        return
    consumer: Any = get_scheduler(env)
    lasts_one_run = getattr(consumer, "_is_implicit", False)
    if lasts_one_run and vars(consumer).setdefault("_warned_of", step) is not step:
        return  # One warning is enough for a run.
    file, line, _ = step._built_at or (__file__, 1, "")
    warnings.warn_explicit(
        f"{step.name} runs as plain Python, hundreds of times slower than a kernel, since {reason}",
        RuntimeWarning,
        file,
        line,
        registry=_shown.setdefault(file, {}),
    )
