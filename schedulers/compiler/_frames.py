"""The local variables of one call, tracked through its branches and loops."""

from __future__ import annotations

import ast
import contextlib
import types
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from . import _ir as ir
from ._build import (
    opposite,
)
from ._ir import Block
from ._joins import Storage, move, unify
from ._local_arrays import kept
from ._number_types import BOOL
from ._program import Program
from ._sites import Unreachable
from ._source import Definition, is_library_code
from ._values import UNNAMED, Aggregate, Captured, ComputedArray, Known, TypeConflict, Value

_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef, ast.comprehension)


class Variables(NamedTuple):
    values: dict[str, Value]
    maybe_unbound: frozenset[str] = frozenset()  # the names that some paths have not assigned


class Edge(NamedTuple):
    """A path into a join point. `block` is the path's end, where conversions are added later."""

    variables: Variables
    block: Block


def assigned_names(scope: ast.AST) -> Iterator[str]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.FunctionDef):
            yield node.name
        elif not isinstance(node, _SCOPES):
            yield from assigned_names(node)


class Frame:
    def __init__(
        self,
        program: Program,
        function: Captured,
        definition: Definition,
        names: set[str],
        parent: Frame | None = None,
    ) -> None:
        self.program = program
        self.function = function  # the outermost function, which has the closure and globals
        self.definition = definition
        self.variables = Variables({})
        # The index in `local_arrays.storages` of the first local array that this call makes.
        self.first_storage = len(program.local_arrays.storages)
        self._names = names
        self._parent = parent
        self._storage: dict[str, Storage] = {}
        self._flags: dict[str, ir.Variable] = {}  # "is assigned", for each maybe-unbound name
        # Empty blocks after each assignment, and at the start of the call. If a name turns out to
        # need a flag, the code that sets and clears the flag goes there.
        self._assignments: dict[str, list[Block]] = {}
        self._start = Block()

    def nested(self, names: set[str]) -> Frame:
        return Frame(self.program, self.function, self.definition, names, self)

    def owns(self, name: str) -> bool:
        return name in self._names

    def mangled(self, name: str) -> str:
        owner = (self.definition.class_name or "").lstrip("_")
        is_private = owner and name.startswith("__") and not name.endswith("__")
        return f"_{owner}{name}" if is_private else name

    def assign(self, name: str, value: Value) -> None:
        if isinstance(value, Aggregate):  # as in `pair = pair[1], pair[0]`
            before = self.variables.values.get(name)
            value = self.program.code.snapshot(value) if isinstance(before, Aggregate) else value
        # Our library code uses a lazy array right away, so it needs no copy.
        if not is_library_code(self.function.value):
            value = self._with_flags(kept(self.program, value))
        if isinstance(value, Captured):
            value = replace(value, label=name)
        self.program.whole_arrays.may_alias |= isinstance(value, ComputedArray) and value.is_named
        held = self._storage_of(name).storage_for(value)
        move(self.program, held, value)
        if name in self._flags:
            self.program.code.assign(self._flags[name], ir.TRUE)
        else:
            self._assignments.setdefault(name, []).append(self.program.code.open())
        values, maybe_unbound = self.variables
        self.variables = Variables({**values, name: held}, maybe_unbound - {name})

    def _with_flags(self, value: Value) -> Value:
        """Give an iterator an `is_used` flag when it is first assigned. All its names share it."""
        if not isinstance(value, Aggregate):
            return value
        if (flag := value.is_used) == UNNAMED:
            flag = self.program.code.variable(BOOL, "is_used")
            self.program.code.assign(flag, ir.FALSE)
        return Aggregate(value.make, tuple(map(self._with_flags, value.items)), flag)

    def reset_assigned_flags(self) -> None:
        """Clear the flags as a call starts. In a loop, the previous call may have set them."""
        self._start = self.program.code.open()

    def _flag_of(self, name: str) -> ir.Variable:
        if name not in self._flags:
            flag = self._flags[name] = self.program.code.variable(BOOL, f"{name}_assigned")
            self._start.statements.append(ir.Assign(flag, ir.FALSE))
            for block in self._assignments.pop(name, ()):
                block.statements.append(ir.Assign(flag, ir.TRUE))
        return self._flags[name]

    def _storage_of(self, name: str) -> Storage:
        return self._storage.setdefault(name, Storage(self.program, name))

    def lookup(self, name: str) -> Value:
        if name not in self._names:
            return (
                self._parent.lookup(name)
                if self._parent
                else self._lookup_outside(self.mangled(name))
            )
        program = self.program
        unbound = f"cannot access local variable {name!r} where it is not associated with a value"
        if name not in self.variables.values:
            program.sites.fail(UnboundLocalError, Known(unbound))
        if name in self.variables.maybe_unbound:
            program.sites.fail_if(opposite(self._flag_of(name)), UnboundLocalError, Known(unbound))
        value = self.variables.values[name]
        if isinstance(value, TypeConflict):
            raise program.diagnostics.error(f"{name} is {value.reason}", value.remedy)
        program.whole_arrays.require_current(value, program.diagnostics)
        return value

    def _lookup_outside(self, name: str) -> Captured:
        captures = self.program.captures
        function, variable = self.function.value, self.function.variable
        if name in (free := function.__code__.co_freevars):
            cell = f"{variable}.__closure__[{free.index(name)}]"
            with contextlib.suppress(ValueError):
                return captures.follow(f"{cell}.cell_contents", name)
            captures.guard(f"{cell} == {captures.constant(types.CellType())}")  # still empty
        else:
            for scope in ("__globals__", "__builtins__"):
                if name in getattr(function, scope):
                    return captures.follow(f"{variable}.{scope}[{name!r}]", name)
                captures.guard(f"{name!r} not in {variable}.{scope}")
        self.program.sites.fail(NameError, Known(f"name {name!r} is not defined"))

    def edge(self) -> Edge:
        return Edge(self.variables, self.program.code.open())

    def merged(self, options: Sequence[Variables]) -> Variables:
        """Return the variables where these paths meet, in types that fit every path."""
        values, maybe_unbound = {}, set()
        for name in dict.fromkeys(name for option in options for name in option.values):
            held = [option.values[name] for option in options if name in option.values]
            values[name] = self._storage_of(name).storage_for(unify(self.program, held, widen=True))
            if len(held) < len(options):
                maybe_unbound.add(name)
        return Variables(
            values, frozenset(maybe_unbound.union(*(option.maybe_unbound for option in options)))
        )

    def convert(self, edges: Sequence[Edge], target: Variables) -> None:
        for variables, block in edges:
            with self.program.code.inside(block), contextlib.suppress(Unreachable):
                for name, value in variables.values.items():
                    move(self.program, target.values[name], value)

    def join(self, edges: Sequence[Edge]) -> None:
        """Continue compiling at the point where these paths meet."""
        if not edges:
            raise Unreachable
        self.variables = self.merged([edge.variables for edge in edges])
        self.convert(edges, self.variables)
