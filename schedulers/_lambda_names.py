"""Names a step's lambdas by their text, or else by their line."""

import ast
import copy
import functools
import os
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from senders import Sender
from senders._internal import Adaptor, Pipeline, is_ours

from .compiler._internal import definition_of
from .plan._internal import compiling

_LONGEST_TEXT = 60


class _Named(Adaptor):
    """Takes an argument's place in a `repr`."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __repr__(self) -> str:
        return self.__name__


class _Chain(Adaptor):
    """A chain of steps whose text is built only on demand, since a heading never shows it."""

    def __init__(self, steps: Sequence[Adaptor]) -> None:
        self._steps = steps

    def __repr__(self) -> str:
        return " | ".join(repr(with_named_lambdas(it)) for it in self._steps)


def with_named_lambdas(value: Any) -> Any:
    """A copy of `value` whose `repr` names its lambdas. It can be shown, but not run."""
    if type(value) is FunctionType and value.__name__ == value.__code__.co_name == "<lambda>":
        return _Named(_name_of(value))
    if type(value) is functools.partial:
        inner = with_named_lambdas(value.func)
        return value if inner is value.func else functools.partial(inner)
    if type(value) is Pipeline:
        return _Chain(value.steps)
    if not (isinstance(value, Adaptor | Sender) and is_ours(value)):
        return value
    if flattened := getattr(value, "_flattened", None):  # A composition may be nested deeply.
        return _Chain(flattened())
    # `copy` would work out a step's form again, which needs the real functions.
    shown = object.__new__(type(value))
    vars(shown).update({name: _argument(it) for name, it in vars(value).copy().items()})
    return shown


def _argument(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(with_named_lambdas, value))
    if type(value) is dict:
        return {name: with_named_lambdas(it) for name, it in value.copy().items()}
    if is_ours(value) and hasattr(value, "_spell_arguments"):
        value = copy.copy(value)
        value.arguments = _argument(value.arguments)
        return value
    return with_named_lambdas(value)


def _name_of(function: FunctionType) -> str:
    with compiling():
        definition = definition_of(function)
    text = definition and ast.unparse(definition.node)
    if text and len(text) <= _LONGEST_TEXT and text.isprintable():
        return text
    code = function.__code__
    file = repr(os.path.basename(code.co_filename))[1:-1]
    return f"<lambda at {file}:{code.co_firstlineno}>"
