"""Learns what depends on what in a stage, once for each form, by compiling its functions."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from senders._internal import Pipeline, category_of, spell
from senders.algorithms._internal import (
    Scan,
    Transform,
    accumulators_for,
    dtypes_for,
    kind_of_number,
)

from ..compiler._internal import (
    INT,
    Number,
    NumberType,
    Reader,
    arguments_read,
    define_method,
    new_program,
)
from ..plan._internal import compiling, row_in
from ._arithmetic import Matrix
from ._protocols import Framework, Rule
from ._row_code import Label, Sparsity, StageCode
from ._stage import Stage, stage_of
from ._values import dtype_of, is_number, shape_of

_MOST_KEYS, _MOST_VARIANTS = 512, 16
_rules: dict[Hashable, tuple[tuple[Reader, Rule], ...]] = {}
_lock = threading.Lock()


def rule_for(
    kind: Callable[[Sparsity, Stage, Any], Rule],
    stage: Stage,
    pipeline: Pipeline,
    framework: Framework,
) -> tuple[Rule, list[Any]]:
    """The stage's rule, and the arrays that it gives gradients for."""
    init = stage.fold and stage.fold.init
    given = *stage.columns, *(init if isinstance(init, tuple) else (init,))
    active = tuple(map(framework.is_active, given))
    key: Any = pipeline.flatten()[1], type(init), active, *map(_type_of, given)
    concrete = framework.concrete(pipeline)
    examples = stage if concrete is pipeline else stage_of(concrete)
    captured = examples.captured
    rule: Any = next((it for reader, it in _rules.get(key, ()) if reader.fits(captured)), None)
    if rule is None:
        framework.outline(pipeline)
        for value, is_active in zip(given, active, strict=True):
            if is_active and category_of(dtype_of(value)) != "f":
                raise TypeError(
                    f"{spell(value)} needs a gradient, but only real numbers get one; "
                    "send its real and imaginary parts as two columns, or detach it"
                )
        with compiling():
            reader, sparsity = _analysed(examples, active)
        rule = kind(sparsity, examples, framework.namespace)
        with _lock:
            _rules[key] = ((reader, rule), *_rules.pop(key, ()))[:_MOST_VARIANTS]
            if len(_rules) > _MOST_KEYS:
                del _rules[next(iter(_rules))]
    inputs = *stage.columns, *stage.inits(len(rule.sparsity.accumulators))
    return rule, list(filter(framework.is_active, inputs))


def _type_of(value: Any) -> Any:
    if is_number(value):
        return type(value)
    return getattr(value, "dtype", None) or dtype_of(value), not shape_of(value)


def _stripped(steps: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(Transform(tuple) if isinstance(it, Transform) else it for it in steps)


def _analysed(stage: Stage, active: Sequence[bool]) -> tuple[Reader, Sparsity]:
    captured, count = stage.captured, len(stage.columns)
    program = new_program(captured)
    kinds = tuple(None if is_number(it) else NumberType(dtype_of(it)) for it in stage.columns)
    found = Sparsity(_stripped(stage.before), _stripped(stage.after), kinds, tuple(active[:count]))
    free: dict[Label, NumberType] = {("column", k): it for k, it in enumerate(kinds) if it}
    free |= {("index", k): INT for k in range(len(stage.indexers))}

    def code_on(labels: dict[Label, NumberType]) -> StageCode:
        roots = [program.captures.root(k, "fn") for k in range(len(captured))]
        row = dict(zip(labels, row_in("free", list(labels.values())), strict=True))
        return StageCode(program, found, roots, row, has_operator=stage.fold is not None)

    reaching = _compiled(program, lambda: code_on(free).before())
    if fold := stage.fold:
        width = fold.columns or len(reaching.results)
        inits = stage.inits(width)
        found.row_class = fold.row_class(fold.init, width)
        found.accumulators = code_on(free).operator.settled(
            accumulators_for(
                fold.op,
                [it.kind.dtype for it in reaching.results[:width]],
                [kind_of_number(it, "init") if is_number(it) else dtype_of(it) for it in inits]
                or None,
                None,
                None if fold.dtype is None else dtypes_for(fold.name, fold.dtype, width),
            )
        )
        given = tuple(active[count:])
        found.active_inits = given if len(given) == len(inits) else given * len(inits)
    if isinstance(fold, Scan):
        for k, kind in enumerate(found.gathered):
            free["current", k] = free["previous", k] = kind
    _compiled(program, lambda: _follow(found, code_on(free), is_scan=isinstance(fold, Scan)))
    return program.captures.reader([], [], [], []), found


def _compiled(program: Any, write: Callable[[], Any]) -> Any:
    with define_method(program, None):
        return write()
    raise TypeError("a function of this pipeline raises on every row, so it has no gradient")


def _moves(row: Sequence[Number | None]) -> bool:
    return any(it is not None for it in row)


def _follow(found: Sparsity, code: StageCode, *, is_scan: bool) -> None:
    """Fill in which results are active, and which inputs their derivatives read."""
    block, width = code.program.code.open(), len(found.accumulators)
    with code.program.code.inside(block):
        before = code.before()
        moving = list(map(_moves, before.jacobian))
        for k, is_active in enumerate(found.active_inits):
            moving[k] |= is_active and found.gathered[k].category == "f"
        found.active_row, numbers = tuple(moving), before.results
        matrices: list[Matrix] = [before.jacobian]
        if is_scan:
            # The operator may pass a gradient from one column to another.
            while True:
                step = code.step(code.previous(), before.results[:width])
                grown = [a or _moves(b) for a, b in zip(moving, step.jacobian, strict=False)]
                if grown == moving[:width]:
                    break
                moving[:width] = grown
                found.active_row = tuple(moving)
            after = code.after(before.results[width:])
            live = {k for row in after.jacobian for k in range(width) if row[k] is not None}
            pairs = {(r, c) for r in range(width) for c in range(width) if step.jacobian[r][c]}
            pairs = _closure(pairs)
            found.live = tuple(sorted(live | {c for r, c in pairs if r in live}))
            found.pairs = tuple(sorted(it for it in pairs if it[0] in found.live))
            used = [*found.live, *range(width, len(moving))]
            matrices = [[before.jacobian[k] for k in used], after.jacobian]
            matrices.append([step.jacobian[k] for k in found.live])
            moving, numbers = list(map(_moves, after.jacobian)), after.results
            current = {code.row["current", k].origin: k for k in range(width)}
            found.sent = {
                current[it.origin]: k for k, it in enumerate(numbers) if it.origin in current
            }
    found.active_results = tuple(moving)
    entries = [it for matrix in matrices for row in matrix for it in row if it is not None]
    labels = list(code.row)
    read = arguments_read(block, entries, list(code.row.values()))
    found.reads = tuple(labels[k] for k in sorted(read))
    involved = *entries, *numbers, *before.results
    is_double = any(it.kind.dtype == np.float64 for it in involved if not it.kind.weak)
    is_double |= any(
        it is not None and it.dtype == np.float64 for it in (*found.kinds, *found.gathered)
    )
    found.real = NumberType(np.dtype(np.float64 if is_double else np.float32))


def _closure(pairs: set[tuple[int, int]]) -> set[tuple[int, int]]:
    """Where a product of any number of matrices with these entries can have entries."""
    while (grown := pairs | {(a, d) for a, b in pairs for c, d in pairs if b == c}) != pairs:
        pairs = grown
    return pairs
