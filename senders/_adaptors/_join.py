"""`when_all`, `when_any` and `fork_join`: run several children at once, and wait for them all."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import field
from itertools import product
from typing import Any, NamedTuple, TypeVar, TypeVarTuple, overload

from .._core import (
    ANY_VALUES,
    ERROR,
    STOPPED,
    UNDECIDED,
    VALUE,
    Adaptor,
    AnySender,
    Await,
    Completion,
    CompletionReceiver,
    Detour,
    Env,
    Form,
    Inferred,
    Operation,
    OperationState,
    Outcome,
    Pipeline,
    Receiver,
    Sender,
    Startable,
    Step,
    StopSource,
    TypeChecker,
    body_of,
    bounce,
    deliver,
    failure,
    first_of,
    flattened,
    form_of,
    form_of_sender,
    form_of_steps,
    frozen_step,
    get_env,
    get_scheduler,
    get_starting_joins,
    get_stop_token,
    pipeable,
    require_sender,
    scheduled_on,
    sending,
    steps_of,
)
from ._factories import FACTORIES
from ._place import deliver_at

A = TypeVar("A")
B = TypeVar("B")
Ts = TypeVarTuple("Ts")

_MOST_SIGNATURES = 256


class Child(NamedTuple):
    steps: tuple[Step, ...]
    env: Env

    @property
    def decides_place(self) -> bool:
        """Whether this child helps to decide on which scheduler the join completes.

        A child that is only a `just`, or another factory, does not.
        """
        return len(self.steps) != 1 or not isinstance(self.steps[0], FACTORIES)


def _agreed(children: Sequence[Child], places: Sequence[Any]) -> Any:
    votes = [
        place for child, place in zip(children, places, strict=True) if child.decides_place
    ] or places
    decided = [place for place in votes if place is not UNDECIDED]
    if any(place != decided[0] for place in decided):
        return None
    return UNDECIDED if len(decided) < len(votes) else votes[0] if votes else None


class Join(Step):
    def children(self, place: Any, env: Env) -> list[Child]:
        raise NotImplementedError

    def start_of(self, completion: Completion, env: Env) -> Completion:
        """The completion that each child's first step receives."""
        return Completion(VALUE, (), get_scheduler(env))

    def joining(self, completion: Completion, env: Env) -> Joining:
        first, children = self.start_of(completion, env), self.children(completion.place, env)
        before = sending(first.values, first.place)
        place = _agreed(
            children, [TypeChecker().follow(it.steps, before, it.env).place for it in children]
        )
        return Joining(self, first, children, place if children else first.place)

    def receive(self, completion: Completion, env: Env) -> Outcome:
        joining = self.joining(completion, env)
        place = joining.place
        if place is not completion.place and getattr(place, "_forks", False):
            # Offer the whole join to that scheduler, which may run the children itself.
            return Detour(completion.at(place), (joining,), env)
        return joining.receive(completion, env)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        children = self.children(before.place, env)
        first = self._expected_start(before, env)
        outcomes = checker.branches(
            [it.steps for it in children], first, [it.env for it in children]
        )
        place = _agreed(children, [it.place for it in outcomes]) if children else first.place
        joined = self._joined(outcomes)._replace(
            errors=frozenset().union(*(it.errors for it in outcomes)),
            stopped=any(it.stopped for it in outcomes),
            place=place,
        )
        return before.without(VALUE).merged(joined)._replace(place=place)

    def _expected_start(self, before: Inferred, env: Env) -> Inferred:
        return sending((), get_scheduler(env))

    def _joined(self, outcomes: Sequence[Inferred]) -> Inferred:
        combinations = 1
        for outcome in outcomes:
            combinations *= len(outcome.values)
        if combinations > _MOST_SIGNATURES:
            return Inferred(ANY_VALUES, counted=False)
        values = frozenset(sum(parts, ()) for parts in product(*(it.values for it in outcomes)))
        samples = [it.samples for it in outcomes if it.samples is not None]
        known = sum(samples, ()) if len(samples) == len(outcomes) else None
        return Inferred(values, counted=all(it.counted for it in outcomes), samples=known)

    def is_decided_by(self, completion: Completion) -> bool:
        """Whether this completion of one child means that the others must be stopped."""
        return completion.channel is not VALUE

    def result(self, arrived: Sequence[Completion], in_order: Sequence[Completion]) -> Completion:
        if errors := [it.values[0] for it in arrived if it.channel is ERROR]:
            return failure(first_of(errors, f"another child of {self.name}"))
        if any(it.channel is STOPPED for it in arrived):
            return Completion(STOPPED, ())
        return Completion(VALUE, tuple(value for it in in_order for value in it.values))


