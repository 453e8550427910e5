"""Helpers that build IR expressions."""

from functools import reduce
from typing import TypeAlias

from ._ir import ADDRESS, FALSE, TRUE, ArrayType, Constant, Expression, Operation, Type
from ._number_types import BOOL, INT, NumberType
from ._values import Array, Number

Operand: TypeAlias = Expression | Number | Array | int | float


def node_of(operand: Operand, kind: Type = INT) -> Expression:
    """Return the operand's IR expression. A Python number becomes a constant of type `kind`."""
    if isinstance(operand, int | float):
        assert isinstance(kind, NumberType)
        return Constant(kind.dtype.type(operand), kind)
    return operand.node if isinstance(operand, Number | Array) else operand


def operation(name: str, kind: Type, *operands: Operand) -> Expression:
    nodes = tuple(map(node_of, operands))
    # Simplify the address, an extent or a stride of a `view(...)` to that operand of the view.
    match name, *nodes:
        case "data", Operation("view", _, fields):
            return fields[0]
        case "extent" | "stride", Operation("view", ArrayType(ndim), fields), Constant(axis):
            return fields[1 + axis + ndim * (name == "stride")]  # type: ignore[no-any-return]
    return Operation(name, kind, nodes)


def computed(name: str, kind: NumberType, *operands: Operand) -> Number:
    return Number(kind, operation(name, kind, *operands))


def holds(name: str, first: Operand, *others: Operand) -> Expression:
    """Build a predicate or a comparison. A Python number in `others` takes the type of `first`."""
    first = node_of(first)
    return Operation(name, BOOL, (first, *(node_of(it, first.type) for it in others)))


def opposite(condition: Operand) -> Expression:
    return holds("not", condition)


def all_of(*conditions: Operand) -> Expression:
    nodes = [node_of(it) for it in conditions] or [TRUE]
    return reduce(lambda a, b: holds("and", a, b), nodes)


def any_of(*conditions: Operand) -> Expression:
    nodes = [node_of(it) for it in conditions] or [FALSE]
    return reduce(lambda a, b: holds("or", a, b), nodes)


def select(condition: Operand, chosen: Operand, otherwise: Operand) -> Expression:
    return operation("select", node_of(chosen).type, condition, chosen, otherwise)


def extent_of(array: Operand, axis: int) -> Number:
    return computed("extent", INT, array, axis)


def stride_of(array: Operand, axis: int) -> Number:
    return computed("stride", INT, array, axis)


def view(address: Operand, shape: list[Number], strides: list[Number]) -> Expression:
    return operation("view", ArrayType(len(shape)), address, *shape, *strides)


def address_of(array: Array) -> Expression:
    """Return the address of the array's first element."""
    return operation("data", ADDRESS, array)


def row_of(array: Operand, row: Operand) -> Expression:
    """Return the address of element number `row`, counting all elements in C order."""
    return operation("row_of", ADDRESS, array, row)


def loaded(array: Array, address: Expression) -> Expression:
    return operation("load" if array.aligned else "load_unaligned", array.element, address)
