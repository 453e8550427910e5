"""Tangents, and the chain rule for one expression.

A value's *tangents* are its derivatives with respect to each argument. A tangent that is zero on
every path is left out.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from . import _ir as ir
from ._build import holds, node_of, operation, select
from ._derivative_rules import RULES, Partial, Term
from ._diagnostics import Location
from ._names import Names
from ._number_types import FLOAT, FLOAT32, NumberType

_LARGEST_EXPRESSION = 8  # in nodes


class Tangent(NamedTuple):
    node: ir.Expression
    # Whether the value is independent of the argument on some path. The tangent is zero there, and
    # must stay zero even when it is multiplied by an infinite slope, as in `sqrt(max(x, 0))`.
    may_be_absent: bool = False


class NoDerivative(NamedTuple):
    """Replaces the tangents of any value that depends on an operation with no derivative rule."""

    operation: str
    location: Location | None


Tangents: TypeAlias = dict[int, Tangent] | NoDerivative  # by the argument's position


def tangent_type(kind: ir.Type) -> NumberType:
    return FLOAT32 if isinstance(kind, NumberType) and kind.is_narrow else NumberType(FLOAT.dtype)


def zero(kind: ir.Type) -> ir.Expression:
    return node_of(0, tangent_type(kind))


def _converted(node: ir.Expression, kind: NumberType) -> ir.Expression:
    if isinstance(node, ir.Constant) and abs(float(node.value)) < 2.0**127:
        return ir.Constant(kind.dtype.type(node.value), kind)
    return node if node.type == kind else operation("cast", kind, node)


def _term(node: ir.Expression) -> Term:
    is_float = isinstance(node.type, NumberType) and node.type.category == "f"
    return Term(_converted(node, tangent_type(node.type)) if is_float else node)


def either(
    condition: ir.Expression, chosen: dict[int, Tangent], other: dict[int, Tangent], kind: ir.Type
) -> dict[int, Tangent]:
    found, absent = {}, Tangent(zero(kind), may_be_absent=True)
    for k in sorted({*chosen, *other}):
        a, b = chosen.get(k, absent), other.get(k, absent)
        node = a.node if a.node == b.node else select(condition, a.node, b.node)
        found[k] = Tangent(node, a.may_be_absent or b.may_be_absent)
    return found


class ChainRule:
    """Differentiates the expressions of one statement.

    `read` gives the tangents of a variable or a load.
    """

    def __init__(
        self,
        names: Names,
        read: Callable[[ir.Variable | ir.Operation], Tangents],
        location: Location | None,
    ) -> None:
        self._names, self._read, self._location = names, read, location
        self.before: list[ir.Statement] = []  # what has to run before that statement
        self.temporaries: list[ir.Variable] = []  # the new variables that only tangents read

    def named(self, node: ir.Expression, name: str = "d") -> ir.Variable:
        self.before.append(ir.Define(it := ir.Variable(self._names.fresh(name), node.type), node))
        self.temporaries.append(it)
        return it

    def _shared(self, node: ir.Expression) -> ir.Expression:
        return self.named(node) if isinstance(node, ir.Operation) else node

    def dual(self, node: ir.Expression) -> tuple[ir.Expression, Tangents]:
        """Return the expression, rewritten to share parts with its tangents, and those tangents."""
        if isinstance(node, ir.Constant):
            return node, {}
        if isinstance(node, ir.Variable) or node.name in ir.LOADS:
            return node, self._read(node)
        if not isinstance(node.type, NumberType) or node.type.category not in "fc":
            return node, {}
        operands, given = zip(*map(self.dual, node.operands), strict=True)
        node = ir.Operation(name := node.name, kind := node.type, operands, node.element)
        if not any(given):
            return node, {}
        if kind.category == "f" and name in RULES:
            return self._by_rule(node, given)
        if unknown := next((it for it in given if isinstance(it, NoDerivative)), None):
            return node, unknown
        if kind.category == "f" and name == "select":
            return node, either(operands[0], given[1], given[2], kind)
        if kind.category == "f" and name == "cast":
            wide = tangent_type(kind)
            return node, {
                k: it._replace(node=_converted(it.node, wide)) for k, it in given[0].items()
            }
        return node, NoDerivative("complex" if kind.category == "c" else name, self._location)

    def _by_rule(
        self, node: ir.Operation, given: Sequence[Tangents]
    ) -> tuple[ir.Expression, Tangents]:
        """Differentiate an operation by its rule.

        Its result or an operand gets a variable only if a partial derivative reads it.
        """
        result, *operands = (
            ir.Variable(self._names.fresh("t"), it.type) if isinstance(it, ir.Operation) else it
            for it in (node, *node.operands)
        )
        partials = RULES[node.name](*map(_term, (result, *operands)))
        one, terms = Term(node_of(1, tangent_type(node.type))), []
        for it, tangents in zip(partials, given, strict=False):
            factor, divisor, when, keeps_zero = it if isinstance(it, Partial) else Partial(it)
            if not tangents or factor == 0 or when == ir.FALSE:
                continue
            if isinstance(tangents, NoDerivative):
                return node, tangents
            if keeps_zero:
                tangents = {
                    k: Tangent(it.node, not Term(it.node).constant) for k, it in tangents.items()
                }
            terms.append((one.like(factor).node, (divisor or one).node, when, tangents))
        read = {part for *nodes, _ in terms for it in nodes for part in ir.parts_of(it)}

        def kept(name: ir.Expression, value: ir.Expression) -> ir.Expression:
            if isinstance(name, ir.Variable) and name != value and name in read:
                self.before.append(ir.Define(name, value))
                return name
            return value

        node = ir.Operation(node.name, node.type, tuple(map(kept, operands, node.operands)))
        value = kept(result, node)
        sums: dict[int, list[Tangent]] = {}
        for *nodes, tangents in terms:
            shared = [self._shared(it) for it in nodes]
            for k, tangent in tangents.items():
                sums.setdefault(k, []).append(self._scaled(tangent, *shared))
        return value, {k: self._sum(sums[k]) for k in sorted(sums)}

    def _scaled(
        self, tangent: Tangent, factor: ir.Expression, divisor: ir.Expression, when: ir.Expression
    ) -> Tangent:
        node, may_be_absent = tangent
        times, over, nothing = Term(factor), Term(divisor), zero(factor.type)
        is_guarded = may_be_absent and not (times.is_finite and over.is_finite and over.constant)
        node = self._shared(node) if is_guarded else node
        product = (Term(node) * times / over).node
        if is_guarded:
            product = select(holds("equal", node, 0), nothing, product)
        if when != ir.TRUE:
            return Tangent(select(when, product, nothing), may_be_absent=True)
        return Tangent(product, may_be_absent)

    def _sum(self, terms: Sequence[Tangent]) -> Tangent:
        total = reduce(Term.__add__, (Term(it.node) for it in terms)).node
        total = self.named(total) if ir.size_of(total) > _LARGEST_EXPRESSION else total
        return Tangent(total, all(it.may_be_absent for it in terms))
