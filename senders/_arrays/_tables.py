"""Columns and tables of pandas, polars, Arrow and xarray, which hold more than NumPy can."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_EXACT_BELOW = 2.0**53
_NULL_DROPPERS = "dropna", "drop_nulls", "drop_null"


def _columns_of(container: Any) -> list[Any]:
    if not hasattr(type(container), "columns"):
        return [container]
    if hasattr(container, "iloc"):  # Its names need not differ.
        return [column for _, column in container.items()]
    return [container[it] if isinstance(it, str) else it for it in container.columns]


def _loses_digits(column: Any) -> bool:
    # The type's name is all that these libraries spell alike.
    if "int" not in repr(getattr(column, "dtype", getattr(column, "type", None))).lower():
        return False
    if not (np.abs(np.asarray(column, np.float64)) >= _EXACT_BELOW).any():
        return False
    drop = next(getattr(column, it) for it in _NULL_DROPPERS if hasattr(type(column), it))
    integers = np.asarray(drop())
    if integers.dtype.kind not in "iu":
        return False
    with np.errstate(invalid="ignore"):  # The largest round up, past the end of their type.
        return bool((integers.astype(np.float64).astype(integers.dtype) != integers).any())


def require_digits_kept(container: Any, host: NDArray[Any]) -> None:
    """Integers become floats when NumPy reads them beside nulls, or beside other columns."""
    is_table = any(hasattr(type(container), it) for it in _NULL_DROPPERS)
    if is_table and host.dtype == np.float64 and any(map(_loses_digits, _columns_of(container))):
        raise TypeError(
            f"this {type(container).__name__} holds integers above 2**53 that would lose digits, "
            "since its nulls or its other columns make it float64. Pass each column by itself, "
            "with its nulls filled (fillna or fill_null) or dropped"
        )
