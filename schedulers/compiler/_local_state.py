"""What the compiler tracks about a kernel's local arrays."""

from . import _ir as ir
from ._captures import Captures
from ._values import Aggregate, Array, Extent, Value


class LocalArrayState:
    def __init__(self, captures: Captures) -> None:
        self._captures = captures
        self.storages: list[ir.Variable] = []  # each local array's memory, oldest first
        # The storages that an iterator or a default argument refers to.
        self.held: set[ir.Variable] = set()
        self.stores: list[Array] = []  # each array that has been written so far, in order
        # The extents that are compiled in, keyed by the reader's expression.
        self.fixed_extents: dict[str, int] = {}

    def hold(self, *values: Value) -> None:
        """Record that something other than a variable refers to the local arrays in `values`."""
        for value in values:
            self.held |= value.locals if isinstance(value, Array) else set()
            self.hold(*value.items if isinstance(value, Aggregate) else ())

    def value_of(self, extent: Extent) -> int | None:
        """Return the extent's value on this run, or `None` if only the kernel knows it."""
        return int(self._captures.evaluate(extent)) if isinstance(extent, str) else extent

    def fix(self, extent: Extent) -> int | None:
        """Return the extent's value and guard it, so that another value compiles another kernel."""
        value = self.value_of(extent)
        if isinstance(extent, str) and value is not None:
            self._captures.guard(f"{extent} == {value}")
            self.fixed_extents[extent] = value
        return value
