"""The variables that hold values, and the merging of values where paths join."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from . import _ir as ir
from ._conversions import cast, checked_cast
from ._ir import Block
from ._number_types import BOOL, INT, NumberType, promotion
from ._program import Program
from ._python_numbers import case_of, joint_case
from ._sites import Unreachable
from ._values import (
    UNSET,
    Aggregate,
    Array,
    ComputedArray,
    Extent,
    Known,
    Number,
    TypeConflict,
    Value,
    as_tuple,
    describe,
)


def unify(program: Program, values: Sequence[Value], *, widen: bool = False) -> Value:
    """Return a value whose type can hold each of `values`, or a `TypeConflict`.

    With `widen`, use int64 if the promoted type is too small for a constant, as in `best = 10**18`.
    """
    if all(_same(it, values[0]) for it in values):
        return values[0]
    given, values = values, [program.arguments.resolve(it) for it in values]
    first = values[0]
    if all(_same(it, first) for it in values):
        return first

    if len(numbers := [it for it in values if isinstance(it, Number)]) == len(values):
        return _unify_numbers(program, numbers, given, widen=widen)
    if any(isinstance(it, ComputedArray) for it in values) and (
        merged := _unify_computed(program, values)
    ):
        return merged
    if isinstance(first, Array):
        arrays = [it for it in values if isinstance(it, Array)]
        kinds = [(it.element, it.ndim, it.is_list) for it in arrays]
        if kinds == kinds[:1] * len(values):
            return _unify_arrays(program, arrays)
    if isinstance(first, Aggregate):
        groups = [it for it in values if isinstance(it, Aggregate)]
        if {it.make for it in groups} == {as_tuple, program.row_class}:
            first = replace(first, make=as_tuple)
        else:
            groups = [it for it in groups if it.make == first.make]
        if [len(it.items) for it in groups] == [len(first.items)] * len(values):
            columns = zip(*(it.items for it in groups), strict=True)
            items = tuple(unify(program, column, widen=widen) for column in columns)
            flags = {it.is_used for it in groups}
            is_used = None if None in flags else first.is_used if len(flags) == 1 else UNSET
            conflicts = [it for it in items if isinstance(it, TypeConflict)]
            return conflicts[0] if conflicts else Aggregate(first.make, items, is_used)
    if conflicts := [it for it in values if isinstance(it, TypeConflict)]:
        return conflicts[0]
    options = dict.fromkeys(map(describe, values))
    return TypeConflict(f"{' or '.join(options)}, depending on the path taken")


def _unify_arrays(program: Program, arrays: Sequence[Array]) -> Array:
    def joint(*extents: Extent) -> Extent:
        # A loop may have to copy the array, which needs a constant shape.
        if None not in extents and any(isinstance(it, int) for it in extents):
            extents = tuple(map(program.local_arrays.fix, extents))
        return extents[0] if len(set(extents)) == 1 else None

    return Array(
        arrays[0].element,
        tuple(map(joint, *(it.extents for it in arrays))),
        UNSET,
        slots=frozenset().union(*(it.slots for it in arrays)),
        aligned=all(it.aligned for it in arrays),
        readonly=any(it.readonly for it in arrays),
        locals=frozenset().union(*(it.locals for it in arrays)),
        is_list=arrays[0].is_list,
        is_split=any(it.is_split for it in arrays),
    )


def _unify_numbers(
    program: Program, numbers: Sequence[Number], given: Sequence[Value], *, widen: bool = False
) -> Number:
    kind = promotion(*(it.kind for it in numbers))
    fixed = [it.constant for it in numbers if it.kind == INT and it.constant is not None]
    if widen and kind.is_integer and not all(map(kind.holds, fixed)):
        kind = NumberType(INT.dtype, kind.weak)
    return Number(kind, UNSET, python=joint_case(program, numbers, given, kind))


def _unify_computed(program: Program, values: Sequence[Value]) -> ComputedArray | None:
    """Unify numbers with whole arrays, as when `y = 0` comes before a loop of `y = y * a + k`."""
    numbers, shapes = [], []
    for value in values:
        match value:
            case Number():
                numbers.append(value)
            case ComputedArray(number, slots):
                numbers.append(number)
                program.whole_arrays.joins_views |= program.whole_arrays.is_shared(value)
                shapes.append(slots)
            case Array(kind, slots=slots, is_argument=True):
                numbers.append(Number(kind, UNSET))
                shapes.append(slots)
                program.whole_arrays.may_alias = True
            case _:
                return None
    program.whole_arrays.same_shape += shapes if len(set(shapes)) > 1 else []
    return ComputedArray(_unify_numbers(program, numbers, values), frozenset().union(*shapes))


def _same(one: Value, other: Value) -> bool:
    # Compare the types too, because `np.dtype(float) == float` is true.
    if isinstance(one, Known) and isinstance(other, Known):
        return type(one.value) is type(other.value) and one == other
    return one == other


class Storage:
    """The C++ variables behind one Python variable: one for each type that it ever has."""

    def __init__(self, program: Program, name: str) -> None:
        self._program = program
        self._name = name
        self._variables: dict[tuple[ir.Type, str], ir.Variable] = {}

    def storage_for(self, value: Value, path: str = "") -> Value:
        """Return a value like `value` that lives in these variables, as a target for `move`.

        Constants and array arguments need no variables, and are returned as they are.
        """
        match value:
            case Number():
                return self._number(value, path)
            case Array(is_argument=False, is_allocation=False):
                return replace(value, node=self._variable(ir.ArrayType(value.ndim), path))
            case ComputedArray(number, memory=None):
                return replace(value, number=self._number(number, path), is_named=True)
            case Aggregate(make, items, is_used):
                if is_used == UNSET:
                    is_used = self._variable(BOOL, f"{path}_is_used")
                parts = (self.storage_for(it, f"{path}_{k}") for k, it in enumerate(items))
                return Aggregate(make, tuple(parts), is_used)
        return value

    def _number(self, number: Number, path: str) -> Number:
        if number.constant is not None:
            return number
        if case := number.python:
            with self._program.code.for_python_case():
                case = case._replace(
                    when=self._variable(BOOL, f"{path}_is_python"),
                    number=self._number(case.number, f"{path}_python"),
                )
        return replace(
            number, node=self._variable(NumberType(number.kind.dtype), path), python=case
        )

    def _variable(self, kind: ir.Type, path: str) -> ir.Variable:
        if (kind, path) not in self._variables:
            self._variables[kind, path] = self._program.code.variable(kind, self._name + path)
        return self._variables[kind, path]


def move(program: Program, target: Value, source: Value) -> None:
    """Write the assignments that put `source` in `target`'s variables."""
    if target == source or not isinstance(target, Number | Array | ComputedArray | Aggregate):
        return
    match target, program.arguments.resolve(source):
        case Number(), Number() as number:
            _move_number(program, target, number)
        case Array(), Array(node=node) if node != target.node:
            program.code.assign(target.node, node)
        case ComputedArray(), ComputedArray(number) | (Number() as number):
            move(program, target.number, number)
        case ComputedArray(), Array() as array if program.whole_arrays.element_of:
            move(
                program,
                target.number,
                program.code.load(array, program.whole_arrays.element_of(array)),
            )
        case Aggregate(), Aggregate(_, items, is_used):
            if target.is_used and is_used and target.is_used != is_used:
                program.code.assign(target.is_used, is_used)
            for part, item in zip(target.items, items, strict=True):
                move(program, part, item)


