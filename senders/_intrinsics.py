"""Functions that the kernel compiler knows. These are their meanings in plain Python."""

import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import view_of

_lock = threading.RLock()


def on_device() -> bool:
    """Whether this code is running inside a CUDA kernel."""
    return False


def _update(array: Any, index: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    with _lock:
        old = array[index]
        if isinstance(old, np.generic):
            # The value takes the array's type first, as it must for an atomic instruction.
            operand = np.empty(1, old.dtype)
            operand[0] = value
            with np.errstate(all="ignore"):
                array[index] = combine(old, operand[0])
        elif (view := view_of(array)) is not None and view.host is not None and view_of(old):
            # A tensor's element is a view, which the write would change.
            old = _update(view.host, index, value, combine)
            view.mark_written()
            return view.library.from_host(np.array(old))
        else:
            array[index] = type(old)(combine(old, value))
        return old


def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Add `value` to `array[index]` as one indivisible act, and return the old element."""
    return _update(array, index, value, operator.add)


def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Lower `array[index]` to `value`, as `np.minimum` does, and return the old element."""
    return _update(array, index, value, np.minimum)


def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Raise `array[index]` to `value`, as `np.maximum` does, and return the old element."""
    return _update(array, index, value, np.maximum)
