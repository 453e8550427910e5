"""Finds the names of the variables and attributes that a function's code may read."""

import dis
import functools
import inspect
import sys
from collections.abc import Iterable
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeAlias

Names: TypeAlias = frozenset[str]

NO_NAMES: Names = frozenset()
_LIBRARIES = {"senders", "numpy", "torch", "jax", "cupy"}


@functools.cache
def is_library(module: str | None) -> bool:
    """Whether the module is a known library's, whose functions and globals hold no user data."""
    return f"{module}".partition(".")[0] in _LIBRARIES


@functools.cache
def is_users_module(module: str) -> bool:
    return not is_library(module) and module.partition(".")[0] not in sys.stdlib_module_names


@functools.lru_cache(maxsize=1024)
def names_in_code(code: CodeType) -> tuple[Names, tuple[str, ...]]:
    """Return all the attribute and global names that the code uses, then the globals alone.

    Inner functions are included.
    """
    names = set(code.co_names)
    used = {it.argval for it in dis.get_instructions(code) if it.opname == "LOAD_GLOBAL"}
    for inner in code.co_consts:
        if type(inner) is CodeType:
            names.update(names_in_code(inner)[0])
            used.update(names_in_code(inner)[1])
    return frozenset(names), tuple(sorted(used))


def names_in(function: Any) -> Names:
    if type(function) is functools.partial:
        return names_in(function.func)
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    return names_in_code(code)[0] if type(code) is CodeType else NO_NAMES


@functools.lru_cache(maxsize=1024)
def with_methods(kind: type, names: Names) -> Names:
    """Return `names`, plus the names used by the methods and properties that they lead to."""
    found, pending = set(), {*names, "__call__"}
    while pending:
        found.add(name := pending.pop())
        member = inspect.getattr_static(kind, name, None)
        member = inspect.unwrap(member.fget if type(member) is property else member)  # type: ignore[arg-type]
        if not is_library(getattr(member, "__module__", None)):
            pending |= names_in(member) - found
    return frozenset(found)


def with_helpers(names: Names, values: Iterable[Any]) -> Names:
    """Return `names`, plus the names used by the functions in `values` and by all they call."""
    pending, seen = list(values), set()
    while pending:
        function = pending.pop()
        if type(function) is MethodType:
            pending.append(function.__func__)
        elif type(function) is functools.partial:
            pending.append(function.func)
        elif type(function) is FunctionType and function not in seen:
            seen.add(function)
            if not is_library(function.__globals__.get("__name__")):
                own, used = names_in_code(function.__code__)
                names |= own
                pending += map(function.__globals__.get, used)
                pending += map(contents_of, function.__closure__ or ())
    return names


def contents_of(cell: Any) -> Any:
    """Return a closure cell's value, or `None` if the variable is not assigned."""
    try:
        return cell.cell_contents
    except ValueError:
        return None
