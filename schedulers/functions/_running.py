"""Runs a pipeline on real arrays, whichever library they are of."""

from collections.abc import Sequence
from typing import Any

from senders import Scheduler
from senders._internal import ForkJoin, Just, Pipeline, Step, WhenAll
from senders.algorithms._internal import Fold

from .._submit import submit
from ..cuda._internal import LateErrors, StreamSubmission


def values_of(scheduler: Scheduler, sender: Pipeline, errors: LateErrors) -> tuple[Any, ...]:
    submission = submit(scheduler, sender)
    values = submission.values
    if type(submission) is StreamSubmission:
        errors.watch(submission)
    return values


def inputs_of(steps: Sequence[Step]) -> list[Any]:
    """Return the columns and the inits, which are the inputs that can get a gradient."""
    found: list[Any] = []
    for step in steps:
        if type(step) is Just:
            found += step.values
        elif isinstance(step, Fold):
            if (init := step.init) is not None:
                found += init if isinstance(init, tuple) else (init,)
        elif type(step) is ForkJoin or type(step) is WhenAll:
            for body in step.bodies:
                found += inputs_of(body)
    return found
