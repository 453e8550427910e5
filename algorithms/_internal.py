"""The private names of this package that the other packages may import."""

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
    unlike_shapes,
    with_items,
)
from ._columnwise import AsType, Lag, WithIndex
from ._extents import ForEachInExtents
from ._fold import Fold
from ._folder import FoldCall
from ._map import ForEach, ForEachN, FunctionMap, Map, MapCall, Transform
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
from ._promotion import dtypes_for, kind_of_number, promoted
from ._reduce import Reduce, SegmentedReduce
from ._scan import Scan
from ._segments import (
    COUNTS,
    WHOLE,
    BoundSegments,
    Segments,
    decreasing,
    misplaced,
    negative_id,
    no_such_segment,
    out_of_range,
    overlapping,
    segments_from,
)
from ._select import Select
from ._shapes import Shape, axis_in, home_among, joint_shape, replaced_at
from ._virtual import Constant, Counter, positions_in

__all__ = [
    "COUNTS",
    "MAX_DIMENSIONS",
    "SHORT_RUN",
    "WHOLE",
    "Accumulator",
    "Arg",
    "AsType",
    "BoundSegments",
    "Constant",
    "Counter",
    "Fold",
    "FoldCall",
    "ForEach",
    "ForEachInExtents",
    "ForEachN",
    "FunctionMap",
    "Lag",
    "Map",
    "MapCall",
    "Reduce",
    "Scan",
    "SegmentedReduce",
    "Segments",
    "Select",
    "Shape",
    "Transform",
    "WithIndex",
    "accumulators_for",
    "argument_form",
    "axis_in",
    "carried_type",
    "counterexample",
    "decreasing",
    "dtypes_for",
    "home_among",
    "host_array",
    "identity_of",
    "is_ambiguous",
    "joint_shape",
    "kind_of_number",
    "known_operator",
    "misplaced",
    "must_run_in_order",
    "negative_id",
    "no_such_segment",
    "numeric_view",
    "out_of_range",
    "overlapping",
    "positions_in",
    "promoted",
    "replaced_at",
    "require_count",
    "segments_from",
    "split_values",
    "substituted",
    "unlike_shapes",
    "warn_of_ambiguity",
    "with_items",
]
