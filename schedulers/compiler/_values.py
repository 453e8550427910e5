"""Symbolic values: what the compiler knows about each Python value in a function."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from senders import Values
from senders._internal import is_named_tuple

from ._ir import FALSE, Constant, Expression, Variable
from ._number_types import BOOL, NumberType, number_type_of

if TYPE_CHECKING:
    from ._frames import Frame


@dataclass(frozen=True)
class Number:
    kind: NumberType
    node: Expression
    constant: Any = field(default=None, compare=False)  # its value, if known at compile time
    origin: str = ""  # set if it is an unchanged copy of the kernel's index or of an input
    python: PythonCase | None = None
    on_host: str = ""  # the reader's expression for it, if it is an int that the host can work out

    @property
    def narrowed(self) -> Number:
        """As a number of its `kind`, whatever the path taken."""
        return replace(self, python=None) if self.python else self


class PythonCase(NamedTuple):
    """What a narrow NumPy number is instead, on the paths where it is a Python number.

    `max(x, 100)` has the type of `x`, but Python's 100 does not wrap when it is multiplied. On
    those paths the owner's `node` holds `number` converted without a check.
    """

    when: Expression
    number: Number
    fits: bool = False  # whether that conversion is known to lose nothing


# A constant, or the reader's expression for it, or `None` if only the kernel knows it.
Extent: TypeAlias = int | str | None


@dataclass(frozen=True)
class Array:
    element: NumberType
    extents: tuple[Extent, ...]
    node: Expression
    slots: frozenset[int]  # positions of the array arguments that it may be a view of
    aligned: bool = True
    readonly: bool = False
    is_argument: bool = False  # whether it is a whole argument, rather than a view of one
    locals: frozenset[Variable] = frozenset()  # the local arrays that it may be a view of
    is_allocation: bool = False  # whether it is a whole local array
    is_list: bool = False
    is_split: bool = False  # whether a loop has copied it apart from another name of the same array

    @property
    def ndim(self) -> int:
        return len(self.extents)

    def with_view(self, node: Expression, extents: tuple[Extent, ...]) -> Array:
        return replace(self, node=node, extents=extents, is_argument=False, is_allocation=False)


class Reading(NamedTuple):
    array: Array
    # Set if each element of the result reads only the element at its own position: the array's
    # node as it was written, to tell whether it is the very one that is being assigned.
    in_step_with: Expression | None = None


class LazyArray(NamedTuple):
    """The result of arithmetic on arrays inside one thread. It lasts for one statement."""

    kind: NumberType
    shape: tuple[Number, ...]
    element: Callable[[Sequence[Number]], Number]  # writes the code for one, at these positions
    readings: tuple[Reading, ...]
    since: int  # how many stores the kernel had when it was made


@dataclass(frozen=True)
class ComputedArray:
    """The result of arithmetic on whole arrays. Each index of the kernel computes one element."""

    number: Number
    slots: frozenset[int]
    is_named: bool = False
    identity: int = 0  # the same for every reference to one array; 0 if unknown
    # For `.real` or `.imag` of an argument: that part of it, and the address of the element.
    # `number` then loads it anew at each use.
    memory: tuple[Array, Expression] | None = None


@dataclass(frozen=True)
class Aggregate:
    """A tuple, or another object that the host can make as `make(*items)`, such as a message."""

    make: Callable[..., Any]
    items: tuple[Value, ...]
    # For an iterator, a condition: whether a loop has begun to take its items.
    is_used: Expression | None = None

    @property
    def is_sequence(self) -> bool:
        return self.make in (as_tuple, as_list) or is_named_tuple(self.make)


@dataclass(frozen=True)
class Known:
    """A compile-time constant other than a number: `None`, a string, a class, a built-in."""

    value: Any


@dataclass(frozen=True)
class Captured:
    """A Python object from outside the function. Only the parts in use become arguments."""

    variable: str  # holds it in the generated reader
    value: Any = field(compare=False)  # the object on the run that is being compiled
    label: str = field(compare=False)


@dataclass(frozen=True)
class Closure:
    """A `def` or a `lambda` inside the function."""

    node: ast.FunctionDef | ast.Lambda
    frame: Frame
    defaults: tuple[tuple[str, Value], ...]


@dataclass(frozen=True)
class TypeConflict:
    """A variable that has incompatible types on different paths. Reading it is an error."""

    reason: str


Value: TypeAlias = (
    Number
    | Array
    | LazyArray
    | ComputedArray
    | Aggregate
    | Known
    | Captured
    | Closure
    | TypeConflict
)

NONE = Known(None)
UNSET = Variable("", BOOL)  # in a value that gives only the type of a variable yet to be made
UNNAMED = FALSE  # An iterator that no variable holds can be reached only once.


def as_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def as_list(*items: Any) -> list[Any]:
    return list(items)


@dataclass(frozen=True)
class WithKeywords:
    """Calls its first argument with the rest. The last ones are passed by the keywords `names`."""

    names: tuple[str, ...]

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        split = len(arguments) - len(self.names)
        return function(*arguments[:split], **dict(zip(self.names, arguments[split:], strict=True)))


@dataclass(frozen=True)
class Keywords:
    """Makes the `**keywords` of a call."""

    names: tuple[str, ...]

    def __call__(self, *values: Any) -> dict[str, Any]:
        return dict(zip(self.names, values, strict=True))


def host_call(function: Value, args: list[Value], keywords: dict[str, Value]) -> Aggregate:
    """A call that is left to the host, which makes it only if the result is needed."""
    return Aggregate(WithKeywords(tuple(keywords)), (function, *args, *keywords.values()))


def constant(value: Any) -> Value:
    if type(value) is tuple:
        return Aggregate(as_tuple, tuple(map(constant, value)))
    return Known(value) if number_type_of(value) is None else literal(value)


def literal(value: Any) -> Number:
    kind = number_type_of(value)
    assert kind is not None
    return Number(kind, Constant(value, kind), value)


def may_not_fit(number: Number) -> bool:
    """Whether it may be a Python number that its `node` does not hold."""
    return number.python is not None and not number.python.fits


def as_in_python(value: Value) -> Value:
    """For the host, which gets both cases of a number that may not fit, and chooses."""
    if isinstance(value, Aggregate):
        return replace(value, items=tuple(map(as_in_python, value.items)))
    if isinstance(value, Number) and value.python and may_not_fit(value):
        when, exact, _ = value.python
        return Aggregate(_chosen, (Number(BOOL, when), exact, value.narrowed))
    return value


def _chosen(condition: bool, one: Any, other: Any) -> Any:
    return one if condition else other


def describe(value: Value) -> str:
    """`value`, for an error's message."""
    match value:
        case Number(kind):
            return f"a number ({kind.python_type.__name__})"
        case Array(element):
            return "a list" if value.is_list else f"a {value.ndim}-D {element.dtype} array"
        case LazyArray() | ComputedArray():
            return "an array that the function has computed"
        case Aggregate(make, items) if value.is_sequence or make is Values:
            name = {as_tuple: "tuple", as_list: "list"}.get(make, make.__name__)
            return f"a {name} of {len(items)}"
        case Aggregate(type() as make):
            return f"a {make.__name__} object"
        case Known(known):
            return getattr(known, "__name__", None) or repr(known)
        case Captured(_, held, label):
            return f"{label} (a {type(held).__name__})"
        case Closure():
            return "a nested function"
        case TypeConflict(reason):
            return reason
    return "an object that only the host can make"
