"""Converts times to numbers, and gives advice for data that cannot be converted."""

from collections.abc import Sized
from typing import Any

import numpy as np

from senders._internal import StandIn, view_of


def ticks_of(keys: Any) -> Any:
    """View dates and durations as integers.

    Other keys are returned unchanged, because a plan calls this on the keys of every run.
    """
    has_zone = hasattr(getattr(keys, "dtype", None), "tz")
    if not has_zone and (view := view_of(keys)) is not None and view.dtype.kind not in "mM":
        return keys
    array = np.asarray(keys, f"M8[{keys.dtype.unit}]" if has_zone else None)
    return array.view(f"{array.dtype.byteorder}i8") if array.dtype.kind in "mM" else keys


def remedy_for_ragged(candidate: Any) -> str:
    """Advice to append to an error message, if `candidate` holds lists of different lengths."""
    value = candidate.value if isinstance(candidate, StandIn) else candidate
    if type(value).__module__.startswith("awkward"):
        lines = "values = ak.to_numpy(ak.flatten(a)); offsets = np.cumsum([0, *ak.num(a)])"
    elif hasattr(getattr(value, "type", None), "value_type"):
        whole = "a = a.combine_chunks(); " * hasattr(value, "combine_chunks")
        lines = f"{whole}values, offsets = a.values, a.offsets"
    elif _holds_lists(value):
        lines = "values = np.concatenate(list(a)); offsets = np.cumsum([0, *map(len, a)])"
    else:
        return ""
    return f"\nFor lists of different lengths, pass their values, and offsets= as well: {lines}"


def _holds_lists(value: Any) -> bool:
    try:
        first = next(iter(value))
    except (StopIteration, TypeError):
        return False
    if getattr(value, "ndim", 1) > 1:  # Its rows are all of one length.
        return False
    return isinstance(first, Sized) and not isinstance(first, str | bytes | dict | np.generic)
