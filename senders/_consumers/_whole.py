"""A fast path for a pipeline that compiles to one plan, which the waiting thread can drive."""

from typing import Any

from .._adaptors import Just
from .._core import (
    AnySender,
    Env,
    Form,
    OperationState,
    Pipeline,
    Receiver,
    Step,
    StopSource,
    StopToken,
    checked,
    get_stop_token,
    recorders,
)

# A placeholder stop token, used until the wait is set up and has a real one.
_NOT_YET_STOPPABLE: Env = {get_stop_token: StopSource().get_token()}


def _offer(pipeline: AnySender, hook: str) -> tuple[Any, tuple[Step, ...], Form] | None:
    """The method `hook` of the pipeline's first scheduler, with the steps and their form."""
    if type(pipeline) is not Pipeline:
        return None
    steps, form = pipeline._flat or pipeline.flatten()
    if not form.may_be_one_run or recorders:
        return None
    try:
        return getattr(steps[type(steps[0]) is Just].scheduler, hook), steps, form  # type: ignore[attr-defined]
    except (AttributeError, IndexError):
        return None


def as_one_run(pipeline: AnySender, stop_token: StopToken | None) -> Any:
    """A run that can be polled, if a stream takes all the steps, `just` included."""
    if (offer := _offer(pipeline, "_lower_whole")) is None:
        return None
    lower, steps, form = offer
    env = _NOT_YET_STOPPABLE if stop_token is None else {get_stop_token: stop_token}
    if not form.is_checked:
        checked(pipeline, env)
    return lower(steps, form, env)


def start_waited(pipeline: AnySender, operation: OperationState, receiver: Receiver) -> None:
    """Start the operation from a thread that will wait for it, and so may do the work itself."""
    if (offer := _offer(pipeline, "_start_waited")) is None:
        operation.start()
    else:
        start, steps, form = offer
        start(operation, steps, form, receiver)
