"""Kernels for `then`.

Consecutive `then`s on numbers are fused, and run on one thread. A `then` that computes with whole
arrays, such as `a + b`, gets a thread for each element.
"""

import math
from collections.abc import Hashable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from senders import CompileError, Values
from senders._internal import Call, View, function_form, name_of
from senders.algorithms._internal import joint_shape

from ..compiler._internal import (
    BOOL,
    NONE,
    Aggregate,
    Array,
    Captured,
    ComputedArray,
    GetterMustWait,
    Number,
    NumberType,
    Program,
    Recipe,
    Value,
    WholeArrays,
    as_in_python,
    as_list,
    define_method,
    fitted,
    holds,
    ir,
    new_program,
    operation,
    row_of,
    select,
)
from ._commands import Launch
from ._kernels import Kernel, kernel_for
from ._map_kernel import APPLY, declare_no_inputs, map_kernel
from ._memory import Deferred, PendingArray, PendingNumber, new_array
from ._readers import Arguments
from ._rows import INDEX, own_row, store_result
from ._script import Script
from ._steps import argument_of
from ._symbols import Ref, greatest, value_of
from ._views import example_of

MAX_FUSED = 32
_AUTO, _EMPTY = ir.HeaderType("auto"), ir.Variable("empty", BOOL)


class _Details(NamedTuple):
    taken: int  # how many of the offered steps are in the kernel
    results: tuple[tuple[Recipe, bool], ...] | None  # each with whether the host must build it
    outputs: tuple[
        tuple[NumberType, frozenset[int]], ...
    ]  # each with the slots of the arrays that give its shape
    whole: tuple[int, ...]  # the slots of the arrays that are used whole, as in `a + b`
    indexed: frozenset[int]
    does_work: bool
    runs_when_empty: bool
    same_shape: tuple[frozenset[int], ...]  # other sets of arrays that must give the same shape
    narrows: bool  # whether a result may be a Python number that its type cannot hold


def _kernel_of(
    script: Script,
    functions: Sequence[Any],
    values: tuple[Any, ...],
    key: Hashable = None,
    *,
    for_host: bool = False,
) -> tuple[Kernel, Arguments]:
    forms = (function_form(value_of(it)) for it in functions)
    build = partial(_longest_run, offered=len(functions), for_host=for_host)
    return kernel_for(
        script, ("then", key, for_host, len(values), *forms), [*functions, *values], build
    )


def arrays_read_by(function: Ref, values: tuple[Any, ...]) -> list[View]:
    """Return the arrays whose elements a call would read, including captured ones.

    The list is empty if the function cannot be compiled.
    """
    try:
        kernel, (_, views, _, _) = _kernel_of(function.script, [function], values)
    except GetterMustWait:
        raise
    except Exception:
        return []
    read = {*kernel.details.indexed, *kernel.details.whole}
    return [view for slot, view in enumerate(views) if slot in read or not view.shape]


def plan_thens(
    script: Script,
    steps: Sequence[Call[Any]],
    values: tuple[Any, ...],
    key: Hashable,
    *,
    for_host: bool,
) -> tuple[int, Launch | None, tuple[Any, ...] | None]:
    """Plan as many of the steps as fit one kernel.

    Return how many that is, their launch if they need one, and the values that they send, or `None`
    for the values if they always raise. With `for_host`, the last step's values go to the host, so
    their types may depend on the run.
    """
    functions = [argument_of(it, "fn") for it in steps]
    kernel, arguments = _kernel_of(script, functions, values, key)
    if for_host and kernel.details.narrows and kernel.details.taken == len(steps):
        kernel, arguments = _kernel_of(script, functions, values, key, for_host=True)
    _, views, held, _ = arguments
    details: _Details = kernel.details
    shape = _common_shape(steps[0], kernel, views) if details.whole else ()
    outputs: list[PendingArray] = [
        new_array(kind.dtype, shape, views[min(slots)]) if slots else PendingNumber(kind)
        for kind, slots in details.outputs
    ]
    size = greatest(math.prod(shape), 1) if details.runs_when_empty else math.prod(shape)
    launch = sent = None
    if details.does_work and size:
        launch = Launch(tuple(steps[: details.taken]), kernel, arguments, size, outputs)
    if details.results is not None:
        sent = tuple(
            Deferred(recipe, tuple(outputs), held) if is_deferred else recipe(outputs, held)
            for recipe, is_deferred in details.results
        )
    return details.taken, launch, sent


