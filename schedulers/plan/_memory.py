"""Placeholders for the results that kernels have yet to make.

While a plan is traced, their sizes are stand-ins. A run uses the same classes, with real memory,
for the results that the host has yet to fetch. A result's *home* is the array library and the
device on which the user gets it.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from senders._internal import NUMPY, Adapter, DType, View, is_named_tuple, packed_strides

from ..compiler._internal import NumberType, Recipe, StoredNumber
from ._symbols import computed, decided, value_of

_MOST_WASTE = 4  # A result is copied if the array under it is over this many times as long.
_example_addresses = itertools.count(1)


class Buffer:
    """The memory of one new array."""

    __slots__ = ("_example", "address", "array", "device", "dtype", "library", "nbytes", "shape")

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        library: Adapter,
        device: int | None,
        array: Any = None,
        address: int = 0,
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.nbytes = math.prod(shape) * dtype.itemsize
        # Its home, which matters if it is sent out of the region.
        self.library = library
        self.device = device
        self.array = array  # what owns the memory
        self.address = address
        self._example: Buffer | None = None

    def example(self) -> Buffer:
        """Return this buffer with the first run's shape. It has no memory, but a unique address."""
        if self._example is None:
            shape = tuple(map(value_of, self.shape))
            address = (1 << 62) + (next(_example_addresses) % (1 << 16) << 44)
            self._example = Buffer(self.dtype, shape, self.library, self.device, None, address)
        return self._example


class PendingArray(View):
    """A new array, or a slice of one. Its `address` counts from the start of its buffer."""

    __slots__ = ("buffer", "slices")

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.slices: tuple[Any, ...] = ()
        self.library, self.device = buffer.library, buffer.device
        self.dtype, self.shape = buffer.dtype, buffer.shape
        self.strides = packed_strides(buffer.shape, buffer.dtype.itemsize)
        self.address, self.readonly, self.host = 0, False, None

    @property
    def source(self) -> PendingArray:
        return self

    @property
    def slices_in_place(self) -> bool:
        return True

    def memory(self) -> object:
        return self.buffer

    def _decide(self, question: Callable[..., bool], *others: View) -> bool:
        return decided(question, self.layout, *[it.layout for it in others])

    def within(self, array: Any) -> Any:
        """Return the same slice of `array`, which stands for the whole buffer."""
        return functools.reduce(operator.getitem, self.slices, array)

    def over(self, buffer: Buffer, slices: tuple[Any, ...]) -> PendingArray:
        """Return a value of the same kind that views `buffer` through `slices`."""
        return functools.reduce(operator.getitem, slices, PendingArray(buffer))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> PendingArray:
        parts = list(key) if isinstance(key, tuple) else [key]
        if all(isinstance(it, int) for it in parts):
            raise TypeError("the elements of this array are not computed yet")
        unnamed = self.ndim - sum(it is not None and it is not ... for it in parts)
        if unnamed < 0:
            raise IndexError(f"too many indices for an array of {self.ndim} dimension(s)")
        at = next((k for k, it in enumerate(parts) if it is ...), len(parts))
        parts[at : at + 1] = [slice(None)] * unnamed
        axes = zip(self.shape, self.strides, strict=True)
        part = PendingArray(self.buffer)
        part.slices, part.address, part.shape, part.strides = (
            (*self.slices, key),
            self.address,
            (),
            (),
        )
        for index in parts:
            extent, stride = (1, 0) if index is None else next(axes)
            if index is not None and not _is_everything(index):
                first, extent, step = computed(_selection, extent, index)
                part.address += first * stride
                stride *= 1 if isinstance(index, slice) and index.step is None else step
            if index is None or isinstance(index, slice):
                part.shape, part.strides = (*part.shape, extent), (*part.strides, stride)
        return part


def _is_everything(index: Any) -> bool:
    return isinstance(index, slice) and index.start is index.stop is index.step is None


def _selection(extent: int, index: Any) -> tuple[int, int, int]:
    """Return the start, the count and the step of the positions that an index or slice takes."""
    taken = range(extent)[index]
    if isinstance(taken, int):
        return taken, 1, 1
    return taken.start if taken else 0, len(taken), taken.step


def new_array(dtype: DType, shape: tuple[int, ...], like: View) -> PendingArray:
    return PendingArray(Buffer(dtype, shape, like.library, like.device))


