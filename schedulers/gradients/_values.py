"""Helpers that work on any value: an array, a framework's tracer, a list or a number."""

from typing import Any

import numpy as np

from senders._internal import DType, as_dtype
from senders.algorithms._internal import Shape


def is_number(value: Any) -> bool:
    """Whether the value is a plain number, and not an array or a sequence that is read as one."""
    return isinstance(value, np.generic) or not hasattr(type(value), "__len__")


def is_array(value: Any) -> bool:
    """Whether the value is a framework's array, and not NumPy's, a list or a number."""
    return hasattr(value, "shape") and not isinstance(value, np.ndarray | np.generic)


def shape_of(value: Any) -> Shape:
    if type(value) is range:
        return (len(value),)
    if is_number(value):
        return ()
    return tuple(value.shape) if hasattr(value, "shape") else np.shape(value)


def dtype_of(array: Any) -> DType:
    if type(array) is range:
        return np.dtype(np.int64)
    try:
        return as_dtype(array.dtype)
    except (AttributeError, TypeError):  # A list, or a table's column.
        return np.asarray(array).dtype


def summed_to(gradient: Any, shape: Shape) -> Any:
    """Sum a gradient over the axes along which an array of `shape` was broadcast."""
    added = gradient.ndim - len(shape)
    if added < 0:
        return gradient.reshape(shape)
    stretched = [added + k for k, it in enumerate(shape) if it == 1 != gradient.shape[added + k]]
    axes = (*range(added), *stretched)
    return gradient.sum(axes).reshape(shape) if axes else gradient


def device_of(array: Any) -> Any:
    return getattr(array, "device", None)  # A tracer may have no device.


def blank(namespace: Any, shape: Shape, like: Any) -> Any:
    """Return a column of `False` that only gives a pipeline its shape and its device.

    It is one byte, broadcast to `shape`.
    """
    one = namespace.zeros((), dtype=namespace.bool, device=device_of(like))
    return namespace.broadcast_to(one, shape)
