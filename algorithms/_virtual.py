"""Columns that have no memory: numbers that are broadcast, and runs of integers."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from senders._internal import NUMPY, StandIn, View, category_of, packed_strides

_INT64 = np.dtype(np.int64)
_PYTHON_TYPES = bool, int, float, complex


class Virtual(View):
    __slots__ = ()

    def memory(self) -> object:
        return self

    def built(self) -> NDArray[Any]:
        raise NotImplementedError

    def elements(self, shape: tuple[int, ...]) -> Iterator[Any]:
        """Iterate in C order over the elements, broadcast to `shape`."""
        raise NotImplementedError


class Constant(Virtual):
    """A number used as a column. Functions get it unchanged, so a Python number stays weak."""

    __slots__ = ()

    def __init__(self, number: Any, dtype: np.dtype[Any]) -> None:
        super().__init__(number, NUMPY, dtype, (), (), 0, readonly=True)

    def built(self) -> NDArray[Any]:
        return np.array(self.source, self.dtype)

    def elements(self, shape: tuple[int, ...]) -> Iterator[Any]:
        return itertools.repeat(self.source, math.prod(shape))


class Counter(Virtual):
    """A column of integers that grow by a fixed step along each axis.

    The start is stored as the address and the steps as strides, so each element's value is its own
    address.
    """

    __slots__ = ()

    def __init__(
        self, source: Any, start: int, shape: tuple[int, ...], steps: tuple[int, ...]
    ) -> None:
        super().__init__(source, NUMPY, _INT64, shape, steps, start, readonly=True)

    def built(self) -> NDArray[Any]:
        found = np.full(self.shape, self.address, np.int64)
        for positions, step in zip(np.indices(self.shape, sparse=True), self.strides, strict=True):
            found += positions * step
        return found

    def elements(self, shape: tuple[int, ...]) -> Iterator[Any]:
        rounds = math.prod(shape) // max(len(self.source), 1)
        return map(np.int64, itertools.chain.from_iterable(itertools.repeat(self.source, rounds)))


def positions_in(shape: tuple[int, ...], axis: int | None = None) -> Counter:
    """Each element's position along `axis`, or in C order."""
    along = tuple(int(it == axis) for it in range(len(shape)))
    return Counter(None, 0, shape, packed_strides(shape, 1) if axis is None else along)


def _parts_of(numbers: range) -> tuple[int, int, int, int]:
    """A range's start, length and step, and whether they fit in 64 bits."""
    start, stop, step = numbers.start, numbers.stop, numbers.step
    fits = all(abs(it) < 2**63 for it in (start, stop, step, stop - start))
    return (start, len(numbers), step, 1) if fits else (0, 0, 0, 0)


def virtual_column(value: Any) -> Virtual | None:
    is_traced = isinstance(value, StandIn)
    kind = value.guard_type() if is_traced else type(value)
    if kind is range:
        start, length, step, fits = value.integers(_parts_of) if is_traced else _parts_of(value)
        return Counter(value, start, (length,), (step,)) if fits else None
    if issubclass(kind, np.generic):
        return Constant(value, np.dtype(kind)) if category_of(np.dtype(kind)) in "biufc" else None
    python_type = next((it for it in _PYTHON_TYPES if issubclass(kind, it)), None)
    return None if python_type is None else Constant(value, np.dtype(python_type))
