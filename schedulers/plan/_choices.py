"""Plans `conditional` within a region.

Either arm may run, so both must leave their results in the same memory. The rounds of a loop have
the same need, so `_loops` shares these helpers.
"""

from collections.abc import Callable, Sequence
from typing import Any

from senders._internal import Call, Conditional, Step, Test, function_form, is_named_tuple, view_of
from senders.algorithms._internal import Transform

from ..compiler._internal import number_type_of
from ._commands import Choose, Command, launches_in
from ._endings import EndOfRegion, NeverReturns
from ._fusion import plan_algorithm
from ._memory import Buffer, Deferred, PendingArray, PendingNumber, leaves, replaced
from ._nesting import all_or_nothing, recording
from ._steps import traced_step
from ._symbols import Ref, opened, value_of
from ._tracer import Handlers, Tracer


class Bookkeeping(Call[Any]):
    """A `then` step that the planner inserts, for example to call a predicate."""

    name = "predicate"


def _holds(predicate: Any, *values: Any) -> bool:
    return bool(predicate(*values))


_HOLDS = Bookkeeping(_holds)


def _test(tracer: Tracer, step: Ref, env: Ref) -> None:
    tracer.require_here(step.value)
    predicate = step.attribute("predicate")
    _, holds = tracer.call([_HOLDS], (predicate, *tracer.values), function_form(predicate.value))
    tracer.values += holds


def _put(targets: Any, *numbers: Any) -> None:
    for target, number in zip(targets, numbers, strict=True):
        target[()] = number


class _Copy(Bookkeeping):
    name = "copy"


class _CopyArrays(Transform):
    name = "copy"


def same_row(*row: Any) -> Any:
    return row


_COPY_ARRAYS = _CopyArrays(same_row)


def copy_into(tracer: Tracer, pairs: Sequence[tuple[PendingArray, Any]]) -> None:
    """Copy the second of each pair into the first."""
    if numbers := [pair for pair in pairs if isinstance(pair[0], PendingNumber)]:
        targets = tuple(PendingArray(target.buffer) for target, _ in numbers)
        tracer.call([_Copy(_put)], (targets, *(source for _, source in numbers)))
    for target, source in pairs:
        if not isinstance(target, PendingNumber):
            planned, _ = plan_algorithm(
                tracer.script, traced_step(_COPY_ARRAYS, out=target), (source,), None
            )
            tracer.add(*planned.launches)


def made_by(commands: Sequence[Command]) -> set[Buffer]:
    return {output.buffer for launch in launches_in(commands) for output in launch.outputs}


def aligned(one: Any, other: Any) -> tuple[Any, Any]:
    """Return the two values in a shape that can be compared item by item.

    Tuples on both sides become tuples of stand-ins. Two stand-ins for one object become the same
    stand-in, so that `is` can compare them.
    """
    if one is other:
        return one, other
    if isinstance(one, Ref) and isinstance(other, Ref) and one.is_same(other):
        return one, one
    if isinstance(value_of(one), tuple) and isinstance(value_of(other), tuple):
        one, other = opened(one), opened(other)
        if len(one) == len(other):
            pairs = list(map(aligned, one, other))
            return _like(one, [it[0] for it in pairs]), _like(other, [it[1] for it in pairs])
    return one, other


def _like(group: Any, items: list[Any]) -> Any:
    return group._make(items) if is_named_tuple(type(group)) else tuple(items)


def paired(one: tuple[Any, ...], other: tuple[Any, ...]) -> list[tuple[Any, Any]] | None:
    """Pair up the leaves of two `aligned` tuples. Return `None` if they are nested differently."""
    if repr(replaced(one, lambda _: 0)) != repr(replaced(other, lambda _: 0)):
        return None
    return list(zip(leaves(one), leaves(other), strict=True))


def is_interchangeable(one: Any, other: Any) -> bool:
    """Whether both are unsliced new arrays, or both numbers, that differ only in contents."""
    if isinstance(one, PendingNumber) or isinstance(other, PendingNumber):
        return _kind_of(one) is not None and _kind_of(one) == _kind_of(other)
    return (
        isinstance(one, PendingArray)
        and isinstance(other, PendingArray)
        and not (one.slices or other.slices)
        and (one.dtype, one.library, one.device) == (other.dtype, other.library, other.device)
        and one.shape == other.shape
    )


def _kind_of(number: Any) -> Any:
    if isinstance(number, Ref):
        number.guard_type()
        view_of(number)  # This guards the type of a number that an earlier plan has computed.
        number = number.value
    return number.kind if isinstance(number, PendingNumber) else number_type_of(number)


def one_of(
    step: Step,
    options: Sequence[tuple[Any, ...]],
    selector: PendingNumber,
    choose: Callable[[Any], int],
) -> tuple[Any, ...]:
    """Return values that the host picks after the kernels: `options[choose(selector)]`."""
    if len(set(map(len, options))) > 1:
        raise EndOfRegion(step)

    def recipe(parts: Sequence[Any], held: Sequence[Any]) -> Any:
        return held[choose(parts[0])]

    def is_same(one: Any, other: Any) -> bool:
        return one is other or (type(one) is type(other) is Ref and one.is_same(other))

    return tuple(
        column[0]
        if all(is_same(it, column[0]) for it in column)
        else Deferred(recipe, (selector,), column)
        for column in zip(*options, strict=True)
    )


@all_or_nothing()
def _choose(tracer: Tracer, origin: Ref, env: Ref) -> None:
    step = origin.value
    _test(tracer, origin, env)
    *given, condition = tracer.values
    arms, results = [], []
    for steps in origin.attribute("arms").items():
        tracer.values = tuple(given)
        with recording(tracer) as commands:
            try:
                tracer.follow(steps.items(), env)
                tracer.require_here(step)
                results.append(tracer.values)
            except NeverReturns:
                pass
        arms.append(commands)
    if not results:
        raise EndOfRegion(step)
    tracer.values = results[0]
    if len(results) == 2 and not _merge(tracer, arms, results):
        tracer.values = one_of(step, results, condition, lambda holds: not holds)
    tracer.commands.append(Choose(tracer.branch, condition, arms[0], arms[1], origin))


def _merge(tracer: Tracer, arms: list[list[Command]], results: list[tuple[Any, ...]]) -> bool:
    """Make both arms leave their results in the same memory. Return False if that is unsafe."""
    first, second = aligned(*results)
    pairs = paired(first, second)
    if pairs is None:
        return False
    made = [made_by(arm) for arm in arms]
    copies: tuple[list[Any], list[Any]] = [], []
    merged: list[Any] = []
    seen: set[Buffer] = set()
    for one, other in pairs:
        if one is not other and not is_interchangeable(one, other):
            return False
        if one is other:
            merged.append(one)
        elif kind := _kind_of(one):
            merged.append(cell := PendingNumber(kind))
            copies[0].append((cell, one))
            copies[1].append((cell, other))
        elif one.buffer in made[0] - seen and other.buffer in made[1] - seen:
            merged.append(one)
            copies[1].append((one, other))
            seen |= {one.buffer, other.buffer}
        else:
            return False
    for arm, arm_copies in zip(arms, copies, strict=True):
        with recording(tracer) as commands:
            copy_into(tracer, arm_copies)
        arm += commands
    remaining = iter(merged)
    tracer.values = replaced(first, lambda _: next(remaining))
    return True


CHOICE_STEPS: Handlers = {Test: _test, Conditional: _choose}
