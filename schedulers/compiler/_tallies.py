"""Finds the *tallied* arrays: those that a kernel only adds to, such as a histogram's bins.

Atomic additions are slow when many threads contend for a few bins. If nothing reads the sums, each
group of threads can add to a private copy instead, and add that copy to the array when it is done.
"""

from collections import Counter
from collections.abc import Sequence

from . import _ir as ir
from ._values import Array


def _uses(expression: ir.Expression, array: ir.Expression) -> int:
    """How often the expression mentions the array, other than to ask for an extent."""
    if not isinstance(expression, ir.Operation):
        return expression == array
    return 0 if expression.name == "extent" else sum(_uses(it, array) for it in expression.operands)


def tallied(body: ir.Block, arrays: Sequence[Array]) -> list[Array]:
    statements = list(ir.statements_in(body))
    mentions = Counter(it for statement in statements for it in ir.variables_of(statement))
    addresses: list[ir.Expression] = []
    others: list[ir.Expression] = []
    for statement in statements:
        match statement:
            case ir.Define(old, ir.Operation("atomic_add", _, (at, amount))) if mentions[old] == 1:
                addresses.append(at)
                others.append(amount)
            case _:
                others += ir.operands_of(statement)

    def is_tallied(array: Array) -> bool:
        is_added_to = any(_uses(it, array.node) for it in addresses)
        # A sum in a narrow type would round differently in a private copy.
        is_wide = array.element.dtype.itemsize >= 4
        return is_added_to and is_wide and not any(_uses(it, array.node) for it in others)

    return [it for it in arrays if it.ndim and is_tallied(it)]


def with_tallies(body: ir.Block, arrays: Sequence[Array]) -> ir.Block:
    """Turn atomic additions to these arrays into `tally` operations.

    A `tally` skips the atomic instruction on a private copy that only one CPU thread uses.
    """

    def change(statement: ir.Statement) -> ir.Statement:
        match statement:
            case ir.Define(old, ir.Operation("atomic_add", kind, (at, amount))):
                if any(_uses(at, it.node) for it in arrays):
                    return ir.Define(old, ir.Operation("tally", kind, (at, amount)))
        return statement

    changed: ir.Block = ir.copied(body, change)
    return changed
