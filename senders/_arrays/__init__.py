"""One description of an array, and an adapter for each library that makes arrays."""

from ._adapter import Adapter, Allocator, Locator, OnlyForItsLibrary
from ._cupy import CUPY
from ._dynamo import hide_from_torch_compile, is_dynamo_tracing, shown_to_torch_compile
from ._lookup import PLAIN_TYPES, adapter_for, converted, home_of, not_handed_back, view_of
from ._meanings import (
    ELEMENT,
    ELEMENT_OF_SLICE,
    ROW,
    SLICE,
    Meaning,
    are_aligned,
    is_plain_type,
    meaning_of,
    overridden_for,
    overrides,
)
from ._numpy import NUMPY
from ._protocols import ForeignView
from ._streams import CurrentStreams, current_streams, gpus_in_use
from ._torch import TORCH, as_dtype
from ._torch_modes import is_recording, run_in_torch_modes, torch_modes
from ._view import DType, StandIn, View, category_of, on_host, packed_strides

__all__ = [
    "CUPY",
    "ELEMENT",
    "ELEMENT_OF_SLICE",
    "NUMPY",
    "PLAIN_TYPES",
    "ROW",
    "SLICE",
    "TORCH",
    "Adapter",
    "Allocator",
    "CurrentStreams",
    "DType",
    "ForeignView",
    "Locator",
    "Meaning",
    "OnlyForItsLibrary",
    "StandIn",
    "View",
    "adapter_for",
    "are_aligned",
    "as_dtype",
    "category_of",
    "converted",
    "current_streams",
    "gpus_in_use",
    "hide_from_torch_compile",
    "home_of",
    "is_dynamo_tracing",
    "is_plain_type",
    "is_recording",
    "meaning_of",
    "not_handed_back",
    "on_host",
    "overridden_for",
    "overrides",
    "packed_strides",
    "run_in_torch_modes",
    "shown_to_torch_compile",
    "torch_modes",
    "view_of",
]
