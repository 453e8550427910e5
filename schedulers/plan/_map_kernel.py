"""Kernels that call a function for each index: `bulk`, `for_each` and runs of `transform`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from senders import Values, seq
from senders._internal import Bulk, BulkChunked, BulkUnchunked, DType, View, function_form
from senders.algorithms._internal import ForEach, ForEachInExtents, Map

from ..compiler._internal import (
    BOOL,
    INT,
    Aggregate,
    Array,
    Barriers,
    Number,
    NumberType,
    Program,
    Value,
    address_of,
    all_of,
    call_for_effect,
    checked_cast,
    computed,
    define_method,
    describe,
    finish_map,
    has_short_code,
    holds,
    ir,
    literal,
    new_program,
    number_of,
    operation,
    opposite,
    row_of,
    select,
    store,
)
from ._commands import Launch
from ._kernels import Kernel, kernel_for
from ._readers import Arguments
from ._script import Script
from ._steps import argument_of, traced_step
from ._symbols import Ref
from .families._map import BATCHED_FROM, MAP

APPLY = (
    "template <class Faults>\n"
    "bool apply(const i64 index, const Inputs& inputs, Faults& fault, const bool is_packed = false, "
    "const bool must_wait = false, const bool is_proven = false, Stores* const stores = nullptr)"
)
# Reading is harmless in a kernel that is skipped, so the loads need not queue behind the status.
_ENDED = ir.Variable("ended", ir.HeaderType("Ended"))
_WAIT = Barriers(
    ir.Define(_ENDED, operation("wait_for_turn", _ENDED.type, ir.Variable("must_wait", BOOL))),
    ir.If(holds("is_skipped", _ENDED), ir.Block([ir.Return(ir.TRUE)]), ir.Block()),
)
_IS_ON_LINE = ir.Variable("launch.is_on_line()", BOOL)
FETCH = "Inputs fetch(const i64 index, const bool prefetches = false)"
INDEX = Number(INT, ir.Variable("index", INT), origin="index")


class ColumnDetails(NamedTuple):
    dtypes: tuple[DType, ...]  # of the new columns
    is_pure: bool  # whether its functions neither write nor print


def map_kernel(program: Program, details: Any = None, **options: bool) -> Kernel:
    """The kernel of a program that has `APPLY` and `FETCH`."""
    is_short = has_short_code(program)
    finish_map(program, APPLY, is_batched=is_short)
    return Kernel(MAP, program, details, is_short=is_short, **options)


def declare_no_inputs(program: Program) -> None:
    """The function loads for itself. What it will read at its own index is asked for early."""
    with define_method(program, FETCH, row_node("Inputs", [])):
        for array in program.facts.prefetched:
            with program.code.inside(program.code.when(ir.Variable("prefetches", BOOL))):
                program.code.emit(ir.Prefetch(array, INDEX.node))


def plan_bulk(
    origin: Ref, size: int, values: tuple[Any, ...], threads: Callable[[], int]
) -> Launch:
    step = traced_step(origin)
    extras: tuple[int, ...] = ()
    variant: Any = step.policy
    if isinstance(step, BulkChunked):
        grain = size if step.policy is seq else step.grain(size, threads())
        extras, size = (grain, size), -(-size // grain)
    elif isinstance(step, ForEachInExtents):
        extras = tuple(it.as_size() for it in origin.attribute("extents").items())
        variant = step.order
    roots = [origin.attribute("fn"), *extras, *values]
    is_large = size >= BATCHED_FROM
    key = type(step), variant, len(extras), len(values), is_large, function_form(step.fn)
    found = kernel_for(
        origin.script, key, roots, lambda it: _build_bulk(step, it, len(extras), is_large)
    )
    return Launch((step,), *found, size)


def _build_bulk(step: Bulk, roots: Sequence[Any], extra: int, is_large: bool) -> Kernel:
    program = new_program(roots)
    program.is_large = is_large
    function, *values = (program.captures.root(k, "value") for k in range(len(roots)))
    program.struct.declare("struct Inputs {};")
    program.code.is_packed = ir.Variable("is_packed", BOOL)
    counts: dict[Any, ir.Expression] = {INDEX.node: ir.Variable("launch.size", INT)}
    with define_method(program, APPLY, barriers=_WAIT, counts=counts):
        extras = [number_of(program, it) for it in values[:extra]]
        indices = [INDEX]
        if isinstance(step, BulkChunked):
            grain, size = extras
            end = operation("times", INT, operation("plus", INT, INDEX, 1), grain)
            indices = [computed("times", INT, INDEX, grain), computed("least", INT, end, size)]
            indices = [program.code.materialize(it) for it in indices]
        elif isinstance(step, ForEachInExtents):
            program.struct.sizes = [it.node for it in extras if isinstance(it.node, ir.Variable)]
            indices += (
                _coordinates(program, extras[::-1])[::-1]
                if step.order == "C"
                else _coordinates(program, extras)
            )
            counts |= {it.node: n.node for it, n in zip(indices[1:], extras, strict=True)}
        call_for_effect(program, function, [*indices, *values[extra:]])
    declare_no_inputs(program)
    return map_kernel(
        program,
        sequential=step.policy is seq,
        groups_indices=not isinstance(step, BulkUnchunked),
        can_wait=True,
        may_tally=True,
    )


def _coordinates(program: Program, extents: Sequence[Number]) -> list[Number]:
    """The index's coordinates, for extents that are given with the fastest first."""
    coordinates, rest = [], INDEX
    for extent in extents[:-1]:
        coordinates.append(program.code.temporary(INT, operation("rest", INT, rest, extent)))
        rest = program.code.temporary(INT, operation("quotient", INT, rest, extent))
    found = [*coordinates, rest] if extents else []
    return [Number(INT, it.node, origin="coordinate") for it in found]  # never negative


