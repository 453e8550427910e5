"""Arithmetic on arrays inside one thread. An element is computed only where it is used."""

from collections.abc import Callable, Sequence
from functools import partial

from . import _ir as ir
from ._each_case import in_each_case
from ._number_types import NumberType
from ._program import Program
from ._shapes import address_at, broadcast, positions_in, shape_of
from ._sites import Unreachable
from ._values import Aggregate, Array, LazyArray, Number, Reading, Value, describe


def lazy(program: Program, array: Array | LazyArray) -> LazyArray:
    """Return the array as a `LazyArray`. Call this right before reading the elements.

    For an array that is lazy already, it checks that nothing it reads has been written since.
    """
    if isinstance(array, LazyArray):
        require_unchanged(program, array)
        return array._replace(shape=shape_of(program, array), since=_now(program))
    program.facts.indexed |= array.slots
    held = program.code.snapshot(array)
    assert isinstance(held, Array)
    kind = NumberType(array.element.dtype)

    def element(positions: Sequence[Number]) -> Number:
        return Number(kind, program.code.load(held, address_at(held, positions)).node)

    reading = Reading(held, in_step_with=array.node)
    return LazyArray(kind, shape_of(program, held), element, (reading,), _now(program))


def _now(program: Program) -> int:
    return len(program.local_arrays.stores)


def may_share(one: Array, other: Array) -> bool:
    """Whether two arrays may overlap in memory. Any two arguments may be views of one array."""
    return bool((one.slots and other.slots) or one.locals & other.locals)


def require_unchanged(program: Program, array: LazyArray) -> None:
    stores = program.local_arrays.stores[array.since :]
    if any(may_share(written, it.array) for written in stores for it in array.readings):
        raise program.diagnostics.error(
            "an array is written between this arithmetic on arrays and the use of its result",
            "keep the result in a variable first",
        )


def out_of_step(*arrays: LazyArray) -> tuple[Reading, ...]:
    """Return the readings of a result that reads these arrays at positions other than its own."""
    return tuple(Reading(it.array) for array in arrays for it in array.readings)


def mapped(
    program: Program,
    compute: Callable[..., Value],
    operands: Sequence[Value],
    also_reads: Sequence[Array] = (),
) -> Value:
    """Apply `compute` lazily to each element, broadcasting the operands that are arrays."""
    held = [
        lazy(program, it) if isinstance(it, Array | LazyArray) else program.code.snapshot(it)
        for it in operands
    ]
    arrays = [it for it in held if isinstance(it, LazyArray)]
    shape = broadcast(program, [it.shape for it in arrays])
    readings = (*(it for array in arrays for it in array.readings), *map(Reading, also_reads))

    def element(path: int | None, positions: Sequence[Number]) -> Number:
        numbers = [
            it.element(positions_in(it.shape, shape, positions))
            if isinstance(it, LazyArray)
            else it
            for it in held
        ]
        return _number_at(program, in_each_case(program, compute, numbers), path)

    def result(example: Value, path: int | None) -> LazyArray:
        with program.code.inside(ir.Block()):
            kind = _number_at(program, example, path).kind
        return LazyArray(kind, shape, partial(element, path), readings, _now(program))

    example = _tried(program, compute, held)
    if isinstance(example, Aggregate):
        return Aggregate(example.make, tuple(result(example, k) for k in range(len(example.items))))
    return result(example, None)


def _number_at(program: Program, result: Value, path: int | None) -> Number:
    if path is not None and isinstance(result, Aggregate):
        result = result.items[path]
    if not isinstance(number := program.arguments.resolve(result), Number):
        raise program.diagnostics.error(
            f"arithmetic on arrays must give a number for each element, not {describe(number)}"
        )
    return Number(NumberType(number.kind.dtype), number.node)


def _tried(program: Program, compute: Callable[..., Value], operands: Sequence[Value]) -> Value:
    """Compile `compute` on dummy elements to learn the result's type.

    The code is thrown away, unless it always raises.
    """
    stand_ins = [
        Number(it.kind, ir.Constant(it.kind.python_type(1), it.kind))
        if isinstance(it, LazyArray)
        else it
        for it in operands
    ]
    try:
        with program.code.inside(trial := ir.Block(is_scope=True)):
            return in_each_case(program, compute, stand_ins)
    except Unreachable:
        program.code.emit(trial)
        raise
