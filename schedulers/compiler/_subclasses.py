"""Refuses a kernel that would ignore what a subclass or a container means in plain Python.

A *container* is an array-like object that is not a plain array, such as a pandas Series. A kernel
sees only the numbers in a container, or in a subclass of a number. So it refuses each use to which
the object gives another meaning, such as an overridden operator.
"""

import enum
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from senders._internal import (
    ELEMENT,
    ELEMENT_OF_SLICE,
    ROW,
    SLICE,
    Meaning,
    are_aligned,
    is_plain_type,
    meaning_of,
    overridden_for,
    overrides,
)

from ._captures import Captures
from ._diagnostics import Diagnostics
from ._number_types import FLOAT, INT, NumberType
from ._values import Array, Captured, ComputedArray, LazyArray, Number, Value

_SWAPPED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_OPERATORS = "add sub mul truediv floordiv mod pow lshift rshift and or xor"
_OPERATOR_METHODS = [f"__{side}{it}__" for it in _OPERATORS.split() for side in ("", "r", "i")]
_OPERATOR_METHODS += [f"__{it}__" for it in (*_SWAPPED, "neg", "pos", "invert", "abs")]
# A kernel converts numbers in too many places to track, so a number that overrides one of these
# methods is refused outright.
_CONVERSIONS = "bool int float complex index round floor ceil trunc divmod rdivmod array_ufunc"
_BIT_OPERATORS = operator.invert, operator.and_, operator.or_, operator.xor
_NUMPY_HOOKS = "__array_ufunc__", "__array_function__", "__array_wrap__"


class _Container(NamedTuple):
    captured: Captured
    meaning: Meaning


