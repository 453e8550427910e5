"""NumPy's functions that make an array, or view one in another shape."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from senders import CompileError
from senders._internal import View, view_of

from . import _library
from ._build import (
    address_of,
    all_of,
    any_of,
    computed,
    holds,
    operation,
    opposite,
    stride_of,
    view,
)
from ._conversions import cast, checked_cast
from ._elementwise import elementwise, fill, is_whole_array, on_host
from ._indexing import integer, number_of
from ._literal_arrays import array_of
from ._local_arrays import allocate, kept
from ._number_types import FLOAT, INT, NumberType
from ._program import Program
from ._shapes import Shape, as_extent, constant_shape, shape_of, shown, size_of
from ._static_values import number_type_named
from ._values import (
    NONE,
    Aggregate,
    Array,
    Captured,
    ComputedArray,
    Known,
    Number,
    Value,
    describe,
    literal,
)

_NEEDS_COPY = (
    "this reshape or ravel needs a copy, since the elements do not lie in order.\n"
    "Remedy: make the array contiguous before the function, or reshape a .copy() of it."
)


def _type_named(program: Program, dtype: Value) -> NumberType | None:
    return None if program.arguments.resolve(dtype) == NONE else number_type_named(program, dtype)


def _shape_given(program: Program, *given: Value) -> Shape:
    first = program.arguments.resolve(given[0]) if len(given) == 1 else None
    items = first.items if isinstance(first, Aggregate) and first.is_sequence else given
    return tuple(integer(program, it) for it in items)


def _empty(program: Program, shape: Value, dtype: Value = NONE) -> Array:
    kind = _type_named(program, dtype) or NumberType(FLOAT.dtype)
    return allocate(program, kind, _shape_given(program, shape))


def _full(program: Program, shape: Value, fill_value: Value, dtype: Value = NONE) -> Array:
    given = program.arguments.resolve(fill_value)
    filler = given if isinstance(given, Number) else array_of(program, given)
    own = filler.kind if isinstance(filler, Number) else filler.element
    kind = _type_named(program, dtype) or NumberType(own.dtype)
    array = allocate(program, kind, _shape_given(program, shape))
    fill(
        program,
        array,
        checked_cast(program, filler, kind) if isinstance(filler, Number) else filler,
    )
    return array


def _filled(number: float, program: Program, shape: Value, dtype: Value = NONE) -> Array:
    return _full(program, shape, literal(number), dtype)


def _full_like(program: Program, a: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    def each(old: Value) -> Number:
        kind = _type_named(program, dtype) or NumberType(number_of(program, old).kind.dtype)
        return checked_cast(program, number_of(program, fill_value), kind)

    return elementwise(program, each, [a])


def _filled_like(number: int, program: Program, a: Value, dtype: Value = NONE) -> Value:
    return _full_like(program, a, literal(number), dtype)


def copy(program: Program, a: Value, dtype: Value = NONE) -> Value:
    """Copy `a` now, not lazily, so that the copy can be assigned back into the original."""
    resolved, kind = program.arguments.resolve(a), _type_named(program, dtype)
    if not is_whole_array(resolved):
        return array_of(program, a, kind)

    def each(old: Value) -> Number:
        return cast(number := number_of(program, old), kind or number.kind)

    return kept(program, elementwise(program, each, [a]))


def copy_method(program: Program, owner: Value) -> Value:
    if isinstance(owner, Number):
        return owner
    made = copy(program, owner)
    if isinstance(owner, Array) and isinstance(made, Array) and owner.is_list:
        return replace(made, element=owner.element, is_list=True)
    return made


def _array(program: Program, object: Value, dtype: Value = NONE) -> Value:
    return copy(program, object, dtype)


def _asarray(program: Program, a: Value, dtype: Value = NONE) -> Value:
    array, kind = program.arguments.resolve(a), _type_named(program, dtype)
    if isinstance(array, Array) and not array.is_list and kind in (None, array.element):
        program.arguments.subclasses.require_plain(array)
        return a
    return copy(program, a, dtype)


def _reshaped_in_place(array: Any, shape: tuple[int, ...], is_ravel: bool) -> Any:
    reshaped, before = array.ravel() if is_ravel else array.reshape(shape), view_of(array)
    after = view_of(reshaped)
    if before is None or after is None or (after.size and after.address != before.address):
        raise ValueError("it is a copy")
    return reshaped


def _reshaped_on_host(program: Program, a: Value, shape: Shape, is_ravel: bool) -> Captured | None:
    """Reshape a captured array on the host, if possible, and capture the result.

    The result is a new kernel argument, so a `then` can compute on it in parallel, or send it.
    """
    if not isinstance(a, Captured) or isinstance(a.value, View):
        return None
    described, extents = view_of(a.value), [on_host(program, it) for it in shape]
    if described is None or not described.slices_in_place or None in extents:
        return None
    captures, listed = program.captures, "".join(f"{it}, " for it in extents)
    with contextlib.suppress(AttributeError, RuntimeError, TypeError, ValueError):
        function = captures.constant(_reshaped_in_place)
        return captures.follow(f"{function}({a.variable}, ({listed}), {is_ravel})", a.label)
    return None


def reshape(program: Program, a: Value, /, *given: Value) -> Value:
    return _reshaped(program, a, _shape_given(program, *given), is_ravel=False)


def _reshaped(program: Program, a: Value, shape: Shape, *, is_ravel: bool) -> Value:
    if found := _reshaped_on_host(program, a, shape, is_ravel):
        return found
    array = program.code.snapshot(_stored(program, a))
    assert isinstance(array, Array)
    size = size_of(old := shape_of(program, array))
    shape = _with_unknown_extent(program, tuple(map(program.code.materialize, shape)), size)
    # The integer product of the extents may wrap around, so check their product as a float too.
    volume = reduce(
        partial(operation, "multiply", FLOAT),
        (cast(it, FLOAT).node for it in shape),
        literal(1.0).node,
    )
    negative = (holds("less", it, 0) for it in shape)
    invalid = any_of(
        *negative, holds("not_equal", size_of(shape), size), holds("greater", volume, 2**62)
    )
    program.sites.fail_if(invalid, _cannot_reshape, shown(old), shown(shape))
    spacing = literal(array.element.dtype.itemsize)
    if array.ndim and not array.is_allocation:
        uneven = opposite(holds("is_evenly_spaced", array))
        itemsize, spacing = (
            spacing,
            program.code.temporary(INT, operation("spacing_of", INT, array)),
        )
        if is_ravel:  # NumPy's `ravel` copies any array that has gaps between its elements.
            uneven = any_of(
                uneven, all_of(holds("not_equal", spacing, itemsize), holds("greater", size, 1))
            )
        program.sites.fail_if(uneven, CompileError, Known(_NEEDS_COPY))
    strides = [size_of((*shape[axis + 1 :], spacing)) for axis in range(len(shape))]
    return _viewed(array, shape, strides)


def _with_unknown_extent(program: Program, shape: Shape, size: Number) -> Shape:
    """Return `shape` with an extent of -1 replaced by the one that gives `size` elements."""
    unknown = [axis for axis, it in enumerate(shape) if it.constant == -1]
    if len(unknown) != 1:
        return shape
    before, after = shape[: unknown[0]], shape[unknown[0] + 1 :]
    rest = size_of(before + after)
    if constant_shape((size, rest)) and rest.constant > 0:
        return (*before, literal(size.constant // rest.constant), *after)
    extent = program.code.materialize(computed("floor_divide", INT, size, rest))
    if size.on_host and rest.constant:
        extent = replace(extent, on_host=f"({size.on_host} // {rest.constant})")
    return (*before, extent, *after)


def _cannot_reshape(old: tuple[int, ...], new: tuple[int, ...]) -> ValueError:
    return ValueError(f"cannot reshape an array of shape {old} into shape {new}")


def _stored(program: Program, a: Value) -> Array:
    array = kept(program, program.arguments.resolve(a))
    if not isinstance(array, Array):
        remedy = (
            "do that before the arithmetic" if isinstance(array, ComputedArray) else "use np.array"
        )
        raise program.diagnostics.error(f"a kernel cannot rearrange {describe(array)}", remedy)
    program.arguments.subclasses.require_plain(array)
    return array


def _viewed(array: Array, shape: Shape, strides: Sequence[Number]) -> Array:
    node = view(address_of(array), list(shape), list(strides))
    return array.with_view(node, tuple(map(as_extent, shape)))


def ravel(program: Program, a: Value) -> Value:
    return _reshaped(program, a, (literal(-1),), is_ravel=True)


def transposed(program: Program, a: Value) -> Array:
    array = _stored(program, a)
    strides = [stride_of(array, axis) for axis in range(array.ndim)]
    return _viewed(array, shape_of(program, array)[::-1], strides[::-1])


def _searchsorted(program: Program, a: Value, v: Value, side: Value = Known("left")) -> Value:  # noqa: B008
    table = program.arguments.table(a) or program.arguments.resolve(a)
    table = array_of(program, table) if isinstance(table, Aggregate) else _stored(program, table)

    def search(wanted: Value) -> Value:
        # A binary search is quick, so it does not count as a loop that every thread of a `then`
        # would repeat.
        had_loops = program.facts.has_loops
        found = program.call_library(_library.search_sorted, table, wanted, side)
        program.facts.has_loops = had_loops or program.whole_arrays.element_of is None
        return found

    return elementwise(program, search, [v], also_reads=[table])


ARRAY_FUNCTIONS: dict[Any, Callable[..., Value]] = {
    np.array: _array,
    np.asarray: _asarray,
    np.copy: lambda program, a: copy(program, a),
    np.empty: _empty,
    np.empty_like: partial(_filled_like, 0),
    np.full: _full,
    np.full_like: _full_like,
    np.ones: partial(_filled, 1.0),
    np.ones_like: partial(_filled_like, 1),
    np.ravel: ravel,
    np.reshape: lambda program, a, shape: reshape(program, a, shape),
    np.searchsorted: _searchsorted,
    np.zeros: partial(_filled, 0.0),
    np.zeros_like: partial(_filled_like, 0),
    np.cross: lambda program, a, b: program.call_library(_library.cross, a, b),
    np.linalg.norm: lambda program, x, ord=NONE, axis=NONE: program.call_library(
        _library.norm, x, ord, axis
    ),
}
