"""The places where a kernel raises or prints at run time.

The kernel reports only a site's index and a few numbers. The host makes the message from them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from . import _ir as ir
from ._build import (
    Operand,
    node_of,
)
from ._diagnostics import Diagnostics, Location
from ._emitter import Emitter
from ._number_types import NumberType
from ._recipes import Recipe, Recipes
from ._values import Aggregate, ComputedArray, Known, Number, Value, as_in_python

MAX_MESSAGE_WORDS = 28


class Site(NamedTuple):
    """A place where a kernel raises or prints."""

    location: Location | None
    kinds: tuple[NumberType, ...]  # the types of the numbers that it reports
    recipe: Recipe
    step: int  # which of the kernel's fused steps it is in


class Unreachable(Exception):
    """Raised to stop compiling a path, when the rest of that path can never run."""


class Sites:
    def __init__(self, code: Emitter, recipes: Recipes, diagnostics: Diagnostics) -> None:
        self._code = code
        self._recipes = recipes
        self._diagnostics = diagnostics
        self.entries: list[Site] = []
        self.step = 0  # the fused step that is being compiled
        self.may_fail = False  # whether the current method can raise

    def fail_if(self, condition: Operand, make: Callable[..., Any], *values: Value) -> None:
        """Where `condition` holds, fail with what `make(*values)` raises or returns on the host."""
        self.may_fail = True
        self._code.emit(ir.Fail(node_of(condition), *self._add(Aggregate(make, values))))

    def fail(self, make: Callable[..., Any], *values: Value) -> NoReturn:
        self.fail_if(ir.TRUE, make, *values)
        raise Unreachable

    def fail_like(self, error: Exception) -> NoReturn:
        """Fail here at run time, with the error that Python gave at compile time."""
        self.fail(type(error), *map(Known, error.args))

    def print(self, call: Value) -> None:
        """Have the host evaluate `call`, which is a call of `print`."""
        self._code.emit(ir.Print(*self._add(call)))

    def _add(self, value: Value) -> tuple[int, tuple[ir.Expression, ...]]:
        """Add a site that reports `value`. Returns its index and numbers."""
        numbers: list[Number] = []

        def send_number(number: Number | ComputedArray) -> int:
            if isinstance(number, ComputedArray):
                raise self._diagnostics.error("a message cannot show a whole array")
            numbers.append(number)
            return len(numbers) - 1

        recipe = self._recipes.build(as_in_python(value), send_number, in_message=True)
        if sum(it.kind.words for it in numbers) > MAX_MESSAGE_WORDS:
            limit = f"a message holds at most {MAX_MESSAGE_WORDS} numbers"
            raise self._diagnostics.error(limit, "show fewer")
        kinds = tuple(it.kind for it in numbers)
        self.entries.append(Site(self._diagnostics.location, kinds, recipe, self.step))
        return len(self.entries) - 1, tuple(it.node for it in numbers)
