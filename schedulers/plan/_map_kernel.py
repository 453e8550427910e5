"""Kernels that call a function for each index: `bulk`, `for_each` and runs of `transform`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from senders import seq
from senders._internal import Bulk, BulkChunked, BulkUnchunked, function_form
from senders.algorithms._internal import ForEach, ForEachInExtents, FunctionMap, Map

from ..compiler._internal import (
    BOOL,
    INT,
    Barriers,
    Number,
    Program,
    call_for_effect,
    computed,
    define_method,
    finish_map,
    has_short_code,
    holds,
    ir,
    new_program,
    number_of,
    operation,
)
from ._commands import Launch
from ._kernels import Kernel, kernel_for
from ._operands import Operand, declared
from ._readers import Arguments
from ._rows import (
    FETCH,
    INDEX,
    ColumnDetails,
    Inputs,
    forms_of,
    functions_of,
    never_stored,
    row_node,
    stages_of,
    store_row,
    transformed,
)
from ._script import Script
from ._steps import traced_step
from ._symbols import Ref
from .families._map import BATCHED_FROM, MAP

APPLY = (
    "template <class Faults>\n"
    "bool apply(const i64 index, const Inputs& inputs, Faults& fault, "
    "const bool is_packed = false, const bool must_wait = false, const bool is_proven = false, "
    "Stores* const stores = nullptr)"
)
# The barriers wait for the previous kernel, and return if this one is to be skipped. They are
# separate because reading is harmless even in a skipped kernel, so loads can be issued between them
# and need not wait for the status word.
_ENDED = ir.Variable("ended", ir.HeaderType("Ended"))
_WAIT = Barriers(
    ir.Define(_ENDED, operation("wait_for_turn", _ENDED.type, ir.Variable("must_wait", BOOL))),
    ir.If(holds("is_skipped", _ENDED), ir.Block([ir.Return(ir.TRUE)]), ir.Block()),
)


def map_kernel(program: Program, details: Any = None, **options: bool) -> Kernel:
    """Make a kernel of a program that has defined the methods `APPLY` and `FETCH`."""
    is_short = has_short_code(program)
    finish_map(program, APPLY, is_batched=is_short)
    return Kernel(MAP, program, details, is_short=is_short, **options)


def declare_no_inputs(program: Program) -> None:
    """Define `FETCH` for a function that loads its own data.

    It returns nothing, and only prefetches what the function will read at its own index.
    """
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
    """Split the kernel's index into coordinates. The fastest-varying extent comes first."""
    coordinates, rest = [], INDEX
    for extent in extents[:-1]:
        coordinates.append(program.code.temporary(INT, operation("rest", INT, rest, extent)))
        rest = program.code.temporary(INT, operation("quotient", INT, rest, extent))
    found = [*coordinates, rest] if extents else []
    return [Number(INT, it.node, origin="coordinate") for it in found]  # never negative


def maps_kernel(
    script: Script, steps: Sequence[Map], operands: Sequence[Operand], *, has_effect_only: bool
) -> tuple[Kernel, Arguments]:
    roots = [*(it.root for it in operands), *functions_of(steps)]
    key = steps[-1].name, has_effect_only, forms_of(steps), *(it.form for it in operands)
    return kernel_for(
        script, key, roots, lambda it: _build_maps(steps, operands, it, has_effect_only)
    )


def _build_maps(
    steps: Sequence[Map], operands: Sequence[Operand], roots: Sequence[Any], has_effect_only: bool
) -> Kernel:
    program, last = new_program(roots), steps[-1]
    program.struct.has_lines = True
    given = declared(program, operands)
    outputs: list[Any] = given["out"]
    functions = (program.captures.root(k, "fn") for k in itertools.count(len(operands)))
    stages = stages_of(steps, functions, iter(given["index"]))
    inputs = Inputs(program, given["column"], stages)
    with define_method(program, FETCH, None):
        inputs.fetch()
    row, details = [it.number for it in inputs.row], None
    with define_method(program, APPLY):
        if has_effect_only:
            call_for_effect(program, stages[0][1], row)
            details = ColumnDetails((), False)
        else:
            results = transformed(program, stages, inputs.row)
            if outputs and isinstance(last, FunctionMap):
                last.require_width(len(results), len(outputs))
            is_pure = not program.facts.has_effects
            if is_pure and isinstance(last, ForEach):
                changed = [k for k, it in enumerate(results) if it.number.origin != row[k].origin]
                results, outputs = [results[k] for k in changed], [outputs[k] for k in changed]
            details = ColumnDetails(store_row(program, results, outputs), is_pure)
    kept = () if has_effect_only or given["out"] else row
    details = details or never_stored(program, [it.kind.dtype for it in kept])
    # The order of the indices matters if there is a new column, which must be in C order, or if the
    # code can raise, since the error names its index.
    is_order_free = details.is_pure and not details.results and not program.sites.entries
    return map_kernel(
        program, details, goes_by_lines=True, is_order_free=is_order_free, may_tally=True
    )
