"""Decides when a Python number keeps its exact value where it joins a narrow NumPy type.

In `y = x if c else 100`, `y` gets the type of `x`, say int8, and a `PythonCase` keeps the 100 as a
Python number. An int that joins an integer type is always kept, or its arithmetic would wrap. A
number that joins a float type is kept only if it is out of that type's range, so that float32 code
computes in float32.
"""

from collections.abc import Sequence

import numpy as np

from . import _ir as ir
from ._build import (
    all_of,
    any_of,
    holds,
    opposite,
)
from ._conversions import cast, truth
from ._number_types import COMPLEX, FLOAT, INT, NumberType, promotion
from ._program import Program
from ._values import UNSET, Captured, Number, PythonCase, Value


def joint_case(
    program: Program, numbers: Sequence[Number], given: Sequence[Value], kind: NumberType
) -> PythonCase | None:
    """Return the `PythonCase` that is needed where `numbers` join in the type `kind`, if any.

    `given` holds the same numbers before they were resolved.
    """
    if not kind.is_narrow:
        return None
    cases = [
        it.python
        or PythonCase(UNSET, it, kind.is_integer and _is_known_to_fit(program, it, source, kind))
        for it, source in zip(numbers, given, strict=True)
        if it.python or it.kind.weak
    ]
    if not kind.is_integer:
        cases = [
            it._replace(fits=False)
            for it in cases
            if _may_be_out_of_range(program, it.number, kind)
        ]
        program.facts.has_wide_floats |= bool(cases)
    if not cases:
        return None
    exact = cases[0].number
    if exact.constant is None or any(it.number != exact for it in cases):
        exact = Number(promotion(*(it.number.kind for it in cases)), UNSET)
    return PythonCase(UNSET, exact, all(it.fits for it in cases))


def case_of(program: Program, number: Number, kind: NumberType) -> PythonCase | None:
    """Return the `PythonCase` for assigning a Python number to a variable of the narrow `kind`."""
    if number.constant is not None:
        is_kept = kind.is_integer or _may_be_out_of_range(program, number, kind)
        return PythonCase(ir.TRUE, number) if is_kept else None
    number = program.code.materialize(number)
    if kind.is_integer:
        return PythonCase(ir.TRUE, number)
    wide = COMPLEX if kind.category == "c" else FLOAT
    exact, near = cast(number, wide), cast(cast(number, kind), wide)
    overflows = all_of(holds("isinf", near), holds("isfinite", exact))
    return PythonCase(any_of(overflows, all_of(opposite(truth(near)), truth(exact))), number)


def _is_known_to_fit(program: Program, number: Number, source: Value, kind: NumberType) -> bool:
    if number.constant is not None:
        return kind.holds(number.constant)
    if isinstance(source, Captured) and isinstance(source.value, int):
        limits = np.iinfo(kind.dtype)
        return _decided(program, f"{limits.min} <= {source.variable} <= {limits.max}")
    return number.kind != INT


def _may_be_out_of_range(program: Program, number: Number, kind: NumberType) -> bool:
    if number.constant is not None:
        exact, near = (cast(it, COMPLEX).constant for it in (number, cast(number, kind)))
        return bool((np.isinf(near) and np.isfinite(exact)) or (exact and not near))
    if number.kind.category in "bi":
        return number.kind == INT and kind.cpp == "f16"
    if program.facts.has_wide_floats:
        return True
    # Testing each computed float would slow ordinary kernels. So assume that it is in range, unless
    # one of the kernel's float64 arguments is not.
    limits = np.finfo(np.float16 if kind.cpp == "f16" else np.float32)
    low, high = float(limits.smallest_subnormal), float(limits.max)
    tests = [
        f"({low} > abs({it}) > 0 or {high} < abs({it}) < 1e999)"
        for argument in program.arguments.numbers
        if "d" in argument.layout
        for it in argument.expressions
    ]
    return bool(tests) and _decided(program, " or ".join(tests))


def _decided(program: Program, condition: str) -> bool:
    """Evaluate a condition on captured values, and guard that later runs give the same answer."""
    answer = program.captures.follow(f"({condition})", "fits")
    program.captures.guard(answer.variable if answer.value else f"not {answer.variable}")
    return bool(answer.value)
