"""Parallel algorithms on arrays, such as `transform`, `reduce` and `scan`.

Each takes its arrays from the previous step, as in `just(x, y) | transform(fn)`. Each array is a
column, and the columns broadcast to one shape. A row is one element from each column.
"""

import typing as _typing

from senders import _internal as _model

from ._columns import arg
from ._columnwise import astype, with_index
from ._extents import for_each_in_extents
from ._map import for_each, for_each_n, transform
from ._reduce import reduce, segmented_reduce
from ._scan import scan, segmented_scan
from ._select import select

__all__ = [
    "arg",
    "astype",
    "for_each",
    "for_each_in_extents",
    "for_each_n",
    "reduce",
    "scan",
    "segmented_reduce",
    "segmented_scan",
    "select",
    "transform",
    "with_index",
]

_model.hide_from_torch_compile()

if not _typing.TYPE_CHECKING:  # With `__getattr__`, type checkers would accept any name.

    def __getattr__(name: str) -> object:
        _model.missing_from_module(__name__, name)
