"""Goes through a pipeline, cuts it into stages, and refuses what has no gradient.

Only maps, scans and two linear reductions have rules. The other folds are rewritten into those.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from senders._internal import AnySender, Bulk, ForkJoin, Just, Step, WhenAll, spell, steps_of
from senders.algorithms._internal import (
    AsType,
    Fold,
    ForEach,
    ForEachInExtents,
    Scan,
    SegmentedReduce,
    Select,
    Transform,
    WithIndex,
    axis_in,
    identity_of,
    joint_shape,
    known_operator,
    segments_from,
    split_values,
    substituted,
    unlike_shapes,
)

from ..plan._internal import same_row
from ._kept import widened
from ._map_rule import MapRule, keep_left, keep_right
from ._protocols import Arrays, Framework
from ._scan_rule import ScanRule
from ._sparsity import rule_for
from ._stage import Stage, pipeline_of
from ._values import blank, device_of, dtype_of, is_array, is_number, shape_of

F = TypeVar("F", bound=Fold)
S = TypeVar("S", bound=Step)


def differentiated(sender: AnySender, framework: Framework) -> Arrays:
    """Run the sender and return its values. Each stage adds a node to the framework's graph."""
    values = _Walk(framework).through(steps_of(sender), ())
    # A number or a list may have been sent on as it is.
    return tuple(it if is_array(it) else framework.run(pipeline_of([it]))[0] for it in values)


def _last(*row: Any) -> Any:
    return row[-1]


def _without_index(predicate: Callable[..., Any], *row: Any) -> Any:
    return predicate(*row[:-1])


@functools.cache
def _scan_named(name: str) -> type[Scan]:
    """Return a `Scan` class whose errors name the reduction that the user wrote."""
    return type("Scan", (Scan,), {"name": name})


def _leading_maps(steps: Sequence[Step]) -> tuple[Any, ...]:
    """Return the maps with which `steps` begins.

    A `with_index` at their end is left out, because it must send on its input arrays, not copies.
    """
    count = 0
    for k, step in enumerate(steps):
        if type(step) is AsType or (type(step) is Transform and step.out is None):
            count = k + 1
        elif type(step) is not WithIndex:
            break
    return tuple(steps[:count])


def _is_sum(fold: Fold) -> bool:
    # A sum by `begins` and `ends` does not count. The sum's rule needs segments that do not
    # overlap, and only a scan checks that.
    return known_operator(fold.op) is np.add and fold.segments.spelling != "begins"


def _may_overlap(fold: Fold) -> bool:
    return not fold.keeps_rows and fold.segments.spelling == "begins"


def _with_offsets(fold: F, offsets: Any) -> F:
    segments = segments_from(fold.name, (offsets, *[None] * (len(fold.segments.arguments) - 1)))
    return dataclasses.replace(fold, segments=segments, columns=None)


def _with_arguments(fold: F, values: Arrays) -> F:
    """Return the fold with each `arg(k)` replaced by `values[k]`."""
    given = tuple(substituted(it, values) for it in fold.segments.arguments)
    segments = segments_from(fold.name, given) if fold.segments.given else fold.segments
    return dataclasses.replace(fold, segments=segments, init=substituted(fold.init, values))


def _sends_on(step: Step, position: int) -> bool:
    """Whether the step sends on this value unchanged, and in the same position."""
    if isinstance(step, Fold) and step.keeps_rows and not step.takes_values:
        return step.columns is not None and position >= step.columns
    return isinstance(step, WithIndex | ForEach | ForEachInExtents | Bulk)


def _joins_maps(step: Step | None) -> bool:
    """Whether the step is a fold that can share a stage with the maps before it.

    Such a fold needs only the rows of its input, and never the input arrays as a whole.
    """
    if not isinstance(step, Fold) or step.takes_values or step.out is not None:
        return False
    if not isinstance(step, SegmentedReduce):
        return True
    if _is_sum(step) and not step.spread:
        return step.segments.choice.is_counted
    is_flat = step.name == "reduce" and step.axis is None
    return not is_flat and (step.spread or step.segments.choice.is_counted)


def _no_gradient(step: Step, value: Any) -> TypeError:
    if getattr(step, "out", None) is not None or getattr(step, "inplace", False):
        how, remedy = "writes in place", "Leave out out= and inplace=, and use the new arrays"
    else:
        how = "has no derivative"
        remedy = (
            "Gradients pass through transform, astype, with_index, select, fork_join, scans and "
            "reductions. Write the step with those, do it outside the function, or detach the array"
        )
    return TypeError(f"{spell(value)} needs a gradient, but {step!r} {how}. {remedy}")