def _move_number(program: Program, target: Number, source: Number) -> None:
    code, kind = program.code, target.kind
    if target.python and source.python and source.kind != kind:
        when, exact, _ = source.python
        for block, it in zip(code.branch(when), (exact, source.narrowed), strict=True):
            with code.inside(block):
                _move_number(program, target, it)
        return
    if target.python and source.kind.weak:
        case = case_of(program, source, kind)
        source = Number(kind, cast(case.number if case else source, kind).node, python=case)
    if not target.python:
        moves = {target.node: checked_cast(program, source, kind).node}
    elif not source.python:
        moves = {target.node: cast(source, kind).node, target.python.when: ir.FALSE}
    else:
        moves = {target.node: source.node, target.python.when: source.python.when}
        if (held := target.python.number).constant is None:
            moves[held.node] = cast(source.python.number, held.kind).node
    for variable, value in moves.items():
        if variable != value:
            with contextlib.nullcontext() if variable == target.node else code.for_python_case():
                code.assign(variable, value)


def join_results(program: Program, results: Sequence[tuple[Value, Block]], name: str) -> Value:
    """Merge the results of several paths into one value. Each block is the end of a path."""
    if not results:
        raise Unreachable
    joined = Storage(program, name).storage_for(unify(program, [value for value, _ in results]))
    for value, block in results:
        with program.code.inside(block), contextlib.suppress(Unreachable):
            move(program, joined, value)
    return joined
