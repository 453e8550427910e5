"""`.real`, `.imag` and `.conj()`. As in NumPy, the result is a view of the array where possible."""

from dataclasses import replace

import numpy as np

from . import _ir as ir
from ._build import (
    address_of,
    computed,
    extent_of,
    loaded,
    operation,
    stride_of,
    view,
)
from ._conversions import cast
from ._elementwise import element_address, elementwise
from ._indexing import number_of
from ._number_types import BOOL, INT, NumberType
from ._program import Program
from ._values import Array, ComputedArray, LazyArray, Number, Value, literal


def part_of(name: str, program: Program, owner: Value, /) -> Value:
    """Compile `owner.real`, `owner.imag` or `owner.conj()`, as `name` says."""
    owner = program.arguments.resolve(owner)
    part = elementwise(program, lambda it: _of_number(name, number_of(program, it)), [owner])
    if isinstance(part, LazyArray) and isinstance(owner, Array):
        return _view_of_part(name, owner, part)
    if not isinstance(part, ComputedArray):
        return part
    assert isinstance(owner, Array | ComputedArray)
    kind = owner.element if isinstance(owner, Array) else owner.number.kind
    if name == ("conj" if kind.category == "c" else "imag"):
        return part  # NumPy also makes a new array here, not a view.
    memory = (owner, element_address(program, owner)) if isinstance(owner, Array) else owner.memory
    if memory:
        array, address = replace(memory[0], element=part.number.kind), memory[1]
        if name == "imag":
            address = operation("plus", ir.ADDRESS, address, array.element.dtype.itemsize)
        number = Number(array.element, loaded(array, address))
        return replace(part, number=number, memory=(array, address))
    assert isinstance(owner, ComputedArray)
    if not owner.identity:
        return replace(part, is_named=owner.is_named)
    if owner.is_named or program.whole_arrays.is_shared(owner):
        program.whole_arrays.share(owner, part)
    return part


def _view_of_part(name: str, owner: Array, part: LazyArray) -> Value:
    if name == ("conj" if owner.element.category == "c" else "imag"):
        return part
    offset = part.kind.dtype.itemsize * (name == "imag")
    axes = range(owner.ndim)
    shape, strides = ([it(owner, axis) for axis in axes] for it in (extent_of, stride_of))
    node = view(operation("plus", ir.ADDRESS, address_of(owner), offset), shape, strides)
    return replace(owner.with_view(node, owner.extents), element=part.kind)


def _of_number(name: str, number: Number) -> Number:
    if name == "conj":
        is_complex = number.kind.category == "c"
        return computed("conjugate", number.kind, number) if is_complex else number
    if number.constant is not None:
        return literal(getattr(number.constant, name))
    if number.kind.category == "c":
        kind = NumberType(np.finfo(number.kind.dtype).dtype, number.kind.weak)
        return computed(name, kind, number)
    number = cast(number, INT) if number.kind == BOOL else number
    return number if name == "real" else literal(number.kind.python_type(0))
