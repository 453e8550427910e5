"""What the other packages may use of this one. None of it is public."""

from ._assembly import assemble, define_method, has_short_code
from ._captures import Reader, StoredNumber
from ._conversions import cast, constructed, truth
from ._diagnostics import NoSource
from ._elementwise import WholeArrays
from ._hoisting import Gates
from ._indexing import number_of, store
from ._inliner import call_for_effect, new_program
from ._kinds import BOOL, INT, NumberType, kind_of_value
from ._operators import apply
from ._program import Program
from ._recipes import Recipe
from ._sites import Site
from ._source import is_ours
from ._values import (
    NONE,
    Array,
    Captured,
    Elements,
    Group,
    Known,
    Number,
    Value,
    as_list,
    as_tuple,
    describe,
    is_named_tuple,
    literal,
)

__all__ = [
    "BOOL",
    "INT",
    "NONE",
    "Array",
    "Captured",
    "Elements",
    "Gates",
    "Group",
    "Known",
    "NoSource",
    "Number",
    "NumberType",
    "Program",
    "Reader",
    "Recipe",
    "Site",
    "StoredNumber",
    "Value",
    "WholeArrays",
    "apply",
    "as_list",
    "as_tuple",
    "assemble",
    "call_for_effect",
    "cast",
    "constructed",
    "define_method",
    "describe",
    "has_short_code",
    "is_named_tuple",
    "is_ours",
    "kind_of_value",
    "literal",
    "new_program",
    "number_of",
    "store",
    "truth",
]
