"""One description of an array, whichever library made it and wherever it lives."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

DType: TypeAlias = np.dtype[Any]
# An address, a shape, strides in bytes, and the size of an element.
Layout: TypeAlias = tuple[int, tuple[int, ...], tuple[int, ...], int]

if TYPE_CHECKING:
    from ._adapter import Adapter


class StandIn:
    """A placeholder for a value while a plan is traced. It records what is read from it."""

    __slots__ = ()
    value: Any  # the real value in the run that is being traced

    def view(self, *, converts: bool) -> View | None:
        """The result of `view_of` for the value or, with `converts`, that of `converted`."""
        raise NotImplementedError

    def guard_type(self) -> type:
        """The value's type, which later runs must share."""
        raise NotImplementedError

    def integers(self, function: Callable[[Any], tuple[int, ...]]) -> tuple[int, ...]:
        """Call `function` on the value, now and in each later run, and return its integers."""
        raise NotImplementedError

    def through(self, function: Callable[[Any], Any]) -> StandIn:
        """A stand-in for the result of calling `function` on the value."""
        raise NotImplementedError


class View:
    """An array's type, layout, library and device. It keeps the array alive."""

    __slots__ = (
        "address",
        "device",
        "dtype",
        "host",
        "library",
        "readonly",
        "shape",
        "source",
        "strides",
    )

    def __init__(
        self,
        source: Any,
        library: Adapter,
        dtype: DType,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        address: int,
        device: int | None = None,
        readonly: bool = False,
        host: NDArray[Any] | None = None,
    ) -> None:
        self.source = source  # the user's own object
        self.library = library  # the adapter that makes new arrays like this one
        self.dtype = dtype
        self.shape = shape
        self.strides = strides  # in bytes
        self.address = address
        self.device = device  # None on the host
        self.readonly = readonly
        self.host = host  # the same memory as a NumPy array, if it is on the host

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slices_in_place(self) -> bool:
        """Whether a slice of `source` is a view of the same memory, as NumPy's are."""
        return self.library.name != "numpy" or isinstance(self.source, np.ndarray)

    def mark_written(self) -> None:
        """Tell the array's library that we write the array, since it cannot see that."""
        if mark := self.library.write_marker():
            mark(self.source)

    def memory(self) -> object:
        """Identifies the address space. Two views can overlap only if theirs are equal."""
        return self.device

    @property
    def layout(self) -> Layout:
        return self.address, self.shape, self.strides, self.dtype.itemsize

    def byte_range(self) -> tuple[int, int]:
        return _byte_range(*self.layout)

    def same_elements(self, other: View) -> bool:
        return self.memory() == other.memory() and self._decide(_are_same, other)

    def overlaps(self, other: View) -> bool:
        """Whether any byte is in both. Interleaved views, such as two columns, do not overlap."""
        return self.memory() == other.memory() and self._decide(_overlap, other)

    def overlaps_itself(self) -> bool:
        """Whether the layout repeats memory, as broadcasts and sliding windows do."""
        return self._decide(_repeats)

    def _decide(self, question: Callable[..., bool], *others: View) -> bool:
        """Answer a question about layouts. A traced view overrides this to record one guard."""
        return question(self.layout, *[it.layout for it in others])


def _byte_range(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int
) -> tuple[int, int]:
    low = high = address
    if 0 in shape:
        return low, high
    for extent, stride in zip(shape, strides, strict=False):  # `strict` would slow every call.
        if stride < 0:
            low += stride * (extent - 1)
        else:
            high += stride * (extent - 1)
    return low, high + itemsize


def _are_same(one: Layout, other: Layout) -> bool:
    if one[:2] != other[:2] or one[3] != other[3]:
        return False
    return all(n == 1 or a == b for n, a, b in zip(one[1], one[2], other[2], strict=True))


def _overlap(one: Layout, other: Layout) -> bool:
    (low, high), (other_low, other_high) = _byte_range(*one), _byte_range(*other)
    if high <= other_low or other_high <= low or low == high or other_low == other_high:
        return False
    return one == other or bool(np.shares_memory(_unreadable(*one), _unreadable(*other)))


def _repeats(layout: Layout) -> bool:
    _, shape, strides, itemsize = layout
    low, high = _byte_range(*layout)
    if high == low:
        return False
    if 0 in strides and any(n > 1 and not step for n, step in zip(shape, strides, strict=True)):
        return True
    return high - low < math.prod(shape) * itemsize


def _unreadable(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int
) -> NDArray[Any]:
    """A NumPy array with these addresses, never to be read."""
    interface = {
        "version": 3,
        "data": (address + 1, True),  # NumPy would replace a null address
        "shape": shape,
        "strides": strides,
        "typestr": f"|V{itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    strides = [itemsize] * bool(shape)
    for extent in shape[:0:-1]:
        strides.append(strides[-1] * max(extent, 1))
    return tuple(reversed(strides))


def on_host(source: Any, host: NDArray[Any], library: Adapter, readonly: bool = False) -> View:
    address, frozen = host.__array_interface__["data"]
    readonly = readonly or frozen
    return View(
        source, library, host.dtype, host.shape, host.strides, address, None, readonly, host
    )


def category_of(dtype: DType) -> str:
    """`dtype.kind`, but "f" for bfloat16 too."""
    return "f" if dtype.kind == "V" and dtype.name == "bfloat16" else dtype.kind
