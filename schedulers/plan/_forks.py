"""`when_all` and `fork_join` within a region: each child is a branch."""

from typing import Any

from senders._internal import VALUE, Child, Completion, Env, ForkJoin, Joining, WhenAll, WhenAny

from ._commands import Branch, ForkBranches, JoinBranches
from ._nesting import all_or_nothing, stays_in_region
from ._tracer import EndOfRegion, Handlers, Tracer


@all_or_nothing(may_call_host=True)
def _fork(tracer: Tracer, step: Joining | WhenAll | ForkJoin, env: Env) -> None:
    scheduler = tracer.target.scheduler
    if isinstance(step, Joining):
        join, first, children = step.join, step.first, step.children
    else:
        if isinstance(step, ForkJoin):
            tracer.require_here(step)
        join, children = step, step.children(scheduler, env)
        first = step.start_of(Completion(VALUE, tracer.values, scheduler), env)
    if (
        isinstance(join, WhenAny)
        or not getattr(scheduler, "_forks", False)
        or not (first.place is scheduler or any(it.decides_place for it in children))
    ):
        raise EndOfRegion(join)
    tracer.is_straight = False

    parent, kept, may_call_host = tracer.branch, tracer.kept, tracer.may_call_host
    numbers = tuple(next(tracer.branch_numbers) for _ in children)
    watched = parent.watched
    sent: list[tuple[Any, ...]] = [()] * len(children)
    tracer.commands.append(fork := ForkBranches(parent.number, numbers))
    try:
        # An enqueue cannot be taken back, so children that may not fit are tried before any is.
        for stays, k in sorted(
            (stays_in_region(tracer, *child), k) for k, child in enumerate(children)
        ):
            tracer.branch = Branch(numbers[k], parent.watched | 1 << numbers[k] % 64)
            tracer.kept = (*kept, first.values, *sent)
            tracer.may_call_host = may_call_host and stays
            sent[k] = _child(tracer, children[k], first)
            watched |= tracer.branch.watched
    finally:
        if tracer.commands and tracer.commands[-1] is fork:  # No child has any work.
            tracer.commands.pop()
        else:
            tracer.commands.append(JoinBranches(parent.number, numbers))
    tracer.branch, tracer.is_here = Branch(parent.number, watched), True
    tracer.values = tuple(value for values in sent for value in values)


def _child(tracer: Tracer, child: Child, first: Completion) -> tuple[Any, ...]:
    tracer.values, tracer.is_here = first.values, first.place is tracer.target.scheduler
    tracer.follow(child.steps, child.env)
    if child.decides_place:
        tracer.require_here(child.steps[-1])
    return tracer.values


FORK_STEPS: Handlers = dict.fromkeys((Joining, WhenAll, ForkJoin), _fork)
