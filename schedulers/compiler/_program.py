"""A kernel's C++ while it is being written: its arguments, its methods and its error sites."""

from __future__ import annotations

import enum
import itertools
import operator
import types
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from senders import CompileError, Values
from senders._internal import View, context_manager, view_of
from senders.algorithms._internal import MAX_DIMENSIONS, numeric_view

from ._captures import Captures, StoredNumber, layout_of, table_of
from ._code import Block, CodeLine, Label, Names
from ._kinds import FLOAT32, INT, NumberType, is_supported, kind_of_value
from ._values import (
    Array,
    Captured,
    Elements,
    Group,
    Known,
    Number,
    Value,
    as_list,
    as_tuple,
    describe,
    is_named_tuple,
    literal,
)

MAX_MESSAGE_WORDS = 28
ON_THE_HOST = "run it on the host, with enqueue(fn) or after continues_on(a host scheduler)"

_BY_VALUE = (str, bytes, np.dtype, types.BuiltinFunctionType)
_BY_IDENTITY = (type, np.ufunc, enum.Enum, types.NoneType, types.EllipsisType, type(np.where))
_STRUCT_CODES = {"bool": "?7x", "f32": "f4x", "f64": "d", "i8": "b7x", "i16": "h6x", "i32": "i4x"}
_STRUCT_CODES |= {"i64": "q", "u8": "B7x", "u16": "H6x", "u32": "I4x", "u64": "Q"}

# Makes a host object from the numbers that a kernel gave, and the objects that its reader held.
Recipe: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], Any]


class Location(NamedTuple):
    file: str
    line: int
    function: str
    text: str


class Site(NamedTuple):
    """A place where a kernel raises or prints."""

    location: Location | None
    kinds: tuple[NumberType, ...]
    recipe: Recipe
    step: int  # which of the kernel's fused steps it is in


class Unreachable(Exception):
    """The code that is being compiled never gets past this point."""


class NoSource(CompileError):
    """A function's text is not to be had."""


