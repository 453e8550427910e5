"""Attributes and methods of numbers, arrays, NamedTuples and captured objects."""

import enum
import inspect
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from senders._internal import is_named_tuple, view_of

from . import _library
from ._advice import remedy_for_attribute
from ._arithmetic import apply_ufunc
from ._array_functions import copy_method, ravel, reshape, transposed
from ._build import (
    all_of,
    holds,
    operation,
)
from ._conversions import cast
from ._elementwise import elementwise
from ._getters import GetterMustWait, follows_writes, has_getter, must_wait
from ._indexing import number_of
from ._number_types import BOOL, COMPLEX, FLOAT, INT, number_type_of
from ._operators import apply, python_method
from ._parts import part_of
from ._program import Program
from ._reductions import NAMES as REDUCTION_NAMES
from ._shapes import given_shape_of
from ._static_values import number_type_named
from ._values import (
    Aggregate,
    Array,
    Captured,
    ComputedArray,
    Known,
    LazyArray,
    Number,
    Value,
    as_tuple,
    describe,
    literal,
)

_PYTHON_NUMBER_TYPES = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT, "c": COMPLEX}


class Method:
    """A method of a number or an array, which only the compiler can call."""

    def __init__(self, compile_call: Callable[..., Value]) -> None:
        self.compile_call = compile_call


def attribute(program: Program, owner: Value, name: str) -> Value:
    if (
        name == "T"
        and isinstance(owner, Captured)
        and isinstance(program.arguments.resolve(owner), Array)
    ):
        view = view_of(owner.value)
        if view is not None and view.slices_in_place and hasattr(owner.value, "T"):
            return program.captures.attribute(owner, "T", owner.label)
    found: Value | None = None
    given = owner
    if isinstance(owner, Captured) and isinstance(owner.value, enum.Enum) and name == "value":
        program.captures.guard_type(owner)
        return program.captures.attribute(owner, name)
    if isinstance(owner, Captured) and number_type_of(owner.value):
        program.arguments.subclasses.require_of_number(owner, name)
    match owner := program.arguments.resolve(owner):
        case Captured():
            return _of_object(program, owner, name)
        case Known(known):
            return _of_object(program, program.captures.pinned(known), name)
        case Aggregate(make) if is_named_tuple(make):
            return _of_named_tuple(program, owner, name)
        case Aggregate(make, items) if make is range and name in ("start", "stop", "step"):
            return items[("start", "stop", "step").index(name)]
        case Array() | Number() | LazyArray() | ComputedArray():
            program.arguments.subclasses.require(owner, name)
            # Pass the unresolved value, so that the host can reshape a captured array.
            if name in ("ravel", "reshape"):
                return Known(Method(partial(ravel if name == "ravel" else reshape, program, given)))
            found = _of_array(program, owner, name) or _of_numbers(program, owner, name)
    if found is None:
        remedy = remedy_for_attribute(owner, name)
        raise program.diagnostics.error(f"a kernel has no .{name} of {describe(owner)}", remedy)
    return found


def _of_object(program: Program, owner: Captured, name: str) -> Value:
    descriptor = inspect.getattr_static(type(owner.value), name, None)
    is_constant = isinstance(owner.value, np.iinfo | np.finfo | enum.Enum)
    if type(descriptor) is property and inspect.isfunction(descriptor.fget) and not is_constant:
        # Compile the getter, because it may read an array that an earlier kernel writes.
        getter = program.captures.follow(f"type({owner.variable}).{name}.fget", name)
        return program.call(getter, [owner], {})
    if not is_constant and has_getter(owner.value, name):
        _require_getter_can_run(program, owner, name)
    try:
        return program.captures.attribute(owner, name)
    except AttributeError as error:
        program.captures.guard(f"not hasattr({owner.variable}, {name!r})")
        program.sites.fail_like(error)


