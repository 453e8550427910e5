"""Columns and tables of pandas, polars, Arrow and xarray, which hold more than NumPy can."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_EXACT_BELOW = 2.0**53


def _columns_of(container: Any) -> list[Any]:
    columns = getattr(container, "columns", None)
    if columns is None:
        return [container]
    if hasattr(container, "iloc"):  # Its names need not differ.
        return [column for _, column in container.items()]
    return [container[it] if isinstance(it, str) else it for it in columns]


def _loses_digits(column: Any) -> bool:
    # The type's name is all that these libraries spell alike.
    if "int" not in repr(getattr(column, "dtype", getattr(column, "type", None))).lower():
        return False
    if not (np.abs(np.asarray(column, np.float64)) >= _EXACT_BELOW).any():
        return False
    items = column.to_pylist() if hasattr(column, "to_pylist") else column
    return any(isinstance(it, int | np.integer) and int(it) != float(it) for it in items)


def require_digits_kept(container: Any, host: NDArray[Any]) -> None:
    """Integers become floats when NumPy reads them beside nulls, or beside other columns."""
    if host.dtype == np.float64 and any(map(_loses_digits, _columns_of(container))):
        raise TypeError(
            f"this {type(container).__name__} holds integers above 2**53 that would lose digits, "
            "since its nulls or its other columns make it float64. Pass each column by itself, "
            "with its nulls filled (fillna or fill_null) or dropped"
        )
