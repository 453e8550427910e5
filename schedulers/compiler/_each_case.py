"""Computes with numbers that are Python's own on some paths, and NumPy's on the others."""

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
    """`compute(*operands)`, compiled a second time for when they are all Python numbers.

    Beside a NumPy number a Python number is only converted, which the casts take care of.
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
    """NumPy makes 64 bits of a Python number, which must not widen the usual result's type."""
    match usual, result:
        case Aggregate(), Aggregate(make, items):
            return Aggregate(make, tuple(map(_beside, usual.items, items)))
        case Number(kind), Number() if kind.is_narrow and result.kind.cpp in ("i64", "f64", "c128"):
            return cast(result, result.kind._replace(weak=True))
    return result
