"""Traces a region: as many of the coming steps as one plan can hold."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Self

from senders._internal import Enqueue, Env, Route, Step, Then

from ._choices import CHOICE_STEPS
from ._commands import FIRST, Start
from ._endings import CallsHost, EndOfRegion, NeverReturns
from ._forks import FORK_STEPS
from ._loops import LOOP_STEPS
from ._nesting import EXPANDING_STEPS, NESTING_STEPS
from ._script import Script
from ._symbols import Ref
from ._target import Target
from ._tracer import SIMPLE_STEPS, Tracer, handler_for, never_taken

_HANDLERS = SIMPLE_STEPS | NESTING_STEPS | FORK_STEPS | CHOICE_STEPS | LOOP_STEPS


def as_route(steps: Sequence[Step], env: Env) -> Route:
    return steps if type(steps) is Route else Route(tuple(steps), 0, env, None)


def is_never_taken(route: Route) -> bool:
    """A quick test of whether the route's next step always runs as plain Python."""
    return _HANDLERS.get(type(route.steps[route.position])) is never_taken


def may_be_one_region(steps: Sequence[Step], target: Target, scheduler: Any, env: Env) -> bool:
    """Return False if the steps' types alone rule out a single region, which saves tracing."""

    def may_be_taken(step: Step) -> bool:
        if type(step) is Then:  # The tracer takes runs of these itself, with no handler.
            return True
        if isinstance(step, EXPANDING_STEPS):
            inner = [it for it, _ in step.expansion(scheduler, env)]
            return may_be_one_region(inner, target, scheduler, env)
        if isinstance(step, tuple(FORK_STEPS)):
            return target.forks
        is_planned = handler_for(type(step), _HANDLERS) is not never_taken
        return is_planned and not isinstance(step, Enqueue)

    return len(steps) <= target.most_steps and all(map(may_be_taken, steps))


class Region:
    """A region that is being traced.

    Use it in a `with` block, at whose end its stand-ins release the user's objects.
    """

    is_whole = False  # whether its steps are a whole pipeline, and so always begin at position 0

    def __init__(
        self,
        target: Target,
        scheduler: Any,
        route: Route,
        values: tuple[Any, ...],
        start: Start = FIRST,
        answers: dict[Hashable, Any] | None = None,
    ) -> None:
        self.script = script = Script(
            steps=route.steps,
            position=route.position,
            env=route.env,
            outer=route.outer,
            values=values,
            scheduler=scheduler,
            answers={} if answers is None else answers,
        )
        self.start = start
        self.path: list[Hashable] = []  # the forms of the steps that were looked at
        self.taken = 0
        self.obstacle: Exception | None = None  # the exception that ended the region
        self.never_returns = False
        self.is_cut = False  # whether it ended only because it reached the limit on steps
        self.tracer = Tracer(script, target, script.parameter("env"), start, _HANDLERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.script.close()

    def _steps(self) -> Iterator[tuple[Ref, Ref]]:
        parts = "steps", "position", "env", "outer"
        steps, position, env, outer = map(self.script.parameter, parts)
        while True:
            for k in range(len(steps.value) - position.value):
                step = steps.item(k if self.is_whole else position.as_size() + k)
                self.path.append(step.value.form)
                yield step, env
            self.path.append(outer.value is None)
            if outer.value is None:
                return
            steps, position, env, outer = map(outer.attribute, parts)

    def trace(self) -> Self:
        """Trace steps until one cannot be planned, which ends the region.

        That step's error is not raised yet. The step is offered again as the first of a new region,
        with every value at hand, and only then raises.
        """
        tracer, seen = self.tracer, 0
        values = tracer.values
        try:
            for_host = tracer.target.waits and not self.start.is_inner
            for some in tracer.take(self._steps(), for_host=for_host):
                seen += some
                if tracer.is_here or self.start.is_inner:
                    self.taken, values = seen, tracer.values
                    if seen >= tracer.target.most_steps:
                        self.is_cut = True
                        break
        except NeverReturns as end:
            self.taken, values, self.never_returns = seen + end.args[0], (), True
        except Exception as error:
            if not seen and not isinstance(error, EndOfRegion):
                raise
            if isinstance(error, CallsHost):
                self.taken, values = seen, tracer.values
            self.obstacle = error.with_traceback(None)
            error.__context__ = None  # Its traceback would hold this frame.
        tracer.values = values
        tracer.is_here |= self.taken < seen
        return self

    @property
    def end(self) -> Start:
        """Where the same run's next plan starts."""
        tracer = self.tracer
        return self.start._replace(
            branch=tracer.branch,
            branches=tracer.branches,
            is_here=tracer.is_here,
            follows_work=True,
            is_first=False,
            is_straight=tracer.is_straight,
            uses_host_arrays=tracer.uses_host_arrays,
        )
