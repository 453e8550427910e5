"""Follows steps without running them, and writes down the commands that will."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice, repeat, takewhile
from typing import Any, Protocol, TypeAlias

from senders import get_scheduler, get_stop_token
from senders._internal import (
    VALUE,
    Bulk,
    Completion,
    ContinuesOn,
    Enqueue,
    Env,
    Just,
    ReadEnv,
    Step,
    Then,
    View,
)
from senders.algorithms._internal import Fold, Map

from ..host._internal import Enter
from ._commands import Branch, Command, Launch
from ._fusion import Planned, plan_algorithm
from ._map_kernel import plan_bulk
from ._memory import Deferred, PendingArray
from ._then_kernel import MAX_FUSED, plan_thens

Handler: TypeAlias = Callable[["Tracer", Any, Env], None]
Handlers: TypeAlias = dict[type, Handler]


class Target(Protocol):
    """What the tracer needs to know of a compiled scheduler."""

    @property
    def scheduler(self) -> Any: ...

    @property
    def threads(self) -> int:
        """How many may run at once."""

    def require_reachable(self, view: View, adaptor: str) -> None:
        """Raise if kernels cannot use the array."""

    def enqueue(self, step: Enqueue[Any], tracer: Tracer) -> tuple[Any, ...]:
        """Begin the commands so far, call the step's function, and return what it sends."""


class EndOfRegion(Exception):
    """The step cannot be part of the region, and is to run as plain Python."""

    def __init__(self, step: Step, cause: Exception | None = None) -> None:
        self.step = step
        self.cause = cause  # the error of a step inside it, which that will raise again


class NeverReturns(Exception):
    """The last kernel always fails, so there are no values to follow. It holds `args[0]` steps."""


class Failed(Exception):
    """Work has begun that cannot be taken back, so the region ends, with the errors `args`."""


class Tracer:
    def __init__(
        self, target: Target, values: tuple[Any, ...], env: Env, handlers: Handlers
    ) -> None:
        self.target = target
        self.values = values
        self.commands: list[Command] = []
        self.branch = Branch()
        self.is_here = True  # whether the values are on the target, as after `just` they may not be
        self.stop_token = get_stop_token(env)
        self.obstacle: Exception | None = None  # what ended the region
        self.errors: list[BaseException] = []  # with which it is to complete
        self.never_returns = False
        self.kept: tuple[Any, ...] = ()  # the values of other branches
        self.is_straight = True  # so far, no step that may skip others
        self.may_call_host = True
        self.host_calls = 0
        self.uses_host_arrays = False
        # What else the commands depend on: functions that need no launch, and bulks' shapes.
        self.unlaunched: list[Launch] = []
        self.sizes: list[tuple[Any, tuple[Any, ...], int]] = []
        self.fusable: Planned | None = None
        self.branch_numbers = count(1)
        self._launch_ids = count(1)
        self._has_written = False
        self._handlers = handlers

    def take(self, steps: Iterable[tuple[Step, Env]]) -> int:
        """Take as many of the steps as will fit one region, and say how many.

        A step that cannot be planned ends the region. It is then offered again, with every
        value at hand, as the first step of a region: only then is its error raised.
        """
        seen = taken = 0
        values = self.values
        try:
            for some in self._follow(iter(steps)):
                seen += some
                if self.is_here:
                    taken, values = seen, self.values
        except NeverReturns as end:
            taken, values, self.never_returns = seen + end.args[0], (), True
        except Failed as end:
            taken, values, self.errors = seen + 1, (), list(end.args)
        except Exception as error:
            if not seen and not isinstance(error, EndOfRegion):
                raise
            self.obstacle = error.with_traceback(None)
        self.values = values
        return taken

    def follow(self, steps: Iterable[Step], env: Env) -> None:
        """Take all of the steps, which are inside another."""
        self.follow_in_envs(zip(steps, repeat(env)))

    def follow_in_envs(self, steps: Iterable[tuple[Step, Env]]) -> None:
        self.fusable = None
        for _ in self._follow(iter(steps)):
            pass
        self.fusable = None

    def _follow(self, steps: Iterator[tuple[Step, Env]]) -> Iterator[int]:
        ahead: deque[tuple[Step, Env]] = deque()
        while pair := ahead.popleft() if ahead else next(steps, None):
            step, env = pair
            if get_stop_token(env) is not self.stop_token:
                raise EndOfRegion(step)
            if type(step) is not Then:
                self._handler_for(type(step))(self, step, env)
                yield 1
                continue
            ahead.extend(islice(steps, MAX_FUSED - 1 - len(ahead)))
            thens = [step, *(it for it, _ in takewhile(lambda it: type(it[0]) is Then, ahead))]
            taken, self.values = self.call(thens, self.values)
            for _ in range(taken - 1):
                ahead.popleft()
            yield taken

    def _handler_for(self, kind: type) -> Handler:
        if kind not in self._handlers:
            self._handlers[kind] = next(
                self._handlers[it] for it in kind.__mro__ if it in self._handlers
            )
        return self._handlers[kind]

    def is_simple(self, step: Step) -> bool:
        return type(step) is Then or self._handler_for(type(step)) in (
            _bulk,
            _algorithm,
            _enqueue,
            _just,
        )

    def call(self, thens: list[Any], values: tuple[Any, ...]) -> tuple[int, tuple[Any, ...]]:
        """Plan a run of `then`s. Returns how many of them are taken, and what they send."""
        self.require_usable(thens[0], values)
        taken, launch, sent = plan_thens(thens, values)
        if launch.size:
            self.add(launch)
        else:
            self.unlaunched.append(launch)
        self.fusable = None
        if sent is None:
            raise NeverReturns(taken)
        return taken, sent

    def add(self, launch: Launch, *, is_known: bool = False) -> None:
        for view in () if is_known else launch.views:
            if not isinstance(view, PendingArray):
                self.target.require_reachable(view, launch.name)
                self.uses_host_arrays |= view.host is not None
        launch.id, launch.branch = next(self._launch_ids), self.branch
        # What a scan covers follows from offsets that an earlier kernel may have changed.
        if not self.is_straight or (launch.segments and (self._has_written or self.host_calls)):
            launch.overwritten = ()
        self._has_written |= bool(launch.kernel.written)
        self.commands.append(launch)
        self.fusable = None

    def require_here(self, step: Step) -> None:
        if not self.is_here:
            raise EndOfRegion(step)

    def require_usable(self, step: Step, values: tuple[Any, ...]) -> None:
        if not self.is_here or Deferred in map(type, values):
            raise EndOfRegion(step)


