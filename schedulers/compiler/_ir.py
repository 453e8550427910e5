"""The intermediate representation: typed expressions, and the statements of one method.

Only the `LOADS` read memory. Only the `EFFECTS` change anything, and each of those is the whole
value of a `Define`. Every other expression can be moved, copied or dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, TypeAlias

from ._number_types import BOOL, NumberType


class ArrayType(NamedTuple):
    """An address, a shape and strides. Each load and store names the type of the elements."""

    ndim: int


class StorageType(NamedTuple):
    """The memory of a local array."""

    element: NumberType
    count: int  # type: ignore[assignment]


class HeaderType(NamedTuple):
    """A type that C++ or one of our headers defines."""

    cpp: str


Type: TypeAlias = NumberType | ArrayType | StorageType | HeaderType
ADDRESS = HeaderType("char*")


def _stored(kind: Type) -> Type:
    """Drop a number type's `weak` flag. Promotion is settled before the IR is built."""
    return NumberType(kind.dtype) if isinstance(kind, NumberType) else kind


@dataclass(frozen=True)
class _Typed:
    def __post_init__(self) -> None:
        vars(self)["type"] = _stored(vars(self)["type"])


@dataclass(frozen=True)
class Variable(_Typed):
    """A local, a kernel's argument, or something that the code around the method supplies."""

    name: str
    type: Type


@dataclass(frozen=True)
class Constant(_Typed):
    value: Any = field(compare=False)
    type: NumberType
    _digits: str = field(init=False, repr=False)  # tells -0.0 from 0.0, and equates NaNs

    def __post_init__(self) -> None:
        super().__post_init__()
        plain = self.value.item() if hasattr(self.value, "item") else self.value
        vars(self)["_digits"] = repr(plain)


@dataclass(frozen=True)
class Operation(_Typed):
    """An operation on operands. `name` is the name of a NumPy ufunc, or is listed in `_printer`."""

    name: str
    type: Type
    operands: tuple[Expression, ...]
    # The element's type, if this computes an address by counting elements.
    element: NumberType | None = None


Expression: TypeAlias = Variable | Constant | Operation

TRUE, FALSE = Constant(True, BOOL), Constant(False, BOOL)
LOADS = frozenset({"load", "load_unaligned"})
EFFECTS = frozenset({"atomic_add", "atomic_min", "atomic_max", "tally", "exact_sum_add"})


@dataclass(frozen=True)
class Declare:
    """Declares a variable that can be assigned. A number starts as zero."""

    variable: Variable


@dataclass(frozen=True)
class Define:
    """Defines a variable that keeps this value to the end of its scope."""

    variable: Variable
    value: Expression


@dataclass(frozen=True)
class Assign:
    variable: Variable
    value: Expression


@dataclass(frozen=True)
class Store:
    address: Expression
    value: Expression
    aligned: bool = True


@dataclass(frozen=True)
class Prefetch:
    array: Expression
    position: Expression


@dataclass(frozen=True)
class Fail:
    """Where the condition holds, the method ends and reports this site and its numbers."""

    condition: Expression
    site: int
    numbers: tuple[Expression, ...]


@dataclass(frozen=True)
class Print:
    site: int
    numbers: tuple[Expression, ...]


@dataclass(frozen=True)
class Return:
    value: Expression


@dataclass(frozen=True)
class Label:
    name: str


@dataclass(frozen=True)
class Goto:
    """A jump. It goes only forwards, and never into a block."""

    label: Label


@dataclass(frozen=True)
class Line:
    """The line of Python from which the next statements come."""

    file: str
    number: int
    function: str
    text: str


@dataclass(eq=False)
class Block:
    statements: list[Statement] = field(default_factory=list)
    is_scope: bool = False  # If false, what the block defines stays visible after it.
    # The C++ compiler nearly always drops a rare block, so it does not count as code to unroll.
    is_rare: bool = False


@dataclass(frozen=True)
class If:
    condition: Expression
    then: Block
    otherwise: Block


@dataclass(frozen=True)
class Loop:
    """Repeats its body until a jump leaves it.

    A counter goes up from zero. The body then begins with a jump that leaves at `count`.
    """

    body: Block
    counter: Variable | None = None
    count: Expression | None = None


Statement: TypeAlias = (Declare | Define | Assign | Store | Prefetch | Fail | Print | Return) | (
    Label | Goto | Line | Block | If | Loop
)


class Method(NamedTuple):
    signature: str
    body: Block
    is_static: bool = False


def parts_of(expression: Expression) -> Iterator[Expression]:
    """Yield the expression and all of its subexpressions."""
    yield expression
    if isinstance(expression, Operation):
        for operand in expression.operands:
            yield from parts_of(operand)


def size_of(expression: Expression) -> int:
    return sum(1 for _ in parts_of(expression))


def is_one_of(expression: Expression, names: frozenset[str]) -> bool:
    return isinstance(expression, Operation) and expression.name in names


def blocks_of(statement: Statement) -> tuple[Block, ...]:
    match statement:
        case Block():
            return (statement,)
        case If(_, then, otherwise):
            return then, otherwise
        case Loop(body):
            return (body,)
    return ()


def statements_in(statement: Statement) -> Iterator[Statement]:
    """Yield the statement and all statements inside it, in order."""
    yield statement
    for block in blocks_of(statement):
        for inner in block.statements:
            yield from statements_in(inner)


def variables_of(statement: Statement) -> set[Variable]:
    return {it for it in expressions_of(statement) if isinstance(it, Variable)}


def operands_of(statement: Statement) -> Iterator[Expression]:
    """Yield the expressions that the statement reads or sets, but not those in its blocks."""
    for part in (getattr(statement, it.name) for it in fields(statement)):
        for expression in part if isinstance(part, tuple) else (part,):
            if isinstance(expression, Expression):
                yield expression


def expressions_of(statement: Statement) -> Iterator[Expression]:
    return (part for it in operands_of(statement) for part in parts_of(it))


def rewritten(statement: Statement, change: Callable[[Operation], Expression]) -> Statement:
    """Copy a statement that has no blocks, with `change` applied to each operation in it."""

    def new(part: Any) -> Any:
        if isinstance(part, Operation):
            return change(replace(part, operands=new(part.operands)))
        return tuple(map(new, part)) if isinstance(part, tuple) else part

    return replace(
        statement, **{it.name: new(getattr(statement, it.name)) for it in fields(statement)}
    )


def copied(statement: Statement, change: Callable[[Statement], Statement]) -> Any:
    """Copy a statement, with `change` applied to each statement in it that has no blocks."""
    match statement:
        case Block(statements):
            return replace(statement, statements=[copied(it, change) for it in statements])
        case If(condition, then, otherwise):
            return If(condition, copied(then, change), copied(otherwise, change))
        case Loop(body):
            return replace(statement, body=copied(body, change))
    return change(statement)
