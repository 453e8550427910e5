"""Points-to analysis: finds the arrays that each address in a block may point into."""

from . import _ir as ir
from ._number_types import NumberType


class Pointers:
    """The analysis of one block. It ignores the order of the statements."""

    def __init__(self, block: ir.Block) -> None:
        moves = [
            it
            for it in ir.statements_in(block)
            if isinstance(it, ir.Define | ir.Assign) and not isinstance(it.value.type, NumberType)
        ]
        self._roots = {it.variable: frozenset[ir.Variable]() for it in moves}
        before = None
        while before != self._roots:
            before = dict(self._roots)
            for move in moves:
                self._roots[move.variable] |= self.roots_of(move.value)

    def roots_of(self, address: ir.Expression) -> frozenset[ir.Variable]:
        """Return the variables whose memory the address may point into.

        Each is a local array's storage, or an array or an address from outside the block.
        """
        if isinstance(address, ir.Constant) or isinstance(address.type, NumberType):
            return frozenset()
        if isinstance(address, ir.Variable):
            return self._roots.get(address, frozenset({address}))
        return frozenset().union(*map(self.roots_of, address.operands))
