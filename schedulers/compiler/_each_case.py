"""Arithmetic on numbers that are Python numbers on some paths and NumPy numbers on the others.

`_values.PythonCase` describes such a number.
"""

import contextlib
from collections.abc import Callable, Sequence

from ._build import (
    all_of,
    opposite,
)
from ._conversions import cast
from ._ir import Block
from ._joins import join_results
from ._program import Program
from ._sites import Unreachable
from ._values import Aggregate, Number, Value


def in_each_case(
    program: Program, compute: Callable[..., Value], operands: Sequence[Value]
) -> Value:
    """Compile `compute(*operands)`, with a second branch for when all are Python numbers.

    If any operand is a NumPy number, the Python numbers are simply converted. The casts do that, so
    it needs no branch.
    """
    numbers = [it for it in operands if isinstance(it, Number)]
    conditions = dict.fromkeys(it.python.when for it in numbers if it.python)
    if not conditions or not all(
        it.python or it.kind.weak or it.kind.category == "b" for it in numbers
    ):
        return compute(*operands)
    in_python = [
        it.python.number if isinstance(it, Number) and it.python else it for it in operands
    ]
    if len(conditions) == 1:
        operands = [it.narrowed if isinstance(it, Number) else it for it in operands]

    code = program.code
    results: list[tuple[Value, Block]] = []
    usual, rare = code.branch(opposite(all_of(*conditions)))
    with code.inside(usual), contextlib.suppress(Unreachable):
        results.append((compute(*operands), code.open()))
    with code.for_python_case():
        with code.inside(rare), contextlib.suppress(Unreachable):
            result = compute(*in_python)
            results.append((_beside(results[0][0], result) if results else result, code.open()))
        return join_results(program, results, "either")


def _beside(usual: Value, result: Value) -> Value:
    """Mark a 64-bit result of the Python branch as weak, if the usual result is narrow.

    NumPy's functions turn Python numbers into 64-bit ones, which must not widen the joined type.
    """
    match usual, result:
        case Aggregate(), Aggregate(make, items):
            return Aggregate(make, tuple(map(_beside, usual.items, items)))
        case Number(kind), Number() if kind.is_narrow and result.kind.cpp in ("i64", "f64", "c128"):
            return cast(result, result.kind._replace(weak=True))
    return result
