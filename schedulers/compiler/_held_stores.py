"""Lets a thread hold back a method's stores until it has run the method for several indices.

The C++ compiler cannot move a load above a store, because the store might change what is loaded.
With the stores held back, the loads for all those indices are in flight at once.
"""

from . import _ir as ir
from ._build import operation

_STORES = ir.Variable("stores", ir.ADDRESS)  # a null pointer means: store at once
_HELD = ir.HeaderType("Held")


def _reads(statement: ir.Statement) -> bool:
    return any(ir.is_one_of(it, ir.LOADS) for it in ir.expressions_of(statement))


def stores_to_hold(body: ir.Block) -> list[ir.Store]:
    """Return the method's stores if they can be held back, and otherwise an empty list.

    They can if all the loads come before all the stores, and the method has no other effect.
    """
    stores: list[ir.Store] = []
    has_loads = False
    for statement in ir.statements_in(body):
        has_effect = any(ir.is_one_of(it, ir.EFFECTS) for it in ir.expressions_of(statement))
        if has_effect or isinstance(statement, ir.Loop | ir.Print):
            return []
        if _reads(statement):
            if stores:
                return []
            has_loads = True
        if isinstance(statement, ir.Store):
            stores.append(statement)
    return stores if has_loads and all(it.aligned for it in stores) else []


def with_held_stores(body: ir.Block) -> ir.Block:
    """Rewrite the k-th store to be saved in `stores->s{k}`, unless `stores` is null."""
    count = 0

    def change(statement: ir.Statement) -> ir.Statement:
        nonlocal count
        if not isinstance(statement, ir.Store):
            return statement
        held = operation("row", _HELD, ir.TRUE, statement.address, statement.value)
        holds = ir.Assign(ir.Variable(f"{_STORES.name}->s{count}", _HELD), held)
        count += 1
        return ir.If(_STORES, ir.Block([holds]), ir.Block([statement]))

    changed: ir.Block = ir.copied(body, change)
    return changed