@frozen_step
class WhenAll(Join):
    name = "when_all"
    senders: tuple[AnySender, ...]

    def __post_init__(self) -> None:
        for sender in self.senders:
            require_sender(sender, f"{self.name}(*senders)")

    def _form(self) -> Form:
        return form_of(type(self), *map(form_of_sender, self.senders))

    @property
    def bodies(self) -> tuple[tuple[Step, ...], ...]:
        return tuple(map(steps_of, self.senders))

    def children(self, place: Any, env: Env) -> list[Child]:
        return [Child(steps_of(sender), env) for sender in self.senders]

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.senders))})"


class WhenAny(WhenAll):
    name = "when_any"

    def _joined(self, outcomes: Sequence[Inferred]) -> Inferred:
        values = frozenset().union(*(it.values for it in outcomes))
        return Inferred(values, counted=all(it.counted for it in outcomes))

    def is_decided_by(self, completion: Completion) -> bool:
        return True

    def result(self, arrived: Sequence[Completion], in_order: Sequence[Completion]) -> Completion:
        return super().result(arrived, in_order) if arrived[0].channel is ERROR else arrived[0]


@frozen_step
class ForkJoin(Join):
    name = "fork_join"
    adaptors: tuple[Adaptor, ...]
    bodies: tuple[tuple[Step, ...], ...] = field(repr=False)

    def _form(self) -> Form:
        return form_of(ForkJoin, *map(form_of_steps, self.bodies))

    def children(self, place: Any, env: Env) -> list[Child]:
        return [Child(body, scheduled_on(place, env)) for body in self.bodies]

    def start_of(self, completion: Completion, env: Env) -> Completion:
        return completion

    def _expected_start(self, before: Inferred, env: Env) -> Inferred:
        return before._replace(errors=frozenset(), stopped=False)

    def __repr__(self) -> str:
        return f"fork_join({', '.join(map(repr, self.adaptors))})"


@frozen_step
class Joining(Step):
    """A join that is about to run: its children and its final scheduler are worked out."""

    name = "join"
    is_shown = False
    join: Join
    first: Completion
    children: Sequence[Child]
    place: Any

    def _form(self) -> Form:
        return form_of(Joining, self.join.form, *map(type, self.first.values))

    def receive(self, completion: Completion, env: Env) -> Outcome:
        if not self.children:
            return Completion(VALUE, (), self.place)
        return Await(_Children(self))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return self.join.infer(before, env, checker)


class _Children(Sender):
    def __init__(self, joining: Joining) -> None:
        self._joining = joining

    def connect(self, receiver: Receiver) -> OperationState:
        return Startable(_Meeting(self._joining, receiver).begin, receiver)


