"""Results that kernels have yet to make."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from senders._internal import DType, Library, View, packed_strides

from ..compiler._internal import NumberType, Recipe, StoredNumber, is_named_tuple


class Buffer:
    """The memory of one new array. It has none until its command is about to run."""

    __slots__ = ("address", "array", "device", "dtype", "library", "nbytes", "shape")

    def __init__(
        self, dtype: DType, shape: tuple[int, ...], library: Library, device: int | None
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.nbytes = math.prod(shape) * dtype.itemsize
        # Its home, should it be sent out of the region.
        self.library = library
        self.device = device
        self.address = 0
        self.array: Any = None  # what owns the memory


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

    def within(self, array: Any) -> Any:
        """This part of `array`, which stands for the whole buffer."""
        for key in self.slices:
            array = array[key]
        return array

    def __getitem__(self, key: Any) -> PendingArray:
        parts = key if isinstance(key, tuple) else (key,)
        if all(isinstance(it, int) for it in parts):
            raise TypeError("the elements of this array are not computed yet")
        layout = self._layout()[key]
        part = PendingArray(self.buffer)
        part.slices = (*self.slices, key)
        part.shape, part.strides = layout.shape, layout.strides
        part.address = layout.__array_interface__["data"][0] - 1
        return part


def new_array(dtype: DType, shape: tuple[int, ...], like: View) -> PendingArray:
    return PendingArray(Buffer(dtype, shape, like.library, like.device))


class PendingNumber(PendingArray, StoredNumber):
    """A number that a kernel computes."""

    __slots__ = ("kind",)

    def __init__(self, kind: NumberType) -> None:
        super().__init__(Buffer(kind.dtype, (), "numpy", None))
        self.kind = kind

    def as_array(self) -> PendingArray:
        """The same memory, for a kernel to write."""
        return PendingArray(self.buffer)

    def __repr__(self) -> str:
        return f"<{self.kind.python_type.__name__}, computed by a kernel>"


@dataclass(frozen=True, eq=False)
class Deferred:
    """A value that the host makes or chooses from a kernel's numbers. No kernel takes one."""

    recipe: Recipe
    parts: tuple[Any, ...]
    held: tuple[Any, ...]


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
    """`value`, with `replace` applied within its tuples. One in which nothing changes is kept."""
    if type(value) is not tuple and not is_named_tuple(type(value)):
        return replace(value)
    items = [replaced(item, replace) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return tuple(items) if type(value) is tuple else value._make(items)


def settled(values: tuple[Any, ...], array_of: Callable[[Buffer], Any]) -> tuple[Any, ...]:
    """The values as the user gets them. `array_of` gives a buffer's contents, at its home."""
    return tuple(replaced(values, partial(_settle, array_of, {})))


def _settle(array_of: Callable[[Buffer], Any], arrays: dict[Buffer, Any], value: Any) -> Any:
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
