"""A kernel's arguments: the captured numbers and arrays that its functions use."""

import enum
import operator
import types
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from senders import Values
from senders._internal import View, is_named_tuple, view_of
from senders.algorithms._internal import MAX_DIMENSIONS, numeric_view

from . import _ir as ir
from ._build import (
    address_of,
    computed,
    loaded,
)
from ._captures import Captures, StoredNumber, layout_of, table_of
from ._diagnostics import ON_THE_HOST, Diagnostics
from ._names import Names
from ._number_types import FLOAT32, INT, NumberType, is_supported, number_type_of
from ._subclasses import Subclasses
from ._values import (
    Aggregate,
    Array,
    Captured,
    Known,
    Number,
    Value,
    as_list,
    as_tuple,
    literal,
)

_BY_VALUE = (str, bytes, np.dtype, types.BuiltinFunctionType)
_BY_IDENTITY = (type, np.ufunc, enum.Enum, types.NoneType, types.EllipsisType, type(np.where))
_STRUCT_CODES = {"bool": "?7x", "f32": "f4x", "f64": "d", "i8": "b7x", "i16": "h6x", "i32": "i4x"}
_STRUCT_CODES |= {"i64": "q", "u8": "B7x", "u16": "H6x", "u32": "I4x", "u64": "Q"}


class NumberArgument(NamedTuple):
    declaration: str  # the declaration of its C++ field
    layout: str  # its format for `struct.pack`
    expressions: list[str]  # the reader's expressions for it; a complex number has two


class ArrayArgument(NamedTuple):
    array: Array
    variable: str  # the reader's variable that holds the array


class KernelArguments:
    def __init__(self, captures: Captures, names: Names, diagnostics: Diagnostics) -> None:
        self._captures = captures
        self._names = names
        self._diagnostics = diagnostics
        self.subclasses = Subclasses(captures, diagnostics)
        self._resolved: dict[Captured, Value] = {}
        self.numbers: list[NumberArgument] = []
        self.arrays: list[ArrayArgument] = []  # by slot
        # The slots of the *loose* arrays, which may have any strides even in a launch whose other
        # arrays are contiguous.
        self.loose: set[int] = set()
        # The slots of the *counters*: arrays of integers, such as a `range`, that need no memory
        # because each element's value is its address.
        self.counters: set[int] = set()

    def resolve(self, value: Value) -> Value:
        """Turn a captured object into a kernel argument, a constant or a tuple, if it can be one.

        This guards the object's type, so call it only on values that the kernel uses.
        """
        if not isinstance(value, Captured):
            return value
        if value not in self._resolved:
            self._resolved[value] = self._resolve(value)
        return self._resolved[value]

    def _resolve(self, captured: Captured) -> Value:
        value, captures = captured.value, self._captures
        if isinstance(value, StoredNumber):
            captures.guard(f"isinstance({captured.variable}, StoredNumber)")
            captures.guard_value(captures.attribute(captured, "kind"))
            box = self._array_argument(captured, value.kind, 0)
            return Number(value.kind, loaded(box, address_of(box)))
        if kind := number_type_of(value):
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
            return Aggregate(Values, captures.items(captures.attribute(captured, "_values")))
        if isinstance(value, range | slice):
            bounds = ("start", "stop", "step")
            return Aggregate(type(value), tuple(captures.attribute(captured, it) for it in bounds))
        makers: dict[type, Callable[..., Any]] = {tuple: as_tuple, list: as_list}
        if make := type(value) if is_named_tuple(type(value)) else makers.get(type(value)):
            return Aggregate(make, captures.items(captured))
        return captured

    def _number_argument(self, captured: Captured, kind: NumberType) -> Number:
        variable = captured.variable
        self._captures.guard_type(captured)
        self.subclasses.add_number(captured, kind)
        if not fits_in_i64(captured.value):  # It is too large to pass, so compile it in.
            self._captures.guard_value(captured)
            return literal(operator.index(captured.value))
        if kind == INT:
            self._captures.guard(f"{-(2**63)} <= {variable} < {2**63}")
        name = self._names.fresh(captured.label)
        passed = FLOAT32 if kind.is_half else kind
        if kind.category == "c":
            code, text = (
                "ff" if kind.cpp == "c64" else "dd",
                [f"{variable}.real", f"{variable}.imag"],
            )
        else:
            code, text = _STRUCT_CODES[passed.cpp], [variable]
        field = ir.Variable(name, passed)
        self.numbers.append(NumberArgument(f"alignas(8) {passed.cpp} {name};", code, text))
        if kind.is_half:
            return computed("cast", kind, field)
        return Number(kind, field, on_host=variable * (type(captured.value) is int))

    def loose_array(self, captured: Captured, ndim: int) -> Array:
        """Add an array argument that the launch will pass with `ndim` axes and any strides."""
        self.loose.add(len(self.arrays))
        return self._array(captured, ndim)

    def counter(self, captured: Captured, ndim: int) -> Array:
        self.loose.add(len(self.arrays))
        self.counters.add(len(self.arrays))
        return self._array_argument(captured, NumberType(INT.dtype), ndim)

    def _array(self, captured: Captured, rank: int | None = None) -> Array:
        described = self._captures.follow(f"view_of({captured.variable})", captured.label)
        view: View = described.value
        self.subclasses.add_array(captured, slot=len(self.arrays))
        if view.ndim > MAX_DIMENSIONS or not is_supported(view.dtype):
            try:
                numeric_view(view.source, captured.label)
                problem = f"{captured.label} holds {view.dtype}, which kernels do not have"
            except (TypeError, ValueError) as error:
                problem = str(error)
            raise self._diagnostics.error(problem, f"convert the array, or {ON_THE_HOST}")
        layout = dtype, ndim, aligned, readonly = layout_of(view)
        self._captures.guard(f"not isinstance({described.variable}, StoredNumber)")
        self._captures.guard(
            f"layout_of({described.variable}) == {self._captures.constant(layout)}"
        )
        array = self._array_argument(described, NumberType(dtype), ndim if rank is None else rank)
        return replace(array, aligned=aligned, readonly=readonly)

    def _array_argument(self, view: Captured, element: NumberType, ndim: int) -> Array:
        slots = frozenset({len(self.arrays)})
        field = ir.Variable(self._names.fresh(view.label), ir.ArrayType(ndim))
        extents = tuple(f"{view.variable}.shape[{axis}]" for axis in range(ndim))
        array = Array(element, extents, field, slots, is_argument=True)
        self.arrays.append(ArrayArgument(array, view.variable))
        return array

    def table(self, value: Value) -> Array | None:
        """Pass a captured list or tuple of numbers as an array, so that one kernel fits any length.

        Returns `None` for any other value.
        """
        if not isinstance(value, Captured) or not isinstance(value.value, list | tuple):
            return None
        if table_of(value.value) is None:
            return None
        self._captures.guard_type(value)
        table = self._captures.follow(f"table_of({value.variable})", value.label)
        if table not in self._resolved:
            kind = self._captures.item(table, 0)
            self._captures.guard_value(kind)
            first = self._captures.item(value, 0)
            self._captures.guard_type(first)
            self.subclasses.add_number(first, kind.value)
            array = self._array_argument(self._captures.item(table, 1, value.label), kind.value, 1)
            self._resolved[table] = replace(
                array, readonly=True, extents=(f"len({value.variable})",)
            )
        found = self._resolved[table]
        assert isinstance(found, Array)
        return found


def fits_in_i64(number: Any) -> bool:
    return not isinstance(number, int) or -(2**63) <= number < 2**63
