"""What a `for` runs over: a count, and a way to get the item at each position."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from senders import CompileError

from . import _ir as ir
from ._advice import remedy_for_value
from ._arithmetic import operate
from ._build import (
    all_of,
    holds,
    operation,
    row_of,
)
from ._indexing import integer, number_of, read, subscript
from ._lazy_arrays import lazy, out_of_step, require_unchanged
from ._local_arrays import MAX_ELEMENTS, copy_of
from ._number_types import INT
from ._program import Program
from ._shapes import as_extent, constant_shape, given_shape_of, size_of
from ._values import (
    UNNAMED,
    Aggregate,
    Array,
    Known,
    LazyArray,
    Number,
    Value,
    as_tuple,
    describe,
    literal,
)

MAX_UNROLLED = 1024
_SHORT_LOOP = 16  # rounds


class Iteration(NamedTuple):
    length: Number
    item: Callable[[Number], Value]
    unrolled: int | None = None  # how far to unroll a loop whose items may differ in type
    at_end: Callable[[], object] = lambda: None
    checks: Callable[[], object] = lambda: None  # checks to make once the body has been compiled
    positions: str = ""  # the reader's expression for a `range` of this length, if there is one


def iteration_over(program: Program, value: Value, *, tables: bool = True) -> Iteration:
    value = program.arguments.resolve((tables and program.arguments.table(value)) or value)
    if isinstance(value, Array) and value.ndim:
        program.arguments.subclasses.require(value, "__iter__")
        program.local_arrays.hold(value)
        array = program.code.snapshot(value)
        assert isinstance(array, Array)
        length = given_shape_of(array)[0]
        return Iteration(length, lambda k: _row(program, array, k), positions=_on_host(length))
    if isinstance(value, LazyArray):
        program.local_arrays.hold(*(it.array for it in value.readings))
        return _of_lazy(program, lazy(program, value))
    if isinstance(value, Aggregate):
        _use_up(program, value)
        if value.is_sequence:
            program.local_arrays.hold(value)
            held = program.code.snapshot(value)
            count = len(value.items)
            return Iteration(literal(count), lambda k: subscript(program, held, k), count)
        if value.make is range:
            return _range(program, *(_saved_integer(program, it) for it in value.items))
        if value.make is zip:
            strict, *iterables = value.items
            parts = [iteration_over(program, it, tables=tables) for it in iterables]
            return _zip(program, parts, number_of(program, strict))
        if value.make in (enumerate, reversed):
            inner = iteration_over(program, value.items[0], tables=tables)
            if value.make is reversed:
                last = _sum(program, inner.length, literal(-1))
                return inner._replace(
                    item=lambda k: inner.item(_apply(program, operator.sub, last, k))
                )
            start = _saved_integer(program, value.items[1])
            return inner._replace(
                item=lambda k: Aggregate(as_tuple, (_sum(program, start, k), inner.item(k)))
            )
    raise program.diagnostics.error(
        f"a kernel cannot loop over {describe(value)}",
        remedy_for_value(
            value, "loop over a range, an array, a tuple, or enumerate or zip of these"
        ),
    )


def _of_lazy(program: Program, array: LazyArray) -> Iteration:
    if constant_shape(array.shape) and size_of(array.shape).constant <= MAX_ELEMENTS:
        return iteration_over(program, copy_of(program, array))

    def item(k: Number) -> Value:
        if len(array.shape) == 1:
            return array.element([k])
        return LazyArray(
            array.kind,
            array.shape[1:],
            lambda at: array.element([k, *at]),
            out_of_step(array),
            array.since,
        )

    return Iteration(array.shape[0], item, checks=lambda: require_unchanged(program, array))


def _use_up(program: Program, iterator: Aggregate) -> None:
    """Make the kernel raise if this iterator is looped over a second time.

    The kernel would start it again, whereas Python resumes it. Whether a second loop is reached is
    known only at run time.
    """
    if iterator.is_used is not None and iterator.is_used != UNNAMED:
        message = (
            "this iterator has been looped over before, and a kernel cannot resume it.\n"
            "Remedy: write the zip, enumerate or reversed again, or keep the items in [...]."
        )
        program.sites.fail_if(iterator.is_used, CompileError, Known(message))
        program.code.assign(iterator.is_used, ir.TRUE)


def _saved_integer(program: Program, value: Value) -> Number:
    return number_of(program, program.code.snapshot(integer(program, value)))


def _apply(program: Program, op: Callable[..., object], left: Number, right: Number) -> Number:
    return number_of(program, operate(program, op, left, right))


def _sum(program: Program, left: Number, right: Number) -> Number:
    return right if left.constant == 0 else _apply(program, operator.add, left, right)


def _row(program: Program, array: Array, position: Number) -> Value:
    if array.ndim > 1:
        return subscript(program, array, position)
    program.facts.indexed |= array.slots
    return read(program, replace(array, extents=()), row_of(array, position), "__iter__")


def _range(program: Program, start: Number, stop: Number, step: Number) -> Iteration:
    if None not in (bounds := (start.constant, stop.constant, step.constant)) and step.constant:
        length = literal(min(max(0, -((bounds[0] - bounds[1]) // bounds[2])), 2**63 - 1))
    else:
        length = program.code.temporary(INT, operation("range_length", INT, start, stop, step))

    def item(k: Number) -> Number:
        return _sum(
            program, start, k if step.constant == 1 else _apply(program, operator.mul, k, step)
        )

    return Iteration(length, item, positions=_on_host(start, stop, step) if step.constant else "")


def _on_host(*bounds: Number) -> str:
    texts = list(map(as_extent, bounds))
    return "" if None in texts else f"range({', '.join(map(str, texts))})"


def count_of(program: Program, iteration: Iteration) -> Number:
    """Return the loop's length.

    In a large launch, a short length is compiled in as a constant, so that the loop unrolls.
    """
    if not program.is_large or not iteration.positions or iteration.length.constant is not None:
        return iteration.length
    count = program.local_arrays.fix(f"len({iteration.positions}[:{_SHORT_LOOP + 1}])")
    return literal(count) if count is not None and count <= _SHORT_LOOP else iteration.length


def _zip(program: Program, parts: list[Iteration], strict: Number) -> Iteration:
    lengths = [part.length for part in parts] or [literal(0)]
    shortest = lengths[0]
    for length in lengths[1:]:
        if shortest.constant is not None and length.constant is not None:
            shortest = literal(min(shortest.constant, length.constant))
        else:
            shortest = program.code.temporary(INT, operation("least", INT, shortest, length))

    def require_equal() -> None:
        for k, length in enumerate(lengths[1:] if strict.constant is not False else (), 2):
            for sign, word in (("less", "shorter"), ("greater", "longer")):
                others = "argument 1" if k == 2 else f"arguments 1-{k - 1}"
                message = Known(f"zip() argument {k} is {word} than {others}")
                unequal = all_of(strict, holds(sign, length, lengths[0]))
                program.sites.fail_if(unequal, ValueError, message)

    unrolled = min((part.unrolled for part in parts if part.unrolled is not None), default=None)
    return Iteration(
        shortest,
        lambda k: Aggregate(as_tuple, tuple(part.item(k) for part in parts)),
        unrolled,
        require_equal,
        lambda: [part.checks() for part in parts],
    )


def unpacked(program: Program, value: Value, count: int | None = None) -> list[Value]:
    """Return every item of `value`. A length known only at run time is checked against `count`."""
    if isinstance(group := program.arguments.resolve(value), Aggregate) and group.is_sequence:
        _use_up(program, group)
        return list(group.items)
    length, item, _, at_end, *_ = iteration_over(program, value, tables=False)
    if length.constant is not None:
        count = length.constant
    elif count is not None:
        program.sites.fail_if(
            holds("not_equal", length, count), unpacking_error, literal(count), length
        )
    elif length.on_host and (program.local_arrays.value_of(length.on_host) or 0) <= MAX_ELEMENTS:
        count = program.local_arrays.fix(length.on_host)
    if count is None or count > MAX_UNROLLED:
        raise program.diagnostics.error(
            f"a tuple or a comprehension needs a constant length, of at most {MAX_UNROLLED}",
            "write a for loop, or for a whole array add the step transform(fn)",
        )
    items = [item(literal(k)) for k in range(count)]
    at_end()
    return items


def unpacking_error(expected: int, given: int) -> ValueError:
    if given > expected:
        return ValueError(f"too many values to unpack (expected {expected})")
    return ValueError(f"not enough values to unpack (expected {expected}, got {given})")
