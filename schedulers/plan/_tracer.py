"""Follows steps without running them, and records the commands that will run them.

Steps, environments and values are stand-ins here. A step's class and options may be read from its
value on the first run, since its form fixes them. Everything else must be read through the script.
"""

from __future__ import annotations

import functools
import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeAlias

from senders import get_scheduler, get_stop_token
from senders._internal import Bulk, ContinuesOn, Enqueue, Enter, Just, ReadEnv, Step, Then
from senders.algorithms._internal import Fold, Map

from ._chains import Planned
from ._commands import Command, Launch, Start
from ._endings import CallsHost, EndOfRegion, NeedsLength, NeverReturns
from ._fusion import may_follow_shortened, plan_algorithm
from ._host_reads import HostReads
from ._map_kernel import plan_bulk
from ._memory import Deferred, PendingArray, has_unknown_length
from ._script import Script
from ._steps import traced_algorithm, traced_step
from ._symbols import Ref, value_of
from ._target import Target
from ._then_kernel import MAX_FUSED, plan_thens
from ._views import TracedView

Handler: TypeAlias = Callable[["Tracer", Ref, Ref], None]
Handlers: TypeAlias = dict[type, Handler]


class Tracer:
    def __init__(
        self, script: Script, target: Target, env: Ref, start: Start, handlers: Handlers
    ) -> None:
        self.script = script
        self.target = target
        self.scheduler = script.parameter("scheduler")
        self.values: tuple[Any, ...] = script.typed_by_key(script.parameter("values").items())
        self.is_here = start.is_here  # whether the values are on the target
        self.branch = start.branch
        self.branches = start.branches  # how many branches the run has had so far
        self.commands: list[Command] = []
        self.reads = HostReads(script, follows_work=start.follows_work)
        self.is_straight = start.is_straight
        self.may_call_host = target.enqueues
        self.uses_host_arrays = start.uses_host_arrays
        self.fusable: Planned | None = None
        self._launch_ids = itertools.count(1)
        self._env = env
        self._handlers = handlers

    def follow(self, steps: Iterable[Ref], env: Ref) -> None:
        """Trace all of the steps, which are nested in another step."""
        self.follow_in_envs(zip(steps, itertools.repeat(env)))

    def follow_in_envs(self, steps: Iterable[tuple[Ref, Ref]]) -> None:
        self.fusable = None
        for _ in self.take(iter(steps)):
            pass
        self.fusable = None

    def take(self, steps: Iterator[tuple[Ref, Ref]], *, for_host: bool = False) -> Iterator[int]:
        """Trace the steps, and yield how many were taken each time: one, or a run of `then`s.

        It reads ahead in `steps` only after a `then`. With `for_host`, what the last step sends
        goes to the host.
        """
        ahead: deque[tuple[Ref, Ref]] = deque()
        while pair := ahead.popleft() if ahead else next(steps, None):
            step, env = pair
            if env is not self._env and not self._token_in(env).is_same(self._token_in(self._env)):
                raise EndOfRegion(step.value)
            if type(step.value) is not Then:
                with self.reads.of_getters(step.value):
                    handler_for(type(step.value), self._handlers)(self, step, env)
                yield 1
                continue
            while len(ahead) < MAX_FUSED - 1 and (not ahead or _is_then(ahead[-1])):
                if (pair := next(steps, None)) is None:
                    break
                ahead.append(pair)
            thens = [step, *(it for it, _ in itertools.takewhile(_is_then, ahead))]
            taken, self.values = self.call(
                list(map(traced_step, thens)), self.values, for_host=for_host and pair is None
            )
            for _ in range(taken - 1):
                ahead.popleft()
            yield taken

    def _token_in(self, env: Ref) -> Ref:
        return self.script.follow("{}.get({}, {})", env, get_stop_token, get_stop_token({}))

    def is_stopped(self) -> bool:
        return self.script.decide("{}.stop_requested()", self._token_in(self._env))

    def starts_here(self, env: Ref) -> bool:
        """Whether a `just` in this environment completes on the target."""
        return self.script.decide("{}.get({}) is {}", env, get_scheduler, self.scheduler)

    def call(
        self,
        thens: list[Any],
        values: tuple[Any, ...],
        key: Hashable = None,
        *,
        for_host: bool = False,
    ) -> tuple[int, tuple[Any, ...]]:
        """Plan a run of `then`s. Returns how many of them are taken, and what they send."""
        self.require_usable(thens[0], values)
        with self.reads.of_getters(thens[0]):
            taken, launch, sent = plan_thens(self.script, thens, values, key, for_host=for_host)
        if launch is not None:
            self.add(launch)
        self.fusable = None
        if sent is None:
            raise NeverReturns(taken)
        return taken, sent

    def add(self, launch: Launch) -> None:
        for view in launch.views:
            if isinstance(view, TracedView) and not isinstance(view.example, PendingArray):
                self.target.require_reachable(view, launch.name)
                self.uses_host_arrays |= view.host is not None
        launch.id, launch.branch = next(self._launch_ids), self.branch
        # Do not promise that the launch overwrites its outputs if it may be skipped, or if that
        # depends on offsets that an earlier kernel may have changed.
        if not self.is_straight or (launch.covers is not True and self.reads.has_written):
            launch.overwritten = ()
        self.reads.note_writes(launch)
        self.commands.append(launch)
        self.fusable = None

    def require_here(self, step: Step) -> None:
        if not self.is_here:
            raise EndOfRegion(step)

    def require_usable(self, step: Step, values: tuple[Any, ...]) -> None:
        self.require_here(step)
        if any(type(value_of(it)) is Deferred for it in values):
            raise NeedsLength(step) if has_unknown_length(values) else EndOfRegion(step)


