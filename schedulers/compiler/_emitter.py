"""Writes the C++ statements of one method."""

from collections.abc import Iterator
from dataclasses import replace

from senders._internal import context_manager

from ._code import Block, CodeLine, Label, Names
from ._number_types import NumberType
from ._values import Aggregate, Array, ComputedArray, Number, Value, literal


class Emitter:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._block = self._declarations = Block()
        # A C++ expression: whether the method runs on the copy that `packed()` returns.
        self.is_packed = "false"

    def begin_method(self) -> Block:
        """Return the block that will declare the method's variables.

        They go first, because a C++ `goto` cannot jump past a declaration.
        """
        self._declarations = Block()
        return self._declarations

    def emit(self, line: CodeLine) -> None:
        self._block.lines.append(line)

    def open(self, header: str | None = None) -> Block:
        """Append an empty block, which can be filled later with `inside`."""
        self.emit(block := Block(header))
        return block

    @context_manager
    def inside(self, block: Block) -> Iterator[None]:
        outer, self._block = self._block, block
        try:
            yield
        finally:
            self._block = outer

    def label(self, name: str) -> Label:
        return Label(self._names.fresh(name))

    def variable(self, cpp_type: str, name: str) -> str:
        name = self._names.fresh(name)
        self._declarations.lines.append(f"{cpp_type} {name}{{}};")
        return name

    def temporary(self, kind: NumberType, code: str) -> Number:
        """Evaluate `code` here, into a new constant."""
        name = self._names.fresh("t")
        self.emit(f"const {kind.cpp} {name} = {code};")
        return Number(kind, name)

    def load(self, array: Array, address: str) -> Number:
        function = "load" if array.aligned else "load_unaligned"
        return self.temporary(array.element, f"{function}<{array.element.cpp}>({address})")

    def materialize(self, number: Number) -> Number:
        """`number` as a name or a literal, so that using it twice does not compute it twice."""
        if number.constant is not None or number.code.isidentifier():
            return number
        return self.temporary(number.kind, number.code)

    def snapshot(self, value: Value) -> Value:
        """Copy `value` into temporaries, so that later assignments do not change it."""
        match value:
            case Number(constant=None):
                return replace(value, code=self.temporary(value.kind, value.code).code)
            case Number():
                return literal(value.constant)
            case ComputedArray(number):
                return replace(value, number=self.temporary(number.kind, number.code))
            case Array(is_argument=False):
                name = self._names.fresh("view")
                self.emit(f"const Array<{value.ndim}> {name} = {value.code};")
                return replace(value, code=name)
            case Aggregate(make, items):
                return Aggregate(make, tuple(map(self.snapshot, items)))
        return value
