"""Type promotion. As in NumPy 2, Python numbers are weak: they adopt an array's precision."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from senders._internal import DType, as_dtype, category_of, spell

from ._columns import require_count

_PYTHON_NUMBERS = (bool, int, float, complex)


def promoted(*kinds: DType | type) -> DType:
    """NumPy's promotion of dtypes and of the classes `bool`, `int`, `float` and `complex`."""
    strong = [kind for kind in kinds if isinstance(kind, np.dtype)]
    weak = [kind() for kind in kinds if isinstance(kind, type)]
    if any(kind.kind == "V" for kind in strong):  # Old ml_dtypes would widen bfloat16 here.
        weak = [number for number in weak if isinstance(number, complex)]
    try:
        return np.result_type(*strong, *weak)
    except TypeError:  # NumPy cannot promote bfloat16 with every type, though it can add them.
        widened = [np.dtype(np.float32) if kind.kind == "V" else kind for kind in strong]
        return np.result_type(*widened, *weak)


def kind_of_number(number: Any, what: str) -> DType | type:
    """The dtype of a NumPy number, or the class of a Python number, to pass to `promoted`."""
    if isinstance(number, np.generic | np.ndarray):
        if number.ndim == 0 and category_of(number.dtype) in "biufc":
            return number.dtype
    else:
        for kind in _PYTHON_NUMBERS:
            if isinstance(number, kind):
                return kind
    raise TypeError(f"{what} must be a number, or a tuple of numbers, not {spell(number)}")


def type_of_results(results: Iterable[Any], what: str) -> DType:
    examples = {getattr(result, "dtype", type(result)): result for result in results}
    return promoted(*(kind_of_number(result, what) for result in examples.values()))


def named_dtypes(adaptor: str, given: Any) -> DType | tuple[DType, ...]:
    """A `dtype` argument as NumPy's types: one, or a tuple of them."""

    def named(item: Any) -> DType:
        try:
            dtype = None if item is None else as_dtype(item)
        except TypeError as error:
            raise TypeError(f"{adaptor}: dtype must be a type of number: {error}") from None
        if dtype is None or category_of(dtype) not in "biufc" or not dtype.isnative:
            raise TypeError(f"{adaptor}: dtype must be a native type of number, not {dtype}")
        return dtype

    return tuple(map(named, given)) if isinstance(given, tuple) else named(given)


def dtypes_for(adaptor: str, given: Any, columns: int) -> tuple[DType, ...]:
    """The type of each column."""
    if not isinstance(dtypes := named_dtypes(adaptor, given), tuple):
        return (dtypes,) * columns
    require_count(adaptor, "dtype", len(dtypes), columns)
    return dtypes
