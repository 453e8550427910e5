"""Writes the statements of one method."""

from collections.abc import Iterator
from dataclasses import replace

from senders._internal import context_manager

from . import _ir as ir
from ._build import Operand, holds, loaded, node_of, opposite
from ._names import Names
from ._number_types import BOOL, INT, NumberType
from ._values import Aggregate, Array, ComputedArray, Number, Value, literal


class Emitter:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._block = self._declarations = ir.Block()
        # Whether the method runs on the copy of the program that `packed()` returns, whose arrays
        # are contiguous (`_variants`).
        self.is_packed: ir.Expression = ir.FALSE
        self._is_rare = False

    def begin_method(self) -> ir.Block:
        """Return the block that will declare the method's variables.

        They go first, because a C++ `goto` cannot jump past a declaration.
        """
        self._declarations = ir.Block()
        return self._declarations

    def emit(self, statement: ir.Statement) -> None:
        self._append(self._block, statement)

    def _append(self, block: ir.Block, statement: ir.Statement) -> None:
        is_marked = self._is_rare and not ir.blocks_of(statement)
        block.statements.append(ir.Block([statement], is_rare=True) if is_marked else statement)

    def assign(self, target: ir.Expression, value: Operand) -> None:
        assert isinstance(target, ir.Variable)
        self.emit(ir.Assign(target, node_of(value)))

    def open(self) -> ir.Block:
        """Append an empty block, which can be filled later with `inside`."""
        self.emit(block := ir.Block())
        return block

    def scope(self) -> ir.Block:
        """Like `open`, but the block is a C++ scope, so its temporaries end with it."""
        self.emit(block := ir.Block(is_scope=True))
        return block

    def branch(self, condition: Operand) -> tuple[ir.Block, ir.Block]:
        """Append an `if`, and return the empty blocks of its two branches."""
        self.emit(statement := ir.If(node_of(condition), ir.Block(), ir.Block()))
        return statement.then, statement.otherwise

    def when(self, condition: Operand) -> ir.Block:
        return self.branch(condition)[0]

    def loop(self, count: Number | None = None) -> ir.Loop:
        """Append a loop. The caller must write the jump that leaves it, even with a `count`."""
        counter = None if count is None else ir.Variable(self._names.fresh("k"), INT)
        self.emit(loop := ir.Loop(ir.Block(), counter, None if count is None else count.node))
        return loop

    @context_manager
    def each(self, count: Number) -> Iterator[Number]:
        """Write a loop over `range(count)`. Its body must not change any variable's type."""
        loop, end = self.loop(count), self.label("end")
        assert loop.counter is not None
        self.emit(end)
        with self.inside(loop.body):
            with self.inside(self.when(opposite(holds("less", loop.counter, count)))):
                self.emit(ir.Goto(end))
            yield Number(INT, loop.counter)

    @context_manager
    def inside(self, block: ir.Block) -> Iterator[None]:
        outer, self._block = self._block, block
        try:
            yield
        finally:
            self._block = outer

    @context_manager
    def for_python_case(self) -> Iterator[None]:
        """Mark the statements for a `PythonCase` as rare, since the C++ compiler drops most."""
        outer, self._is_rare = self._is_rare, True
        try:
            yield
        finally:
            self._is_rare = outer

    def label(self, name: str) -> ir.Label:
        return ir.Label(self._names.fresh(name))

    def variable(self, kind: ir.Type, name: str) -> ir.Variable:
        variable = ir.Variable(self._names.fresh(name), kind)
        self._append(self._declarations, ir.Declare(variable))
        return variable

    def define(self, value: Operand, name: str = "t") -> ir.Variable:
        """Evaluate `value` here, into a new constant."""
        value = node_of(value)
        self.emit(ir.Define(variable := ir.Variable(self._names.fresh(name), value.type), value))
        return variable

    def temporary(self, kind: NumberType, value: Operand) -> Number:
        variable = self.define(value)
        assert variable.type == NumberType(kind.dtype), value
        return Number(kind, variable)

    def load(self, array: Array, address: ir.Expression) -> Number:
        return self.temporary(array.element, loaded(array, address))

    def materialize(self, number: Number) -> Number:
        """Return `number` as a variable or a literal, so that using it twice computes it once."""
        if number.constant is not None or isinstance(number.node, ir.Variable):
            return number
        return replace(self.temporary(number.kind, number), on_host=number.on_host)

    def snapshot(self, value: Value) -> Value:
        """Copy `value` into temporaries, so that later assignments do not change it."""
        match value:
            case Number():
                return self._copy(value)
            case ComputedArray(number, memory=None):
                return replace(value, number=self._copy(number))
            case Array(is_argument=False, is_allocation=False):
                return replace(value, node=self.define(value, "view"))
            case Aggregate(_, items):
                return replace(value, items=tuple(map(self.snapshot, items)))
        return value

    def _copy(self, number: Number) -> Number:
        if number.constant is not None:
            return literal(number.constant)
        if case := number.python:
            with self.for_python_case():
                when = self.temporary(BOOL, case.when).node
                case = case._replace(when=when, number=self._copy(case.number))
        return replace(number, node=self.temporary(number.kind, number).node, python=case)