class PendingNumber(PendingArray, StoredNumber):
    """A number that a kernel computes."""

    __slots__ = ("kind",)

    def __init__(self, kind: NumberType, buffer: Buffer | None = None) -> None:
        super().__init__(buffer or Buffer(kind.dtype, (), NUMPY, None))
        self.kind = kind

    def over(self, buffer: Buffer, slices: tuple[Any, ...]) -> PendingArray:
        return PendingNumber(self.kind, buffer)

    def as_array(self) -> PendingArray:
        """Return the same memory as a 0-d array, which a kernel can write."""
        return PendingArray(self.buffer)

    def __repr__(self) -> str:
        return f"<{self.kind.python_type.__name__}, computed by a kernel>"


@dataclass(frozen=True, eq=False)
class Deferred:
    """A value that the host builds after the kernels have run, as `recipe(parts, held)`.

    `parts` are results of kernels, and `held` is whatever else the recipe needs. A kernel cannot
    take such a value as an argument.
    """

    recipe: Recipe
    parts: tuple[Any, ...]
    held: tuple[Any, ...]


def shortened(parts: Sequence[Any], held: Sequence[Any]) -> Any:
    """Return the rows of an array that a kernel has filled.

    If they are a small part of it, they are copied, so that they do not keep the rest alive.
    """
    (array, length), (axis, library) = parts, held
    filled = array[(slice(None),) * axis + (slice(length),)]
    if isinstance(array, PendingArray) or length == array.shape[axis]:
        return filled
    is_wasteful = length * _MOST_WASTE < array.shape[axis]
    return library.finished_copy(filled) if axis or is_wasteful else filled


def with_length(array: PendingArray, length: PendingNumber, axis: int) -> Deferred:
    return Deferred(shortened, (array, length), (axis, array.library))


def is_of_unknown_length(value: Any) -> bool:
    return isinstance(value := value_of(value), Deferred) and value.recipe is shortened


def at_most(value: Any) -> Any:
    """Return the full-length array under a value of unknown length. Return other values as is."""
    return value.parts[0] if is_of_unknown_length(value) else value


def has_unknown_length(values: Sequence[Any]) -> bool:
    return any(map(is_of_unknown_length, leaves(values)))


def leaves(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple):
            yield from leaves(value)
        else:
            yield value


def pending_in(values: Sequence[Any]) -> list[PendingArray]:
    found = []
    for value in leaves(values):
        if isinstance(value, PendingArray):
            found.append(value)
        elif isinstance(value, Deferred):
            found += pending_in((value.parts, value.held))
    return found


def replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Apply `replace` to each leaf of nested tuples. An unchanged tuple stays the same object."""
    if type(value) is not tuple and not is_named_tuple(type(value)):
        return replace(value)
    items = [replaced(item, replace) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return tuple(items) if type(value) is tuple else value._make(items)


def needs_host(values: tuple[Any, ...]) -> bool:
    """Whether the host must build, choose or copy one of the values. Numbers do not count."""
    return any(
        isinstance(it, Deferred) or (type(it) is PendingArray and it.device is None)
        for it in leaves(values)
    )


def number_in(buffer: Buffer) -> Any:
    """Read a number that a kernel has written straight to the host's memory, as a 0-d array."""
    return np.frombuffer(ctypes.string_at(buffer.address, buffer.nbytes), buffer.dtype).reshape(())


def settled(values: tuple[Any, ...], array_of: Callable[..., Any]) -> tuple[Any, ...]:
    """Replace the placeholders among the values with the arrays and numbers that the user gets.

    `array_of(buffer)` returns a buffer's contents at its home, and `array_of(buffer, length)`
    returns only the first `length` rows.
    """
    return tuple(replaced(values, partial(_settle, array_of, {})))


def _settle(array_of: Callable[..., Any], arrays: dict[Buffer, Any], value: Any) -> Any:
    if is_of_unknown_length(value) and isinstance(array := value.parts[0], PendingArray):
        length, (axis, _) = _settle(array_of, arrays, value.parts[1]), value.held
        if not axis:  # The rest need not be fetched.
            return array_of(array.buffer, length)
    if isinstance(value, Deferred):
        return value.recipe(
            *replaced((value.parts, value.held), partial(_settle, array_of, arrays))
        )
    if not isinstance(value, PendingArray):
        return value
    if value.buffer not in arrays:
        arrays[value.buffer] = array_of(value.buffer)
    array = arrays[value.buffer]
    if isinstance(value, PendingNumber):
        return array.item() if value.kind.weak else array[()]
    return value.within(array)
