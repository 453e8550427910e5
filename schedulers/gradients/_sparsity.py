"""Learns what depends on what in a stage, by compiling its functions once for each form."""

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
    Linearization,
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


def rule_for(
    kind: Callable[[Sparsity, Stage, Any], Rule],
    stage: Stage,
    pipeline: Pipeline,
    framework: Framework,
) -> tuple[Rule, list[Any]]:
    """Return the stage's rule, and the arrays for which it gives gradients."""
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
    """Whether this row of a Jacobian may have an entry other than zero."""
    return any(it is not None for it in row)


def _follow(found: Sparsity, code: StageCode, *, is_scan: bool) -> None:
    """Fill in which results are active, and which inputs their derivatives read."""
    block = code.program.code.open()
    with code.program.code.inside(block):
        before = code.before()
        moving = list(map(_moves, before.jacobian))
        for k, is_active in enumerate(found.active_inits):
            moving[k] |= is_active and found.gathered[k].category == "f"
        found.active_row = tuple(moving)
        found.has_branches = before.has_branches
        if is_scan:
            last, slopes = _follow_scan(found, code, before)
            found.active_results = tuple(map(_moves, last.jacobian))
        else:
            last, slopes = before, before.jacobian
            found.active_results = found.active_row
    entries = [it for row in slopes for it in row if it is not None]
    labels = list(code.row)
    read = arguments_read(block, entries, list(code.row.values()))
    found.reads = tuple(labels[k] for k in sorted(read))
    involved = *entries, *last.results, *before.results
    is_double = any(it.kind.dtype == np.float64 for it in involved if not it.kind.weak)
    is_double |= any(
        it is not None and it.dtype == np.float64 for it in (*found.kinds, *found.gathered)
    )
    found.real = NumberType(np.dtype(np.float64 if is_double else np.float32))


def _follow_scan(
    found: Sparsity, code: StageCode, before: Linearization
) -> tuple[Linearization, Matrix]:
    """Fill in the fields of `found` that describe the scan.

    Returns the linearization of the maps after the scan, and every Jacobian row through which a
    gradient passes.
    """
    width, columns = len(found.accumulators), range(len(found.active_row))
    totals = columns[:width]
    while True:  # The operator may pass a gradient from one column to another.
        step = code.step(code.previous(), before.results[:width])
        grown = tuple(found.active_row[k] or _moves(step.jacobian[k]) for k in totals)
        if grown == found.active_row[:width]:
            break
        found.active_row = grown + found.active_row[width:]
    after = code.after(before.results[width:])
    found.has_branches |= step.has_branches or after.has_branches

    used = {k for row in after.jacobian for k in totals if row[k] is not None}
    pairs = _closure({(r, c) for r in totals for c in totals if step.jacobian[r][c] is not None})
    found.live = tuple(sorted(used | {c for r, c in pairs if r in used}))
    found.pairs = tuple(sorted((r, c) for r, c in pairs if r in found.live))
    current = {code.row["current", k].origin: k for k in totals}
    found.sent = {
        current[it.origin]: k for k, it in enumerate(after.results) if it.origin in current
    }
    return after, [
        *(before.jacobian[k] for k in (*found.live, *columns[width:])),
        *(step.jacobian[k] for k in found.live),
        *after.jacobian,
    ]


def _closure(pairs: set[tuple[int, int]]) -> set[tuple[int, int]]:
    """Return the transitive closure of `pairs`.

    If matrices are nonzero only at `pairs`, any product of them is nonzero only at these entries.
    """
    while (grown := pairs | {(a, d) for a, b in pairs for c, d in pairs if b == c}) != pairs:
        pairs = grown
    return pairs
