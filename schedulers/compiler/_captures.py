"""How a kernel's arguments are found again on each run.

The *roots* are the functions and values that a kernel is built from. The compiler records each step
from a root to a value that it uses as a line of Python, such as `v1 = v0.scale`. It records each
assumption as a *guard*, such as `type(v1) is float`. These lines make up the *reader*, which checks
that a later run fits the kernel and finds that run's arguments.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from senders._internal import NUMPY, View, on_host, view_of

from ._number_types import NumberType, number_type_of
from ._values import Captured


class Read(NamedTuple):
    """One line of a reader: `variable = expression`, or with no variable, a guard."""

    variable: str | None
    expression: str


class Reader:
    """Finds a kernel's arguments. A plan copies its lines, so that a run need not call it."""

    def __init__(
        self, lines: Sequence[Read], constants: dict[str, Any], *returned: Sequence[str]
    ) -> None:
        self.lines = lines
        self.constants = constants
        # The reader's expressions for the kernel's numbers and arrays, for the Python objects in
        # its results (`held`), and for those in its messages (`shown`).
        self.numbers, self.arrays, self.held, self.shown = returned
        body = "".join(
            f"    {variable} = {it}\n" if variable else f"    if not ({it}): return False\n"
            for variable, it in lines
        )
        scope = dict(constants)
        exec(compile(f"def fits(roots):\n{body}    return True", "<reader>", "exec"), scope)
        self._fits: Callable[[Sequence[Any]], bool] = scope.pop("fits")

    def fits(self, roots: Sequence[Any]) -> bool:
        try:
            return self._fits(roots)
        except Exception:  # Treat it as a cache miss. Compiling again reports the real error.
            return False


class StoredNumber(View):
    """A number that an earlier kernel stored in memory."""

    __slots__ = ()
    kind: NumberType


def table_of(items: Sequence[Any]) -> tuple[NumberType, View] | None:
    """Convert a list or tuple to an array, or return `None` unless it holds numbers of one type."""
    if len(set(map(type, items))) != 1 or (kind := number_type_of(items[0])) is None:
        return None
    try:
        return kind, on_host(items, np.array(items, kind.dtype), NUMPY, readonly=True)
    except OverflowError:
        return None


def layout_of(view: View) -> tuple[Any, ...]:
    """Return all that a kernel assumes of an array: dtype, rank, alignment and read-only flag."""
    offsets = view.address
    for stride in view.strides:
        offsets |= stride
    dtype = view.dtype
    return dtype, len(view.shape), not offsets % dtype.alignment, view.readonly


class Captures:
    def __init__(self, roots: Sequence[Any]) -> None:
        self._constants: dict[str, Any] = {
            it.__name__: it for it in (view_of, table_of, layout_of, StoredNumber)
        }
        self._values: dict[str, Any] = {"roots": roots}
        self._followed: dict[str, Captured] = {}
        self._lines: dict[Read, None] = {}  # an ordered set

    def constant(self, value: Any) -> str:
        """Return the name under which the reader knows `value`."""
        name = next((name for name, known in self._constants.items() if known is value), None)
        if name is None:
            name = f"k{len(self._constants)}"
            self._constants[name] = value
        return name

    def evaluate(self, expression: str) -> Any:
        """Evaluate `expression` for this run only. It adds no line or guard to the reader."""
        return eval(expression, self._constants, self._values)

    def follow(self, expression: str, label: str) -> Captured:
        """Evaluate `expression` now, and on every run."""
        if expression not in self._followed:
            value = self.evaluate(expression)
            variable = f"v{len(self._followed)}"
            self._values[variable] = value
            self._lines[Read(variable, expression)] = None
            self._followed[expression] = Captured(variable, value, label)
        return self._followed[expression]

    def root(self, position: int, label: str) -> Captured:
        return self.follow(f"roots[{position}]", label)

    def pinned(self, value: Any) -> Captured:
        """Capture an object that is the same on every run, though its attributes may change."""
        return self.follow(self.constant(value), getattr(value, "__name__", "it"))

    def attribute(self, owner: Captured, name: str, label: str | None = None) -> Captured:
        return self.follow(f"{owner.variable}.{name}", label or name)

    def item(self, owner: Captured, key: int | str, label: str | None = None) -> Captured:
        return self.follow(f"{owner.variable}[{key!r}]", label or f"{owner.label}_{key}")

    def items(self, owner: Captured) -> tuple[Captured, ...]:
        self.guard(f"len({owner.variable}) == {len(owner.value)}")
        return tuple(self.item(owner, position) for position in range(len(owner.value)))

    def guard(self, condition: str) -> None:
        self._lines[Read(None, condition)] = None

    def guard_type(self, captured: Captured) -> None:
        self.guard(f"type({captured.variable}) is {self.constant(type(captured.value))}")

    def guard_identity(self, captured: Captured) -> None:
        self.guard(f"{captured.variable} is {self.constant(captured.value)}")

    def guard_value(self, captured: Captured) -> None:
        self.guard_type(captured)
        self.guard(f"{captured.variable} == {self.constant(captured.value)}")

    def reader(self, *returned: Sequence[str]) -> Reader:
        return Reader(tuple(self._lines), self._constants, *returned)
