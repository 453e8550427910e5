"""Finds the adapter for an array."""

from typing import Any

import numpy as np

from ._adapter import Adapter
from ._cupy import CUPY
from ._numpy import NUMPY
from ._protocols import describe_by_protocol
from ._torch import TORCH
from ._view import StandIn, View, on_host

PLAIN_TYPES = frozenset({bool, int, float, complex, str, tuple, list, type(None)})
_adapters: dict[type, Adapter] = {}


def adapter_for(candidate: object) -> Adapter | None:
    """`None` for anything but an array of NumPy, CuPy or torch."""
    if (kind := type(candidate)) in _adapters:
        return _adapters[kind]
    if kind not in PLAIN_TYPES:
        for adapter in (NUMPY, CUPY, TORCH):
            if issubclass(kind, adapter.array_type or ()):
                _adapters[kind] = adapter
    return _adapters.get(kind)


def view_of(candidate: Any) -> View | None:
    """Describe an array without copying it. `None` if `candidate` is not one."""
    if isinstance(candidate, View):
        return candidate
    if type(candidate) in PLAIN_TYPES:
        return None
    if isinstance(candidate, StandIn):
        return candidate.view(converts=False)
    adapter = adapter_for(candidate)
    return describe_by_protocol(candidate) if adapter is None else adapter.describe(candidate)


def converted(candidate: Any) -> View:
    """A read-only view of something that is not an array, such as a list, converted by NumPy."""
    if isinstance(candidate, StandIn):
        return candidate.view(converts=True)  # type: ignore[return-value]
    return on_host(candidate, np.asarray(candidate), NUMPY, readonly=True)


def home_of(candidate: Any) -> tuple[Adapter | None, int | None]:
    """An array's library, and its GPU or `None` on the host. A non-array has neither."""
    if (adapter := _adapters.get(type(candidate))) is not None:
        return adapter, adapter.gpu_of(candidate)
    view = view_of(candidate)
    return (None, None) if view is None else (view.library, view.device)


def not_handed_back(arrays: tuple[Any, ...], gpu: int) -> tuple[Any, ...]:
    """Call `hand_back` on each array, and return those for which it failed.

    The caller must keep these alive while the current stream may use them.
    """
    kept: tuple[Any, ...] = ()
    for array in arrays:
        adapter = _adapters.get(type(array))
        if adapter is None or not adapter.hand_back(array, gpu):
            kept += (array,)
    return kept
