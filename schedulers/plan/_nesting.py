"""Plans steps that contain other steps. Each joins a region whole, or runs as plain Python."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from senders._internal import (
    Bulk,
    ContinuesOn,
    Enqueue,
    Env,
    Just,
    Next,
    OnAdaptor,
    Part,
    ReadEnv,
    Restart,
    StartsOn,
    Step,
    Then,
    Under,
    context_manager,
)
from senders._internal import Sequence as InSequence
from senders.algorithms._internal import Fold, Map

from ._commands import Command
from ._endings import EndOfRegion, NeverReturns
from ._symbols import Ref
from ._tracer import Handler, Handlers, Tracer

EXPANDING_STEPS = StartsOn, InSequence, Part, OnAdaptor, Under


def all_or_nothing(*, may_call_host: bool = False) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        @functools.wraps(handler)
        def attempt(tracer: Tracer, step: Ref, env: Ref) -> None:
            commands, length = tracer.commands, len(tracer.commands)
            state = tracer.values, tracer.is_here, tracer.branch
            could_call_host = tracer.may_call_host
            tracer.may_call_host &= may_call_host
            try:
                handler(tracer, step, env)
                tracer.require_here(step.value)
            except Exception as error:
                del commands[length:]
                tracer.values, tracer.is_here, tracer.branch = state
                if isinstance(error, EndOfRegion):
                    raise
                cause = None if isinstance(error, NeverReturns) else error
                raise EndOfRegion(step.value, cause) from None
            finally:
                tracer.may_call_host = could_call_host
                tracer.commands, tracer.fusable = commands, None

        return attempt

    return decorate


@context_manager
def recording(tracer: Tracer) -> Iterator[list[Command]]:
    """Record commands in a separate list, such as a loop's body, that a run may skip."""
    outer, tracer.commands, tracer.is_straight = tracer.commands, [], False
    try:
        yield tracer.commands
    finally:
        tracer.commands = outer


def _expansion(tracer: Tracer, step: Ref, env: Ref) -> list[tuple[Ref, Ref]]:
    pairs = tracer.script.follow("{}.expansion({}, {})", step, tracer.scheduler, env)
    # Ending the region makes these steps be offered one by one, so that they can be cut into
    # several plans. On a stream that would cost a wait, so it is not done there.
    if len(pairs.value) > tracer.target.most_steps and not tracer.target.enqueues:
        raise EndOfRegion(step.value)
    return [(it.item(0), it.item(1)) for it in pairs.items()]


@all_or_nothing(may_call_host=True)
def _expand(tracer: Tracer, step: Ref, env: Ref) -> None:
    if isinstance(step.value, Next | OnAdaptor):
        tracer.require_here(step.value)
    tracer.may_call_host = tracer.may_call_host and can_enqueue(tracer, [step], env)
    tracer.values = tracer.values if isinstance(step.value, OnAdaptor) else ()
    tracer.follow_in_envs(_expansion(tracer, step, env))


def _restart(tracer: Tracer, step: Ref, env: Ref) -> None:
    # The device copy of a host array lives as long as its region. Ending the region here keeps a
    # long `sequence` from holding all its copies at once.
    if (tracer.uses_host_arrays and tracer.is_straight) or tracer.is_stopped():
        raise EndOfRegion(step.value)
    tracer.values, tracer.fusable = (), None
    tracer.is_here = tracer.starts_here(env)


def holds_enqueue(steps: Iterable[Step], scheduler: Any, env: Env) -> bool:
    """Whether the steps contain an `enqueue`, not counting those in loops, choices and joins.

    Where one of those is nested in another step, a region never calls its `enqueue`.
    """
    return any(
        holds_enqueue([it for it, _ in step.expansion(scheduler, env)], scheduler, env)
        if isinstance(step, EXPANDING_STEPS)
        else isinstance(step, Enqueue)
        for step in steps
    )


def can_enqueue(tracer: Tracer, steps: Sequence[Ref], env: Ref) -> bool:
    """Whether the steps contain an `enqueue`, and all are sure to stay on this scheduler.

    That must be known beforehand, since a call of `enqueue` cannot be undone.
    """
    is_held = holds_enqueue([it.value for it in steps], tracer.scheduler.value, env.value)
    return is_held and all(_stays(tracer, it, env) for it in steps)


def _stays(tracer: Tracer, step: Ref, env: Ref) -> bool:
    """Whether the step is of a kind that can always be planned, unless it has an error."""
    if isinstance(step.value, EXPANDING_STEPS):
        return all(_stays(tracer, *pair) for pair in _expansion(tracer, step, env))
    if isinstance(step.value, Restart):
        return not tracer.uses_host_arrays
    if isinstance(step.value, ContinuesOn):
        return step.attribute("scheduler").is_same(tracer.scheduler)
    return isinstance(step.value, Then | Bulk | Map | Fold | Enqueue | Just | ReadEnv)


NESTING_STEPS: Handlers = {**dict.fromkeys(EXPANDING_STEPS, _expand), Restart: _restart}
