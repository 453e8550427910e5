"""Scalar replacement: local arrays whose addresses are all constant become variables.

The C++ compiler does the same, but too late for our analyses to tell the elements apart.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from . import _ir as ir
from ._emitter import Emitter
from ._number_types import INT
from ._pointers import Pointers

_ON_INTEGERS: dict[str, Callable[[int, int], int]] = {
    "plus": operator.add,
    "minus": operator.sub,
    "times": operator.mul,
}


class _View(NamedTuple):
    """A view of a local array whose layout is constant. With no axes, it is just an address."""

    storage: ir.Variable
    offset: int = 0
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()


def with_scalars(block: ir.Block, storages: Collection[ir.Variable], code: Emitter) -> ir.Block:
    """Copy the block, with variables for the elements of `storages` where that is possible.

    Nothing outside the block may use `storages`.
    """
    if not storages:
        return block
    statements, pointers, chosen = list(ir.statements_in(block)), Pointers(block), set(storages)
    known = _constants(statements)
    for statement in statements:
        if isinstance(statement, ir.Store):
            accesses = [(statement.address, statement.value.type)]
        elif isinstance(statement, ir.Define) and (load := _as_load(statement.value)):
            accesses = [load]
        else:
            accesses = []
        for address, kind in accesses:
            if not _is_element(_value_of(address, known), kind):
                chosen -= pointers.roots_of(address)
        for part in ir.expressions_of(statement):
            if (load := _as_load(part)) and load not in accesses:
                chosen -= pointers.roots_of(load[0])

    elements: dict[_View, ir.Variable] = {}

    def element(address: ir.Expression, kind: ir.Type) -> ir.Variable | None:
        if not isinstance(at := _value_of(address, known), _View) or at.storage not in chosen:
            return None
        if at not in elements:
            elements[at] = code.variable(kind, "element")
        return elements[at]

    def change(statement: ir.Statement) -> ir.Statement:
        match statement:
            case ir.Store(address, value) if variable := element(address, value.type):
                return ir.Assign(variable, value)
            case ir.Define(target, value) if (load := _as_load(value)) and (it := element(*load)):
                return ir.Define(target, it)
        return statement

    copy: ir.Block = ir.copied(block, change)
    return copy


def _as_load(expression: ir.Expression) -> tuple[ir.Expression, ir.Type] | None:
    if isinstance(expression, ir.Operation) and expression.name in ir.LOADS:
        return expression.operands[0], expression.type
    return None


def _is_element(at: Any, kind: ir.Type) -> bool:
    """Whether `at` is the address of a whole element, and not of a real or imaginary part."""
    if not isinstance(at, _View) or not isinstance(storage := at.storage.type, ir.StorageType):
        return False
    return storage.element.dtype == getattr(kind, "dtype", None)


def _constants(statements: list[ir.Statement]) -> dict[ir.Variable, Any]:
    """Return the constant integer or view, if any, in each variable that is set only once."""
    moves = [it for it in statements if isinstance(it, ir.Define | ir.Assign)]
    counts, known = Counter(it.variable for it in moves), dict[ir.Variable, Any]()
    for move in moves:
        if counts[move.variable] == 1:
            known[move.variable] = _value_of(move.value, known)
    return known


def _value_of(expression: ir.Expression, known: dict[ir.Variable, Any]) -> Any:
    """Evaluate the expression to an int or a `_View`. Returns `None` if it is not constant."""
    if isinstance(expression, ir.Constant):
        return int(expression.value) if expression.type.dtype == INT.dtype else None
    if isinstance(expression, ir.Variable):
        is_storage = isinstance(expression.type, ir.StorageType)
        return _View(expression) if is_storage else known.get(expression)
    if None in (operands := [_value_of(it, known) for it in expression.operands]):
        return None
    match expression.name, *operands:
        case name, int(a), int(b) if name in _ON_INTEGERS:
            return _ON_INTEGERS[name](a, b)
        case "address" | "data", _View(storage, offset):
            return _View(storage, offset)
        case "plus", _View(storage, offset), int(more):
            return _View(storage, offset + more)
        case "view", _View(storage, offset), *_:
            ndim = len(rest := operands[1:]) // 2
            return _View(storage, offset, tuple(rest[:ndim]), tuple(rest[ndim:]))
        case "extent", _View(shape=shape), int(axis):
            return shape[axis]
        case "stride", _View(strides=strides), int(axis):
            return strides[axis]
        case "spacing_of", _View(_, _, shape, strides):
            return [strides[-1], *(it for n, it in zip(shape, strides, strict=True) if n != 1)][-1]
        case "row_of", _View(storage, offset, shape, strides), int(row) if math.prod(shape):
            for extent, stride in zip(shape[::-1], strides[::-1], strict=True):
                row, position = divmod(row, extent)
                offset += position * stride
            return _View(storage, offset)
    return None
