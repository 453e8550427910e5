"""The calls that are being inlined. Recursion and too many calls are compile errors."""

import ast
from collections.abc import Iterator

from senders._internal import context_manager

from ._diagnostics import Diagnostics
from ._source import is_library_code

_MAX_CALLS = 4096
_MAX_DEPTH = 32


class CallStack:
    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self._active: list[tuple[ast.AST, object]] = []
        self._calls = 0

    @property
    def is_in_users_code(self) -> bool:
        return not all(is_library_code(function) for _, function in self._active)

    @context_manager
    def entering(self, function: object, node: ast.AST, name: str) -> Iterator[None]:
        """Enter a call. Leaving it restores the caller's source location."""
        call = node, function
        recurs = call in self._active and not is_library_code(function)
        if recurs or len(self._active) == _MAX_DEPTH:
            problem = "calls itself" if recurs else f"is more than {_MAX_DEPTH} calls deep"
            raise self._diagnostics.error(
                f"{name} {problem}, and a kernel has no recursion", "write a loop"
            )
        self._calls += 1
        if self._calls > _MAX_CALLS:
            raise self._diagnostics.error(
                f"a kernel holds at most {_MAX_CALLS} calls", "write loops, or split the step"
            )
        self._active.append(call)
        caller = self._diagnostics.location
        try:
            yield
        finally:
            self._active.pop()
            self._diagnostics.location = caller or self._diagnostics.location
