"""Runs a pipeline so that its results land in arrays that a framework has made for them."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from senders import Scheduler, just
from senders._internal import ForkJoin, Pipeline, Step, WhenAll, linked
from senders.algorithms._internal import Shape, Transform

from ..cuda._internal import LateErrors
from ..plan._internal import same_row
from ._outline import outline_of
from ._running import values_of

# The shapes that a pipeline's last step sends. If that is a join, a list of its branches' endings.
Ending: TypeAlias = "tuple[Shape, ...] | list[Ending]"


def _ending_of(steps: tuple[Step, ...], before: tuple[Step, ...] = ()) -> Ending:
    """Return the shapes that the steps send, as an `Ending`. Their arrays must be dummies."""
    if type(last := steps[-1] if steps else None) is ForkJoin or type(last) is WhenAll:
        return [_ending_of(it, (*before, *steps[:-1])) for it in last.bodies]
    whole = linked((*before, *steps))
    return tuple(shape for shape, _ in outline_of(whole, whole))


def storing(sender: Pipeline, examples: Pipeline, outputs: Sequence[Any]) -> Pipeline:
    """Return the sender, changed to write its results to `outputs` where it can.

    `examples` is the same pipeline on dummy arrays.
    """
    return linked(_storing(sender.steps, _ending_of(examples.steps), iter(outputs)))


def run_into(
    outputs: Sequence[Any], scheduler: Scheduler, sender: Pipeline, errors: LateErrors
) -> None:
    """Run what `storing` made, and copy any result that it could not store."""
    values = values_of(scheduler, sender, errors)
    for value, output in zip(values, outputs, strict=True):
        if value is not output:
            values_of(scheduler, Pipeline(Transform(same_row, (output,)), just(value)), errors)


def _storing(steps: tuple[Step, ...], ending: Ending, outputs: Iterator[Any]) -> tuple[Step, ...]:
    """If the results have one shape, append a `transform` that stores them.

    It is fused into the kernel before it. Each branch of a final join is treated alike.
    """
    if isinstance(ending, tuple):
        own = tuple(next(outputs) for _ in ending)
        return (*steps, Transform(same_row, own)) if len(set(ending)) == 1 else steps
    join: Any = steps[-1]
    bodies = tuple(_storing(*it, outputs) for it in zip(join.bodies, ending, strict=True))
    if type(join) is ForkJoin:
        return *steps[:-1], ForkJoin(join.adaptors, bodies)
    return *steps[:-1], WhenAll(tuple(map(linked, bodies)))
