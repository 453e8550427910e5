"""The partial derivatives of each operation on real floats."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _ir as ir
from ._build import any_of, holds, node_of, opposite, select
from ._number_types import INT, NumberType


@dataclass(frozen=True)
class Term:
    """An IR expression with Python's operators. It folds constants, and factors of 1 and -1."""

    node: ir.Expression

    @property
    def constant(self) -> Any:
        return self.node.value if isinstance(self.node, ir.Constant) else None

    @property
    def is_finite(self) -> bool:
        """Whether the term is a constant, and finite."""
        return self.constant is not None and math.isfinite(self.constant)

    def like(self, other: Term | float) -> Term:
        return other if isinstance(other, Term) else Term(node_of(other, self.node.type))

    def __add__(self, other: Term | float) -> Term:
        return call("add", self, other)

    def __sub__(self, other: Term | float) -> Term:
        return call("subtract", self, other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __neg__(self) -> Term:
        return call("negative", self)

    def __mul__(self, other: Term | float) -> Term:
        for one, rest in ((self, self.like(other)), (self.like(other), self)):
            if one.constant in (1, -1):
                return rest if one.constant == 1 else -rest
        return call("multiply", self, other)

    def __truediv__(self, other: Term | float) -> Term:
        return self if self.like(other).constant == 1 else call("divide", self, other)


def call(name: str, first: Term, *others: Term | float) -> Term:
    terms, kind = [first, *map(first.like, others)], first.node.type
    assert isinstance(kind, NumberType)
    if hasattr(np, name) and all(it.constant is not None for it in terms):
        with np.errstate(all="ignore"):
            value = getattr(np, name)(*(it.constant for it in terms))
        return Term(ir.Constant(kind.dtype.type(value), kind))
    return Term(ir.Operation(name, kind, tuple(it.node for it in terms)))


class Partial(NamedTuple):
    """A partial derivative, which is `factor / divisor` where `when` holds.

    Elsewhere the operand contributes nothing, even if its tangent is infinite. The divisor is kept
    separate because its reciprocal can overflow where the quotient does not.
    """

    factor: Term | float = 1
    divisor: Term | None = None
    when: ir.Expression = ir.TRUE
    # Whether a zero tangent gives zero even where the slope is infinite. A norm needs this at zero,
    # where `sqrt` has an infinite slope.
    keeps_zero: bool = False


# A rule takes an operation's result and operands, and returns a partial derivative for each
# operand. Missing ones at the end are zero.
Rule: TypeAlias = Callable[..., tuple[Partial | Term | float, ...]]

_LN2 = math.log(2)
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _is(name: str, first: Term, *others: Term | float) -> ir.Expression:
    terms = [first, *map(first.like, others)]
    if all(it.constant is not None for it in terms):
        return ir.TRUE if getattr(np, name)(*(it.constant for it in terms)) else ir.FALSE
    return holds(name, *(it.node for it in terms))


def _over(divisor: Term, factor: Term | float = 1) -> Partial:
    return Partial(factor, divisor)


def _half_at_tie(a: Term, b: Term, otherwise: Term) -> Term:
    return Term(select(_is("equal", a, b), a.like(0.5).node, otherwise.node))


def _extreme(beats: str, *, keeps_nan: bool) -> Rule:
    def rule(r: Term, a: Term, b: Term) -> tuple[Partial, ...]:
        is_first = any_of(_is(beats, a, b), _is("isnan", a if keeps_nan else b))
        share = _half_at_tie(a, b, a.like(1))
        whens = any_of(is_first, _is("equal", a, b)), opposite(is_first)
        return tuple(Partial(share, when=it) for it in whens)

    return rule


def _log_sum(exp: str) -> Rule:
    def partial(own: Term, other: Term) -> Partial:
        share = _half_at_tie(own, other, own.like(1) / (call(exp, other - own) + 1))
        counts = any_of(_is("not_equal", own, -math.inf), _is("equal", own, other))
        return Partial(share, when=counts)

    return lambda r, a, b: (partial(a, b), partial(b, a))


def _divide(r: Term, a: Term, b: Term) -> tuple[Partial, ...]:
    # In `1 / (1 + exp(-x))` the divisor and its tangent can both overflow, which would give NaN. So
    # an infinite divisor contributes nothing.
    return _over(b), Partial(-r, b, _is("not_equal", call("fabs", b), math.inf))


def _power(r: Term, x: Term, y: Term) -> tuple[Partial, ...]:
    less, may_be_root = y - 1, y.constant is None or 0 < y.constant < 1
    lower = {1: x, 2: x * x}.get(less.constant) or call("power", x, less)
    return (
        Partial(1 if y.constant == 1 else y * lower, None, _is("not_equal", y, 0), may_be_root),
        Partial(r * call("log", x), when=any_of(_is("not_equal", x, 0), _is("less", y, 0))),
    )


def _remainder(r: Term, a: Term, b: Term) -> tuple[Term | float, ...]:
    return 1, call("rint", (r - a) / b)


def _hypot(r: Term, *sides: Term) -> tuple[Partial, ...]:
    return tuple(Partial(it / r, when=_is("not_equal", r, 0)) for it in sides)


def _arctan2(r: Term, y: Term, x: Term) -> tuple[Partial, ...]:
    radius = call("hypot", y, x)
    return tuple(Partial(it / radius, radius, _is("not_equal", radius, 0)) for it in (x, -y))


def _mantissa(r: Term, x: Term) -> tuple[Term]:
    exponent = ir.Operation("exponent", NumberType(np.dtype(np.int32)), (x.node,))
    return (call("ldexp", x.like(1), -Term(ir.Operation("cast", INT, (exponent,)))),)


def _cosine_of_arcsin(x: Term) -> Term:
    return call("sqrt", (1 - x) * (x + 1))


RULES: dict[str, Rule] = {
    "add": lambda r, a, b: (1, 1),
    "subtract": lambda r, a, b: (1, -1),
    "multiply": lambda r, a, b: (b, a),
    "divide": _divide,
    "fma": lambda r, a, b, c: (b, a, 1),
    "negative": lambda r, x: (-1,),
    "square": lambda r, x: (x * 2,),
    "reciprocal": lambda r, x: _divide(r, x.like(1), x)[1:],
    "sqrt": lambda r, x: (Partial(0.5, r, keeps_zero=True),),
    "cbrt": lambda r, x: (_over(r * r * 3),),
    "exp": lambda r, x: (r,),
    "exp2": lambda r, x: (r * _LN2,),
    "expm1": lambda r, x: (call("exp", x),),
    "log": lambda r, x: (_over(x),),
    "log2": lambda r, x: (_over(x, 1 / _LN2),),
    "log10": lambda r, x: (_over(x, 1 / math.log(10)),),
    "log1p": lambda r, x: (_over(x + 1),),
    "logaddexp": _log_sum("exp"),
    "logaddexp2": _log_sum("exp2"),
    "sin": lambda r, x: (call("cos", x),),
    "cos": lambda r, x: (-call("sin", x),),
    "tan": lambda r, x: (r * r + 1,),
    "arcsin": lambda r, x: (_over(_cosine_of_arcsin(x)),),
    "arccos": lambda r, x: (_over(_cosine_of_arcsin(x), -1),),
    "arctan": lambda r, x: (_over(x * x + 1),),
    "arctan2": _arctan2,
    "hypot": _hypot,
    "sinh": lambda r, x: (call("cosh", x),),
    "cosh": lambda r, x: (call("sinh", x),),
    "tanh": lambda r, x: (1 - r * r,),
    "arcsinh": lambda r, x: (_over(call("hypot", x, 1)),),
    "arccosh": lambda r, x: (_over(call("sqrt", x - 1) * call("sqrt", x + 1)),),
    "arctanh": lambda r, x: (_over((1 - x) * (x + 1)),),
    "erf": lambda r, x: (call("exp", -x * x) * _ERF_SLOPE,),
    "erfc": lambda r, x: (call("exp", -x * x) * -_ERF_SLOPE,),
    "gamma": lambda r, x: (r * call("digamma", x),),
    "lgamma": lambda r, x: (call("digamma", x),),
    "maximum": _extreme("greater", keeps_nan=True),
    "minimum": _extreme("less", keeps_nan=True),
    "fmax": _extreme("greater", keeps_nan=False),
    "fmin": _extreme("less", keeps_nan=False),
    "copysign": lambda r, x, y: (call("sign", x) * call("copysign", y.like(1), y),),
    "heaviside": lambda r, x, at_zero: (0, Partial(when=_is("equal", x, 0))),
    "ldexp": lambda r, x, exponent: (call("ldexp", x.like(1), exponent),),
    "mantissa": _mantissa,
}
_SHARED: dict[str, Rule] = {
    "positive conjugate fraction exact_sum_rounded": lambda r, x: (1,),
    "absolute fabs": lambda r, x: (call("sign", x),),
    "power float_power": _power,
    "remainder fmod ieee_remainder": _remainder,
    "degrees rad2deg": lambda r, x: (180 / math.pi,),
    "radians deg2rad": lambda r, x: (math.pi / 180,),
    "floor ceil trunc rint sign floor_divide round_to_digits": lambda r, *operands: (),
    "order exact_sum_infinities": lambda r, *operands: (),  # Their results are only compared.
}
RULES |= {name: rule for names, rule in _SHARED.items() for name in names.split()}
