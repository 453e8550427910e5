"""One description of an array, and an adapter for each library that makes arrays."""

from ._view import (
    DType,
    ForeignView,
    Library,
    View,
    category_of,
    in_library,
    on_host,
    packed_strides,
    view_of,
)

__all__ = [
    "DType",
    "ForeignView",
    "Library",
    "View",
    "category_of",
    "in_library",
    "on_host",
    "packed_strides",
    "view_of",
]
