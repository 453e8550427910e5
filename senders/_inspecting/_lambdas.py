"""Names a step's lambdas by their text, or else by their line."""

import __future__

import ast
import copy
import dis
import functools
import os
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

from .._core import Adaptor, Pipeline, Sender, texts_of

_LONGEST_TEXT = 60


class _Named(Adaptor):
    """Takes an argument's place in a `repr`."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __repr__(self) -> str:
        return self.__name__


class _Chain(Adaptor):
    """Steps that are spelled only if they are shown, which under a heading they are not."""

    def __init__(self, steps: Sequence[Adaptor]) -> None:
        self._steps = steps

    def __repr__(self) -> str:
        return " | ".join(repr(with_named_lambdas(it)) for it in self._steps)


def is_ours(value: object) -> bool:
    return str(type(value).__module__).startswith("senders.")


def with_named_lambdas(value: Any) -> Any:
    """A stand-in for `value` that is good only for showing."""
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
    code = function.__code__
    for source in texts_of(function):
        if text := _text_of(code, source):
            if len(text) <= _LONGEST_TEXT and text.isprintable():
                return text
            break
    file = repr(os.path.basename(code.co_filename))[1:-1]
    return f"<lambda at {file}:{code.co_firstlineno}>"


def _text_of(code: CodeType, source: str) -> str | None:
    """Only text that compiles to `code` counts, since a file may be edited after it is loaded."""
    flags = code.co_flags & __future__.annotations.compiler_flag
    for is_cell in (False, True):
        for candidate, node in _lambdas_in(source, flags, is_cell):
            if candidate == code:
                return ast.unparse(node)
    return None


@functools.lru_cache(maxsize=16)
def _lambdas_in(source: str, flags: int, is_cell: bool) -> list[tuple[CodeType, ast.Lambda]]:
    """A notebook compiles a cell's statements one by one, which can give other instructions."""
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            units = [ast.Module([it], []) for it in tree.body] if is_cell else [tree]
            modules = [compile(it, "<source>", "exec", flags, dont_inherit=True) for it in units]
    except (SyntaxError, ValueError):
        return []
    nodes = {(it.lineno, it.col_offset): it for it in ast.walk(tree) if isinstance(it, ast.Lambda)}
    return [(code, nodes[at]) for it in modules for code, at in _loaded_by(it) if at in nodes]


def _loaded_by(parent: CodeType) -> Iterator[tuple[CodeType, Any]]:
    """The code within `parent`, each with the line and column at which it is written."""
    for it in dis.get_instructions(parent):
        if isinstance(it.argval, CodeType) and it.positions:
            yield it.argval, (it.positions.lineno, it.positions.col_offset)
            yield from _loaded_by(it.argval)
