"""Generator expressions passed to `sum`, `min` and the like, which may have any length.

Their items are never collected. The generator's loops replace the `for` in the library function.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ._values import Captured, Known, Value

if TYPE_CHECKING:
    from ._expressions import Expressions


class InScope(ast.expr):
    """A node of a generator expression, compiled in the given scope wherever it is placed."""

    _fields = ()
    node: ast.expr
    scope: Expressions


def _in_scope(node: ast.expr, scope: Expressions) -> InScope:
    placed = InScope()
    placed.node, placed.scope = node, scope
    return placed


def takes_items_one_by_one(function: Value, args: Sequence[ast.expr]) -> bool:
    if not args or not isinstance(function, Captured | Known):
        return False
    is_lazy = isinstance(args[0], ast.GeneratorExp)
    if not is_lazy and not isinstance(args[0], ast.ListComp):
        return False
    if any(isinstance(it, ast.NamedExpr) for it in ast.walk(args[0])):
        return False
    takers: list[Any] = [sum, math.prod, *[min, max] * (len(args) == 1), *[any, all] * is_lazy]
    return any(function.value is it for it in takers)


class Generator(NamedTuple):
    node: ast.GeneratorExp | ast.ListComp
    outer: Expressions  # the enclosing scope, in which Python evaluates the first iterable
    inner: Expressions

    def around(self, loop: ast.For) -> ast.For:
        """Rewrite `loop`, a `for` over this generator, as the generator's loops around its body."""
        item = ast.Assign([loop.target], _in_scope(self.node.elt, self.inner))
        body: list[ast.stmt] = [ast.copy_location(item, loop), *loop.body]
        for position, clause in reversed(list(enumerate(self.node.generators))):
            for test in reversed(clause.ifs):
                body = [ast.copy_location(ast.If(_in_scope(test, self.inner), body, []), loop)]
            iterable = _in_scope(clause.iter, self.inner if position else self.outer)
            nest = ast.For(_in_scope(clause.target, self.inner), iterable, body, [])
            body = [ast.copy_location(nest, loop)]
        return nest
