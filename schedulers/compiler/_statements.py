"""Compiles statements: the body of one inlined call."""

import ast
import contextlib
import importlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from . import _ir as ir
from ._conversions import cast
from ._diagnostics import Location
from ._elementwise import assign_item, fill, require_castable
from ._expressions import OPERATORS
from ._frames import Frame
from ._ir import Block
from ._local_arrays import kept
from ._loops import Loops
from ._operators import apply
from ._sites import Unreachable
from ._source import is_library_code
from ._values import (
    NONE,
    Array,
    Closure,
    ComputedArray,
    Known,
    Value,
    host_call,
)


class Body(Loops):
    def __init__(self, frame: Frame, node: ast.FunctionDef | ast.Lambda, name: str) -> None:
        super().__init__(frame, node)
        self._node = node
        self._name = name
        self._end = self.program.code.label(f"after_{name}")

    def compile(self) -> list[tuple[Value, Block]]:
        """Compile the body. Returns each returned value, with the block that ends its path."""
        node = self._node
        statements: Any = node.body
        if isinstance(node, ast.Lambda):
            statements = [ast.copy_location(ast.Return(node.body), node.body)]
        *most, last = statements
        with self.program.code.inside(self.program.code.scope()), contextlib.suppress(Unreachable):
            self._statements(most if isinstance(last, ast.Return) else statements)
            self._return(last if isinstance(last, ast.Return) else ast.Return())
        self.program.code.emit(self._end)
        return self._returns

    def _statements(self, statements: Sequence[ast.stmt]) -> Value:
        for statement in statements:
            self._set_location(statement)
            self._statement(statement)
        return NONE

    def _set_location(self, node: ast.stmt) -> None:
        self._has_walrus = any(isinstance(it, ast.NamedExpr) for it in ast.walk(node))
        function, definition = self.frame.function.value, self.frame.definition
        # An error in our library code is reported at the user's line that called it.
        if not is_library_code(function):
            file, line = function.__code__.co_filename, node.lineno + definition.shift
            text = definition.text.split("\n")[node.lineno - 1].strip()
            self.program.diagnostics.location = Location(file, line, self._name, text)
            self.program.code.emit(ir.Line(*self.program.diagnostics.location))

    def _statement(self, node: ast.stmt) -> None:
        program = self.program
        match node:
            case ast.Pass() | ast.AnnAssign(value=None):
                pass
            case ast.Expr(expression):
                self.evaluate(expression)
            case ast.Assign(targets, expression):
                value = self.evaluate(expression)
                value = program.code.snapshot(kept(program, value)) if len(targets) > 1 else value
                for target in targets:
                    self.assign(target, value)
            case ast.AnnAssign(target, _, ast.expr() as expression):
                self.assign(target, self.evaluate(expression))
            case ast.AugAssign(target, op, expression) if type(op) in OPERATORS:
                self._augmented_assign(target, OPERATORS[type(op)], expression)
            case ast.If(test, body, otherwise):
                self.choose(
                    self.condition(test),
                    lambda: self._statements(body),
                    lambda: self._statements(otherwise),
                )
            case ast.While():
                self._while(node)
            case ast.For():
                self._for(node)
            case ast.Break() | ast.Continue():
                self._jump(self._loops[-1][isinstance(node, ast.Continue)])
                raise Unreachable
            case ast.Return():
                self._return(node)
                program.code.emit(ir.Goto(self._end))
                raise Unreachable
            case ast.Raise(ast.expr() as exception, cause):
                program.sites.fail(
                    _raise, self.evaluate(exception), *([self.evaluate(cause)] if cause else [])
                )
            case ast.Assert(test, message):
                if __debug__:
                    self.choose(
                        self.condition(test), lambda: NONE, lambda: self._fail_assert(message)
                    )
            case ast.FunctionDef(name=name, decorator_list=[]):
                self.frame.assign(name, self.closure(node))
            case ast.Import(aliases):
                for alias in aliases:
                    name = alias.asname or alias.name.partition(".")[0]
                    # Both load `a.b`. The second returns `a`, which a plain import binds.
                    load = importlib.import_module if alias.asname else importlib.__import__
                    self.frame.assign(name, program.captures.pinned(load(alias.name)))
            case ast.ImportFrom(str(module_name), aliases, 0):
                # Like the statement, this also loads any of the names that is a submodule.
                module = importlib.__import__(module_name, fromlist=[it.name for it in aliases])
                owner = program.captures.pinned(module)
                for alias in aliases:
                    self.frame.assign(
                        alias.asname or alias.name, program.captures.attribute(owner, alias.name)
                    )
            case ast.Global(names) | ast.Nonlocal(names):
                if assigned := [name for name in names if self.frame.owns(name)]:
                    raise program.diagnostics.error(
                        f"a kernel cannot assign to {assigned[0]}, which is outside the function",
                        "return the value, or write it into an array",
                    )
            case _:
                raise self.unsupported(node)

    def _fail_assert(self, message: ast.expr | None) -> Value:
        shown = [self.evaluate(message)] if message else []
        self.program.sites.fail(_raise, host_call(Known(AssertionError), shown, {}))

    def _return(self, node: ast.Return) -> None:
        if node.value:
            self._set_location(node)
        value = kept(self.program, self.evaluate(node.value)) if node.value else NONE
        if isinstance(value, Closure) and value.frame is self.frame:
            raise self.program.diagnostics.error(
                "a kernel's function cannot return a nested function"
            )
        self._returns.append((value, self.program.code.open()))

    def _augmented_assign(
        self, target: ast.expr, op: Callable[..., Any], expression: ast.expr
    ) -> None:
        program = self.program
        if isinstance(target, ast.Subscript):
            owner, key = self.evaluate(target.value), self.evaluate(target.slice)
            old = self.item(owner, key)
        else:
            old = self.evaluate(target)
        new = apply(program, op, old, self.evaluate(expression))
        array = program.arguments.resolve(old)
        if isinstance(array, Array) and array.ndim:
            fill(program, array, new, "same_kind")
        elif isinstance(array, Array):
            assign_item(program, array, Known(...), new)
        elif isinstance(array, ComputedArray) and array.memory:
            fill(program, array.memory[0], new, "same_kind", array.memory[1])
        elif isinstance(target, ast.Subscript):
            assign_item(program, owner, key, new)
        elif isinstance(array, ComputedArray):  # An array that is updated in place keeps its type.
            if program.whole_arrays.may_have_two_names(array):
                problem = "a kernel cannot update a computed array that may have a second name"
                raise program.diagnostics.error(problem, "write a = a + b, not a += b")
            assert isinstance(new, ComputedArray)
            program.whole_arrays.note_update(array)
            require_castable(program, new.number, array.number.kind, "same_kind")
            program.whole_arrays.same_shape += [array.slots] * (array.slots != new.slots)
            self.assign(target, replace(new, number=cast(new.number, array.number.kind)))
        else:
            self.assign(target, new)


def _raise(exception: Any, *cause: Any) -> None:
    if cause:
        raise exception from cause[0]
    raise exception
