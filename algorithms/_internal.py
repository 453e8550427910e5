"""What the other packages may use of this one. None of it is public."""

from ._associativity import counterexample
from ._columns import (
    MAX_DIMENSIONS,
    Arg,
    argument_form,
    host_array,
    numeric_view,
    require_count,
    split_values,
    substituted,
)
from ._extents import ForEachInExtents
from ._fold import Fold, FoldCall
from ._map import ForEach, ForEachN, Map, MapCall, Transform
from ._mistakes import is_ambiguous, warn_of_ambiguity
from ._operators import (
    SHORT_RUN,
    Accumulator,
    accumulators_for,
    carried_type,
    identity_of,
    known_operator,
    must_run_in_order,
)
from ._promotion import kind_of_number, promoted
from ._reduce import Reduce, SegmentedReduce
from ._scan import Scan
from ._segments import WHOLE, Segments, decreasing, misplaced, out_of_range, overlapping

__all__ = [
    "MAX_DIMENSIONS",
    "SHORT_RUN",
    "WHOLE",
    "Accumulator",
    "Arg",
    "Fold",
    "FoldCall",
    "ForEach",
    "ForEachInExtents",
    "ForEachN",
    "Map",
    "MapCall",
    "Reduce",
    "Scan",
    "SegmentedReduce",
    "Segments",
    "Transform",
    "accumulators_for",
    "argument_form",
    "carried_type",
    "counterexample",
    "decreasing",
    "host_array",
    "identity_of",
    "is_ambiguous",
    "kind_of_number",
    "known_operator",
    "misplaced",
    "must_run_in_order",
    "numeric_view",
    "out_of_range",
    "overlapping",
    "promoted",
    "require_count",
    "split_values",
    "substituted",
    "warn_of_ambiguity",
]
