"""`conditional` within a region, and what loops share with it: keeping results in one place."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from senders._internal import Call, Conditional, Env, Step, Test
from senders.algorithms._internal import Transform

from ..compiler._internal import kind_of_value
from ._commands import Choose, Command, launches_in
from ._fusion import plan_algorithm
from ._memory import Buffer, Deferred, PendingArray, PendingNumber, leaves, replaced
from ._nesting import all_or_nothing, recording
from ._tracer import EndOfRegion, Handlers, NeverReturns, Tracer


class Bookkeeping(Call[Any]):
    """A `then` of the planner's own."""

    name = "predicate"


def _holds(predicate: Any, *values: Any) -> bool:
    return bool(predicate(*values))


def _test(tracer: Tracer, step: Test, env: Env) -> None:
    tracer.require_here(step)
    _, holds = tracer.call([Bookkeeping(functools.partial(_holds, step.predicate))], tracer.values)
    tracer.values += holds


def _put(targets: Any, *numbers: Any) -> None:
    for target, number in zip(targets, numbers, strict=True):
        target[()] = number


class _Copy(Bookkeeping):
    name = "copy"


class _CopyArrays(Transform):
    name = "copy"


def _same(*row: Any) -> Any:
    return row


def copy_into(tracer: Tracer, pairs: Sequence[tuple[PendingArray, Any]]) -> None:
    """Copy the second of each pair into the first."""
    if numbers := [pair for pair in pairs if isinstance(pair[0], PendingNumber)]:
        targets = tuple(PendingArray(target.buffer) for target, _ in numbers)
        tracer.call([_Copy(_put)], (targets, *(source for _, source in numbers)))
    for target, source in pairs:
        if not isinstance(target, PendingNumber):
            planned, _ = plan_algorithm(_CopyArrays(_same, out=target), (source,), None)
            tracer.add(*planned.launches)


def made_by(commands: Sequence[Command]) -> set[Buffer]:
    return {output.buffer for launch in launches_in(commands) for output in launch.outputs}


def paired(one: tuple[Any, ...], other: tuple[Any, ...]) -> list[tuple[Any, Any]] | None:
    """The values that stand in the same places, if both are nested alike."""
    if repr(replaced(one, lambda _: 0)) != repr(replaced(other, lambda _: 0)):
        return None
    return list(zip(leaves(one), leaves(other), strict=True))


def is_interchangeable(one: Any, other: Any) -> bool:
    """Whether both are whole new arrays, or numbers, that differ only in their contents."""
    if isinstance(one, PendingNumber) or isinstance(other, PendingNumber):
        return _kind_of(one) is not None and _kind_of(one) == _kind_of(other)
    return (
        isinstance(one, PendingArray)
        and isinstance(other, PendingArray)
        and not (one.slices or other.slices)
        and (one.dtype, one.shape, one.library, one.device)
        == (other.dtype, other.shape, other.library, other.device)
    )


def _kind_of(number: Any) -> Any:
    return number.kind if isinstance(number, PendingNumber) else kind_of_value(number)


def one_of(
    step: Step,
    options: Sequence[tuple[Any, ...]],
    selector: PendingNumber,
    choose: Callable[[Any], int],
) -> tuple[Any, ...]:
    """Values that are known only once the host has `selector`, and asks `choose` which."""
    if len(set(map(len, options))) > 1:
        raise EndOfRegion(step)

    def recipe(parts: Sequence[Any], held: Sequence[Any]) -> Any:
        return held[choose(parts[0])]

    return tuple(
        column[0]
        if all(it is column[0] for it in column)
        else Deferred(recipe, (selector,), column)
        for column in zip(*options, strict=True)
    )


@all_or_nothing()
def _choose(tracer: Tracer, step: Conditional, env: Env) -> None:
    _test(tracer, Test(step.predicate), env)
    *given, condition = tracer.values
    arms, results = [], []
    for steps in step.arms:
        tracer.values = tuple(given)
        with recording(tracer) as commands:
            try:
                tracer.follow(steps, env)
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
    tracer.commands.append(Choose(tracer.branch, condition, arms[0], arms[1], step))


def _merge(tracer: Tracer, arms: list[list[Command]], results: list[tuple[Any, ...]]) -> bool:
    """Have both arms leave their results in the same memory, if that changes nothing else."""
    pairs = paired(*results)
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
    tracer.values = replaced(results[0], lambda _: next(remaining))
    return True


CHOICE_STEPS: Handlers = {Test: _test, Conditional: _choose}
