"""Infers the types that a step's kernel sends, by planning the step on sample values."""

from typing import Any

import numpy as np

from senders._internal import Env, Inferred, Route, Step, Then
from senders.algorithms._internal import Fold, Map

from ..compiler._internal import number_type_of
from ._memory import Deferred, PendingArray, PendingNumber
from ._region import Region
from ._target import Target
from ._views import example_of


def samples_for(inferred: Inferred) -> tuple[Any, ...] | None:
    """Return sample values of the inferred types, or `None` if there are none.

    A number can be made from its type alone, as an annotation gives it. An array cannot.
    """
    if inferred.samples is not None or len(inferred.values) != 1 or not inferred.counted:
        return inferred.samples
    (types,) = inferred.values
    if not all(it in (bool, int, float, complex) or it in np.sctypeDict.values() for it in types):
        return None
    kinds = [number_type_of(it(1)) for it in types]
    return None if None in kinds else tuple(PendingNumber(kind) for kind in kinds if kind)


def infer_kernel(
    scheduler: Any, step: Step, before: Inferred, after: Inferred, env: Env
) -> Inferred:
    if not isinstance(step, Then | Map | Fold) or (samples := samples_for(before)) is None:
        return after
    with Region(Target(), scheduler, Route((step,), 0, env, None), samples) as region:
        try:
            region.trace()
        except Exception:  # The run will send this error, which its signatures allow.
            return after
        sent = example_of(region.tracer.values)
    if not region.taken or region.never_returns:
        return after
    return after._replace(
        values=frozenset({tuple(map(_type_of, sent))}), counted=True, samples=sent
    )


def _type_of(value: Any) -> Any:
    if isinstance(value, PendingNumber):
        return value.kind.python_type
    if isinstance(value, PendingArray):
        return value.library.array_type or Any
    return Any if isinstance(value, Deferred) else type(value)
