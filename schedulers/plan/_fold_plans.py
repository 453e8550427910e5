"""Plans a chain that has a fold or a `select`: its launch, and any that prepare for it.

A *spelling* is the way in which the segments are given, such as "offsets", "ids" or "keys".
Segments are *counted* if the host knows how many there are. It does not for keys and flags, which
are together called *marks*. Segments that are given by `begins` and `ends` are *gathered*.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from senders._internal import View
from senders.algorithms._internal import (
    WHOLE,
    BoundSegments,
    Fold,
    FoldCall,
    Scan,
    SegmentedReduce,
    Select,
    Transform,
    home_among,
    is_ambiguous,
    kind_of_number,
    positions_in,
    replaced_at,
    warn_of_ambiguity,
)

from ..compiler._internal import INT, NumberType
from ._chains import Chain, Planned, indices_of, new_types, sent_by
from ._commands import FoldSizes, Launch
from ._compaction import RunsProgram, SelectProgram
from ._fold_program import FoldJob, FoldOptions, FoldProgram, SpreadProgram
from ._ids import launch_for_ids
from ._kernels import kernel_for
from ._memory import PendingNumber, new_array, with_length
from ._operands import Operand, Space, axes_of
from ._script import Script
from ._segment_checks import length_of
from ._steps import argument_of, origin_of
from ._symbols import decided, greatest, least, value_of
from ._views import TracedView

# Gathered segments may overlap, so only the kernel knows their total length, which may be far more
# than the number of rows. To keep the processor busy in that case, the launch is sized for up to
# this many positions in each segment.
_POSITIONS_A_SEGMENT, _MOST_POSITIONS = 1024, 1 << 24
_LENGTHS, _RUNNING = Transform(length_of), Scan(operator.add, segments=WHOLE)
_COUNTING = SegmentedReduce(np.maximum, WHOLE)


def plan_fold(script: Script, chain: Chain) -> Planned:
    step, call = chain.fold, chain.call
    assert step is not None and call is not None
    if isinstance(step, Select):
        return _Planner(script, chain, call).compaction(SelectProgram)
    # `bind` warns on each run, since other lines of the user's code may share this plan.
    if is_ambiguous(step.op, call.width):
        script.follow("{}({})", warn_of_ambiguity, origin_of(step), is_required=True)
    for init in call.inits or ():
        if not isinstance(init, View):
            kind_of_number(value_of(init), f"{step.name}: init")
    planner = _Planner(script, chain, call)
    if isinstance(step, SegmentedReduce) and step.spread:
        return planner.spread()
    if not step.keeps_rows and call.segments.number is None:
        return planner.compaction(RunsProgram)
    return planner.plain()


def call_of_select(columns: tuple[View, ...], shape: tuple[int, ...]) -> FoldCall:
    whole = BoundSegments("select", "whole", {}, shape[0], 1, shape[0])
    return FoldCall(columns, shape, 0, len(columns), whole)


class _Planner:
    def __init__(self, script: Script, chain: Chain, call: FoldCall) -> None:
        assert chain.fold is not None
        self._script, self._chain, self._step = script, chain, chain.fold
        self._earlier: list[Launch] = []
        self._home = home_among(chain.columns, chain.shape)
        self._call = call = call._replace(segments=self._prepared(call))
        self._space = Space(call.shape, call.axis)
        self._lines = 1 if call.axis is None else math.prod(replaced_at(call.shape, call.axis))

    def _prepared(self, call: FoldCall) -> BoundSegments:
        """Return the segments in a spelling that kernels read. Add any launches that this needs."""
        segments, arrays = call.segments, dict(call.segments.arrays)
        if segments.spelling == "ids":
            # Finding offsets costs a search for each segment, so the ids are used as keys instead
            # where that is possible.
            has_rows = any(isinstance(it, View) and it.ndim for it in call.inits or ())
            is_scan = isinstance(self._step, Scan) and not (has_rows or segments.may_overlap)
            wants_offsets = segments.number is not None and not is_scan
            launch = launch_for_ids(self._script, self._step, segments, wants_offsets)
            self._earlier.append(launch)
            ids = arrays.pop("ids")
            if not wants_offsets:
                return segments._replace(spelling="keys", arrays={"keys": ids}, number=None)
            arrays["offsets"] = launch.outputs[0]
            return segments._replace(spelling="offsets", arrays=arrays)
        if segments.spelling == "begins":
            ranges = arrays["begins"], arrays["ends"]
            lengths = new_array(INT.dtype, ranges[0].shape, self._home)
            chain = Chain(ranges, lengths.shape, (_LENGTHS,), _RUNNING, _RUNNING.bind((lengths,)))
            running = plan_fold(self._script, chain)
            self._earlier += running.launches
            arrays["lengths"] = running.values[0]
        return segments._replace(arrays=arrays)

    def _options(self, **changes: Any) -> FoldOptions:
        step, call = self._step, self._call
        has_axis = call.axis is not None and len(call.shape) > 1
        options = FoldOptions(
            step.name,
            call.segments.spelling,
            tuple(it.dtype for it in call.folded),
            tuple(it.dtype for it in call.columns[call.width :]),
            call.dtypes,
            None if call.outputs is None else tuple(it.dtype for it in call.outputs),
            call.row_class,
            is_flat=call.axis is None,
            has_axis=has_axis,
            axis_is_last=not has_axis or call.axis == len(call.shape) - 1,
        )
        return options._replace(**changes)

    def _inits(self, inits: Sequence[Any]) -> tuple[list[Any], list[Operand]]:
        """Split the inits into numbers and array operands, as `FoldJob` takes them.

        An array is indexed by the segment's number if segments are counted, and otherwise by the
        segment's first row.
        """
        call = self._call
        is_counted = call.segments.number is not None
        space = Space(call.shape_of_totals(), call.axis) if is_counted else self._space
        rank, operands = len(space.shape), []
        for it in inits:
            if isinstance(it, View):
                at = None if it.ndim == rank else call.axes_of_total(it.ndim)
                operands.append(space.operand(it, "init", at))
        return [None if isinstance(it, View) else it for it in inits], operands

    def _launch(
        self,
        program: type[FoldProgram],
        options: FoldOptions,
        inits: Sequence[Any],
        shape: tuple[int, ...],
        *,
        is_last: bool = True,
    ) -> Launch:
        """Plan one launch, whose results have this `shape`.

        Only the last launch runs the maps after the fold.
        """
        chain, call, segments = self._chain, self._call, self._call.segments
        after, outputs = (chain.after, chain.outputs or ()) if is_last else ((), ())
        results, at = Space(shape, call.axis), None
        if options.reduces:
            results = Space(call.shape_of_totals(), call.axis)
            at = call.axes_of_total(len(shape)) if len(shape) < len(results.shape) else None
        numbers, of_inits = self._inits(inits)
        operands = [
            *(self._space.operand(it, "column") for it in chain.columns),
            *(results.operand(it, "out", at) for it in outputs),
            *of_inits,
            *indices_of(chain.before, call.shape, self._space),
            *indices_of(after, shape, results, at),
        ]
        positions = dict(segments.arrays)
        if (marks := segments.marks) is not None:
            along = [call.axis or 0] if marks.ndim == 1 else None
            operands.append(self._space.operand(positions.pop(segments.spelling), "marks", along))
        if options.has_axis and program is RunsProgram:
            operands.append(self._space.operand(positions_in(call.shape, call.axis), "position"))
        if options.has_axis and not outputs:
            operands.append(results.operand(positions_in(shape), "place", at))

        room, size = shape[call.axis or 0] if options.may_overlap else 0, segments.rows
        if (lengths := positions.get("lengths")) is not None:
            most = lengths.size * least(size, _POSITIONS_A_SEGMENT)
            size = greatest(size, least(most, _MOST_POSITIONS // greatest(self._lines, 1)))
        count = 0 if segments.number is None else segments.number
        sizes = FoldSizes(segments.rows, count, segments.length, self._lines, room)
        op = argument_of(self._step, "fn" if isinstance(self._step, Select) else "op")
        job = FoldJob(options, operands, positions, numbers, sizes, op, chain.before, after)
        found = kernel_for(
            self._script, (program, *job.key), job.roots, lambda it: program(job, it).build()
        )
        launch = Launch((*chain.before, self._step, *after), *found, size * self._lines)
        launch.axes, launch.sizes = axes_of(operands), sizes
        launch.has_later_axes = (
            options.has_axis and math.prod(call.shape[(call.axis or 0) + 1 :]) > 1
        )
        launch.outputs = [new_array(it, shape, self._home) for it in new_types(launch)]
        return launch

    def _planned(self, launch: Launch) -> Planned:
        if self._chain.outputs and (covers := self._covers_outputs()):
            launch.overwritten, launch.covers = self._chain.outputs, covers
        for earlier in self._earlier:
            earlier.is_preparation = True
        return Planned(self._chain, (*self._earlier, launch), sent_by(self._chain, launch))

    def plain(self) -> Planned:
        step, call = self._step, self._call
        assert isinstance(step, Fold)
        shape = step.result_shape(call)
        if isinstance(step, Scan):
            options = self._options(
                exclusive=bool(step.exclusive),
                reverse=bool(step.reverse),
                is_sequential=step.is_sequential,
                may_overlap=call.segments.may_overlap,
            )
            shape = call.outputs[0].shape if call.outputs else shape
        else:
            assert isinstance(step, SegmentedReduce)
            options = self._options(reduces=True, emptiness=step.emptiness, sends_others=False)
        launch = self._launch(FoldProgram, options, call.inits or (), shape)
        if not shape:
            launch.outputs = [PendingNumber(NumberType(it)) for it in new_types(launch)]
        return self._planned(launch)

    def spread(self) -> Planned:
        """Plan `spread=True`: one launch finds the totals, and a second copies them to the rows."""
        call = self._call
        is_counted = call.segments.number is not None
        # If segments are not counted, the first launch is a scan, which leaves each total in its
        # segment's last row. The second is then a reversed scan, which starts from that row.
        options = self._options(reduces=is_counted, sends_others=False)
        shape = call.shape_of_totals() if is_counted else call.shape
        first = self._launch(FoldProgram, options, call.inits or (), shape, is_last=False)
        self._earlier.append(first)
        options = self._options(
            chosen=tuple(new_types(first)),
            reverse=not is_counted,
            may_overlap=call.segments.may_overlap,
        )
        return self._planned(self._launch(SpreadProgram, options, first.outputs, call.shape))

    def compaction(self, program: type[FoldProgram]) -> Planned:
        call, rows = self._call, self._call.segments.rows
        launch = self._launch(
            program, self._options(is_long=rows >= 1 << 31), call.inits or (), call.shape
        )
        arrays, count = tuple(launch.outputs), PendingNumber(INT)
        launch.outputs = [count, *arrays]
        planned = self._planned(launch)
        if not rows:
            return planned._replace(values=arrays)
        # With no lines the kernel visits no row, so a separate launch must count the segments.
        if not self._lines:
            alone = self._marks_alone()
            planned = planned._replace(launches=(*alone.launches, *planned.launches))
            alone.launches[0].is_preparation = True
            count = alone.launches[0].outputs[0]  # type: ignore[assignment]
        values = tuple(with_length(it, count, call.axis or 0) for it in arrays)
        return planned._replace(values=values, unshortened=arrays)

    def _marks_alone(self) -> Planned:
        segments = self._call.segments
        columns = (positions_in((segments.rows,)),)
        call = FoldCall(columns, (segments.rows,), 0, 1, segments)
        return plan_fold(self._script, Chain(columns, call.shape, (), _COUNTING, call))

    def _covers_outputs(self) -> bool | Callable[[], bool]:
        """Whether every row of `out` is written.

        If that depends on the offsets, return a function, so that the guard is added only if the
        answer is needed.
        """
        call, arrays = self._call, self._call.segments.arrays
        if not (isinstance(self._step, Fold) and self._step.keeps_rows) or call.outputs is None:
            return True
        if call.segments.may_overlap:
            return False
        if (offsets := arrays.get("offsets")) is None:
            return True
        if not isinstance(offsets, TracedView) or offsets.host is None:
            return False
        return lambda: decided(_spans, offsets.described(), call.segments.rows)


def _spans(offsets: Any, rows: int) -> bool:
    return bool(offsets.host[0] == 0 and offsets.host[-1] == rows)
