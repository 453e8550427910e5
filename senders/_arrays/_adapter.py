"""The interface that an adapter implements for each array library."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple, TypeAlias

from numpy.typing import NDArray

from ._view import DType, View

# Takes a shape or a number of bytes. Returns the object that owns the new memory, and its address.
Allocator: TypeAlias = Callable[[Any], tuple[Any, int]]


class OnlyForItsLibrary(TypeError):
    """A kernel must not use this array, but its own library's functions may."""


class Locator(NamedTuple):
    """Python expressions with which a plan reads an array faster than `describe` does.

    In each, `{0}` stands for an array of the same kind as the one that the plan was traced with.
    """

    guards: Sequence[tuple[str, Any]]  # each test, and its `{1}`; none need test the rank
    address: str | Callable[[Any], int]
    shape: str
    strides: str
    unit: int = 1  # the bytes in one unit of the strides
    has_memory: str = ""  # an optional test that the array has memory; `{1}` is the address


class Adapter(ABC):
    """The base class of the adapters for array libraries.

    An adapter never imports its library: such arrays exist only once the user has imported it.
    """

    name: ClassVar[str]  # the library's module name
    class_name: ClassVar[str]  # the name of the library's array class

    @property
    def array_type(self) -> Any:
        """The library's array class, or `None` until the library has been imported."""
        return getattr(sys.modules.get(self.name), self.class_name, None)

    @abstractmethod
    def describe(self, array: Any) -> View:
        """Return a view of the array. Raises `TypeError` if a kernel must not use it."""

    def locator(self, view: View) -> Locator | None:
        """A fast way to read arrays like this one, or `None` to call `describe` on each run."""
        return None

    def gpu_of(self, array: Any) -> int | None:
        """The number of the array's GPU, or `None` if it is on the host."""
        return None

    def from_host(self, host: NDArray[Any]) -> Any:
        """Convert a new NumPy array to a host array of this library."""
        return host

    def finished_copy(self, array: Any) -> Any:
        """A copy in C order, which any stream may use at once."""
        return array.copy()

    def write_marker(self) -> Callable[[Any], object] | None:
        """The function to call on an array before writing it, if the library tracks writes."""
        return None

    def hand_back(self, array: Any, gpu: int) -> bool:
        """Ask the allocator not to reuse the array's memory until the queued work is done.

        That is the work on the current stream. Returns False if the library cannot do this.
        """
        return False


class DeviceAdapter(Adapter):
    """A library that also has streams, and memory on a GPU."""

    @abstractmethod
    def array_allocator(self, dtype: DType, gpu: int) -> Allocator:
        """An allocator of arrays. Each call uses the memory pool of the then current stream."""

    @abstractmethod
    def byte_allocator(self, gpu: int) -> Allocator:
        """Like `array_allocator`, but for raw memory that the user never sees."""

    @abstractmethod
    def using_stream(self, gpu: int, stream: int) -> AbstractContextManager[Any]:
        """A context manager in which the library queues its work on `stream`."""