def array_root(program: Program, position: int, label: str) -> Array:
    array = program.arguments.resolve(program.captures.root(position, label))
    if isinstance(array, Number):  # A computed number, as a column of no dimensions.
        return program.arguments.arrays[-1].array
    assert isinstance(array, Array)
    return array


def declare_row(program: Program, name: str, kinds: Sequence[NumberType]) -> None:
    fields = " ".join(f"{kind.cpp} c{k};" for k, kind in enumerate(kinds))
    program.struct.declare(f"struct {name} {{ {fields} }};")


def row_in(variable: str, kinds: Sequence[NumberType]) -> list[Number]:
    fields = [ir.Variable(f"{variable}.c{k}", kind) for k, kind in enumerate(kinds)]
    return [Number(kind, it, origin=it.name) for it, kind in zip(fields, kinds, strict=True)]


def row_node(name: str, row: Sequence[Number]) -> ir.Expression:
    """The numbers as a struct that `declare_row` has declared."""
    return operation("row", ir.HeaderType(name), *row)


def own_row(program: Program, array: Array, address: ir.Expression | None = None) -> ir.Expression:
    """The address of the array's element at the kernel's index. `address` is for any layout."""
    program.struct.rows[array] = None
    if not program.struct.has_lines:
        return row_of(array, INDEX)
    offset = operation("times", INT, INDEX, array.element.dtype.itemsize)
    on_line = operation("plus", ir.ADDRESS, address_of(array), offset)
    return select(_IS_ON_LINE, on_line, address or row_of(array, INDEX))


def declare_inputs(program: Program, columns: Sequence[Array]) -> list[Number]:
    """Write `fetch`, which loads a row. Returns that row, as the next method sees it."""
    kinds = [NumberType(column.element.dtype) for column in columns]
    declare_row(program, "Inputs", kinds)
    with define_method(program, FETCH, None):
        row = [program.code.load(column, own_row(program, column)) for column in columns]
        program.code.emit(ir.Return(row_node("Inputs", row)))
    return row_in("inputs", kinds)


def numbers_of(program: Program, result: Value, what: str) -> list[Number]:
    """A function's result, as a row."""
    result = program.arguments.resolve(result)
    is_row = isinstance(result, Aggregate) and (result.is_sequence or result.make is Values)
    row = (
        [program.arguments.resolve(it) for it in result.items]
        if is_row and isinstance(result, Aggregate)
        else [result]
    )
    for item in row:
        if not isinstance(item, Number) and not (isinstance(item, Array) and not item.ndim):
            raise TypeError(f"{what} must be a number, or a tuple of numbers, not {describe(item)}")
    return [number_of(program, item) for item in row]


