"""`when_all` and `fork_join` within a region: each child is a branch."""

from collections.abc import Sequence
from typing import Any

from senders._internal import Child, ForkJoin, Joining, WhenAll, WhenAny

from ._commands import Branch, ForkBranches, JoinBranches
from ._endings import EndOfRegion
from ._nesting import all_or_nothing, can_enqueue, holds_enqueue
from ._symbols import Ref
from ._tracer import Handlers, Tracer


def in_launch_order(children: Sequence[Child], scheduler: Any) -> list[int]:
    """Return the children's indices in the order in which to launch them.

    Children with an `enqueue` come last. Calling it cannot be undone, and another child may yet
    turn out not to fit the region.
    """
    return sorted(
        range(len(children)),
        key=lambda k: holds_enqueue(children[k].steps, scheduler, children[k].env),
    )


@all_or_nothing(may_call_host=True)
def _fork(tracer: Tracer, step: Ref, env: Ref) -> None:
    scheduler, join = tracer.scheduler, step.value
    if isinstance(join, Joining):
        join = join.join
    if isinstance(join, WhenAny) or not tracer.target.forks:
        raise EndOfRegion(join)
    if isinstance(step.value, Joining):
        children, first = step.attribute("children"), step.attribute("first")
        given = first.attribute("values").items()
        starts_here = first.attribute("place").is_same(scheduler)
    else:
        children = tracer.script.follow("{}.children({}, {})", step, scheduler, env)
        if isinstance(join, ForkJoin):
            tracer.require_here(join)
            given, starts_here = tracer.values, True
        else:
            given, starts_here = (), tracer.starts_here(env)
    if not (starts_here or any(it.decides_place for it in children.value)):
        raise EndOfRegion(join)

    tracer.is_straight = False
    parent, may_call_host = tracer.branch, tracer.may_call_host
    numbers = tuple(range(tracer.branches, tracer.branches + len(children.value)))
    tracer.branches += len(numbers)
    bodies = [(it.attribute("steps").items(), it.attribute("env")) for it in children.items()]
    may_call_host = may_call_host and all(
        can_enqueue(tracer, *body)
        for body, (steps, child_env) in zip(bodies, children.value, strict=True)
        if holds_enqueue(steps, scheduler.value, child_env)
    )
    watched = parent.watched
    sent: list[tuple[Any, ...]] = [()] * len(numbers)
    tracer.commands.append(fork := ForkBranches(parent.number, numbers))
    for k in in_launch_order(children.value, scheduler.value):
        child = children.value[k]
        tracer.branch = parent.child(numbers[k])
        tracer.may_call_host = may_call_host and holds_enqueue(
            child.steps, scheduler.value, child.env
        )
        tracer.values, tracer.is_here = given, starts_here
        tracer.follow(*bodies[k])
        if child.decides_place:
            tracer.require_here(child.steps[-1])
        sent[k] = tracer.values
        watched |= tracer.branch.watched
    if tracer.commands[-1] is fork:  # No child has any work.
        tracer.commands.pop()
    else:
        tracer.commands.append(JoinBranches(parent.number, numbers))
    tracer.branch, tracer.is_here = Branch(parent.number, watched), True
    tracer.values = tuple(value for values in sent for value in values)


FORK_STEPS: Handlers = dict.fromkeys((Joining, WhenAll, ForkJoin), _fork)
