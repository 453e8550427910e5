"""Arguments that must be known when a kernel is compiled."""

from typing import Any

import numpy as np

from ._conversions import evaluate_now
from ._number_types import NumberType, is_supported
from ._program import Program
from ._values import Aggregate, Known, Value, as_tuple, describe


def static_value(program: Program, value: Value) -> Any:
    """Return the type, or the tuple of types, that `value` is known at compile time to be."""
    match value := program.arguments.resolve(value):
        case Known(known):
            return known
        case Aggregate(make, items) if make is as_tuple:
            return tuple(static_value(program, it) for it in items)
    raise program.diagnostics.error(f"a type is needed here, not {describe(value)}")


def number_type_named(program: Program, value: Value) -> NumberType:
    dtype = evaluate_now(program, np.dtype, static_value(program, value))
    if not is_supported(dtype):
        raise program.diagnostics.error(f"kernels have no type {dtype}")
    return NumberType(dtype)
