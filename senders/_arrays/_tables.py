"""Checks that pandas, polars, Arrow and xarray data convert to NumPy without losing digits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_EXACT_BELOW = 2.0**53
_NULL_DROPPERS = "dropna", "drop_nulls", "drop_null"


def _columns_of(container: Any) -> list[Any]:
    if not hasattr(type(container), "columns"):
        return [container]
    if hasattr(container, "iloc"):  # pandas allows duplicate column names.
        return [column for _, column in container.items()]
    return [container[it] if isinstance(it, str) else it for it in container.columns]


def _loses_digits(column: Any) -> bool:
    # These libraries share no way to test for integers, except by the type's name.
    if "int" not in repr(getattr(column, "dtype", getattr(column, "type", None))).lower():
        return False
    if not (np.abs(np.asarray(column, np.float64)) >= _EXACT_BELOW).any():
        return False
    drop = next(getattr(column, it) for it in _NULL_DROPPERS if hasattr(type(column), it))
    integers = np.asarray(drop())
    if integers.dtype.kind not in "iu":
        return False
    with np.errstate(invalid="ignore"):  # The largest integers round up and overflow their type.
        return bool((integers.astype(np.float64).astype(integers.dtype) != integers).any())


def require_digits_kept(container: Any, host: NDArray[Any]) -> None:
    """Raise if large integers became floats, as they do beside nulls or other columns."""
    is_table = any(hasattr(type(container), it) for it in _NULL_DROPPERS)
    if is_table and host.dtype == np.float64 and any(map(_loses_digits, _columns_of(container))):
        raise TypeError(
            f"this {type(container).__name__} holds integers above 2**53 that would lose digits, "
            "since its nulls or its other columns make it float64. Pass each column by itself, "
            "with its nulls filled (fillna or fill_null) or dropped"
        )