def _require_getter_can_run(program: Program, owner: Captured, name: str) -> None:
    captures = program.captures
    follows_own_writes = bool(program.sites.step and program.facts.written)
    follows = (
        "True"
        if follows_own_writes
        else captures.follow(f"{captures.constant(follows_writes)}()", name).variable
    )
    waits = f"{captures.constant(must_wait)}({owner.variable}, {name!r}, {follows})"
    if not must_wait(owner.value, name, follows_own_writes or follows_writes()):
        captures.guard(f"not {waits}")
    elif follows_own_writes:  # After this error, the planner gives the step its own kernel.
        raise program.diagnostics.error(f".{name} is read after a fused step has written an array")
    else:
        captures.guard(waits)
        raise GetterMustWait(captures.reader((), (), (), ()), name)


def _of_named_tuple(program: Program, owner: Aggregate, name: str) -> Value:
    kind: Any = owner.make
    fields = dict(zip(kind._fields, owner.items, strict=True))
    if name in fields:
        return fields[name]
    if name == "_replace":
        return Known(Method(lambda **new: program.call(Known(kind), [], fields | new)))
    descriptor = inspect.getattr_static(kind, name, None)
    if isinstance(descriptor, property):
        getter = program.captures.attribute(program.captures.pinned(kind), f"{name}.fget", name)
        return program.call(getter, [owner], {})
    if inspect.isfunction(descriptor) and (method := python_method(program, owner, name)):
        return Aggregate(partial, (method, owner))
    return _of_object(program, program.captures.pinned(kind), name)


def _of_array(program: Program, owner: Value, name: str) -> Value | None:
    if name in REDUCTION_NAMES or name == "dot":
        function = Known(getattr(np, name))
        return Known(Method(lambda *args, **named: program.call(function, [owner, *args], named)))
    if not isinstance(owner, Array | LazyArray):
        return None
    shape = given_shape_of(owner) if isinstance(owner, Array) else owner.shape
    match name:
        case "shape":
            return Aggregate(as_tuple, shape)
        case "size":
            extents: list[Value] = list(shape or [literal(1)])
            return reduce(partial(apply, program, operator.mul), extents)
        case "ndim":
            return literal(len(shape))
        case "dtype":
            return Known((owner.element if isinstance(owner, Array) else owner.kind).dtype)
        case "T":
            return transposed(program, owner)
    return None


def _of_numbers(program: Program, owner: Value, name: str) -> Value | None:
    def each(compute: Callable[[Number], Value]) -> Value:
        return elementwise(program, compute, [owner])

    def item() -> Number:
        number = number_of(program, owner)
        return cast(number, _PYTHON_NUMBER_TYPES[number.kind.category])

    def is_integer() -> Number:
        x = program.code.materialize(cast(number_of(program, owner), FLOAT))
        is_whole = holds("equal", operation("trunc", FLOAT, x), x)
        return Number(BOOL, all_of(holds("isfinite", x), is_whole))

    def bit_count() -> Number:
        return cast(
            number_of(program, apply_ufunc(program, np.bitwise_count, number_of(program, owner))),
            INT,
        )

    if name in ("real", "imag"):
        return part_of(name, program, owner)
    if name == "dtype" and isinstance(owner, Number | ComputedArray):
        return Known((owner.number if isinstance(owner, ComputedArray) else owner).kind.dtype)
    methods: dict[str, Callable[..., Value]] = {
        "astype": lambda dtype: each(lambda it: cast(it, number_type_named(program, dtype))),
        "bit_count": bit_count,
        "bit_length": lambda: program.call_library(_library.bit_length, number_of(program, owner)),
        "clip": lambda *args, **named: program.call(Known(np.clip), [owner, *args], named),
        "conj": partial(part_of, "conj", program, owner),
        "conjugate": partial(part_of, "conj", program, owner),
        "copy": partial(copy_method, program, owner),
        "is_integer": is_integer,
        "item": item,
        "round": lambda *args, **named: program.call(Known(np.round), [owner, *args], named),
    }
    return Known(Method(methods[name])) if name in methods else None
