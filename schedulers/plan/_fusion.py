"""Plans the algorithms, and puts a step into the kernel before it where that changes no result."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from senders.algorithms._internal import (
    WHOLE,
    Fold,
    FoldCall,
    Map,
    MapCall,
    Reduce,
    Scan,
    Transform,
)

from ..compiler._internal import NumberType
from ._commands import Launch
from ._fold_kernel import Chain, fold_kernel
from ._map_kernel import maps_kernel
from ._memory import PendingArray, PendingNumber, new_array
from ._script import Script
from ._segment_checks import length_of
from ._symbols import decided, greatest, least
from ._views import TracedView

_MAX_FUSED = 16
# Gathered segments may overlap, so their total length is known only to the kernel. Room for this
# many positions a segment keeps the processor busy when that is far more than the rows.
_POSITIONS_A_SEGMENT, _MOST_POSITIONS = 1024, 1 << 24
_LENGTHS, _RUNNING = Transform(length_of), Scan(operator.add, segments=WHOLE)


class Planned(NamedTuple):
    chain: Chain
    launches: tuple[Launch, ...]  # the last is the chain's own; any before it prepare for that
    values: tuple[Any, ...]


def plan_algorithm(
    script: Script, step: Map | Fold, values: tuple[Any, ...], before: Planned | None
) -> tuple[Planned, bool]:
    """The step's plan, and whether it replaces `before`, the plan that sent the values."""
    call = step.bind(values)
    if before and (chain := _extended(before, step, call)):
        fused = _plan(script, chain, call)
        if _is_safe(fused):
            return fused, True
    if isinstance(step, Fold):
        assert isinstance(call, FoldCall)
        return _plan(script, Chain(call.columns, (), step, call, (), call.outputs), call), False
    return _plan(script, Chain(call.columns, (step,), outputs=call.outputs), call), False


def _extended(before: Planned, step: Map | Fold, call: MapCall | FoldCall) -> Chain | None:
    chain = before.chain
    if (
        chain.outputs is not None
        or not before.launches[-1].kernel.details.is_pure
        or len(call.columns) != len(before.values)
        or len(chain.steps) == _MAX_FUSED
        or isinstance(chain.fold, Reduce)
        or _is_gathered(chain.call)
    ):
        return None
    if isinstance(step, Transform):
        stages = (
            {"after": (*chain.after, step)} if chain.fold else {"before": (*chain.before, step)}
        )
        return chain._replace(outputs=call.outputs, **stages)  # type: ignore[arg-type]
    if (
        isinstance(step, Fold)
        and isinstance(call, FoldCall)
        and not chain.fold
        and not _is_gathered(call)
    ):
        return chain._replace(fold=step, call=call, outputs=call.outputs)
    return None


def _is_gathered(call: FoldCall | None) -> bool:
    return call is not None and call.segments.spelling == "begins"


def _is_safe(fused: Planned) -> bool:
    """Whether no thread can write what another has yet to read."""
    chain, launch = fused.chain, fused.launches[-1]
    if not launch.kernel.details.is_pure:
        return False
    outputs = chain.outputs or ()
    keeps_rows = chain.call is None or (
        isinstance(chain.fold, Scan) and "out_offsets" not in chain.call.segments.arrays
    )
    others = launch.views[len(chain.columns) + len(outputs) :]
    return not any(
        any(map(output.overlaps, others))
        or any(
            output.overlaps(it) and not (keeps_rows and output.same_elements(it))
            for it in chain.columns
        )
        for output in outputs
    )


def _plan(script: Script, chain: Chain, last_call: MapCall | FoldCall) -> Planned:
    first = chain.columns[0]
    earlier: tuple[Launch, ...] = ()
    if chain.fold is None or chain.call is None:
        assert isinstance(last_call, MapCall)
        kernel, arguments = maps_kernel(script, chain.before, chain.columns, chain.outputs)
        shape, size = first.shape, last_call.rows
        covers: Any = size == first.size
    else:
        segments, lengths, size = chain.call.segments, None, first.size
        if _is_gathered(chain.call):
            ranges = segments.arrays["begins"], segments.arrays["ends"]
            measured, _ = plan_algorithm(script, _LENGTHS, ranges, None)
            running, _ = plan_algorithm(script, _RUNNING, measured.values, measured)
            earlier, (lengths,) = running.launches, running.values
            room = lengths.size * least(size, _POSITIONS_A_SEGMENT)
            size = greatest(size, least(room, _MOST_POSITIONS))
        kernel, arguments = fold_kernel(script, chain, lengths)
        shape = chain.fold.result_shape(segments)
        covers = _covers_outputs(chain, chain.call)

    made: list[PendingArray] = [
        PendingNumber(NumberType(dtype))
        if isinstance(chain.fold, Reduce)
        else new_array(dtype, shape, first)
        for dtype in kernel.details.dtypes
    ]
    launch = Launch(chain.steps, kernel, arguments, size, made)
    if covers and chain.outputs:
        launch.overwritten, launch.covers = chain.outputs, covers
    if chain.call is not None and chain.call.segments.number is not None:
        launch.segments = chain.call.segments.number
    values = tuple(made) if chain.outputs is None else tuple([it.source for it in chain.outputs])
    if isinstance(last_call, MapCall) and last_call.sent is not None:
        values = last_call.sent
    return Planned(chain, (*earlier, launch), values)


def _covers_outputs(chain: Chain, call: FoldCall) -> bool | Callable[[], bool]:
    """Whether every row of `out` is written. A function decides that only if it matters."""
    arrays = call.segments.arrays
    if not isinstance(chain.fold, Scan) or call.outputs is None:
        return True
    if "begins" in arrays or "out_offsets" in arrays:
        return False
    if (offsets := arrays.get("offsets")) is None:
        return True
    if not isinstance(offsets, TracedView) or offsets.host is None:
        return False
    return lambda: decided(_spans, offsets.described(), call.segments.rows)


def _spans(offsets: Any, rows: int) -> bool:
    return bool(offsets.host[0] == 0 and offsets.host[-1] == rows)
