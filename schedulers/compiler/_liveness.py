"""Which variables a loop does not carry from one round to the next."""

import ast
from collections.abc import Iterable, Sequence


def _loads(nodes: Iterable[ast.AST]) -> set[str]:
    names: set[str] = set()
    for node in nodes:
        match node:
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                names.add(name)
    return names


def _bound_by(target: ast.expr) -> set[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return set().union(*map(_bound_by, target.elts))
    return {target.id} if isinstance(target, ast.Name) else set()


def _read_first(statements: Sequence[ast.stmt], assigned: set[str]) -> set[str]:
    """Return the names that may be read before they are assigned, and update `assigned`."""
    found: set[str] = set()
    for statement in statements:
        match statement:
            case ast.If(test, body, otherwise):
                one, other = set(assigned), set(assigned)
                found |= _loads(ast.walk(test)) - assigned
                found |= _read_first(body, one) | _read_first(otherwise, other)
                assigned |= one & other
            case ast.For() | ast.While():
                found |= _read_first_in_round(statement, assigned)
                if isinstance(statement, ast.For):
                    found |= _loads(ast.walk(statement.iter)) - assigned
            case _:
                found |= _loads(ast.walk(statement)) - assigned
                assigned.update(*map(_bound_by, getattr(statement, "targets", ())))
    return found


def _read_first_in_round(loop: ast.For | ast.While, assigned: set[str]) -> set[str]:
    head = loop.target if isinstance(loop, ast.For) else loop.test
    bound = _bound_by(head) if isinstance(loop, ast.For) else set()
    found = _read_first(loop.body, assigned | bound) | _read_first(loop.orelse, set(assigned))
    return found | _loads(ast.walk(head)) - assigned


def dead_at_start_of_round(loop: ast.For | ast.While, function: ast.AST) -> set[str]:
    """Return the names that each round assigns before reading, and that no other code reads."""
    inside = list(ast.walk(loop))
    within, everything = set(map(id, inside)), list(ast.walk(function))
    # A nested function may be called at any time.
    nested = [it for it in inside if isinstance(it, ast.FunctionDef | ast.Lambda)]
    live = _loads(it for it in everything if id(it) not in within)
    live |= _loads(node for it in nested for node in ast.walk(it))
    stored = {it.id for it in inside if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Store)}
    return stored - live - _read_first_in_round(loop, set())
