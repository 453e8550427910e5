"""Steps that hold others. Each joins a region whole, or runs as plain Python."""

import functools
from collections.abc import Callable, Iterator, Sequence

from senders import get_scheduler
from senders._internal import (
    ContinuesOn,
    Env,
    Next,
    OnAdaptor,
    Part,
    Restart,
    StartsOn,
    Step,
    Under,
    context_manager,
)
from senders._internal import Sequence as InSequence

from ._commands import Command
from ._tracer import EndOfRegion, Failed, Handler, Handlers, NeverReturns, Tracer


def all_or_nothing(*, may_call_host: bool = False) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        @functools.wraps(handler)
        def attempt(tracer: Tracer, step: Step, env: Env) -> None:
            commands, length, calls = tracer.commands, len(tracer.commands), tracer.host_calls
            state = tracer.values, tracer.is_here, tracer.branch
            outer = tracer.may_call_host, tracer.kept
            tracer.may_call_host &= may_call_host
            try:
                handler(tracer, step, env)
                tracer.require_here(step)
            except Failed:
                raise
            except Exception as error:
                if tracer.host_calls > calls:
                    raise _after_enqueue(step, error) from None
                del commands[length:]
                tracer.values, tracer.is_here, tracer.branch = state
                if isinstance(error, EndOfRegion):
                    raise
                raise EndOfRegion(
                    step, None if isinstance(error, NeverReturns) else error
                ) from None
            finally:
                tracer.may_call_host, tracer.kept = outer
                tracer.commands, tracer.fusable = commands, None

        return attempt

    return decorate


def _after_enqueue(step: Step, error: Exception) -> Failed:
    if isinstance(error, NeverReturns):
        return Failed()  # The kernel's own error will be sent.
    if not isinstance(error, EndOfRegion):
        return Failed(error)
    if error.cause is not None:
        return Failed(error.cause)
    advice = (
        f"{error.step!r} cannot stay on the stream, in a {step.name} that has called enqueue; "
        f"move one of them out of the {step.name}"
    )
    return Failed(RuntimeError(advice))


@context_manager
def recording(tracer: Tracer) -> Iterator[list[Command]]:
    """Collect commands apart, for a place where they may be skipped."""
    outer, tracer.commands, tracer.is_straight = tracer.commands, [], False
    try:
        yield tracer.commands
    finally:
        tracer.commands = outer


@all_or_nothing(may_call_host=True)
def _expand(
    tracer: Tracer, step: StartsOn | OnAdaptor | InSequence | Part | Under, env: Env
) -> None:
    if isinstance(step, Next | OnAdaptor):
        tracer.require_here(step)
    inner = step.expansion(tracer.target.scheduler, env)
    tracer.may_call_host &= stays_in_region(tracer, [step], env)
    tracer.values = tracer.values if isinstance(step, OnAdaptor) else ()
    tracer.follow_in_envs(inner)


def _restart(tracer: Tracer, step: Restart, env: Env) -> None:
    # A host array's copy lasts as long as its region, so a long sequence needs many regions.
    if (tracer.uses_host_arrays and tracer.is_straight) or tracer.stop_token.stop_requested():
        raise EndOfRegion(step)
    tracer.values, tracer.fusable = (), None
    tracer.is_here = get_scheduler(env) is tracer.target.scheduler


def stays_in_region(tracer: Tracer, steps: Sequence[Step], env: Env) -> bool:
    """Whether the steps are of kinds that are planned unless they are wrong."""
    scheduler = tracer.target.scheduler
    for step in steps:
        if isinstance(step, StartsOn | OnAdaptor | InSequence | Part | Under):
            stays = stays_in_region(tracer, [it for it, _ in step.expansion(scheduler, env)], env)
        elif isinstance(step, Restart):
            stays = not tracer.uses_host_arrays
        else:
            stays = (
                step.scheduler is scheduler
                if isinstance(step, ContinuesOn)
                else tracer.is_simple(step)
            )
        if not stays:
            return False
    return True


NESTING_STEPS: Handlers = {
    **dict.fromkeys((StartsOn, InSequence, Part, OnAdaptor, Under), _expand),
    Restart: _restart,
}
