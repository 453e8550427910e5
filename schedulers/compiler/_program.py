"""`Program`, which holds all of a kernel's state while it is compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ._arguments import KernelArguments
from ._call_stack import CallStack
from ._captures import Captures
from ._diagnostics import Diagnostics
from ._emitter import Emitter
from ._facts import Facts
from ._local_state import LocalArrayState
from ._loop_history import LoopHistory
from ._names import Names
from ._recipes import Recipes
from ._sites import Sites
from ._struct import Struct
from ._values import Value
from ._whole_arrays import WholeArrayState

CompileCall: TypeAlias = Callable[["Program", Value, Sequence[Value], dict[str, Value]], Value]


class Program:
    """A kernel that is being compiled. Make one with `new_program`."""

    def __init__(self, roots: Sequence[Any], compile_call: CompileCall) -> None:
        # Whether launches are large enough to be worth a kernel for each length of a short loop.
        self.is_large = False
        # The NamedTuple class of a fold's rows. Where paths join, it may merge with a plain tuple.
        self.row_class: type | None = None
        self.captures = Captures(roots)
        self.names = Names()
        self.diagnostics = Diagnostics()
        self.facts = Facts()
        self.whole_arrays = WholeArrayState()
        self.local_arrays = LocalArrayState(self.captures)
        self.loop_history = LoopHistory()
        self.call_stack = CallStack(self.diagnostics)
        self.code = Emitter(self.names)
        self.arguments = KernelArguments(self.captures, self.names, self.diagnostics)
        self.recipes = Recipes(self.arguments, self.diagnostics)
        self.sites = Sites(self.code, self.recipes, self.diagnostics)
        self.struct = Struct(self.names)
        # The inliner imports the modules that compile calls, so they cannot import it in turn. They
        # reach it through this attribute.
        self._compile_call = compile_call

    def call(self, callee: Value, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
        """Compile a call, and return its result."""
        return self._compile_call(self, callee, args, keywords)

    def call_library(self, function: Any, /, *args: Value, **keywords: Value) -> Value:
        """Compile a call of one of our own Python functions."""
        return self.call(self.captures.pinned(function), args, keywords)
