"""What the other packages may use of this one. None of it is public."""

from ._assembly import Assembly
from ._captures import Reader, StoredNumber
from ._conversions import cast, constructed, truth
from ._elementwise import WholeArrays
from ._hoisting import Gates
from ._indexing import number_of, store
from ._kinds import BOOL, INT, NumberType, kind_of_value
from ._operators import apply
from ._program import NoSource, Recipe, Site
from ._statements import is_ours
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
    "Assembly",
    "Captured",
    "Elements",
    "Gates",
    "Group",
    "Known",
    "NoSource",
    "Number",
    "NumberType",
    "Reader",
    "Recipe",
    "Site",
    "StoredNumber",
    "Value",
    "WholeArrays",
    "apply",
    "as_list",
    "as_tuple",
    "cast",
    "constructed",
    "describe",
    "is_named_tuple",
    "is_ours",
    "kind_of_value",
    "literal",
    "number_of",
    "store",
    "truth",
]
