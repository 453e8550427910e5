"""Functions that the kernel compiler handles specially. These are the plain Python versions."""

import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import view_of

_lock = threading.RLock()


def on_device() -> bool:
    """Return `True` inside a CUDA kernel, and `False` in a CPU kernel or in plain Python."""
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
    """Add to an array element atomically, and return the element's old value.

    Use it where parallel calls may update the same element, as in a histogram.

    Args:
        array: The array to update. In a kernel it cannot be complex.
        index: The element's index: an int, or a tuple with an int for each axis.
        value: The number to add. It is first converted to the array's type.

    >>> counts = np.array([5, 0])
    >>> atomic_add(counts, 0, 2), counts
    (np.int64(5), array([7, 0]))
    """
    return _update(array, index, value, operator.add)


def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Replace an array element atomically if `value` is smaller, and return its old value.

    A NaN wins, as in `np.minimum`.

    Args:
        array: The array to update. In a kernel it cannot be complex.
        index: The element's index: an int, or a tuple with an int for each axis.
        value: The number to compare with. It is first converted to the array's type.
    """
    return _update(array, index, value, np.minimum)


def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Replace an array element atomically if `value` is larger, and return its old value.

    A NaN wins, as in `np.maximum`.

    Args:
        array: The array to update. In a kernel it cannot be complex.
        index: The element's index: an int, or a tuple with an int for each axis.
        value: The number to compare with. It is first converted to the array's type.
    """
    return _update(array, index, value, np.maximum)
