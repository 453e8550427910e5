"""Writes the C++ statements of one method."""

from collections.abc import Iterator
from dataclasses import replace

from senders._internal import context_manager

from ._code import Block, CodeLine, Label, Names
from ._number_types import BOOL, NumberType
from ._values import Aggregate, Array, ComputedArray, Number, Value, literal


def loaded(array: Array, address: str) -> str:
    return f"{'load' if array.aligned else 'load_unaligned'}<{array.element.cpp}>({address})"


class Emitter:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._block = self._declarations = Block()
        # A C++ expression: whether the method runs on the copy that `packed()` returns.
        self.is_packed = "false"
        self._remark = ""

    def begin_method(self) -> Block:
        """Return the block that will declare the method's variables.

        They go first, because a C++ `goto` cannot jump past a declaration.
        """
        self._declarations = Block()
        return self._declarations

    def emit(self, line: CodeLine) -> None:
        self._block.lines.append(
            line + self._remark if isinstance(line, str) and line.endswith(";") else line
        )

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

    @context_manager
    def for_python_case(self) -> Iterator[None]:
        """Mark statements that serve a `PythonCase`. `has_short_code` does not count them, since
        the C++ compiler drops nearly all.
        """
        outer, self._remark = self._remark, "  // if it is a Python number"
        try:
            yield
        finally:
            self._remark = outer

    def label(self, name: str) -> Label:
        return Label(self._names.fresh(name))

    def variable(self, cpp_type: str, name: str) -> str:
        name = self._names.fresh(name)
        self._declarations.lines.append(f"{cpp_type} {name}{{}};{self._remark}")
        return name

    def temporary(self, kind: NumberType, code: str) -> Number:
        """Evaluate `code` here, into a new constant."""
        name = self._names.fresh("t")
        self.emit(f"const {kind.cpp} {name} = {code};")
        return Number(kind, name)

    def load(self, array: Array, address: str) -> Number:
        return self.temporary(array.element, loaded(array, address))

    def materialize(self, number: Number) -> Number:
        """`number` as a name or a literal, so that using it twice does not compute it twice."""
        if number.constant is not None or number.code.isidentifier():
            return number
        return self.temporary(number.kind, number.code)

    def snapshot(self, value: Value) -> Value:
        """Copy `value` into temporaries, so that later assignments do not change it."""
        match value:
            case Number():
                return self._copy(value)
            case ComputedArray(number, memory=None):
                return replace(value, number=self._copy(number))
            case Array(is_argument=False):
                name = self._names.fresh("view")
                self.emit(f"const Array<{value.ndim}> {name} = {value.code};")
                return replace(value, code=name)
            case Aggregate(_, items):
                return replace(value, items=tuple(map(self.snapshot, items)))
        return value

    def _copy(self, number: Number) -> Number:
        if number.constant is not None:
            return literal(number.constant)
        if case := number.python:
            with self.for_python_case():
                when = self.temporary(BOOL, case.when).code
                case = case._replace(when=when, number=self._copy(case.number))
        return replace(number, code=self.temporary(number.kind, number.code).code, python=case)
