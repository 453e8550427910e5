"""Most pipelines on a stream are one run from end to end, which a consumer can poll by itself."""

from typing import Any

from .._adaptors import Just
from .._core import (
    AnySender,
    Env,
    Pipeline,
    StopSource,
    StopToken,
    checked,
    get_stop_token,
    recorders,
)

# It stands in for the token that a wait has, until one is arranged.
_NOT_YET_STOPPABLE: Env = {get_stop_token: StopSource().get_token()}


def as_one_run(pipeline: AnySender, stop_token: StopToken | None) -> Any:
    """Offer all the steps, `just` included, to the scheduler that the pipeline first moves to."""
    if type(pipeline) is not Pipeline:
        return None
    steps, form = pipeline._flat or pipeline.flatten()
    if not form.may_be_one_run or recorders:
        return None
    try:
        offer = steps[type(steps[0]) is Just].scheduler._lower_whole  # type: ignore[attr-defined]
    except (AttributeError, IndexError):
        return None
    env = _NOT_YET_STOPPABLE if stop_token is None else {get_stop_token: stop_token}
    if not form.is_checked:
        checked(pipeline, env)
    return offer(steps, form, env)
