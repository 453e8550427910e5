"""Finds a function's syntax tree, and checks that it compiles to the code that is loaded."""

import __future__

import ast
import dis
import functools
import itertools
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from senders._internal import texts_of

from ._typed_text import typed_texts

_KEPT_FLAGS = __future__.annotations.compiler_flag


class Definition(NamedTuple):
    node: ast.FunctionDef | ast.Lambda
    class_name: str | None  # the enclosing class's name, with which Python mangles private names
    shift: int  # add it to a node's line number to get the loaded code's
    text: str  # the source of the whole file or cell


def definition_of(function: FunctionType) -> Definition | None:
    """Find the function's source. Returns `None` if it is missing or was edited after loading."""
    code = function.__code__
    for text in itertools.chain(texts_of(function), typed_texts(code)):
        if found := _find(code, text):
            return found
    return None


def is_library_code(function: Any) -> bool:
    """Whether `function` is part of `senders`, rather than the user's."""
    return str(function.__module__).startswith("senders.")


def _find(code: CodeType, text: str) -> Definition | None:
    tree = _parsed(text)
    if tree is None:
        return None
    flags = code.co_flags & _KEPT_FLAGS
    rewritten = any("@pytest_ar" in it.co_names for it, _ in _nested(code, code))
    # A notebook compiles each statement by itself, which can give other instructions.
    statements = [
        position
        for position, statement in enumerate(tree.body)
        if _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0)
    ]
    for statement in (None, *statements):
        matches = [
            (match, parent)
            for match, parent in _compiled(text, statement, flags, rewritten)
            if match.co_name == code.co_name and _fingerprint(match) == _fingerprint(code)
        ]
        if matches:
            match, parent = min(
                matches, key=lambda it: abs(it[0].co_firstlineno - code.co_firstlineno)
            )
            for node, class_name in _definitions(text):
                if _defines(node, match, parent):
                    shift = code.co_firstlineno - match.co_firstlineno
                    return Definition(node, class_name, shift, text)
    return None


@functools.lru_cache(maxsize=64)
def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


@functools.lru_cache(maxsize=64)
def _compiled(
    text: str, statement: int | None, flags: int, rewritten: bool
) -> list[tuple[CodeType, CodeType]]:
    """Compile the text, or one statement of it. Returns each code object with its parent."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
        if rewritten:
            try:
                from _pytest.assertion.rewrite import rewrite_asserts
            except ImportError:
                return []
            rewrite_asserts(tree, text.encode())
        elif statement is not None:
            tree.body = [tree.body[statement]]
        try:
            flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            module = compile(tree, "<source>", "exec", flags, dont_inherit=True)
        except SyntaxError:
            return []
    return list(_nested(module, module))


def _nested(code: CodeType, parent: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    yield code, parent
    for item in code.co_consts:
        if isinstance(item, CodeType):
            yield from _nested(item, code)


def _fingerprint(item: Any) -> Any:
    """The parts of a code object or a constant that decide its behaviour, without positions."""
    if isinstance(item, CodeType):
        counts = item.co_argcount, item.co_posonlyargcount, item.co_kwonlyargcount
        names = item.co_names, item.co_varnames, item.co_freevars, item.co_cellvars
        return item.co_code, item.co_exceptiontable, counts, names, _fingerprint(item.co_consts)
    if isinstance(item, tuple | frozenset):
        return type(item)(map(_fingerprint, item))
    return repr(item)


@functools.lru_cache(maxsize=64)
def _definitions(text: str) -> list[tuple[ast.FunctionDef | ast.Lambda, str | None]]:
    found = []
    pending: list[tuple[Any, str | None]] = [(_parsed(text), None)]
    while pending:
        node, class_name = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            found.append((node, class_name))
        class_name = node.name if isinstance(node, ast.ClassDef) else class_name
        pending.extend((child, class_name) for child in ast.iter_child_nodes(node))
    return found


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min([node.lineno, *(it.lineno for it in getattr(node, "decorator_list", ()))])


def _defines(node: ast.FunctionDef | ast.Lambda, code: CodeType, parent: CodeType) -> bool:
    if _first_line(node) != code.co_firstlineno:
        return False
    if isinstance(node, ast.FunctionDef):
        return node.name == code.co_name
    # Lambdas on one line are told apart by the column at which the parent loads each.
    return any(
        it.argval is code and it.positions and it.positions.col_offset == node.col_offset
        for it in dis.get_instructions(parent)
    )