def _broadcast(views: Sequence[View]) -> tuple[int, ...]:
    shapes = [it.shape for it in views]
    found = joint_shape(shapes)
    # If the shapes do not broadcast, NumPy is called only to raise its error.
    return np.broadcast_shapes(*map(example_of, shapes)) if found is None else found


def _common_shape(step: Call[Any], kernel: Kernel, views: Sequence[View]) -> tuple[int, ...]:
    details: _Details = kernel.details
    groups = [slots for _, slots in details.outputs if slots] + [{it} for it in kernel.written]
    shapes = [_broadcast([views[it] for it in slots]) for slots in (*groups, *details.same_shape)]
    if all(it == shapes[0] for it in shapes):
        shapes.append(_broadcast([views[it] for it in details.whole]))
    if any(it != shapes[0] for it in shapes):
        raise CompileError(
            f"then: {name_of(step.fn)} makes arrays of the shapes "
            f"{sorted(set(map(example_of, shapes)))}, and one kernel has one shape.\n"
            "Remedy: give each a then of its own."
        )
    for slot in kernel.written:
        for other in (*details.whole, *details.indexed):
            view, is_whole = views[other], other not in details.indexed
            if other == slot and is_whole:
                continue
            if view.overlaps(views[slot]) and not (is_whole and view.same_elements(views[slot])):
                raise CompileError(
                    f"then: {name_of(step.fn)} writes a whole array while it reads other elements "
                    "of it.\nRemedy: return the new array, or write it into a second one."
                )
    return shapes[0]


def _longest_run(roots: Sequence[Any], offered: int, for_host: bool) -> Kernel:
    reached = [0]
    try:
        return _build(roots, offered, offered, reached, for_host=for_host)
    except CompileError as error:
        if reached[0]:
            return _longest_prefix(roots, offered, reached[0])
        if not isinstance(error, WholeArrays):
            raise
    build = partial(_build, roots, offered, 1, reached, for_host=for_host)
    try:
        return build(whole=True)
    except CompileError as error:
        refusal = error
    # A function that returns only numbers, such as `np.sum(a * b)`, can still run on one thread.
    try:
        return build(is_single=True)
    except WholeArrays:
        raise refusal from None


def _longest_prefix(roots: Sequence[Any], offered: int, count: int) -> Kernel:
    while count > 1:
        try:
            return _build(roots, offered, count, [0])
        # The last step's result can exist inside a kernel, but cannot leave one.
        except CompileError:
            count -= 1
    return _build(roots, offered, 1, [0])


