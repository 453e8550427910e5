"""Expressions, and the targets of assignments."""

import ast
import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import _library
from ._advice import remedy_for_syntax
from ._attributes import attribute
from ._elementwise import assign_item, gathered, sliced_on_host
from ._frames import Edge, Frame, assigned_names
from ._generators import Generator, InScope, takes_items_one_by_one
from ._indexing import subscript
from ._ir import Block
from ._iteration import unpacked, unpacking_error
from ._joins import join_results
from ._local_arrays import kept
from ._operators import apply, identical, negation, truth_of
from ._reductions import matmul
from ._sites import Unreachable
from ._values import (
    NONE,
    UNNAMED,
    Aggregate,
    Closure,
    Keywords,
    Known,
    Number,
    TypeConflict,
    Value,
    as_list,
    as_tuple,
    constant,
    host_call,
    literal,
)

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_NAMES = {"Dict": "a dict", "DictComp": "a dict", "Set": "a set", "SetComp": "a set"}
_NAMES |= {"AugAssign": "@=", "Delete": "del", "ClassDef": "a class", "YieldFrom": "yield"}
_NAMES |= {"Raise": "a bare raise", "FunctionDef": "a decorator on a nested function"}


class Expressions:
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.program = frame.program
        self._has_walrus = False  # whether the statement has a `:=`

    def unsupported(self, node: ast.AST) -> Exception:
        name = _NAMES.get(name := type(node).__name__, name.lower())
        return self.program.diagnostics.error(
            f"{name} is not in the kernel language", remedy_for_syntax(name)
        )

    def evaluate(self, node: ast.expr) -> Value:
        program = self.program
        match node:
            case ast.Constant(fixed):
                return constant(fixed)
            case ast.Name(name):
                value = self.frame.lookup(name)
                return program.code.snapshot(value) if self._has_walrus else value
            case ast.NamedExpr(target, expression):
                self.assign(target, self.evaluate(expression))
                return self.evaluate(target)
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return apply(
                    program, OPERATORS[type(op)], self.evaluate(left), self.evaluate(right)
                )
            case ast.BinOp(left, ast.MatMult(), right):
                return matmul(program, self.evaluate(left), self.evaluate(right))
            case InScope():
                return node.scope.evaluate(node.node)
            case ast.UnaryOp(ast.Not(), operand):
                return negation(self.condition(operand))
            case ast.UnaryOp(op, operand):
                return apply(program, OPERATORS[type(op)], self.evaluate(operand))
            case ast.BoolOp(op, operands):
                return self._short_circuit(op, operands, self.evaluate)
            case ast.Compare(left, ops, rest):
                return self._compare(self.evaluate(left), ops, rest)
            case ast.IfExp(test, chosen, otherwise):
                arms = (lambda: self.evaluate(chosen)), (lambda: self.evaluate(otherwise))
                return self.choose(self.condition(test), *arms)
            case ast.Tuple(items) | ast.List(items):
                return Aggregate(
                    as_tuple if isinstance(node, ast.Tuple) else as_list,
                    self._expand_starred(items),
                )
            case ast.Slice(lower, upper, step):
                return Aggregate(
                    slice, tuple(self.evaluate(it) if it else NONE for it in (lower, upper, step))
                )
            case ast.Subscript(owner, key):
                return self.item(self.evaluate(owner), self.evaluate(key))
            case ast.Attribute(owner, name):
                return attribute(program, self.evaluate(owner), self.frame.mangled(name))
            case ast.Call(callee, args, keywords):
                function = self.evaluate(callee)
                return program.call(
                    function, self._arguments(function, args), self._keywords(keywords)
                )
            case ast.Lambda():
                return self.closure(node)
            case ast.JoinedStr(parts):
                return host_call(Known(_concatenated), [self.evaluate(it) for it in parts], {})
            case ast.FormattedValue(expression, conversion, spec):
                template = Known("{0" + (f"!{chr(conversion)}" if conversion > 0 else "") + ":{1}}")
                shown = self.evaluate(expression), self.evaluate(spec) if spec else Known("")
                return host_call(Known(str.format), [template, *shown], {})
            case ast.GeneratorExp(item, clauses) | ast.ListComp(item, clauses):
                names = {name for clause in clauses for name in assigned_names(clause)}
                made = Expressions(self.frame.nested(names))._comprehend(item, clauses)
                return Aggregate(
                    as_list, tuple(made), UNNAMED if isinstance(node, ast.GeneratorExp) else None
                )
        raise self.unsupported(node)

    def item(self, owner: Value, key: Value) -> Value:
        program = self.program
        found = gathered(program, owner, key) or sliced_on_host(program, owner, key)
        return found or subscript(program, owner, key)

    def _arguments(self, function: Value, nodes: Sequence[ast.expr]) -> tuple[Value, ...]:
        if not takes_items_one_by_one(function, nodes):
            return self._expand_starred(nodes)
        first = nodes[0]
        assert isinstance(first, ast.GeneratorExp | ast.ListComp)
        names = {name for clause in first.generators for name in assigned_names(clause)}
        generator = Generator(first, self, Expressions(self.frame.nested(names)))
        return Known(generator), *self._expand_starred(nodes[1:])

    def condition(self, node: ast.expr) -> Number:
        if isinstance(node, InScope):
            return node.scope.condition(node.node)
        if isinstance(node, ast.BoolOp):
            return truth_of(self.program, self._short_circuit(node.op, node.values, self.condition))
        return truth_of(self.program, self.evaluate(node))

    def choose(
        self, condition: Number, chosen: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """Compile both branches of a condition, and merge their variables and their results."""
        if condition.constant is not None:
            return chosen() if condition.constant else otherwise()
        program, before = self.program, self.frame.variables
        edges: list[Edge] = []
        results: list[tuple[Value, Block]] = []
        for block, arm in zip(program.code.branch(condition), (chosen, otherwise), strict=True):
            self.frame.variables = before
            with program.code.inside(block), contextlib.suppress(Unreachable):
                results.append((kept(program, arm()), program.code.open()))
                edges.append(self.frame.edge())
        self.frame.join(edges)
        result = join_results(program, results, "chosen")
        if isinstance(result, TypeConflict):
            raise program.diagnostics.error(f"this is {result.reason}", result.remedy)
        return result

    def _short_circuit(
        self, op: ast.boolop, operands: Sequence[ast.expr], evaluate: Callable[[ast.expr], Value]
    ) -> Value:
        first = evaluate(operands[0])
        if len(operands) == 1:
            return first
        arms = [lambda: self._short_circuit(op, operands[1:], evaluate), lambda: first]
        return self.choose(
            truth_of(self.program, first), *arms[:: 1 if isinstance(op, ast.And) else -1]
        )

    def _compare(self, left: Value, ops: Sequence[ast.cmpop], rest: Sequence[ast.expr]) -> Value:
        program, op, right = self.program, ops[0], self.evaluate(rest[0])
        result: Value
        if isinstance(op, ast.Is | ast.IsNot):
            result = identical(program, left, right)
        elif isinstance(op, ast.In | ast.NotIn):
            program.arguments.subclasses.require(
                program.arguments.table(right) or program.arguments.resolve(right), "__contains__"
            )
            result = program.call_library(_library.contains, right, left)
        else:
            result = apply(program, OPERATORS[type(op)], left, right)
        if isinstance(op, ast.IsNot | ast.NotIn):
            result = negation(truth_of(program, result))
        if len(ops) == 1:
            return result
        further = lambda: self._compare(right, ops[1:], rest[1:])  # noqa: E731
        return self.choose(truth_of(program, result), further, lambda: result)

    def _expand_starred(self, nodes: Sequence[ast.expr]) -> tuple[Value, ...]:
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += unpacked(self.program, self.evaluate(node.value))
            else:
                values.append(self.evaluate(node))
        return tuple(values)

    def _keywords(self, nodes: Sequence[ast.keyword]) -> dict[str, Value]:
        keywords: dict[str, Value] = {}
        for node in nodes:
            value = self.evaluate(node.value)
            if node.arg is not None:
                keywords[node.arg] = value
            elif isinstance(value, Aggregate) and isinstance(value.make, Keywords):
                keywords.update(zip(value.make.names, value.items, strict=True))
            else:
                raise self.unsupported(ast.Dict([], []))
        return keywords

    def _comprehend(self, item: ast.expr, clauses: Sequence[ast.comprehension]) -> Iterator[Value]:
        if not clauses:
            yield self.program.code.snapshot(self.evaluate(item))
            return
        for value in unpacked(self.program, self.evaluate(clauses[0].iter)):
            self.assign(clauses[0].target, value)
            if all(map(self._constant_filter, clauses[0].ifs)):
                yield from self._comprehend(item, clauses[1:])

    def _constant_filter(self, test: ast.expr) -> bool:
        if (passes := self.condition(test).constant) is None:
            raise self.program.diagnostics.error(
                "a comprehension makes a constant number of items, so its if must be constant",
                "write (x if condition else 0 for ...), or a for loop",
            )
        return bool(passes)

    def closure(self, node: ast.FunctionDef | ast.Lambda) -> Closure:
        args = node.args
        positional = [it.arg for it in (*args.posonlyargs, *args.args)]
        given = [*zip(positional[::-1], args.defaults[::-1], strict=False)][::-1]
        given += [
            (it.arg, default)
            for it, default in zip(args.kwonlyargs, args.kw_defaults, strict=True)
            if default
        ]
        defaults = [
            (
                name,
                join_results(self.program, [(self.evaluate(it), self.program.code.open())], name),
            )
            for name, it in given
        ]
        self.program.local_arrays.hold(*(value for _, value in defaults))
        return Closure(node, self.frame, tuple(defaults))

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case InScope():
                target.scope.assign(target.node, value)
            case ast.Name(name):
                self.frame.assign(name, value)
            case ast.Subscript(owner, key):
                assign_item(self.program, self.evaluate(owner), self.evaluate(key), value)
            case ast.Tuple(targets) | ast.List(targets):
                for part, item in zip(targets, self._unpack(targets, value), strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item)
            case _:
                raise self.program.diagnostics.error(
                    "a kernel cannot assign to an attribute",
                    "return the value, or write it into an array",
                )

    def _unpack(self, targets: Sequence[ast.expr], value: Value) -> list[Value]:
        program = self.program
        star = next((k for k, it in enumerate(targets) if isinstance(it, ast.Starred)), None)
        count = len(targets) if star is None else None
        value = kept(program, value) if isinstance(value, Aggregate) else value
        items = [program.code.snapshot(it) for it in unpacked(program, value, count)]
        if star is not None and len(items) >= len(targets) - 1:
            end = len(items) - (len(targets) - 1 - star)
            items[star:end] = [Aggregate(as_list, tuple(items[star:end]))]
        if len(items) != len(targets):
            program.sites.fail(unpacking_error, literal(len(targets)), literal(len(items)))
        return items


def _concatenated(*parts: str) -> str:
    return "".join(parts)