def _methods_for(op: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """The methods that `op` may call on its left operand, and on its right."""
    name = op.__name__.rstrip("_")
    return [f"__{name}__", f"__i{name}__"], [f"__{_SWAPPED.get(name, 'r' + name)}__"]


@functools.cache
def _are_subclasses_weak() -> bool:
    """Whether NumPy treats a subclass of `int` or `float` as weak, like a plain Python number.

    Since version 2.1, it treats one as a 64-bit number instead.
    """
    return bool((np.float32(0) + type("Subclass", (float,), {})()).dtype == np.float32)


class Subclasses:
    def __init__(self, captures: Captures, diagnostics: Diagnostics) -> None:
        self._captures = captures
        self._diagnostics = diagnostics
        self._containers: dict[int, _Container] = {}  # by slot
        self._sliced: set[int] = set()
        # Numbers are not tracked through variables. So an overridden method is refused if the
        # kernel uses it on any number of the same type.
        self._overridden: dict[tuple[NumberType, str], Captured] = {}
        self._used: set[tuple[NumberType, str]] = set()

    # Arrays

    def add_array(self, captured: Captured, slot: int) -> None:
        captures, variable = self._captures, captured.variable
        if is_plain_type[type(captured.value)]:
            captures.guard(f"{captures.constant(is_plain_type)}[type({variable})]")
            return
        if isinstance(captured.value, np.matrix):
            raise self._diagnostics.error(
                "an np.matrix gives * another meaning", "pass np.asarray(matrix)"
            )
        meaning = meaning_of(captured.value)
        captures.guard_type(captured)
        captures.guard(
            f"{captures.constant(meaning_of)}({variable}) == {captures.constant(meaning)}"
        )
        self._containers[slot] = _Container(captured, meaning)

    def _containers_in(self, value: Value) -> list[_Container]:
        slots = value.slots if isinstance(value, Array | ComputedArray) else frozenset[int]()
        if isinstance(value, LazyArray):
            slots = slots.union(*(it.array.slots for it in value.readings))
        return [self._containers[it] for it in sorted(slots) if it in self._containers]

    def require(self, value: Value, *uses: str) -> None:
        """Refuse the kernel unless these uses of an array mean what they do for NumPy's."""
        for captured, meaning in self._containers_in(value):
            kind = type(captured.value)
            for use in uses:
                if method := overridden_for(kind, use):
                    raise self._refusal(
                        captured, f"overrides {method}, which a kernel would ignore"
                    )
                if use in meaning.refused:
                    raise self._refusal(captured, meaning.reason)

    def require_plain(self, value: Value) -> None:
        """Refuse any container, for a use that a container may define in its own way.

        For example, its sum may skip NaNs.
        """
        for captured, _ in self._containers_in(value):
            raise self._refusal(captured, "may have its own way to do this")

    def require_indexing(self, array: Array, slices: int, integers: int) -> None:
        """Like `require`, for a subscript with this many slices and this many integers."""
        if integers < array.ndim:
            self._sliced |= array.slots
            self.require(array, *[SLICE] * bool(slices), *[ROW] * bool(integers))
        elif array.is_argument or not array.slots & self._sliced:
            self.require(array, ELEMENT)
        else:
            self.require(array, ELEMENT, ELEMENT_OF_SLICE)

    def is_by_label(self, array: Array) -> bool:
        found = self._containers_in(array)
        return len(found) == len(array.slots) + len(array.locals) and all(
            it.meaning.is_by_label for it in found
        )

    def type_read(self, array: Array, use: str) -> NumberType:
        """Return the type of the numbers that this use of the array gives in plain Python."""
        found, element = self._containers_in(array), array.element
        if not found or not all(use in it.meaning.python_numbers for it in found):
            return element
        if element.dtype == np.uint64:  # A kernel's Python int cannot hold it.
            return element
        return NumberType(np.dtype(type(element.dtype.type(0).item())), weak=True)

    def require_elementwise(self, operands: Sequence[Value]) -> None:
        labelled = []
        for operand in operands:
            self.require(operand, *_NUMPY_HOOKS)
            found = [it.captured for it in self._containers_in(operand) if it.meaning.aligns]
            labelled += sorted(found, key=lambda it: -it.value.ndim)[:1]
        for other in labelled[1:]:
            if not are_aligned(labelled[0].value, other.value):
                raise self._diagnostics.error(
                    f"these {type(other.value).__name__} operands are matched by label, "
                    "and their labels differ",
                    "align them first, or pass np.asarray(it) to match them by position",
                )
            check = self._captures.constant(are_aligned)
            self._captures.guard(f"{check}({labelled[0].variable}, {other.variable})")

    def _refusal(self, captured: Captured, reason: str) -> Exception:
        is_tensor = hasattr(type(captured.value), "as_subclass")
        plain = "it.as_subclass(torch.Tensor)" if is_tensor else "np.asarray(it)"
        return self._diagnostics.error(
            f"{captured.label} (a {type(captured.value).__name__}) {reason}",
            f"pass {plain}, to use its numbers by position",
        )

    # Numbers

    def add_number(self, captured: Captured, kind: NumberType) -> None:
        given = type(captured.value)
        if not _is_of_subclass(captured, kind):
            return
        for method in (f"__{it}__" for it in _CONVERSIONS.split()):
            self.require_of_number(captured, method)
        for method in filter(functools.partial(overrides, given), _OPERATOR_METHODS):
            # A variable that holds an int on one path and a float on another is a float.
            for held_as in (kind, FLOAT) if kind == INT else (kind,):
                self._overridden[held_as, method] = captured
        self._refuse_overridden(self._used)

    def require_of_number(self, captured: Captured, method: str) -> None:
        if overrides(type(captured.value), method):
            raise self._number_refusal(captured, method)

    def require_operator(self, op: Callable[..., Any], operands: Sequence[Value]) -> None:
        used = set()
        for operand, methods in zip(operands, _methods_for(op), strict=False):
            self.require(operand, *methods)
            if isinstance(operand, Number) and operand.constant is None:
                used |= {(operand.kind, it) for it in methods}
            if not _is_weak(operand) and all(map(_is_weak, operands[1:])):
                break  # NumPy never calls a method of a Python number that is its right operand.
        self._used |= used
        self._refuse_overridden(used)

    def _refuse_overridden(self, used: Iterable[tuple[NumberType, str]]) -> None:
        for key in sorted(self._overridden.keys() & used, key=operator.itemgetter(1)):
            raise self._number_refusal(self._overridden[key], key[1])

    def _number_refusal(self, captured: Captured, method: str) -> Exception:
        kind = type(captured.value)
        plain = next(it for it in kind.__mro__ if it.__module__ in ("builtins", "numpy"))
        return self._diagnostics.error(
            f"{captured.label} (a {kind.__name__}) overrides {method}, which a kernel would ignore",
            f"apply that before the function, and pass a plain {plain.__name__}",
        )


def _is_weak(value: Value) -> bool:
    return isinstance(value, Number) and value.kind.weak


def as_numpy_takes_them(given: Sequence[Value], resolved: Sequence[Value]) -> Sequence[Value]:
    """Return the operands as NumPy types them.

    Next to a NumPy operand, newer versions do not treat a subclass of a Python number as weak.
    """
    is_for_numpy = any(
        isinstance(it, Number | Array | LazyArray | ComputedArray) and not _is_weak(it)
        for it in resolved
    )
    if not is_for_numpy or _are_subclasses_weak():
        return resolved
    return [
        Number(NumberType(number.kind.dtype), number.node)
        if isinstance(number, Number) and _is_of_subclass(it, number.kind)
        else number
        for it, number in zip(given, resolved, strict=True)
    ]


def _is_of_subclass(value: Value, kind: NumberType) -> bool:
    if not isinstance(value, Captured):
        return False
    return isinstance(value.value, kind.python_type) and type(value.value) is not kind.python_type


def on_flags(captures: Captures, op: Callable[..., Any], operands: Sequence[Value]) -> Value | None:
    """Bit operators on captured flags run on the host, where the result is still a flag."""
    flags = [it for it in operands if isinstance(it, Captured) and isinstance(it.value, enum.Flag)]
    fixed = [it for it in operands if isinstance(it, Number) and type(it.constant) is int]
    if op not in _BIT_OPERATORS or not flags or len(flags) + len(fixed) < len(operands):
        return None
    for flag in flags:
        captures.guard_type(flag)
    variables = [
        it.variable if isinstance(it, Captured) else str(fixed[0].constant) for it in operands
    ]
    return captures.follow(f"{captures.constant(op)}({', '.join(variables)})", flags[0].label)