def transformed(
    program: Program, stages: Sequence[tuple[Map, Value]], row: Sequence[Number], first: int = 0
) -> Sequence[Number]:
    """The row after each stage in turn. Each gets it as if from a column, as it would unfused."""
    for program.sites.step, (step, function) in enumerate(stages, first):
        row = numbers_of(
            program,
            program.call(function, [as_stored(program, it) for it in row], {}),
            step.result_name,
        )
        step.require_width(len(row), None)
    return row


def as_stored(program: Program, number: Number) -> Number:
    return checked_cast(program, number, NumberType(number.kind.dtype))


def store_row(
    program: Program, row: Sequence[Number], outputs: Sequence[Array] | None
) -> tuple[DType, ...]:
    """Store into `outputs`, or else into new columns, whose types are returned."""
    row = [number_of(program, program.code.snapshot(it)) for it in row]
    if outputs is not None:
        for output, number in zip(outputs, row, strict=True):
            store(program, output, number, own_row(program, output))
        return ()
    for number in row:
        store_result(program, program.struct.output("column"), as_stored(program, number))
    return tuple(number.kind.dtype for number in row)


def store_result(
    program: Program, pointer: ir.Variable, number: Number, *, is_single: bool = False
) -> None:
    """Store it at the kernel's index, or for a single result, from the first index alone."""
    if not is_single:
        program.struct.columns[pointer] = number.kind.dtype.itemsize
    wanted = all_of(pointer, opposite(INDEX)) if is_single else pointer
    position = literal(0) if is_single else INDEX
    address = ir.Operation("item_at", ir.ADDRESS, (pointer, position.node), number.kind)
    with program.code.inside(program.code.when(wanted)):
        program.code.emit(ir.Store(address, number.node))


def maps_kernel(
    script: Script, steps: Sequence[Map], columns: Sequence[View], outputs: Sequence[View] | None
) -> tuple[Kernel, Arguments]:
    roots = [*columns, *(outputs or ()), *(argument_of(it, "fn") for it in steps)]
    width = None if outputs is None else len(outputs)
    key = type(steps[-1]), len(columns), width, *(function_form(it.fn) for it in steps)
    return kernel_for(script, key, roots, lambda it: _build_maps(steps, it, len(columns), width))


def _build_maps(
    steps: Sequence[Map], roots: Sequence[Any], inputs: int, width: int | None
) -> Kernel:
    program = new_program(roots)
    program.struct.has_lines = True
    columns = [array_root(program, k, "column") for k in range(inputs)]
    outputs = (
        None if width is None else [array_root(program, inputs + k, "out") for k in range(width)]
    )
    first = inputs + (width or 0)
    stages = [(step, program.captures.root(first + k, "fn")) for k, step in enumerate(steps)]
    row = declare_inputs(program, columns)
    details = None
    with define_method(program, APPLY):
        if width == 0:
            call_for_effect(program, stages[0][1], row)
            details = ColumnDetails((), False)
        else:
            results = transformed(program, stages, row)
            steps[-1].require_width(len(results), width)
            is_pure = not program.facts.has_effects
            if is_pure and outputs and isinstance(steps[-1], ForEach):
                changed = [k for k, it in enumerate(results) if it.origin != row[k].origin]
                results, outputs = [results[k] for k in changed], [outputs[k] for k in changed]
            details = ColumnDetails(store_row(program, results, outputs), is_pure)
    details = details or never_stored(program, row, outputs)
    # A new column is in C order, and an error names its index.
    is_order_free = details.is_pure and not details.dtypes and not program.sites.entries
    return map_kernel(
        program, details, goes_by_lines=True, is_order_free=is_order_free, may_tally=True
    )


def never_stored(
    program: Program, row: Sequence[Number], outputs: Sequence[Array] | None
) -> ColumnDetails:
    """For a function that always raises. Only an empty input gets past it, and keeps its types."""
    kept = row if outputs is None else ()
    for _ in kept:
        program.struct.output("column")
    return ColumnDetails(tuple(number.kind.dtype for number in kept), False)