class Program(ABC):
    def __init__(self, roots: Sequence[Any]) -> None:
        self.captures = Captures(roots)
        self.names = Names()
        self.location: Location | None = None
        self.step = 0
        self.block = self.declarations = Block()
        self.sites: list[Site] = []
        self.written: set[int] = set()  # of the array arguments
        self.indexed: set[int] = set()
        self.streamed: dict[str, None] = {}  # the arrays that are read at the kernel's own index
        self.has_effects = False  # writes, or prints
        self.has_loops = False
        self.prints = False
        self.may_fail = False
        self.is_packed = "false"  # C++ for whether this is the copy that `packed()` makes
        # Where whole arrays may be computed with: gives the address of this index's element.
        self.element_of: Callable[[Array], str] | None = None
        self._resolved: dict[Captured, Value] = {}
        # Sets of arrays, each of which must broadcast to the kernel's shape.
        self.shaped: list[frozenset[int]] = []
        self.identities = itertools.count(1)
        self.shares_elements = False  # whether a computed array has two names
        self.numbers: list[
            tuple[str, str, list[str]]
        ] = []  # declaration, struct code, reader's text
        self.arrays: list[tuple[Array, str]] = []  # with the reader's variable
        self.held: list[str] = []  # the reader's variables for objects that results hold
        self.shown: list[str] = []  # and for those that messages show

    @abstractmethod
    def call(self, callee: Value, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
        """Compile a call, and return its result."""

    def call_library(self, function: Any, /, *args: Value, **keywords: Value) -> Value:
        return self.call(self.captured(function), args, keywords)

    def captured(self, value: Any) -> Captured:
        """An object that is the same on every run, though its attributes may change."""
        return self.captures.follow(self.captures.constant(value), getattr(value, "__name__", "it"))

    # Writing code

    def emit(self, line: CodeLine) -> None:
        self.block.lines.append(line)

    def open(self, header: str | None = None) -> Block:
        self.emit(block := Block(header))
        return block

    @context_manager
    def inside(self, block: Block) -> Iterator[None]:
        outer, self.block = self.block, block
        try:
            yield
        finally:
            self.block = outer

    def label(self, name: str) -> Label:
        return Label(self.names.fresh(name))

    def variable(self, cpp_type: str, name: str) -> str:
        name = self.names.fresh(name)
        self.declarations.lines.append(f"{cpp_type} {name}{{}};")
        return name

    def evaluated(self, kind: NumberType, code: str) -> Number:
        """The value that `code` has at this point."""
        name = self.names.fresh("t")
        self.emit(f"const {kind.cpp} {name} = {code};")
        return Number(kind, name)

    def load(self, array: Array, address: str) -> Number:
        function = "load" if array.aligned else "load_unaligned"
        return self.evaluated(array.element, f"{function}<{array.element.cpp}>({address})")

    def named(self, number: Number) -> Number:
        """`number`, in a form that is cheap to repeat."""
        if number.constant is not None or number.code.isidentifier():
            return number
        return self.evaluated(number.kind, number.code)

    def snapshot(self, value: Value) -> Value:
        """`value`, safe from later assignments to the variables that it names."""
        match value:
            case Number(constant=None):
                return replace(value, code=self.evaluated(value.kind, value.code).code)
            case Number():
                return literal(value.constant)
            case Elements(number):
                return replace(value, number=self.evaluated(number.kind, number.code))
            case Array(is_argument=False):
                name = self.names.fresh("view")
                self.emit(f"const Array<{value.ndim}> {name} = {value.code};")
                return replace(value, code=name)
            case Group(make, items):
                return Group(make, tuple(map(self.snapshot, items)))
        return value

    # Errors

    def refusal(
        self, problem: str, remedy: str = ON_THE_HOST, kind: type[CompileError] = CompileError
    ) -> CompileError:
        where = ""
        if self.location:
            file, line, function, text = self.location
            where = f'\n  File "{file}", line {line}, in {function}\n    {text}'
        return kind(f"{problem}{where}\nRemedy: {remedy}.")

    def fail_if(self, condition: str, make: Callable[..., Any], *values: Value) -> None:
        """Where `condition` holds, fail with what `make(*values)` raises or returns on the host."""
        self.may_fail = True
        guard = "" if condition == "true" else f"if ({condition}) "
        self.emit(f"{guard}return fault.raise({self.site(Group(make, values))});")

    def fail(self, make: Callable[..., Any], *values: Value) -> NoReturn:
        self.fail_if("true", make, *values)
        raise Unreachable

    def fail_like(self, error: Exception) -> NoReturn:
        """Fail here at run time, with the error that Python gave at compile time."""
        self.fail(type(error), *map(Known, error.args))

    def site(self, value: Value) -> str:
        """The C++ arguments from which the host can make `value`."""
        numbers: list[Number] = []

        def carried(number: Number | Elements) -> int:
            if isinstance(number, Elements):
                raise self.refusal("a message cannot show a whole array")
            numbers.append(number)
            return len(numbers) - 1

        recipe = self.recipe(value, carried, in_message=True)
        if sum(it.kind.words for it in numbers) > MAX_MESSAGE_WORDS:
            limit = f"a message holds at most {MAX_MESSAGE_WORDS} numbers"
            raise self.refusal(limit, "show fewer")
        self.sites.append(Site(self.location, tuple(it.kind for it in numbers), recipe, self.step))
        return ", ".join([str(len(self.sites) - 1), *(it.code for it in numbers)])

    def recipe(
        self, value: Value, carry: Callable[[Number | Elements], int], *, in_message: bool = False
    ) -> Recipe:
        """How the host makes `value`. `carry` brings it a number, and says at which position."""
        if in_message and isinstance(value, Captured):
            value = self.resolve(value)  # It may be in device memory, or be written meanwhile.
        match value:
            case Number(constant=fixed) if fixed is not None and (in_message or not _fits(fixed)):
                return lambda numbers, held: fixed
            case Number() | Elements():
                position = carry(value)
                return lambda numbers, held: numbers[position]
            case Known(known):
                return lambda numbers, held: known
            case Captured(variable):
                variables = self.shown if in_message else self.held
                slot = len(variables)
                variables.append(variable)
                return lambda numbers, held: held[slot]
            case Group(make, items):
                parts = [self.recipe(item, carry, in_message=in_message) for item in items]
                return lambda numbers, held: make(*[part(numbers, held) for part in parts])
        if in_message:
            raise self.refusal(f"a message cannot show {describe(value)}", "show its elements")
        raise self.refusal(
            f"a kernel cannot send {describe(value)} that it chooses or makes as it runs",
            "send arrays that it was given, or choose with conditional(...) or let_value(...)",
        )

    # Arguments

    def resolve(self, value: Value) -> Value:
        """Look at a captured value, which binds the kernel to its type."""
        if not isinstance(value, Captured):
            return value
        if value not in self._resolved:
            self._resolved[value] = self._resolve(value)
        return self._resolved[value]

    def _resolve(self, captured: Captured) -> Value:
        value, captures = captured.value, self.captures
        if isinstance(value, StoredNumber):
            captures.guard(f"isinstance({captured.variable}, StoredNumber)")
            captures.guard_value(captures.attribute(captured, "kind"))
            box = self._array_argument(captured, value.kind, 0)
            return Number(value.kind, f"load<{value.kind.cpp}>({box.code}.data)")
        if kind := kind_of_value(value):
            return self._number_argument(captured, kind)
        if isinstance(value, _BY_VALUE):
            captures.guard_value(captured)
            return Known(value)
        if isinstance(value, _BY_IDENTITY):
            captures.guard_identity(captured)
            return Known(value)
        if view_of(value) is not None:
            return self._array(captured)
        captures.guard_type(captured)
        if isinstance(value, Values):
            return Group(Values, captures.items(captures.attribute(captured, "_values")))
        if isinstance(value, range):
            bounds = ("start", "stop", "step")
            return Group(range, tuple(captures.attribute(captured, it) for it in bounds))
        makers: dict[type, Callable[..., Any]] = {tuple: as_tuple, list: as_list}
        if make := type(value) if is_named_tuple(type(value)) else makers.get(type(value)):
            return Group(make, captures.items(captured))
        return captured

    def _number_argument(self, captured: Captured, kind: NumberType) -> Number:
        variable = captured.variable
        self.captures.guard_type(captured)
        if not _fits(captured.value):  # Such an integer is of use only as an exact constant.
            self.captures.guard_value(captured)
            return literal(operator.index(captured.value))
        if kind == INT:
            self.captures.guard(f"{-(2**63)} <= {variable} < {2**63}")
        name = self.names.fresh(captured.label)
        passed = FLOAT32 if kind.is_half else kind
        if kind.category == "c":
            code, text = (
                "ff" if kind.cpp == "c64" else "dd",
                [f"{variable}.real", f"{variable}.imag"],
            )
        else:
            code, text = _STRUCT_CODES[passed.cpp], [variable]
        self.numbers.append((f"alignas(8) {passed.cpp} {name};", code, text))
        return Number(kind, f"cast<{kind.cpp}>({name})" if kind.is_half else name)

    def _array(self, captured: Captured) -> Array:
        described = self.captures.follow(f"view_of({captured.variable})", captured.label)
        view: View = described.value
        if isinstance(view.source, np.matrix):
            raise self.refusal("an np.matrix gives * another meaning", "pass np.asarray(matrix)")
        self.captures.guard(f"type({captured.variable}) is not {self.captures.constant(np.matrix)}")
        if view.ndim > MAX_DIMENSIONS or not is_supported(view.dtype):
            try:
                numeric_view(view.source, captured.label)
                problem = f"{captured.label} holds {view.dtype}, which kernels do not have"
            except (TypeError, ValueError) as error:
                problem = str(error)
            raise self.refusal(problem, f"convert the array, or {ON_THE_HOST}")
        layout = dtype, ndim, aligned, readonly = layout_of(view)
        self.captures.guard(f"not isinstance({described.variable}, StoredNumber)")
        self.captures.guard(f"layout_of({described.variable}) == {self.captures.constant(layout)}")
        array = self._array_argument(described, NumberType(dtype), ndim)
        return replace(array, aligned=aligned, readonly=readonly)

    def _array_argument(self, view: Captured, element: NumberType, ndim: int) -> Array:
        slots = frozenset({len(self.arrays)})
        array = Array(element, ndim, self.names.fresh(view.label), slots, is_argument=True)
        self.arrays.append((array, view.variable))
        return array

    def table(self, value: Value) -> Array | None:
        """A captured list or tuple of numbers as an array, so that its length is free to change."""
        if not isinstance(value, Captured) or not isinstance(value.value, list | tuple):
            return None
        if table_of(value.value) is None:
            return None
        self.captures.guard_type(value)
        table = self.captures.follow(f"table_of({value.variable})", value.label)
        if table not in self._resolved:
            kind = self.captures.item(table, 0)
            self.captures.guard_value(kind)
            array = self._array_argument(self.captures.item(table, 1, value.label), kind.value, 1)
            self._resolved[table] = replace(array, readonly=True)
        found = self._resolved[table]
        assert isinstance(found, Array)
        return found


def _fits(number: Any) -> bool:
    return not isinstance(number, int) or -(2**63) <= number < 2**63
