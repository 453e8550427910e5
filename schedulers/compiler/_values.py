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
    # If this is an unchanged copy of the kernel's index, a coordinate or an input: "index",
    # "coordinate" or the input's name.
    origin: str = ""
    python: PythonCase | None = None
    on_host: str = ""  # the reader's expression for it, if it is an int that the host can work out

    @property
    def narrowed(self) -> Number:
        """This number without its `PythonCase`, so that it has the type `kind` on every path."""
        return replace(self, python=None) if self.python else self


class PythonCase(NamedTuple):
    """The exact value of a narrow `Number`, on the paths where it is really a Python number.

    `max(x, 100)` has the type of `x`, say int8, but Python's 100 must not wrap when it is
    multiplied. `when` is true on those paths, and `number` is the Python number. The owning
    `Number`'s `node` then holds `number` converted without a range check.
    """

    when: Expression
    number: Number
    fits: bool = False  # whether that conversion is known to lose nothing


# An array's length along one axis: a constant, the reader's expression for it, or `None` if only
# the kernel knows it.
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
    # Whether the array had two names when a loop copied it, so that a write would reach only one.
    is_split: bool = False

    @property
    def ndim(self) -> int:
        return len(self.extents)

    def with_view(self, node: Expression, extents: tuple[Extent, ...]) -> Array:
        return replace(self, node=node, extents=extents, is_argument=False, is_allocation=False)


class Reading(NamedTuple):
    """An array that a `LazyArray` reads."""

    array: Array
    # If each element of the result reads only the element at the same position, this is the array's
    # node before its snapshot. It tells whether this array is also an assignment's target.
    in_step_with: Expression | None = None


class LazyArray(NamedTuple):
    """The result of arithmetic on arrays inside one thread. It lasts for one statement."""

    kind: NumberType
    shape: tuple[Number, ...]
    # Writes the code for the element at the given positions.
    element: Callable[[Sequence[Number]], Number]
    readings: tuple[Reading, ...]
    since: int  # how many stores the kernel had when it was made


@dataclass(frozen=True)
class ComputedArray:
    """The result of arithmetic on whole arrays. Each index of the kernel computes one element."""

    number: Number
    slots: frozenset[int]
    is_named: bool = False
    identity: int = 0  # the same for every reference to one array; 0 if unknown
    # Set for `.real` or `.imag` of an argument: the array seen as that part, and the address of
    # this index's element. `number` then loads the element again at each use.
    memory: tuple[Array, Expression] | None = None


@dataclass(frozen=True)
class Aggregate:
    """A tuple, or another object that the host can make as `make(*items)`, such as a message."""

    make: Callable[..., Any]
    items: tuple[Value, ...]
    # For an iterator, the run-time flag that tells whether a loop has begun to take its items.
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

    variable: str  # the reader's variable that holds the object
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
    remedy: str = "give it one type on every path"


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
UNSET = Variable("", BOOL)  # the placeholder node of a value that has a type, but no variable yet
# The `is_used` of an iterator that no variable holds. It can be reached only once, so it needs no
# flag.
UNNAMED = FALSE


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
    """Return a call that is left to the host, which makes it only if the result is needed."""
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
    """Whether the number may be a Python number whose exact value its narrow type cannot hold."""
    return number.python is not None and not number.python.fits


def as_in_python(value: Value) -> Value:
    """Prepare a value for the host, so that Python numbers arrive exactly.

    For a number that may not fit its narrow type, the kernel sends both cases and the host chooses.
    """
    if isinstance(value, Aggregate):
        return replace(value, items=tuple(map(as_in_python, value.items)))
    if isinstance(value, Number) and value.python and may_not_fit(value):
        when, exact, _ = value.python
        return Aggregate(_chosen, (Number(BOOL, when), exact, value.narrowed))
    return value


def _chosen(condition: bool, one: Any, other: Any) -> Any:
    return one if condition else other


def describe(value: Value) -> str:
    """Describe `value` for an error message."""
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