def _bulk(tracer: Tracer, step: Bulk, env: Env) -> None:
    tracer.require_usable(step, tracer.values)
    size = step.size(tracer.values)
    if callable(step.shape):
        tracer.sizes.append((step.shape, tracer.values, size))
    if size:
        tracer.add(plan_bulk(step, size, tracer.values, tracer.target.threads))


def _algorithm(tracer: Tracer, step: Map | Fold, env: Env) -> None:
    tracer.require_usable(step, tracer.values)
    planned, replaces = plan_algorithm(step, tracer.values, tracer.fusable)
    start = len(tracer.commands)
    try:
        for launch in planned.launches:
            tracer.add(launch)
    except Exception:
        del tracer.commands[start:]
        raise
    if replaces:
        del tracer.commands[start - 1]
    tracer.values, tracer.fusable = planned.values, planned


def _enqueue(tracer: Tracer, step: Enqueue[Any], env: Env) -> None:
    tracer.require_usable(step, tracer.values)
    if not tracer.may_call_host:
        raise EndOfRegion(step)
    tracer.values, tracer.fusable = tracer.target.enqueue(step, tracer), None
    tracer.host_calls += 1


def _just(tracer: Tracer, step: Just | ReadEnv, env: Env) -> None:
    tracer.values, tracer.fusable = step.receive(Completion(VALUE, ()), env).values, None
    tracer.is_here = get_scheduler(env) is tracer.target.scheduler


def _move(tracer: Tracer, step: ContinuesOn | Enter, env: Env) -> None:
    if step.scheduler is not tracer.target.scheduler or tracer.stop_token.stop_requested():
        raise EndOfRegion(step)
    tracer.is_here = True


def is_never_taken(step: Step, handlers: Handlers) -> bool:
    return handlers.get(type(step)) is _unknown


def _unknown(tracer: Tracer, step: Step, env: Env) -> None:
    raise EndOfRegion(step)


SIMPLE_STEPS: Handlers = {
    Bulk: _bulk,
    Map: _algorithm,
    Fold: _algorithm,
    Enqueue: _enqueue,
    Just: _just,
    ReadEnv: _just,
    ContinuesOn: _move,
    Enter: _move,
    Step: _unknown,
}
