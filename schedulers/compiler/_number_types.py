"""The types of numbers in a kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from senders._internal import DType, category_of
from senders.algorithms._internal import promoted

_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


class NumberType(NamedTuple):
    dtype: DType
    weak: bool = False  # a Python number, which adopts the type of a NumPy operand

    @property
    def category(self) -> str:
        """One of "biufc", as in `dtype.kind`: bool, int, unsigned, float or complex."""
        return category_of(self.dtype)

    @property
    def is_integer(self) -> bool:
        return self.category in "iu"

    @property
    def is_half(self) -> bool:
        return self.category == "f" and self.dtype.itemsize == 2

    @property
    def is_narrow(self) -> bool:
        """Whether it has fewer bits than Python's number of its category."""
        return self.category != "b" and self.dtype.itemsize < (8, 16)[self.category == "c"]

    @property
    def cpp(self) -> str:
        if self.category == "b":
            return "bool"
        return "bf16" if self.dtype.kind == "V" else f"{self.category}{8 * self.dtype.itemsize}"

    @property
    def python_type(self) -> Any:
        return _PYTHON_TYPES[self.category] if self.weak else self.dtype.type

    @property
    def promotable(self) -> DType | type:
        return _PYTHON_TYPES[self.category] if self.weak else self.dtype

    @property
    def words(self) -> int:
        """Its size in 64-bit words, rounded up."""
        return -(-self.dtype.itemsize // 8)

    def holds(self, integer: int) -> bool:
        limits = np.iinfo(self.dtype)
        return bool(limits.min <= integer <= limits.max)

    def decode(self, memory: Any, offset: int = 0) -> Any:
        """Read the number at `offset` in `memory`, as the type that plain Python would give it."""
        number = np.frombuffer(memory, self.dtype, 1, offset)[0]
        return number.item() if self.weak else number


BOOL, INT, FLOAT, COMPLEX = (NumberType(np.dtype(it), weak=True) for it in _PYTHON_TYPES.values())
UINT64, FLOAT32 = NumberType(np.dtype(np.uint64)), NumberType(np.dtype(np.float32))


def is_supported(dtype: DType) -> bool:
    category = category_of(dtype)
    return category in "biufc" and dtype.isnative and dtype.itemsize <= (8, 16)[category == "c"]


def number_type_of(value: object) -> NumberType | None:
    """Return the type of `value`, or `None` unless it is a number that kernels support."""
    if isinstance(value, np.generic):
        return NumberType(value.dtype) if is_supported(value.dtype) else None
    return next(
        (it for it in (BOOL, INT, FLOAT, COMPLEX) if isinstance(value, it.python_type)), None
    )


def promotion(*kinds: NumberType) -> NumberType:
    return NumberType(promoted(*(it.promotable for it in kinds)), all(it.weak for it in kinds))


def adopted(kind: NumberType, others: Sequence[NumberType]) -> NumberType:
    """Return bfloat16 if `kind` is a Python int or float and `others` has bfloat16, else `kind`.

    NumPy treats its own float types this way, but ml_dtypes before 0.7 would widen both operands.
    """
    if kind not in (INT, FLOAT):
        return kind
    return next((it for it in others if it.cpp == "bf16"), kind)
