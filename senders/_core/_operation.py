"""Operation states. A pipeline's is one loop that hands a completion from step to step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from threading import get_ident
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ._completion import VALUE, Completion, CompletionReceiver, deliver, failure
from ._env import Env, get_scheduler, started_here
from ._errors import report_undeliverable
from ._events import record_event, recorders
from ._protocol import OperationState, Receiver, Scheduler
from ._tracebacks import blame

if TYPE_CHECKING:
    from ._sender import AnySender, Step

# A sender that completes inside its own start() is followed from there, so that the next steps
# run within whatever it has set up. Past this depth the stack unwinds first.
_MAX_NESTING = 8


class Detour(NamedTuple):
    """Send `completion` through `steps` and then `closing`, before the rest of the pipeline."""

    completion: Completion
    steps: tuple[Step, ...]
    env: Env  # of `steps`; `closing` has the environment of the step that made the detour
    closing: tuple[Step, ...] = ()


class Await(NamedTuple):
    """Connect and start `sender`, and go on with its completion, at `place` if one is given."""

    sender: AnySender
    place: Scheduler | None = None


Outcome: TypeAlias = Completion | Detour | Await


class Route(Sequence["Step"]):
    """The steps still to come: an immutable stack, so that a detour costs constant time."""

    __slots__ = ("_outer", "_position", "_steps", "env")

    def __init__(self, steps: tuple[Step, ...], position: int, env: Env, outer: Route | None):
        self._steps = steps
        self._position = position
        self._outer = outer
        self.env = env

    @staticmethod
    def through(steps: tuple[Step, ...], env: Env, outer: Route | None) -> Route | None:
        return Route(steps, 0, env, outer) if steps else outer

    def after(self, count: int) -> Route | None:
        route: Route | None = self
        while route is not None:
            left = len(route._steps) - route._position
            if count < left:
                return Route(route._steps, route._position + count, route.env, route._outer)
            count -= left
            route = route._outer
        if count:
            raise ValueError("lower(steps, values, env) took more steps than it was offered")
        return None

    def with_envs(self) -> Iterator[tuple[Step, Env]]:
        route: Route | None = self
        while route is not None:
            for position in range(route._position, len(route._steps)):
                yield route._steps[position], route.env
            route = route._outer

    def __iter__(self) -> Iterator[Step]:
        return (step for step, _ in self.with_envs())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int) and index >= 0:
            return tuple(islice(self, index + 1))[index]
        return tuple(self)[index]


class Operation:
    def __init__(
        self, steps: tuple[Step, ...], env: Env, receiver: Receiver, first: Completion | None = None
    ) -> None:
        self._unstarted = [(first or Completion(VALUE, (), get_scheduler(env)), steps, env)]
        self._receiver = receiver
        self._name = " | ".join(map(repr, steps[:16])) if recorders else ""
        if self._name:
            record_event("connect", self._name)
        # A lowered sender may be made of the very steps that it stands for.
        self._lowered_by = receiver.lowered_by if isinstance(receiver, _Resume) else None

    def start(self) -> None:
        if not self._unstarted:
            raise _started_twice()
        first, steps, env = self._unstarted.pop()
        if recorders:
            record_event("start", self._name or repr(steps[-1:]))
        self.advance(first, Route.through(steps, started_here(env), None), 0)

    def advance(self, completion: Completion, route: Route | None, nesting: int) -> None:
        while route is not None:
            env, step, lowered_by = route.env, route._steps[route._position], None
            outcome: Outcome = completion
            rest = route.after(1)
            try:
                if lowered := self._lower(completion, route):
                    rest, lowered_by = route.after(lowered[0]), completion.place
                    outcome = Await(lowered[1], completion.place)
                elif completion.channel in step.channels:
                    outcome = (
                        _traced(step, completion, env)
                        if recorders
                        else step.receive(completion, env)
                    )
            except BaseException as error:
                outcome = failure(blame(error, step), completion.place)
            route = rest

            if isinstance(outcome, Completion):
                completion = outcome
            elif isinstance(outcome, Detour):
                completion = outcome.completion
                route = Route.through(outcome.closing, env, route)
                route = Route.through(outcome.steps, outcome.env, route)
            else:
                resume = _Resume(self, route, env, outcome.place, lowered_by, nesting)
                if (handed_back := resume.run(outcome.sender)) is None:
                    return
                completion = handed_back
        if recorders:
            record_event(f"set_{completion.channel.value}", self._name)
        deliver(self._receiver, completion)

    def _lower(self, completion: Completion, route: Route) -> tuple[int, AnySender] | None:
        """Offer the coming steps to the place where the values are."""
        lower = getattr(completion.place, "lower", None)
        if lower is None or completion.channel is not VALUE or completion.place is self._lowered_by:
            return None
        match lower(route, completion.values, route.env):
            case None | (0, _):
                return None
            case (int(taken), sender) if taken > 0 and hasattr(sender, "connect"):
                return taken, sender
            case answer:
                raise TypeError(
                    f"{type(completion.place).__name__}.lower must return "
                    f"(how many steps it takes, a sender) or None, not {answer!r}"
                )


def _traced(step: Step, completion: Completion, env: Env) -> Outcome:
    began = perf_counter()
    try:
        return step.receive(completion, env)
    finally:
        if step.is_shown:
            record_event("step", repr(step), began=began)


class _Resume(CompletionReceiver):
    """Receives from an awaited sender, and takes the pipeline on from there."""

    def __init__(
        self,
        operation: Operation,
        route: Route | None,
        env: Env,
        place: Scheduler | None,
        lowered_by: Scheduler | None,
        nesting: int,
    ) -> None:
        self._pending = [(operation, route)]  # popped by the one completion
        self._env = env
        self._place = place
        self.lowered_by = lowered_by
        self._nesting = nesting
        self._child: OperationState | None = None
        self._starting_thread: int | None = None
        self._handed_back: Completion | None = None

    def get_env(self) -> Env:
        return self._env

    def run(self, sender: AnySender) -> Completion | None:
        """Start `sender`. Returns its completion if the caller is to go on with it."""
        self._starting_thread = get_ident()
        try:
            self._child = sender.connect(self)
            self._child.start()
        except BaseException as error:
            if self._pending:
                self.complete(failure(error))
            elif isinstance(error, Exception):
                report_undeliverable(error, f"start() of {sender!r}")
            else:
                raise
        self._starting_thread = None
        return self._handed_back

    def complete(self, completion: Completion) -> None:
        if not self._pending:
            raise RuntimeError("a receiver takes exactly one completion, and this one has had it")
        operation, route = self._pending.pop()
        self._child = None
        if self._place is not None:
            completion = completion.at(self._place)
        if self._starting_thread != get_ident():
            operation.advance(completion, route, 0)
        elif self._nesting < _MAX_NESTING:
            operation.advance(completion, route, self._nesting + 1)
        else:
            self._handed_back = completion


class Startable:
    """An operation state that calls `begin` once. What that raises goes to the receiver."""

    def __init__(self, begin: Callable[[], object], receiver: Receiver) -> None:
        self._unstarted = [(begin, receiver)]

    def start(self) -> None:
        if not self._unstarted:
            raise _started_twice()
        begin, receiver = self._unstarted.pop()
        try:
            begin()
        except Exception as error:
            deliver(receiver, failure(error))


def _started_twice() -> RuntimeError:
    return RuntimeError(
        "an operation state starts only once; to run the sender again, "
        "write connect(sender, receiver).start()"
    )
