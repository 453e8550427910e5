"""What a kernel knows of its local arrays."""

from . import _ir as ir
from ._captures import Captures
from ._values import Aggregate, Array, Extent, Value


class LocalArrayState:
    def __init__(self, captures: Captures) -> None:
        self._captures = captures
        self.storages: list[ir.Variable] = []  # in the order of their making
        self.held: set[ir.Variable] = set()  # those that an iterator or a default refers to
        self.stores: list[Array] = []  # each array that has been written so far, in order
        self.fixed_extents: dict[str, int] = {}  # by the reader's expression for each

    def hold(self, *values: Value) -> None:
        """Note that something other than a variable refers to these."""
        for value in values:
            self.held |= value.locals if isinstance(value, Array) else set()
            self.hold(*value.items if isinstance(value, Aggregate) else ())

    def value_of(self, extent: Extent) -> int | None:
        """As it is on this run, if the host knows it."""
        return int(self._captures.evaluate(extent)) if isinstance(extent, str) else extent

    def fix(self, extent: Extent) -> int | None:
        """Tie the kernel to that value. Another one compiles another kernel."""
        value = self.value_of(extent)
        if isinstance(extent, str) and value is not None:
            self._captures.guard(f"{extent} == {value}")
            self.fixed_extents[extent] = value
        return value
