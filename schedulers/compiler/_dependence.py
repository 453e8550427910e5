"""Backward slices: the statements and the free variables on which some numbers depend."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from . import _ir as ir
from ._pointers import Pointers
from ._values import Number

# The variables whose values are still needed. A storage stands for its elements.
Live: TypeAlias = set[ir.Variable]


def arguments_read(
    program_block: ir.Block, wanted: Iterable[Number], candidates: Sequence[Number]
) -> set[int]:
    """Return the positions of the candidates that the block needs. The others may be set to zero.

    A candidate is needed if it affects `wanted`, a branch, a check, an address or a side effect.
    """
    live = Slice(program_block, (node for it in wanted for node in _nodes_of(it))).inputs
    return {k for k, it in enumerate(candidates) if not live.isdisjoint(_nodes_of(it))}


def _nodes_of(number: Number) -> Iterator[ir.Expression]:
    yield number.node
    if number.python:
        yield from (number.python.when, number.python.number.node)


class Slice:
    """The statements and inputs that a block needs to compute `wanted`, along the same path."""

    def __init__(self, block: ir.Block, wanted: Iterable[ir.Expression]) -> None:
        self._pointers = Pointers(block)
        # What is live at each label and each loop's top.
        self._at: dict[ir.Label | ir.Block, Live] = {}
        # The `id` of each needed statement. Of two equal statements, only one may be needed.
        self._needed: set[int] = set()
        self.inputs = self._before(block, self._read(*wanted))

    def needs(self, statement: ir.Define | ir.Assign | ir.Store) -> bool:
        return id(statement) in self._needed

    def _read(self, *expressions: ir.Expression) -> Live:
        live: Live = set()
        for part in (part for it in expressions for part in ir.parts_of(it)):
            if isinstance(part, ir.Variable) and not isinstance(part.type, ir.StorageType):
                live.add(part)
            elif isinstance(part, ir.Operation) and part.name in ir.LOADS:
                live |= self._pointers.roots_of(part.operands[0])
        return live

    def _before(self, statement: ir.Statement, live: Live) -> Live:
        """Return what is live before the statement, given what is live after it.

        The set `live` may be modified.
        """
        match statement:
            case ir.Block(statements):
                for inner in reversed(statements):
                    live = self._before(inner, live)
            case ir.If(condition, then, otherwise):
                live = self._before(then, set(live)) | self._before(otherwise, live)
                live |= self._read(condition)
            case ir.Loop(body, _, count):
                top = self._at.setdefault(body, self._read(count) if count else set())
                while not (live := self._before(body, set(top))) <= top:
                    top |= live
                live = set(top)
            case ir.Label():
                self._at[statement] = set(live)
            case ir.Goto(label):
                live = set(self._at.get(label, ()))
            case ir.Define(variable, value) | ir.Assign(variable, value):
                if variable in live or ir.is_one_of(value, ir.EFFECTS):
                    self._needed.add(id(statement))
                    live.discard(variable)
                    live |= self._read(value)
                live |= self._read(*_addresses_in(value))
            case ir.Store(address, value):
                roots = self._pointers.roots_of(address)
                if any(it in live or not isinstance(it.type, ir.StorageType) for it in roots):
                    self._needed.add(id(statement))
                    live |= self._read(value)
                live |= self._read(address, *_addresses_in(value))
            case ir.Declare():
                pass
            case _:
                live |= self._read(*ir.operands_of(statement))
        return live


def _addresses_in(expression: ir.Expression) -> Iterator[ir.Expression]:
    for part in ir.parts_of(expression):
        if isinstance(part, ir.Operation) and part.name in ir.LOADS:
            yield part.operands[0]
