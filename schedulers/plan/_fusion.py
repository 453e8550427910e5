"""Plans the algorithms, and fuses a step into the kernel before it if no result changes."""

import math
from typing import Any

from senders.algorithms._internal import (
    Constant,
    Fold,
    FoldCall,
    ForEach,
    Map,
    MapCall,
    Select,
    WithIndex,
    home_among,
)

from ._chains import Chain, Planned, indices_of, new_types, sent_by
from ._commands import Launch
from ._fold_plans import call_of_select, plan_fold
from ._map_kernel import maps_kernel
from ._memory import PendingNumber, new_array
from ._operands import Space, axes_of
from ._script import Script

_MAX_FUSED = 16


def plan_algorithm(
    script: Script, step: Map | Fold, values: tuple[Any, ...], before: Planned | None
) -> tuple[Planned, bool]:
    """Plan the step. Also return whether it was fused with `before`, and so replaces it.

    `before` is the planned chain that sent the values.
    """
    call = step.bind(values)
    if isinstance(step, Select):
        call = call_of_select(call.columns, call.shape)
    if before and (chain := _extended(before, step, call)):
        fused = _plan(script, chain, call)
        if _is_safe(fused):
            return fused, True
    return _plan(script, _followed_by(Chain(call.columns, call.shape, ()), step, call), call), False


def may_follow_shortened(step: Any) -> bool:
    """Whether the step can be fused after a kernel whose number of results depends on the data."""
    is_plain_map = isinstance(step, Map) and not isinstance(step, Select | ForEach)
    return is_plain_map and getattr(step, "out", None) is None


def _followed_by(chain: Chain, step: Map | Fold, call: MapCall | FoldCall) -> Chain:
    chain = chain._replace(outputs=call.outputs)
    if isinstance(step, Fold | Select):
        assert isinstance(call, FoldCall)
        return chain._replace(fold=step, call=call)
    if chain.fold:
        return chain._replace(after=(*chain.after, step))
    return chain._replace(before=(*chain.before, step))


def _extended(before: Planned, step: Map | Fold, call: MapCall | FoldCall) -> Chain | None:
    chain = before.chain
    if (
        chain.outputs is not None
        or not before.launches[-1].kernel.details.is_pure
        or len(call.columns) != len(before.values)
        or len(chain.steps) == _MAX_FUSED
        or isinstance(step, ForEach)
        or _is_gathered(chain.call)
    ):
        return None
    if isinstance(call, FoldCall):
        stores_both_ways = call.outputs is not None and call.width < len(call.columns)
        if chain.fold or _is_gathered(call) or stores_both_ways:
            return None
    elif chain.fold:
        counts_all = isinstance(step, WithIndex) and step.axis is None and len(call.shape) > 1
        if isinstance(before.values[0], PendingNumber) or (before.unshortened and counts_all):
            return None
    return _followed_by(chain, step, call)


def _is_gathered(call: FoldCall | None) -> bool:
    return call is not None and call.segments.spelling == "begins"


def _is_safe(fused: Planned) -> bool:
    """Whether no thread can write what another has yet to read."""
    chain, launch = fused.chain, fused.launches[-1]
    if not launch.kernel.details.is_pure:
        return False
    outputs = chain.outputs or ()
    keeps_rows = chain.call is None or (
        isinstance(chain.fold, Fold)
        and chain.fold.keeps_rows
        and "out_offsets" not in chain.call.segments.arrays
    )
    columns = [it for it in chain.columns if not isinstance(it, Constant)]
    others = launch.views[len(columns) + len(outputs) :]
    return not any(
        any(map(output.overlaps, others))
        or any(
            output.overlaps(it) and not (keeps_rows and output.same_elements(it)) for it in columns
        )
        for output in outputs
    )


def _plan(script: Script, chain: Chain, last_call: MapCall | FoldCall) -> Planned:
    if chain.fold:
        return plan_fold(script, chain)
    assert isinstance(last_call, MapCall)
    space, home = Space(chain.shape), home_among(chain.columns, chain.shape)
    operands = [
        *(space.operand(it, "column") for it in chain.columns),
        *(space.operand(it, "out") for it in chain.outputs or ()),
        *indices_of(chain.before, chain.shape, space),
    ]
    found = maps_kernel(script, chain.before, operands, has_effect_only=chain.outputs == ())
    launch = Launch(chain.steps, *found, last_call.rows)
    launch.axes = axes_of(operands)
    launch.outputs = [new_array(it, chain.shape, home) for it in new_types(launch)]
    launch.is_partial = last_call.limit is not None and launch.size != math.prod(chain.shape)
    if chain.outputs and not launch.is_partial:
        launch.overwritten = chain.outputs
    values = sent_by(chain, launch) if last_call.sent is None else last_call.sent
    return Planned(chain, (launch,), values)