class _Meeting:
    """The state of one running join: which children have completed, and how."""

    def __init__(self, joining: Joining, receiver: Receiver) -> None:
        self._joining = joining
        self._receiver = receiver
        self._stop = StopSource()
        self._lock = threading.Lock()
        self._arrived: dict[int, Completion] = {}  # in the order of arrival

    def begin(self) -> None:
        self._unlink = get_stop_token(get_env(self._receiver)).on_stop(self._stop.request_stop)
        started = StopSource()
        outer = get_starting_joins(get_env(self._receiver))
        starting = *(it for it in outer if not it.stop_requested()), started.get_token()
        answers = {get_stop_token: self._stop.get_token(), get_starting_joins: starting}
        first = self._joining.first
        try:
            for position, (steps, env) in enumerate(self._joining.children):
                bounce(Operation(steps, {**env, **answers}, _Arrival(self, position), first).start)
        finally:
            bounce(started.request_stop)

    def arrive(self, position: int, completion: Completion) -> None:
        join, children = self._joining.join, self._joining.children
        with self._lock:
            self._arrived[position] = completion
            is_last = len(self._arrived) == len(children)
        if not is_last:
            if join.is_decided_by(completion):
                self._stop.request_stop()
            return

        self._unlink()
        in_order = [self._arrived[position] for position in range(len(children))]
        result, place = join.result(list(self._arrived.values()), in_order), self._joining.place
        if place is UNDECIDED:  # A stopped child's scheduler depends on timing, so ignore it.
            ran_through = not any(map(join.is_decided_by, in_order))
            place = _agreed(children, [it.place for it in in_order]) if ran_through else None
        if place is None or place == completion.place:
            bounce(lambda: deliver(self._receiver, result.at(place)))
        else:
            deliver_at(place, self._receiver, result)


class _Arrival(CompletionReceiver):
    def __init__(self, meeting: _Meeting, position: int) -> None:
        self._meeting = meeting
        self._position = position

    def complete(self, completion: Completion) -> None:
        self._meeting.arrive(self._position, completion)


@overload
def when_all(first: Sender[*Ts], /) -> Sender[*Ts]: ...
@overload
def when_all(first: Sender[A], second: Sender[*Ts], /) -> Sender[A, *Ts]: ...
@overload
def when_all(first: Sender[A], second: Sender[B], third: Sender[*Ts], /) -> Sender[A, B, *Ts]: ...
@overload
def when_all(*senders: AnySender) -> AnySender: ...
def when_all(*senders: AnySender) -> AnySender:
    """Run senders concurrently, and send all their values in argument order.

    If one fails or is stopped, the others are asked to stop, and `when_all` still waits for them.
    It then sends the first error, with a note for each later error. If none failed, it completes as
    stopped.

    Args:
        *senders: The senders to run. They run in parallel only if their schedulers allow it. On a
            `StreamScheduler`, each gets its own stream if all its steps are on the GPU.

    >>> from senders import just, sync_wait
    >>> sync_wait(when_all(just(1), just(), just(2, 3)))
    (1, 2, 3)
    """
    return Pipeline(WhenAll(flattened(WhenAll, senders)))


def when_any(*senders: AnySender) -> AnySender:
    """Run senders concurrently, and send the result of the first one to complete.

    That result may be values, an error or a stop. The other senders are asked to stop, and
    `when_any` waits for them before it sends the result.

    Args:
        *senders: The senders to run. There must be at least one.

    >>> from senders import just, schedule_after, sync_wait
    >>> from senders.schedulers import InlineScheduler
    >>> sync_wait(when_any(schedule_after(InlineScheduler(), 60), just("quick")))
    ('quick',)
    """
    if not senders:
        raise TypeError("when_any() would never complete; write when_any(first, second, ...)")
    return Pipeline(WhenAny(flattened(WhenAny, senders)))


@pipeable
def fork_join(*adaptors: Adaptor) -> Adaptor:
    """Give the same values to several adaptors, and send all their results in order.

    The adaptors run concurrently. Errors and stops are handled as in `when_all`.

    Args:
        *adaptors: The branches, such as `then(f)` or `transform(f) | reduce()`.

    >>> from senders import just, sync_wait, then
    >>> sync_wait(just([3, 1, 2]) | fork_join(then(min), then(max)))
    (1, 3)
    """
    return ForkJoin(adaptors, tuple(body_of(it, "fork_join(*adaptors)") for it in adaptors))
