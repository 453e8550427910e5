"""Compiles `for` and `while` loops."""

import ast
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from . import _ir as ir
from ._build import (
    computed,
)
from ._carried_arrays import CarriedArrays
from ._expressions import Expressions
from ._frames import Edge, Frame, Variables
from ._generators import Generator, InScope
from ._ir import Block, Label
from ._iteration import MAX_UNROLLED, count_of, iteration_over
from ._liveness import dead_at_start_of_round
from ._loop_history import changed_numbers
from ._number_types import BOOL, INT
from ._operators import negation
from ._sites import Unreachable
from ._values import (
    UNSET,
    Known,
    Number,
    Value,
    literal,
)

_MAX_PASSES = 16


class _JumpTarget(NamedTuple):
    """Where `break` or `continue` goes, and the paths that go there."""

    label: Label
    edges: list[Edge]


class Loops(Expressions, ABC):
    def __init__(self, frame: Frame, function: ast.AST) -> None:
        super().__init__(frame)
        self._function = function
        self._returns: list[tuple[Value, Block]] = []
        self._loops: list[tuple[_JumpTarget, _JumpTarget]] = []

    @abstractmethod
    def _statements(self, statements: Sequence[ast.stmt]) -> Value: ...

    @abstractmethod
    def _set_location(self, node: ast.stmt) -> None: ...

    def _jump_target(self, name: str) -> _JumpTarget:
        return _JumpTarget(self.program.code.label(name), [])

    def _jump(self, target: _JumpTarget) -> None:
        target.edges.append(self.frame.edge())
        self.program.code.emit(ir.Goto(target.label))

    def _while(self, node: ast.While) -> None:
        # Each operand of `and` gets an exit of its own, from which the C++ compiler learns more.
        is_and = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)
        tests: list[ast.expr] = vars(node.test)["values"] if is_and else [node.test]
        self._loop(node, None, lambda k: map(self.condition, tests), lambda k: None, lambda: None)

    def _for(self, node: ast.For) -> None:
        program, iterable = self.program, self.evaluate(node.iter)
        if isinstance(iterable, Known) and isinstance(iterable.value, Generator):
            self._for(iterable.value.around(node))
            return
        is_clause = isinstance(node.iter, InScope)
        iteration = iteration_over(program, iterable, tables=not is_clause)
        length, item, unrolled, at_end, checks, _ = iteration
        # Unroll a generator's `for` of constant length, because its variable may index a tuple
        # whose items differ in type.
        if is_clause and length.constant is not None and length.constant <= MAX_UNROLLED:
            unrolled = length.constant

        def within(position: Number) -> Iterable[Number]:
            if position.constant is not None and length.constant is not None:
                return [literal(position.constant < length.constant)]
            return [computed("less", BOOL, position, length)]

        if unrolled is None:
            length = count_of(program, iteration)
            self._loop(node, length, within, lambda k: self.assign(node.target, item(k)), at_end)
            checks()
            return
        done, exhausted = self._jump_target("done"), self._jump_target("exhausted")
        with program.code.inside(program.code.scope()), contextlib.suppress(Unreachable):
            for k in map(literal, range(unrolled)):
                bind = lambda k=k: self.assign(node.target, item(k))  # noqa: E731
                self.frame.join(self._iteration(node, lambda k=k: within(k), bind, done, exhausted))  # type: ignore[misc]
            self._jump(exhausted)
        checks()
        self._after_loop(node, done, exhausted, at_end)

    def _loop(
        self,
        node: ast.For | ast.While,
        count: Number | None,
        continues: Callable[[Number], Iterable[Number]],
        bind: Callable[[Number], object],
        at_end: Callable[[], object],
    ) -> None:
        """Compile the body repeatedly, until the variables' types at its start stop changing."""
        program, frame = self.program, self.frame
        program.facts.has_loops = True
        entry, loop, returns = frame.edge(), program.code.loop(count), len(self._returns)
        k = Number(INT, loop.counter or UNSET)
        dead, carried = dead_at_start_of_round(node, self._function), CarriedArrays(frame)

        def settled(edge: Edge, settle: Callable[[Variables], Variables]) -> Edge:
            values, maybe_unbound = edge.variables
            live = {name: it for name, it in values.items() if name not in dead}
            with program.code.inside(edge.block):
                return Edge(settle(Variables(live, maybe_unbound - dead)), edge.block)

        with program.loop_history.visiting(node, program.diagnostics.location) as earlier:
            first = settled(entry, carried.at_entry)
            expected = {name: it for name, it in earlier.items() if name in first.variables.values}
            top = first.variables
            if expected:
                top = frame.merged([top, top._replace(values=top.values | expected)])
            for _ in range(_MAX_PASSES):
                done, exhausted = self._jump_target("done"), self._jump_target("exhausted")
                frame.variables = top
                del loop.body.statements[:], self._returns[returns:], entry.block.statements[:]
                program.loop_history.begin_pass()
                with program.code.inside(loop.body):
                    ends = self._iteration(
                        node, partial(continues, k), partial(bind, k), done, exhausted
                    )
                again = [settled(it, partial(carried.at_end_of_round, start=top)) for it in ends]
                before, first = first, settled(entry, carried.at_entry)
                start = top if first.variables == before.variables else first.variables
                merged = frame.merged([start, first.variables, *(edge.variables for edge in again)])
                if merged == top:
                    frame.convert([first, *again], top)
                    earlier |= changed_numbers(first.variables.values, top.values)
                    break
                top = merged
            else:
                self._set_location(node)
                raise program.diagnostics.error(
                    "a variable's type changes on every round of this loop", "give it one type"
                )
        self._after_loop(node, done, exhausted, at_end)

    def _iteration(
        self,
        node: ast.For | ast.While,
        continues: Callable[[], Iterable[Number]],
        bind: Callable[[], object],
        done: _JumpTarget,
        exhausted: _JumpTarget,
    ) -> list[Edge]:
        """Compile one iteration, which runs if all of `continues()` hold.

        Returns the paths that lead to the next one.
        """
        program, again = self.program, self._jump_target("next")
        self._loops.append((done, again))
        with program.code.inside(program.code.scope()), contextlib.suppress(Unreachable):
            self._set_location(node)
            for ends in map(negation, continues()):
                if ends.constant is not False:
                    with program.code.inside(program.code.when(ends)):
                        self._jump(exhausted)
                if ends.constant:
                    break
            else:
                bind()
                self._statements(node.body)
                again.edges.append(self.frame.edge())
        self._loops.pop()
        program.code.emit(again.label)
        return again.edges

    def _after_loop(
        self,
        node: ast.For | ast.While,
        done: _JumpTarget,
        exhausted: _JumpTarget,
        at_end: Callable[[], object],
    ) -> None:
        program = self.program
        program.code.emit(exhausted.label)
        with program.code.inside(program.code.scope()), contextlib.suppress(Unreachable):
            self._set_location(node)
            self.frame.join(exhausted.edges)
            at_end()
            self._statements(node.orelse)
            done.edges.append(self.frame.edge())
        program.code.emit(done.label)
        self.frame.join(done.edges)
