"""What the library needs of each library that makes arrays."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple, TypeAlias

from numpy.typing import NDArray

from ._view import DType, View

# Makes an array of a shape, or so many bytes. Returns what owns the memory, and its address.
Allocator: TypeAlias = Callable[[Any], tuple[Any, int]]


class OnlyForItsLibrary(TypeError):
    """A kernel must not use this array, but its own library's functions may."""


class Locator(NamedTuple):
    """The quick form of `describe`, as Python for a plan. `{0}` is an array like a known one."""

    guards: Sequence[tuple[str, Any]]  # each with its `{1}`; the rank need not be among them
    address: str | Callable[[Any], int]
    shape: str
    strides: str
    unit: int = 1  # of the strides, in bytes
    has_memory: str = ""  # a guard, if the library needs one, whose `{1}` is the address


class Adapter(ABC):
    """A library is never imported here. Its arrays can appear only after its user has done so."""

    name: ClassVar[str]  # of its module
    class_name: ClassVar[str]  # of its arrays

    @property
    def array_type(self) -> Any:
        """`None` until the library has been imported."""
        return getattr(sys.modules.get(self.name), self.class_name, None)

    @abstractmethod
    def describe(self, array: Any) -> View:
        """Raises `TypeError` if a kernel must not use the array."""

    def locator(self, view: View) -> Locator | None:
        """`None` if such an array is to be described anew on each run."""
        return None

    def gpu_of(self, array: Any) -> int | None:
        """`None` on the host."""
        return None

    def from_host(self, host: NDArray[Any]) -> Any:
        """A new host array, as this library's."""
        return host

    def finished_copy(self, array: Any) -> Any:
        """A copy in C order, which any stream may use at once."""
        return array.copy()

    def write_marker(self) -> Callable[[Any], object] | None:
        """What to call on an array before it is written, if the library keeps count of that."""
        return None

    def hand_back(self, array: Any, gpu: int) -> bool:
        """Have the allocator keep the memory until the current stream gets here, if it can."""
        return False


class DeviceAdapter(Adapter):
    """A library that also has streams, and memory on a GPU."""

    @abstractmethod
    def array_allocator(self, dtype: DType, gpu: int) -> Allocator:
        """Its memory is from the pool of the stream that is current when it is called."""

    @abstractmethod
    def byte_allocator(self, gpu: int) -> Allocator:
        """The same, for memory that the user never sees."""

    @abstractmethod
    def using_stream(self, gpu: int, stream: int) -> AbstractContextManager[Any]:
        """Within it, the library queues its work on `stream`."""