def _is_then(pair: tuple[Ref, Ref]) -> bool:
    return type(pair[0].value) is Then


def handler_for(kind: type, handlers: Handlers) -> Handler:
    if kind not in handlers:
        handlers[kind] = next(handlers[it] for it in kind.__mro__ if it in handlers)
    return handlers[kind]


def _bulk(tracer: Tracer, step: Ref, env: Ref) -> None:
    tracer.require_usable(step.value, tracer.values)
    if size := tracer.reads.shape_of(step, tracer.values):
        threads = functools.partial(tracer.target.threads, tracer.scheduler)
        tracer.add(plan_bulk(step, size, tracer.values, threads))


def _algorithm(tracer: Tracer, origin: Ref, env: Ref) -> None:
    before, values = tracer.fusable, tracer.values
    if before and before.unshortened and may_follow_shortened(origin.value):
        values = before.unshortened
    tracer.require_usable(origin.value, values)
    count_of = functools.partial(tracer.reads.count_of, origin.value)
    step, columns = traced_algorithm(origin, values, count_of)
    planned, replaces = plan_algorithm(tracer.script, step, columns, before)
    if not replaces:
        tracer.require_usable(origin.value, tracer.values)
    start = len(tracer.commands)
    try:
        for launch in planned.launches:
            tracer.add(launch)
    except Exception:
        del tracer.commands[start:]
        raise
    if before and replaces:
        del tracer.commands[start - len(before.launches) : start]
    tracer.values, tracer.fusable = planned.values, planned


def _enqueue(tracer: Tracer, step: Ref, env: Ref) -> None:
    tracer.require_usable(step.value, tracer.values)
    raise (CallsHost if tracer.may_call_host else EndOfRegion)(step.value)


def _values_read(step: Any, env: Any) -> Any:
    return step.receive(None, env).values


def _just(tracer: Tracer, step: Ref, env: Ref) -> None:
    if isinstance(step.value, Just):
        values = tracer.script.typed_by_key(step.attribute("values").items())
    else:
        values = tracer.reads.answer(_values_read, step, env).items()
    tracer.values, tracer.fusable = values, None
    tracer.is_here = tracer.starts_here(env)


def _move(tracer: Tracer, step: Ref, env: Ref) -> None:
    if not step.attribute("scheduler").is_same(tracer.scheduler) or tracer.is_stopped():
        raise EndOfRegion(step.value)
    tracer.is_here = True


def never_taken(tracer: Tracer, step: Ref, env: Ref) -> None:
    raise EndOfRegion(step.value)


SIMPLE_STEPS: Handlers = {
    Bulk: _bulk,
    Map: _algorithm,
    Fold: _algorithm,
    Enqueue: _enqueue,
    Just: _just,
    ReadEnv: _just,
    ContinuesOn: _move,
    Enter: _move,
    Step: never_taken,
}
