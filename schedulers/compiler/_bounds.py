"""Proves that a loop's indices are in bounds once, before it starts, instead of at each use.

The loop is written twice. If the proof's conditions hold at run time, a copy without the bounds
checks runs. Otherwise the original loop runs, and raises as usual.

A launch is in effect a loop over its indices. So a method that has no loop of its own is proven for
all indices of the launch at once.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from . import _ir as ir
from ._build import all_of, holds, operation, opposite, select
from ._names import Names
from ._number_types import BOOL, INT

# Each variable's value, in terms of loop counters and of variables that the loop does not change.
Values: TypeAlias = dict[ir.Variable, ir.Expression]

_LONGEST_LOOP = 400  # in statements; a longer one would take too long to compile twice
_LARGEST_VALUE = 60  # in nodes
_UNKNOWN = ir.Variable("", INT)
_IS_PROVEN = ir.Variable("is_proven", BOOL)
_SPAN = ir.HeaderType("Span")
_ON_SPANS = frozenset({"add", "subtract", "multiply", "floor_divide", "remainder"})
_SYNONYMS = {"plus": "add", "minus": "subtract", "times": "multiply"}
# These cannot trap, so they may be worked out before the loop, whichever path it would take.
_HARMLESS = frozenset({*_ON_SPANS, *_SYNONYMS, "negative", "cast", "select", "less", "not_equal"})
_HARMLESS |= {"extent", "view", "from_end", "slice_bound", "least", "equal", "saturated"}


def with_proven_launch(
    body: ir.Block, counts: Mapping[ir.Variable, ir.Expression]
) -> tuple[ir.Block, ir.Expression]:
    """Return a body that skips its bounds checks if `is_proven`, and the condition to check first.

    The caller may pass `is_proven` as true only if that condition holds. Each variable in `counts`
    is at least zero and less than its count.
    """
    if _is_long(body) or any(isinstance(it, ir.Loop) for it in ir.statements_in(body)):
        return body, ir.TRUE
    proof = _Proof(body, counts)
    return ir.copied(body, proof.checked_unless_proven), all_of(*proof.conditions)


def _is_long(statement: ir.Statement) -> bool:
    inside = ir.statements_in(statement)
    return sum(not isinstance(it, ir.Block | ir.Line) for it in inside) > _LONGEST_LOOP


def with_proven_loops(block: ir.Block, names: Names) -> ir.Block:
    return replace(block, statements=[_rewritten(it, names) for it in block.statements])


def _rewritten(statement: ir.Statement, names: Names) -> ir.Statement:
    match statement:
        case ir.Block():
            return with_proven_loops(statement, names)
        case ir.If(condition, then, otherwise):
            return ir.If(condition, *(with_proven_loops(it, names) for it in (then, otherwise)))
        case ir.Loop(body):
            if proof := _best_proof(statement):
                fast = ir.Block([proof.unchecked(names)])
                return ir.If(all_of(*proof.conditions), fast, ir.Block([statement]))
            return replace(statement, body=with_proven_loops(body, names))
    return statement


def _best_proof(loop: ir.Loop) -> "_Proof | None":
    """Return the loop's proof, or `None` if it proves nothing or an inner loop's proves more."""
    if _is_long(loop):
        return None
    proof = _Proof(loop, {})
    inner = (_Proof(it, {}).checks for it in ir.statements_in(loop.body) if isinstance(it, ir.Loop))
    return proof if proof.checks and all(it <= proof.checks for it in inner) else None


def _changed_by(loop: ir.Statement) -> set[ir.Variable]:
    statements = list(ir.statements_in(loop))
    changed = {it.variable for it in statements if isinstance(it, ir.Define | ir.Assign)}
    return changed | {it.counter for it in statements if isinstance(it, ir.Loop) and it.counter}


def _in_plain_steps(part: ir.Operation) -> ir.Expression:
    """In a loop, the C++ compiler does better with an address whose arithmetic it can see."""
    if part.name != "element_at":
        return part
    array, _, *positions = part.operands
    return replace(part, operands=(array, ir.FALSE, *positions))


def _is_harmless(expression: ir.Operation) -> bool:
    if expression.name == "range_length":  # It divides by its step.
        return isinstance(step := expression.operands[2], ir.Constant) and bool(step.value)
    return expression.name in _HARMLESS


def _common(paths: list[Values | None]) -> Values:
    """Return the values on which all reachable paths agree. An unreachable path is `None`."""
    first, *others = [it for it in paths if it is not None] or [{}]
    return {name: it for name, it in first.items() if all(path.get(name) == it for path in others)}


class _Proof:
    def __init__(self, loop: ir.Statement, counts: Mapping[ir.Variable, ir.Expression]) -> None:
        self._loop = loop
        self._changed = _changed_by(loop) | {_UNKNOWN, *counts}
        self._counts = dict(counts)  # each loop counter's exclusive upper bound
        self._jumps: dict[ir.Label, list[Values]] = {}
        self.conditions: dict[ir.Expression, None] = {}  # an ordered set
        self.checks: set[int] = set()  # the sites of the checks that `conditions` make unnecessary
        self._never_negative: set[ir.Expression] = set()  # positions that need no `from_end`
        self._follow(loop, {it: it for it in counts})

    def unchecked(self, names: Names) -> ir.Statement:
        labels = [it for it in ir.statements_in(self._loop) if isinstance(it, ir.Label)]
        renamed = {it: ir.Label(names.fresh(it.name)) for it in labels}

        def change(statement: ir.Statement) -> ir.Statement:
            match statement:
                case ir.Fail(_, site) if site in self.checks:
                    return ir.Block()
                case ir.Define(position, ir.Operation("from_end", _, (given, _))):
                    if position in self._never_negative:
                        return ir.Define(position, given)
                case ir.Label():
                    return renamed[statement]
                case ir.Goto(label):
                    return ir.Goto(renamed.get(label, label))
            return ir.rewritten(statement, _in_plain_steps)

        copy: ir.Statement = ir.copied(self._loop, change)
        return copy

    def checked_unless_proven(self, statement: ir.Statement) -> ir.Statement:
        match statement:
            case ir.Fail(condition, site) if site in self.checks:
                statement = replace(statement, condition=all_of(opposite(_IS_PROVEN), condition))
            case ir.Define(position, ir.Operation("from_end", _, (given, _)) as wrapped) if (
                position in self._never_negative
            ):
                statement = ir.Define(position, select(_IS_PROVEN, given, wrapped))
            case _:
                return statement
        return ir.Block([statement], is_rare=True)

    def _follow(self, statement: ir.Statement, values: Values | None) -> Values | None:
        """Return the values after the statement. `None` stands for code that is never reached."""
        if isinstance(statement, ir.Label):
            return _common([*self._jumps.pop(statement, ()), values])
        if isinstance(statement, ir.Block):
            for inner in statement.statements:
                values = self._follow(inner, values)
            return values
        if values is None:
            return None
        match statement:
            case ir.Define(variable) if variable in self._counts:
                return values
            case ir.Define(variable, value) | ir.Assign(variable, value):
                return values | {variable: self._expanded(value, values)}
            case ir.Fail(ir.Operation("outside", _, (position, extent)), site):
                self._try_to_prove(site, position, extent, values)
            case ir.Goto(label):
                self._jumps.setdefault(label, []).append(values)
                return None
            case ir.If(_, then, otherwise):
                return _common([self._follow(it, values) for it in (then, otherwise)])
            case ir.Loop(body, counter, count):
                changed = _changed_by(statement)
                at_top = {name: it for name, it in values.items() if name not in changed}
                if counter and count and self._is_fixed(count := self._expanded(count, at_top)):
                    self._counts[counter] = count
                    at_top[counter] = counter
                self._follow(body, at_top)
                return None
        return values

    def _expanded(self, expression: ir.Expression, values: Values) -> ir.Expression:
        match expression:
            case ir.Variable() if expression in self._changed:
                return values.get(expression, _UNKNOWN)
            case ir.Operation(name, kind, operands):
                if not _is_harmless(expression):
                    return _UNKNOWN
                parts = [self._expanded(it, values) for it in operands]
                if name == "view":  # The proof needs only a view's shape, not its address.
                    return operation(name, kind, _UNKNOWN, *parts[1:])
                expanded = operation(name, kind, *parts)
                return expanded if ir.size_of(expanded) <= _LARGEST_VALUE else _UNKNOWN
        return expression

    def _is_fixed(self, expression: ir.Expression) -> bool:
        return self._changed.isdisjoint(ir.parts_of(expression))

    def _try_to_prove(
        self, site: int, position: ir.Expression, extent: ir.Expression, values: Values
    ) -> None:
        index, extent = self._expanded(position, values), self._expanded(extent, values)
        if not self._is_fixed(extent):
            return
        if self._is_fixed(index):
            self.conditions[opposite(holds("outside", index, extent))] = None
            self.checks.add(site)
            return
        if isinstance(index, ir.Operation) and index.name == "from_end":
            index = index.operands[0]
        if (span := self._span_of(index)) is not None:
            self.conditions[holds("span_is_inside", span, extent)] = None
            self.checks.add(site)
            self._never_negative.add(position)

    def _span_of(self, expression: ir.Expression) -> ir.Expression | None:
        """Return code for the interval of the expression's values, or `None` if it is unknown."""
        if expression.type != _UNKNOWN.type:
            return None
        if self._is_fixed(expression):
            return operation("span_at", _SPAN, expression)
        if isinstance(expression, ir.Variable) and expression in self._counts:
            return operation("span_below", _SPAN, self._counts[expression])
        if not isinstance(expression, ir.Operation):
            return None
        name, operands = _SYNONYMS.get(expression.name, expression.name), expression.operands
        if name == "negative":
            name, operands = "subtract", (ir.Constant(0, INT), *operands)
        spans = [span for it in operands if name in _ON_SPANS and (span := self._span_of(it))]
        return operation(f"span_{name}", _SPAN, *spans) if len(spans) == 2 else None
