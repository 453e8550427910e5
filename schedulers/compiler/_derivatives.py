"""Forward-mode derivatives of a block, with respect to all of its active arguments at once.

An argument is *active* if derivatives with respect to it are wanted. A variable's *tangent* is one
such derivative, and a *shadow* is an extra variable that holds a tangent at run time.

The pass follows the statements in order, and tracks whether each tangent is zero, a constant, or in
its shadow. A constant is written to a shadow only where paths with different tangents join. A local
array has a shadow array for each argument on which any of its elements depends.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from . import _ir as ir
from ._build import holds, node_of, operation
from ._dependence import Slice
from ._diagnostics import Location, message
from ._local_arrays import new_storage
from ._number_types import INT
from ._pointers import Pointers
from ._program import Program
from ._scalars import with_scalars
from ._tangents import ChainRule, NoDerivative, Tangent, Tangents, either, tangent_type, zero
from ._values import Number, literal

State: TypeAlias = dict[ir.Variable, Tangents]  # the tangents of the variables that can be assigned


class Linearization(NamedTuple):
    results: list[Number]
    # `jacobian[r][a]` is the derivative of result `r` with respect to argument `a`. It is `None` if
    # it is known at compile time to be zero.
    jacobian: list[list[Number | None]]
    has_branches: bool  # whether a result may depend on an argument on only some paths


class _Edge(NamedTuple):
    state: State
    block: ir.Block  # the end of the path, where assignments to shadows can be added


def linearized(
    program: Program,
    compute: Callable[[Sequence[Number]], Sequence[Number]],
    arguments: Sequence[Number],
    active: Sequence[bool],
) -> Linearization:
    """Write the code of `compute(arguments)` here, together with that of its derivatives."""
    code, facts, location = program.code, program.facts, program.diagnostics.location
    seeds: State = {}
    given = [
        _seeded(program, it, k, seeds) if is_active else it
        for k, (it, is_active) in enumerate(zip(arguments, active, strict=True))
    ]
    first_storage, effects = len(program.local_arrays.storages), (facts.has_effects, facts.prints)
    block = code.open()
    try:
        with code.inside(block):
            results = [code.snapshot(it) for it in compute(given)]
    finally:  # Do this even if the code always raises, because it still stays in the kernel.
        facts.has_effects, facts.prints = effects
        block.statements = ir.copied(block, _unless_print).statements
    numbers = [it for it in results if isinstance(it, Number)]
    assert len(numbers) == len(results)

    own = program.local_arrays.storages[first_storage:]
    block.statements = with_scalars(block, own, code).statements
    forward = _Forward(program, block, own, location)
    rows = forward.run(seeds, [it.node for it in numbers])
    jacobian = [[_entry(row.get(k)) for k in range(len(arguments))] for row in rows]
    has_branches = any(it.may_be_absent for row in rows for it in row.values())
    return Linearization(numbers, jacobian, has_branches)


def _seeded(program: Program, number: Number, position: int, seeds: State) -> Number:
    """Copy a float argument to a new variable, and give that variable a tangent of 1.

    It needs its own variable, because another argument or a capture may be the same number.
    """
    if number.kind.category != "f":
        return number
    variable = program.code.define(number)
    seeds[variable] = {position: Tangent(node_of(1, tangent_type(number.kind)))}
    if case := number.python:
        case = case._replace(number=_seeded(program, case.number, position, seeds))
    return Number(number.kind, variable, origin=number.origin, python=case)


def _unless_print(statement: ir.Statement) -> ir.Statement:
    return ir.Block() if isinstance(statement, ir.Print) else statement


def _marked_if_copy(statement: ir.Statement) -> ir.Statement:
    """Mark a plain copy as rare, so that it does not count towards the limit for unrolling.

    Tangents make many copies, which cost nothing at run time.
    """
    if isinstance(statement, ir.Define | ir.Assign) and ir.size_of(statement.value) == 1:
        return ir.Block([statement], is_rare=True)
    return statement


def _entry(tangent: Tangent | None) -> Number | None:
    if tangent is None:
        return None
    kind = tangent_type(tangent.node.type)
    if isinstance(tangent.node, ir.Constant):
        return literal(kind.dtype.type(tangent.node.value))
    return Number(kind, tangent.node)


def _refusal(unknown: NoDerivative) -> TypeError:
    if unknown.operation == "complex":
        problem = "arithmetic on complex numbers has no known derivative"
        remedy = "compute with the real and imaginary parts as two floats"
    else:
        problem = f"{unknown.operation} has no known derivative"
        remedy = "write it with other functions, or give it only values that need no gradient"
    return TypeError(message(problem, remedy, unknown.location))


class _Forward:
    def __init__(
        self, program: Program, block: ir.Block, own: list[ir.Variable], location: Location | None
    ) -> None:
        self._program, self._block, self._location = program, block, location
        self._pointers = Pointers(block)
        self._defined: State = {}  # the tangents of the variables that cannot be assigned
        # The arguments on which each local array may depend.
        self._stored: dict[ir.Variable, frozenset[int] | NoDerivative]
        self._stored = dict.fromkeys(own, frozenset())
        self._shadows: dict[tuple[ir.Variable, int], ir.Variable] = {}
        self._made: set[ir.Variable] = set()  # all the variables that only tangents need
        self._jumps: dict[ir.Label, list[_Edge]] = {}
        self._tops: dict[ir.Block, State] = {}  # the state at each loop's top on its last visit

    def run(self, seeds: State, results: Sequence[ir.Expression]) -> list[dict[int, Tangent]]:
        """Add tangents to the block in place, and return the tangents of each result.

        Each result must be a constant, or a variable that the block defines.
        """
        self._defined |= seeds
        stored, location = None, self._location
        while stored != self._stored:
            stored, self._location = dict(self._stored), location
            block, _ = self._follow_block(self._block, {})
        rows = []
        for result in results:
            row = self._defined.get(result, {}) if isinstance(result, ir.Variable) else {}
            if isinstance(row, NoDerivative):
                raise _refusal(row)
            rows.append(row)
        self._block.statements = self._pruned(block, rows).statements
        return rows

    def _pruned(self, block: ir.Block, rows: list[dict[int, Tangent]]) -> ir.Block:
        """Drop the tangents that reach no result, and declare the shadows that remain."""
        wanted = Slice(block, (it.node for row in rows for it in row.values()))
        pointers, assigned = Pointers(block), dict[ir.Variable, None]()

        def if_needed(statement: ir.Statement) -> ir.Statement:
            match statement:
                case ir.Define(variable) | ir.Assign(variable) if variable in self._made:
                    if not wanted.needs(statement):
                        return ir.Block()
                    if isinstance(statement, ir.Assign):
                        assigned[variable] = None
                case ir.Store(address) if pointers.roots_of(address) <= self._made:
                    return statement if wanted.needs(statement) else ir.Block()
            return statement

        pruned = ir.copied(block, lambda it: _marked_if_copy(if_needed(it)))
        return ir.Block([ir.Block(list(map(ir.Declare, assigned)), is_rare=True), pruned])

    def _follow_block(self, block: ir.Block, state: State | None) -> tuple[ir.Block, State | None]:
        """Return a copy of the block with tangents, and the state at its end.

        The state is `None` if the end is never reached.
        """
        copy, location = replace(block, statements=[]), self._location
        for statement in block.statements:
            state = self._follow(statement, state, copy.statements)
        if block.is_scope:  # An inlined call has ended, so go back to the caller's line.
            self._location = location
        return copy, state

    def _follow(
        self, statement: ir.Statement, state: State | None, out: list[ir.Statement]
    ) -> State | None:
        if isinstance(statement, ir.Label):
            state = self._join([*self._jumps.pop(statement, ()), *_leaving(state, out)])
        elif isinstance(statement, ir.Block):
            statement, state = self._follow_block(statement, state)
        elif state is not None:
            return self._follow_reached(statement, state, out)
        out.append(statement)
        return state

    def _follow_reached(
        self, statement: ir.Statement, state: State, out: list[ir.Statement]
    ) -> State | None:
        match statement:
            case ir.If(condition, then, otherwise):
                arms = [self._follow_block(it, dict(state)) for it in (then, otherwise)]
                out.append(ir.If(condition, *(arm for arm, _ in arms)))
                return self._join([it for arm, end in arms for it in _leaving(end, arm.statements)])
            case ir.Loop():
                self._follow_loop(statement, state, out)
                return None
            case ir.Define() | ir.Assign() | ir.Store():
                out.append(self._with_tangents(statement, state))
                return state
            case ir.Goto(label):
                self._jumps.setdefault(label, []).extend(_leaving(state, out))
            case ir.Line():
                self._location = Location(*vars(statement).values())
            case ir.Declare(variable):
                state.pop(variable, None)
        out.append(statement)
        always_fails = isinstance(statement, ir.Fail) and statement.condition == ir.TRUE
        return None if always_fails or isinstance(statement, ir.Goto) else state

    def _follow_loop(self, loop: ir.Loop, state: State, out: list[ir.Statement]) -> None:
        # Starting from the last visit keeps the time from doubling with each level of loops.
        top, before = self._merged([self._tops.get(loop.body, state), state]), None
        jumps = self._jumps
        while top != before:
            self._jumps = {label: list(edges) for label, edges in jumps.items()}
            body, end = self._follow_block(loop.body, dict(top))
            before, top = top, top if end is None else self._merged([top, end])
        self._tops[loop.body] = top
        self._settle([*_leaving(state, out), *_leaving(end, body.statements)], top)
        out.append(replace(loop, body=body))

    def _join(self, edges: list[_Edge]) -> State | None:
        if not edges:
            return None
        self._settle(edges, state := self._merged([it.state for it in edges]))
        return state

    def _merged(self, states: list[State]) -> State:
        merged: State = {}
        for variable in dict.fromkeys(it for state in states for it in state):
            given = [it.get(variable, {}) for it in states]
            known = [it for it in given if not isinstance(it, NoDerivative)]
            if len(known) < len(given) or given.count(given[0]) == len(given):
                merged[variable] = next((it for it in given if it not in known), given[0])
                continue
            merged[variable] = tangents = {}
            for k in sorted({k for it in known for k in it}):
                first, *others = options = [it.get(k) for it in known]
                if first is None or any(it != first for it in others):
                    may_be_absent = any(it is None or it.may_be_absent for it in options)
                    first = Tangent(self._shadow(variable, k), may_be_absent)
                tangents[k] = first
        return merged

    def _settle(self, edges: list[_Edge], joint: State) -> None:
        """End each path with assignments that put its tangents in the shadows that `joint` uses."""
        for state, block in edges:
            for variable, wanted in joint.items():
                given = state.get(variable, {})
                if isinstance(wanted, NoDerivative) or isinstance(given, NoDerivative):
                    continue
                for k, (shadow, _) in wanted.items():
                    value = given[k].node if k in given else zero(variable.type)
                    if isinstance(shadow, ir.Variable) and value != shadow:
                        block.statements.append(ir.Assign(shadow, value))

    def _shadow(self, variable: ir.Variable, argument: int) -> ir.Variable:
        if (variable, argument) not in self._shadows:
            kind = variable.type
            if isinstance(kind, ir.StorageType):
                shadow = new_storage(self._program, tangent_type(kind.element), kind.count)
            else:
                name = self._program.names.fresh(f"d{argument}_{variable.name}")
                shadow = ir.Variable(name, tangent_type(kind))
            self._shadows[variable, argument] = shadow
            self._made.add(shadow)
        return self._shadows[variable, argument]

    def _with_tangents(
        self, statement: ir.Define | ir.Assign | ir.Store, state: State
    ) -> ir.Statement:
        def read(node: ir.Variable | ir.Operation) -> Tangents:
            if isinstance(node, ir.Operation):
                return self._loaded(node)
            return state.get(node) or self._defined.get(node, {})

        chain = ChainRule(self._program.names, read, self._location)
        value, tangents = chain.dual(statement.value)
        match statement:
            case ir.Define(_, ir.Operation("exact_sum_add", _, (ir.Variable() as total, item))):
                added = operation("add", item.type, total, item)
                self._assign(total, chain.dual(added)[1], state, chain)
            case ir.Define(_, ir.Operation(name)) if name in ir.EFFECTS:
                raise self._effect(f"calls {name}")
            case ir.Define(variable):
                self._define(variable, tangents, chain)
            case ir.Assign(variable):
                self._assign(variable, tangents, state, chain)
            case ir.Store(address):
                self._store(address, tangents, chain)
        self._made.update(chain.temporaries)
        statement = replace(statement, value=value)
        if not chain.before:
            return statement
        # A C++ `goto` may jump over an assignment but not a definition, so new definitions get a
        # scope of their own.
        is_scope = not isinstance(statement, ir.Define)
        is_scope &= any(isinstance(it, ir.Define) for it in chain.before)
        return ir.Block([*chain.before, statement], is_scope)

    def _effect(self, what: str) -> TypeError:
        problem = f"a function that is differentiated {what}, which the backward pass would repeat"
        remedy = "return the value instead, or write it in a step that needs no gradient"
        return TypeError(message(problem, remedy, self._location))

    def _define(self, variable: ir.Variable, tangents: Tangents, chain: ChainRule) -> None:
        if not isinstance(tangents, NoDerivative):
            tangents = {
                k: it
                if isinstance(it.node, ir.Constant) or it.node in chain.temporaries
                else it._replace(node=chain.named(it.node, f"d{k}_{variable.name}"))
                for k, it in tangents.items()
            }
        self._defined[variable] = tangents

    def _assign(
        self, variable: ir.Variable, tangents: Tangents, state: State, chain: ChainRule
    ) -> None:
        if not isinstance(tangents, NoDerivative):
            tangents = dict(tangents)
            for k, it in tangents.items():
                if not isinstance(it.node, ir.Constant):
                    tangents[k] = it._replace(node=(shadow := self._shadow(variable, k)))
                    chain.before.append(ir.Assign(shadow, it.node))
        state.pop(variable, None)
        if tangents:
            state[variable] = tangents

    def _places(self, address: ir.Expression) -> Iterator[tuple[ir.Variable, ir.Expression]]:
        """Yield each local array that the address may point into, and when it does so.

        Only the block's own arrays count. The condition is an IR expression.
        """
        roots = self._pointers.roots_of(address)
        for storage in sorted(roots & self._stored.keys(), key=lambda it: it.name):
            yield storage, holds("is_within", address, storage) if len(roots) > 1 else ir.TRUE

    def _in_shadow(self, address: ir.Expression, storage: ir.Variable, k: int) -> ir.Expression:
        assert isinstance(storage.type, ir.StorageType)
        element = storage.type.element
        offset = operation("minus", INT, address, operation("address", ir.ADDRESS, storage))
        position = operation("quotient", INT, offset, element.dtype.itemsize)
        operands = self._shadow(storage, k), position
        return ir.Operation("item_at", ir.ADDRESS, operands, tangent_type(element))

    def _loaded(self, load: ir.Operation) -> Tangents:
        (address,), kind = load.operands, tangent_type(load.type)
        tangents: dict[int, Tangent] = {}
        for storage, is_there in self._places(address):
            if isinstance(arguments := self._stored[storage], NoDerivative):
                return arguments
            found = {
                k: Tangent(operation("load", kind, self._in_shadow(address, storage, k)), True)
                for k in sorted(arguments)
            }
            tangents = found if is_there == ir.TRUE else either(is_there, found, tangents, kind)
        return tangents

    def _store(self, address: ir.Expression, tangents: Tangents, chain: ChainRule) -> None:
        if not self._pointers.roots_of(address) <= self._stored.keys():
            raise self._effect("writes to an array that it has not made")
        for storage, is_there in self._places(address):
            assert isinstance(storage.type, ir.StorageType)
            if isinstance(arguments := self._stored[storage], NoDerivative):
                continue
            if tangents and storage.type.element.category == "c":  # through `.real` or `.imag`
                tangents = NoDerivative("complex", self._location)
            if isinstance(tangents, NoDerivative):
                self._stored[storage] = tangents
                continue
            self._stored[storage] = arguments = arguments.union(tangents)
            absent, stores = Tangent(zero(storage.type.element)), ir.Block()
            for k in sorted(arguments):
                at = self._in_shadow(address, storage, k)
                stores.statements.append(ir.Store(at, tangents.get(k, absent).node))
            if arguments:
                is_sure = is_there == ir.TRUE
                chain.before.append(stores if is_sure else ir.If(is_there, stores, ir.Block()))


def _leaving(state: State | None, statements: list[ir.Statement]) -> list[_Edge]:
    """Return the edge that leaves these statements in a list, which is empty if none does."""
    if state is None:
        return []
    statements.append(block := ir.Block())
    return [_Edge(state, block)]
