"""Operation states. A pipeline's is one loop that hands a completion from step to step."""

from __future__ import annotations

from threading import get_ident
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .._arrays import current_streams, gpus_in_use
from ._boundary import connect_ours
from ._completion import VALUE, Completion, CompletionReceiver, deliver, failure
from ._context import SavedContext
from ._env import Env, get_scheduler, get_starting_streams
from ._errors import report_undeliverable
from ._events import record_event, recorders
from ._protocol import OperationState, Receiver, Scheduler
from ._route import Route
from ._run import Run
from ._startable import started_twice
from ._tracebacks import blame
from ._waiters import get_waiter

if TYPE_CHECKING:
    from ._sender import AnySender, Step

# If a sender completes inside its own start(), the next steps run inside that call too, so they see
# any context that it has set up. Beyond this depth, the stack is unwound before they run.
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


class Operation:
    __slots__ = ("_lowered_by", "_name", "_receiver", "_unstarted")

    def __init__(
        self, steps: tuple[Step, ...], env: Env, receiver: Receiver, first: Completion | None = None
    ) -> None:
        self._unstarted = [(first, steps, env)]
        self._receiver = receiver
        self._name = ""
        if recorders and steps:
            self._name = " | ".join(map(repr, steps[:16]))
            record_event("connect", self._name)
        # A sender from `lower` may contain the steps that it replaces. Do not lower them again.
        self._lowered_by = receiver.lowered_by if isinstance(receiver, CompletionReceiver) else None

    def start(self) -> None:
        if not self._unstarted:
            raise started_twice()
        first, steps, env = self._unstarted.pop()
        if recorders:
            record_event("start", self._name or repr(steps[-1:]))
        if get_starting_streams not in env:
            env = {**env, get_starting_streams: {}}
        self.advance(first or Completion(VALUE, (), env.get(get_scheduler)), steps, 0, env, None, 0)

    def advance(
        self,
        completion: Completion,
        steps: tuple[Step, ...],
        position: int,
        env: Env,
        outer: Route | None,
        nesting: int,
    ) -> None:
        """Run the steps from `position` on, and then the route `outer`.

        The position is passed as separate arguments because most steps never need a `Route` object.
        """
        while True:
            if position == len(steps):
                if outer is None:
                    break
                steps, position, env, outer = outer.steps, outer.position, outer.env, outer.outer
            step, (channel, values, place) = steps[position], completion
            position += 1
            lowered_by = None
            outcome: Outcome = completion
            try:
                lower = getattr(place, "lower", None) if channel is VALUE else None
                if lower is not None and place is not self._lowered_by:
                    route = Route(steps, position - 1, env, outer)
                    if (answer := lower(route, values, env)) is not None:
                        taken, sender = _checked_answer(answer, place)
                        if taken:
                            outer, position, lowered_by = route.after(taken), len(steps), place
                if lowered_by is not None:
                    outcome = _lowered(sender, place)
                elif channel in step.channels:
                    outcome = (
                        _traced(step, completion, env)
                        if recorders
                        else step.receive(completion, env)
                    )
            except BaseException as error:
                outcome = failure(
                    blame(error, step._built_at, values if channel is VALUE else None), place
                )
            if type(outcome) is Completion:
                completion = outcome
                continue
            if position < len(steps):
                outer = Route(steps, position, env, outer)
            if type(outcome) is Detour:
                outer = Route.through(outcome.closing, env, outer)
                completion, steps, env, _ = outcome
                position = 0
                continue
            assert isinstance(outcome, Await)
            _note_starting_streams(env)
            resume = _Resume(self, outer, env, outcome.place, lowered_by, nesting)
            if (handed_back := resume.run(outcome.sender)) is None:
                return
            completion, position = handed_back, len(steps)
        if recorders:
            record_event(f"set_{completion.channel.value}", self._name)
        deliver(self._receiver, completion)


def _lowered(sender: Any, place: Scheduler | None) -> Outcome:
    """The outcome of a sender that `lower` returned.

    If its work finishes at once, return the completion, so the loop continues in the same frame and
    frees the old values.
    """
    if isinstance(sender, Run):
        try:
            if sender.poll(0):
                return sender.finish()
        except BaseException:
            sender.abandon()
            raise
    return Await(sender, place)


def _checked_answer(answer: Any, place: object) -> tuple[int, Any]:
    if isinstance(answer, (tuple, list)) and len(answer) == 2:
        taken, sender = answer
        if isinstance(taken, int) and (taken == 0 or (taken > 0 and hasattr(sender, "connect"))):
            return taken, sender
    raise TypeError(
        f"{type(place).__name__}.lower must return "
        f"(how many steps it takes, a sender) or None, not {answer!r}"
    )


def _note_starting_streams(env: Env) -> None:
    """Save the current streams before awaiting a sender, the only way that work changes thread."""
    if gpus_in_use and (streams := env.get(get_starting_streams)) == {}:
        streams.update({gpu: current_streams(gpu) for gpu in tuple(gpus_in_use)})


def _traced(step: Step, completion: Completion, env: Env) -> Outcome:
    began = perf_counter()
    try:
        return step.receive(completion, env)
    finally:
        if step.is_shown:
            record_event("step", repr(step), began=began)


class _Resume(CompletionReceiver):
    """The receiver of an awaited sender. It continues the pipeline with that completion."""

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
        self._context = SavedContext()
        self._child: OperationState | None = None
        self._starting_thread: int | None = None
        self._handed_back: Completion | None = None

    def get_env(self) -> Env:
        return self._env

    def run(self, sender: AnySender) -> Completion | None:
        """Start `sender`. Returns its completion if the caller must continue the pipeline."""
        self._starting_thread = get_ident()
        try:
            self._child = connect_ours(sender, self)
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
            arguments = completion, (), 0, self._env, route, 0
            waiter = get_waiter(self._env)
            # On the waiting thread, use the caller's own context, so it sees what the steps set.
            if waiter is not None and waiter.thread == get_ident() and self._context.is_current():
                operation.advance(*arguments)
            else:
                self._context.run(operation.advance, *arguments)
        elif self._nesting < _MAX_NESTING:
            operation.advance(completion, (), 0, self._env, route, self._nesting + 1)
        else:
            self._handed_back = completion