class _Walk:
    def __init__(self, framework: Framework) -> None:
        self._framework, self._is_active = framework, framework.is_active

    def through(self, steps: Sequence[Step], values: Arrays) -> Arrays:
        while steps:
            steps, values = self._advance(steps, values)
        return values

    def _advance(self, steps: Sequence[Step], values: Arrays) -> tuple[Sequence[Step], Arrays]:
        """Run the first few steps. Returns the remaining steps, and the values that reach them."""
        step, rest = steps[0], steps[1:]
        if isinstance(step, Just):
            return rest, step.values
        if isinstance(step, ForkJoin) or type(step) is WhenAll:
            return rest, tuple(it for body in step.bodies for it in self.through(body, values))
        active = [it for it in (*values, *self._inits(step)) if self._is_active(it)]
        if not active:
            count = next((k for k, it in enumerate(steps) if self._may_activate(it)), len(steps))
            return steps[count:], self._run_inactive(values, steps[:count])

        before = _leading_maps(steps)
        fold: Any = steps[len(before)] if len(before) < len(steps) else None
        if _joins_maps(fold) and not (_may_overlap(fold) and self._framework.can_wait()):
            return self._fold(values, before, fold, steps[len(before) + 1 :])
        if before:
            return steps[len(before) :], self._record(Stage(values, before))
        if type(step) is WithIndex:
            return rest, (*values, self._run(values, step)[-1])
        if isinstance(step, Select):
            chosen = Select(functools.partial(_without_index, step.fn))
            (rows,) = self._run(values, *map(widened, (WithIndex(), chosen, Transform(_last))))
            return rest, tuple(it[rows] for it in self._dense(step, values))
        if not isinstance(step, Fold) or step.out is not None:
            raise _no_gradient(step, active[0])
        if step.takes_values:
            columns = tuple(split_values(step, values))
            return (_with_arguments(step, values), *rest), columns
        assert isinstance(step, SegmentedReduce)
        by_offsets = self._by_copies if _may_overlap(step) else self._by_runs
        return rest, (self._flat if step.name == "reduce" else by_offsets)(step, values)

    def _inits(self, step: Step) -> Arrays:
        init = step.init if isinstance(step, Fold) else None
        return init if isinstance(init, tuple) else (init,)

    def _may_activate(self, step: Step) -> bool:
        return isinstance(step, Just | ForkJoin) or any(map(self._is_active, self._inits(step)))

    def _detached(self, values: Sequence[Any]) -> Arrays:
        return tuple(self._framework.detached(it) if self._is_active(it) else it for it in values)

    def _run(self, values: Arrays, *steps: Step) -> Arrays:
        """Run steps whose results need no gradient."""
        return self._framework.run(pipeline_of(self._detached(values), *steps))

    def _run_inactive(self, values: Arrays, steps: Sequence[Step]) -> Arrays:
        """Run steps that have no active input.

        A Python number that they send on stays a Python number, since an array would widen later
        results.
        """
        numbers = {k: it for k, it in enumerate(values) if is_number(it)}
        for step in steps:
            numbers = {k: it for k, it in numbers.items() if _sends_on(step, k)}
        results = self._run(values, *map(self._with_detached_segments, steps))
        return tuple(numbers.get(k, it) for k, it in enumerate(results))

    def _record(self, stage: Stage) -> Arrays:
        framework, pipeline = self._framework, pipeline_of(stage.columns, *stage.steps)
        kind = ScanRule if isinstance(stage.fold, Scan) else MapRule
        rule, inputs = rule_for(kind, stage, pipeline, framework)
        return framework.record(rule, pipeline, inputs)

    def _dense(self, step: Fold | Select, values: Arrays) -> Arrays:
        """Return the step's columns as the framework's arrays, broadcast to one shape."""
        shapes = [shape_of(it) for it in split_values(step, values)]
        if (shape := joint_shape(shapes)) is None:
            raise unlike_shapes(step.name, shapes)
        if all(self._is_active(it) and shape_of(it) == shape for it in values):
            return values
        return self.through([Transform(same_row)], values)

    def _with_detached_segments(self, step: S) -> S:
        """Return the step with its segments' arrays detached, as keys and flags get no gradient."""
        if not isinstance(step, Fold) or not any(map(self._is_active, step.segments.arguments)):
            return step
        segments = segments_from(step.name, self._detached(step.segments.arguments))
        return dataclasses.replace(step, segments=segments)

    def _fold(
        self, values: Arrays, before: tuple[Any, ...], fold: Fold, rest: Sequence[Step]
    ) -> tuple[Sequence[Step], Arrays]:
        fold = self._with_detached_segments(fold)
        if isinstance(fold, SegmentedReduce):
            if _is_sum(fold) and not fold.spread:
                return rest, self._record(Stage(values, before, fold))
            return rest[:0], self._by_a_scan(values, before, fold, rest)
        after, width = _leading_maps(rest), fold.columns
        others = values[width:] if width and not before else ()
        if not others or (after and not any(map(is_number, others))):
            return rest[len(after) :], self._record(Stage(values, before, fold, after))
        # The columns that are not folded bypass the stage, which would turn them into new arrays.
        shapes = list(map(shape_of, values))
        is_stretched = joint_shape(shapes[:width]) != joint_shape(shapes)
        folded = (self._dense(fold, values) if is_stretched else values)[:width]
        return rest, (*self.through([fold], folded), *others)

    def _by_a_scan(
        self, values: Arrays, before: tuple[Any, ...], fold: SegmentedReduce, rest: Sequence[Step]
    ) -> Arrays:
        """Rewrite a reduction as a scan, whose last row in each segment is that segment's total."""
        scan = functools.partial(
            _scan_named(fold.name), segments=fold.segments, axis=fold.axis, columns=fold.columns
        )
        running = (*before, scan(fold.op, init=fold.init, dtype=fold.dtype))
        if fold.spread:
            return self.through((*running, scan(keep_left, reverse=True), *rest), values)
        rows, init = self.through(running, values), fold.init
        if init is None and (ufunc := known_operator(fold.op)):
            # With no identity, an empty segment is an error, as it is without gradients.
            with contextlib.suppress(ValueError):
                init = tuple(identity_of(ufunc, dtype_of(it), fold.name) for it in rows)
        last = dataclasses.replace(fold, op=keep_right, init=init, dtype=tuple(map(dtype_of, rows)))
        if not any(map(self._is_active, (*rows, *self._inits(last)))):
            return self.through((last, *rest), rows)
        return self.through(rest, self._record(Stage(rows, (), last)))

    def _flat(self, fold: SegmentedReduce, values: Arrays) -> Arrays:
        """Rewrite a reduction of all elements as a reduction along axis 0 of flattened columns."""
        dense = self._dense(fold, values)
        results = self.through(
            [dataclasses.replace(fold, axis=0)], tuple(it.reshape(-1) for it in dense)
        )
        if not fold.spread:
            return results
        totals = [it.reshape(dense[0].shape) for it in results[: fold.columns]]
        return (*totals, *values[len(totals) :])

    def _by_copies(self, fold: SegmentedReduce, values: Arrays) -> Arrays:
        """Rewrite a reduction by `begins` and `ends` as one by offsets, over copies of the rows.

        The segments may overlap, so each gets its own copy of its rows.
        """
        namespace, dense = self._framework.namespace, self._dense(fold, values)
        axis = axis_in(shape := shape_of(dense[0]), fold.axis or 0, fold.name)
        checking = SegmentedReduce(np.add, fold.segments)
        self._run((blank(namespace, (shape[axis],), dense[0]),), checking)
        # On a stream, that check raises only later. Until then, clip bad positions to do no harm.
        device = device_of(dense[0])
        begins, ends = (
            namespace.asarray(it, dtype=int, device=device).clip(0, shape[axis])
            for it in fold.segments.given.values()
        )
        stops = (ends - begins).clip(0).cumsum(0)
        offsets = namespace.concatenate([namespace.zeros(1, dtype=int, device=device), stops])
        places = namespace.arange(int(offsets[-1]), device=device)
        rows = places + (ends - stops)[namespace.searchsorted(stops, places, side="right")]
        copies = tuple(it[*(slice(None),) * axis, rows] for it in dense)
        return self.through([_with_offsets(fold, offsets)], copies)

    def _by_runs(self, fold: SegmentedReduce, values: Arrays) -> Arrays:
        """Rewrite a reduction by keys or flags as a reduction by offsets."""
        namespace = self._framework.namespace
        fold, dense = self._with_detached_segments(fold), self._dense(fold, values)
        axis = axis_in(shape := shape_of(dense[0]), fold.axis or 0, fold.name)
        line = blank(namespace, (shape[axis],), dense[0])
        first_rows = SegmentedReduce(np.minimum, fold.segments)
        (firsts,) = self._run((line,), WithIndex(), Transform(_last), first_rows)
        end = namespace.full((1,), shape[axis], dtype=firsts.dtype, device=device_of(firsts))
        counted = _with_offsets(fold, namespace.concatenate([firsts, end]))
        totals = self.through([counted], dense[: fold.columns])
        along = (slice(None),) * axis
        return (*totals, *(it[*along, firsts] for it in dense[len(totals) :]))
