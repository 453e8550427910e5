"""What the other packages may use of this one. None of it is public."""

from . import _ir as ir
from ._assembly import assemble, define_method, finish_map, has_short_code, unrolled_length
from ._build import (
    address_of,
    all_of,
    any_of,
    computed,
    extent_of,
    holds,
    operation,
    opposite,
    row_of,
    select,
    stride_of,
)
from ._captures import Reader, StoredNumber
from ._conversions import cast, checked_cast, fitted, truth
from ._dependence import arguments_read
from ._derivatives import Linearization, linearized
from ._diagnostics import NoSource, WholeArrays
from ._getters import GetterMustWait, ask_follows_writes
from ._hoisting import Barriers
from ._indexing import number_of, store
from ._inliner import call_for_effect, new_program
from ._macros import Macro
from ._number_types import BOOL, INT, NumberType, is_supported, number_type_of
from ._operators import apply
from ._program import Program
from ._recipes import Recipe
from ._sites import Site, Unreachable
from ._source import definition_of, is_library_code
from ._values import (
    NONE,
    Aggregate,
    Array,
    Captured,
    ComputedArray,
    Known,
    Number,
    Value,
    as_in_python,
    as_list,
    as_tuple,
    describe,
    literal,
)
from ._variants import PRIVATE_BYTES, private_share

__all__ = [
    "BOOL",
    "INT",
    "NONE",
    "PRIVATE_BYTES",
    "Aggregate",
    "Array",
    "Barriers",
    "Captured",
    "ComputedArray",
    "GetterMustWait",
    "Known",
    "Linearization",
    "Macro",
    "NoSource",
    "Number",
    "NumberType",
    "Program",
    "Reader",
    "Recipe",
    "Site",
    "StoredNumber",
    "Unreachable",
    "Value",
    "WholeArrays",
    "address_of",
    "all_of",
    "any_of",
    "apply",
    "arguments_read",
    "as_in_python",
    "as_list",
    "as_tuple",
    "ask_follows_writes",
    "assemble",
    "call_for_effect",
    "cast",
    "checked_cast",
    "computed",
    "define_method",
    "definition_of",
    "describe",
    "extent_of",
    "finish_map",
    "fitted",
    "has_short_code",
    "holds",
    "ir",
    "is_library_code",
    "is_supported",
    "linearized",
    "literal",
    "new_program",
    "number_of",
    "number_type_of",
    "operation",
    "opposite",
    "private_share",
    "row_of",
    "select",
    "store",
    "stride_of",
    "truth",
    "unrolled_length",
]
