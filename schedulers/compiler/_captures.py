"""How a kernel's arguments are found again on each run.

While a function is compiled, every step from the roots to a value that it uses is written down
as a line of Python, and every assumption as a guard. Together they make the reader: a function
that returns a run's arguments, or `None` if they do not fit this kernel.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from senders._internal import View, on_host, view_of

from ._kinds import NumberType, kind_of_value
from ._values import Captured

# The numbers and the arrays for the kernel, and the objects that its results or errors need.
Arguments: TypeAlias = tuple[tuple[Any, ...], tuple[View, ...], tuple[Any, ...]]
Reader: TypeAlias = Callable[[Sequence[Any]], Arguments | None]


class StoredNumber(View):
    """A number that an earlier kernel leaves in memory."""

    __slots__ = ()
    kind: NumberType


def table_of(items: Sequence[Any]) -> tuple[NumberType, View] | None:
    """A list or a tuple of numbers of one type, as an array."""
    if len(set(map(type, items))) != 1 or (kind := kind_of_value(items[0])) is None:
        return None
    try:
        return kind, on_host(items, np.array(items, kind.dtype), "numpy", readonly=True)
    except OverflowError:
        return None


def layout_of(view: View) -> tuple[Any, ...]:
    """All that a kernel assumes of an array: type, rank, alignment and whether it is read-only."""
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
        self._lines: dict[str, None] = {}  # an ordered set

    def constant(self, value: Any) -> str:
        """The name under which the reader knows `value`."""
        name = next((name for name, known in self._constants.items() if known is value), None)
        if name is None:
            name = f"k{len(self._constants)}"
            self._constants[name] = value
        return name

    def follow(self, expression: str, label: str) -> Captured:
        """Evaluate `expression` now, and on every run."""
        if expression not in self._followed:
            value = eval(expression, self._constants, self._values)
            variable = f"v{len(self._followed)}"
            self._values[variable] = value
            self._lines[f"{variable} = {expression}"] = None
            self._followed[expression] = Captured(variable, value, label)
        return self._followed[expression]

    def root(self, position: int, label: str) -> Captured:
        return self.follow(f"roots[{position}]", label)

    def attribute(self, owner: Captured, name: str, label: str | None = None) -> Captured:
        return self.follow(f"{owner.variable}.{name}", label or name)

    def item(self, owner: Captured, key: int | str, label: str | None = None) -> Captured:
        return self.follow(f"{owner.variable}[{key!r}]", label or f"{owner.label}_{key}")

    def items(self, owner: Captured) -> tuple[Captured, ...]:
        self.guard(f"len({owner.variable}) == {len(owner.value)}")
        return tuple(self.item(owner, position) for position in range(len(owner.value)))

    def guard(self, condition: str) -> None:
        self._lines[f"if not ({condition}): return None"] = None

    def guard_type(self, captured: Captured) -> None:
        self.guard(f"type({captured.variable}) is {self.constant(type(captured.value))}")

    def guard_identity(self, captured: Captured) -> None:
        self.guard(f"{captured.variable} is {self.constant(captured.value)}")

    def guard_value(self, captured: Captured) -> None:
        self.guard_type(captured)
        self.guard(f"{captured.variable} == {self.constant(captured.value)}")

    def reader(self, *returned: Sequence[str]) -> Reader:
        result = ", ".join(f"({''.join(it + ', ' for it in names)})" for names in returned)
        body = "".join(f"        {line}\n" for line in (*self._lines, f"return {result}"))
        # Whatever cannot be read is a miss. Compiling again then names the cause.
        source = f"def read(roots):\n    try:\n{body}    except Exception:\n        return None"
        scope = dict(self._constants)
        exec(compile(source, "<kernel arguments>", "exec"), scope)
        read: Reader = scope.pop("read")
        return read