def _build(
    roots: Sequence[Any],
    offered: int,
    count: int,
    reached: list[int],
    *,
    whole: bool = False,
    is_single: bool = False,
    for_host: bool = False,
) -> Kernel:
    program = new_program(roots)
    values: Sequence[Value] = [
        program.captures.root(k, "value") for k in range(offered, len(roots))
    ]
    outputs: list[tuple[NumberType, frozenset[int]]] = []
    wholes: dict[int, ir.Expression] = {}
    sent: dict[int, int] = {}
    results, narrows = None, False

    def element_of(array: Array) -> ir.Expression:
        (slot,) = array.slots
        wholes[slot] = array.node
        if array.ndim == 1:
            program.facts.prefetched[array.node] = None
        # The rank of `extents` is known only when every array has been seen.
        wide = operation("broadcast", _AUTO, array, ir.Variable("extents", _AUTO))
        spare = ir.Variable("launch.status->spare", ir.ADDRESS)
        return own_row(program, array, select(_EMPTY, spare, row_of(wide, INDEX)))

    def runs_when_empty() -> bool:
        """Whether the kernel must run on empty arrays too, to compute numbers or to raise."""
        return bool(program.sites.entries) or any(not slots for _, slots in outputs)

    def define_extents() -> None:
        joint = reduce(lambda a, b: operation("broadcast", _AUTO, a, b), wholes.values())
        program.code.emit(ir.Define(extents := ir.Variable("extents", _AUTO), joint))
        is_empty = holds("is_empty", extents) if runs_when_empty() else ir.FALSE
        program.code.emit(ir.Define(_EMPTY, is_empty))

    def send_number(result: Number | ComputedArray) -> int:
        identity = isinstance(result, ComputedArray) and result.identity
        if identity and sent.setdefault(identity, len(outputs)) < len(outputs):
            return sent[identity]  # An array that is sent twice is stored only once.
        number, slots = (
            (result, frozenset[int]())
            if isinstance(result, Number)
            else (result.number, result.slots)
        )
        number = fitted(program, number)
        store_result(program, program.struct.output("result"), number, is_single=not slots)
        outputs.append((number.kind, slots))
        return len(outputs) - 1

    program.struct.declare("struct Inputs {};")
    program.struct.has_lines, state = True, program.whole_arrays
    state.is_spread, state.is_single = not is_single, is_single
    state.element_of, state.is_empty = (element_of, _EMPTY) if whole else (None, ir.FALSE)
    with define_method(program, APPLY):
        start = program.code.open()
        try:
            for position in range(count):
                reached[0] = program.sites.step = position
                values = _sent(
                    program, program.call(program.captures.root(position, "fn"), values, {})
                )
            exact = [as_in_python(it) for it in values]
            values, narrows = exact if for_host else values, exact != list(values)
            results = tuple(
                (program.recipes.build(it, send_number), _needs_host(it)) for it in values
            )
        finally:  # also if the function always raises
            if wholes:
                with program.code.inside(start):
                    define_extents()
    if whole:
        _require_elementwise(program)
    declare_no_inputs(program)
    does_work = bool(
        outputs or program.facts.has_effects or program.sites.entries or program.facts.has_loops
    )
    details = _Details(
        count,
        results,
        tuple(outputs),
        tuple(wholes),
        frozenset(program.facts.indexed),
        does_work,
        runs_when_empty(),
        tuple(program.whole_arrays.same_shape),
        narrows,
    )
    return map_kernel(program, details, goes_by_lines=all(slots for _, slots in outputs))


def _sent(program: Program, result: Value) -> Sequence[Value]:
    if isinstance(result, Captured):
        if result.value is not None and not isinstance(result.value, Values):
            other = f"{program.captures.constant(type(None))}, {program.captures.constant(Values)}"
            program.captures.guard(f"not isinstance({result.variable}, ({other}))")
            return [result]
        result = program.arguments.resolve(result)
    if isinstance(result, Aggregate) and result.make is Values:
        return result.items
    return [] if result == NONE else [result]


def _needs_host(value: Value) -> bool:
    if not isinstance(value, Aggregate):
        return False
    return not value.is_sequence or value.make is as_list or any(map(_needs_host, value.items))


def _require_elementwise(program: Program) -> None:
    """Every thread runs the whole function, so the rest of it must be cheap and free of effects."""
    if (
        program.facts.prints
        or program.facts.written & program.facts.indexed
        or (program.facts.has_loops and program.facts.indexed)
    ):
        raise program.diagnostics.error(
            "a then that computes with whole arrays cannot also print, loop over elements, or "
            "index an array that it writes",
            "split it in two, or use transform(fn)",
        )
