"""Copies a kernel's reader into a plan's script.

A *reader* is the lines of Python that check whether a kernel fits a run, and find its arguments. A
line that reads the user's objects runs in `bind`. A line that reads only what the plan itself has
made, or this library's functions, is *settled*: evaluated once now, at no cost to a run.
"""

import ast
import builtins
import functools
import operator
from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple

from senders._internal import View, view_of
from senders.algorithms._internal import Counter

from ..compiler._internal import Reader, is_library_code
from ._memory import PendingArray
from ._script import Script
from ._symbols import Ref, Size
from ._views import TracedView


class Arguments(NamedTuple):
    numbers: tuple[Any, ...]
    views: tuple[View, ...]
    held: tuple[Any, ...]  # the host objects that become part of the kernel's results
    shown: tuple[Any, ...]  # the host objects that its error messages and prints show


@functools.lru_cache(maxsize=4096)
def _parsed(expression: str) -> tuple[str, tuple[str, ...]]:
    """Turn the expression into a template for `str.format`, and the names that fill it."""
    tree, names = ast.parse(expression, mode="eval"), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not hasattr(builtins, node.id):
            names.append(node.id)
            # These markers are safe, since `ast.unparse` escapes them in string literals.
            node.id = f"\0{len(names) - 1}\1"
    text = ast.unparse(tree).replace("{", "{{").replace("}", "}}")
    return text.replace("\0", "{").replace("\1", "}"), tuple(names)


def _is_library_function(value: Any) -> bool:
    return type(value) is FunctionType and is_library_code(value)


class _Copier:
    def __init__(self, script: Script, reader: Reader, roots: Sequence[Any]) -> None:
        self._script = script
        self._constants = reader.constants
        self._values: dict[str, Any] = {"roots": tuple(roots)}  # stand-ins and settled values

    def copy(self, variable: str | None, expression: str) -> None:
        if variable is not None:
            self._values[variable] = self.evaluated(expression)
        elif (inputs := self._inputs_if_changing(expression)) is None:
            assert self._settled(expression), expression
        elif not any(type(it) is Size for it in inputs):  # A size is always an int that fits.
            self._script.guard(_parsed(expression)[0], *inputs)

    def evaluated(self, expression: str) -> Any:
        if expression in self._values:
            return self._values[expression]
        if (inputs := self._inputs_if_changing(expression)) is None:
            return self._settled(expression)
        return self._script.follow(_parsed(expression)[0], *inputs, is_required=True)

    def _inputs_if_changing(self, expression: str) -> list[Any] | None:
        """Return the line's inputs if it must run in `bind`, or `None` if it can be settled."""
        names = _parsed(expression)[1]
        inputs = [self._values[it] if it in self._values else self._constants[it] for it in names]
        variables = [self._values[it] for it in names if it in self._values]
        if "view_of" in names:  # `view_of` adds its own guards when it gets a stand-in.
            is_changing = False
        elif not variables:  # The user may change the attributes of a module or a class.
            is_changing = not any(map(_is_library_function, inputs))
        elif "table_of" in names:
            is_changing = True
        else:
            is_made_here = any(isinstance(it, tuple | View) for it in variables)
            is_changing = not is_made_here and any(isinstance(it, Ref) for it in variables)
        return inputs if is_changing else None

    def _settled(self, expression: str) -> Any:
        values = {it: self._values[it] for it in _parsed(expression)[1] if it in self._values}
        # A line that uses a view is slicing it, so its other values are the slice's bounds.
        if any(isinstance(it, View) for it in values.values()):
            values = {name: self._as_index(it) for name, it in values.items()}
        return eval(expression, self._constants, values)

    def _as_index(self, value: Any) -> Any:
        if type(value) is not Ref:
            return value
        return self._script.follow("{}({})", operator.index, value).as_size()

    def view(self, variable: str) -> View:
        value = self._values[variable]
        view = view_of(
            value
            if isinstance(value, TracedView | PendingArray | Counter)
            else self._script.ref(value)
        )
        assert view is not None
        return view


def arguments_of(script: Script, reader: Reader, roots: Sequence[Any]) -> Arguments:
    """Copy the reader into the script, and return the kernel's arguments.

    The first run's `roots` must fit the reader.
    """
    copier = _Copier(script, reader, roots)
    for line in reader.lines:
        copier.copy(*line)
    numbers, held, shown = (
        tuple(map(copier.evaluated, it)) for it in (reader.numbers, reader.held, reader.shown)
    )
    return Arguments(numbers, tuple(map(copier.view, reader.arrays)), held, shown)
