"""Where work runs: `schedule`, `continues_on`, `starts_on` and `on`."""

import functools
from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeVarTuple, overload

from .._core import (
    ERROR,
    EVERY_CHANNEL,
    STOPPED,
    UNDECIDED,
    UNKNOWN,
    VALUE,
    Adaptor,
    AnySender,
    Completion,
    CompletionReceiver,
    Detour,
    Env,
    Form,
    ImmediateScheduler,
    Inferred,
    Operation,
    Outcome,
    Pipeline,
    QueueScheduler,
    Receiver,
    Scheduler,
    Sender,
    Step,
    TypeChecker,
    add_note,
    body_of,
    deliver,
    form_of,
    form_of_sender,
    form_of_steps,
    frozen_step,
    get_env,
    get_scheduler,
    never_stopped,
    pipeable,
    recorders,
    require_scheduler,
    require_sender,
    scheduled_on,
    steps_of,
)

Ts = TypeVarTuple("Ts")


def _new_form_of_move(step: type, scheduler: type) -> Form:
    """The form of a step that moves to a scheduler of this class.

    The signature check calls `schedule()`. A user's `schedule()` may return anything, so its form
    is unknown and the check is not cached.
    """
    return form_of(
        step, None if getattr(scheduler, "schedule", None) in _OUR_SCHEDULES else UNKNOWN
    )


_form_of_move: Callable[..., Form] = functools.lru_cache(maxsize=256)(_new_form_of_move)
_ENTER = ImmediateScheduler.schedule
_OUR_SCHEDULES = _ENTER, QueueScheduler.schedule


@frozen_step
class ContinuesOn(Step):
    name = "continues_on"
    channels = EVERY_CHANNEL
    scheduler: Scheduler | None  # None leaves a compiled scheduler for plain Python

    def _form(self) -> Form:
        return _form_of_move(type(self), type(self.scheduler))

    def _hop(self) -> tuple[Step, ...]:
        assert self.scheduler is not None
        sender = self.scheduler.schedule()
        require_sender(sender, f"the result of {type(self.scheduler).__name__}.schedule()")
        return steps_of(sender)

    def receive(self, completion: Completion, env: Env) -> Outcome:
        if self.scheduler is None:
            return completion.at(None)
        is_immediate = getattr(type(self.scheduler), "schedule", None) is _ENTER
        if is_immediate and completion.channel is VALUE and not recorders:
            scheduler: Any = self.scheduler
            if not scheduler._closed:  # No thread changes, so the values need no carrying.
                return scheduler._entered(completion.values, env)  # type: ignore[no-any-return]
        arrival = _Arrive(self.scheduler, completion)
        return Detour(Completion(VALUE, ()), self._hop(), env, (arrival,))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        if self.scheduler is None or self.scheduler is UNDECIDED:
            return before._replace(place=self.scheduler)
        hop = TypeChecker().sender(self._hop(), env)
        return before._replace(
            errors=before.errors | hop.errors,
            stopped=before.stopped or hop.stopped,
            place=self.scheduler,
        )


class Schedule(ContinuesOn):
    name = "schedule"


@frozen_step
class _Arrive(Step):
    """Sends on the completion that was carried to a scheduler."""

    name = "arrive"
    is_shown = False
    channels = EVERY_CHANNEL
    scheduler: Scheduler
    carried: Completion

    def receive(self, completion: Completion, env: Env) -> Outcome:
        if completion.channel is ERROR:
            if self.carried.channel is ERROR:
                lost = self.carried.values[0]
                add_note(completion.values[0], f"while sending on the error {lost!r}")
            return completion.at(None)
        if completion.channel is STOPPED and self.carried.channel is not ERROR:
            return completion.at(self.scheduler)
        return self.carried.at(self.scheduler)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return before


def deliver_at(place: Scheduler | None, receiver: Receiver, completion: Completion) -> None:
    """Complete `receiver` on `place`. If `place` refuses work, do it here, as plain Python."""
    env = never_stopped(get_env(receiver))
    Operation(
        (ContinuesOn(place),), env, _Courier(receiver, completion), Completion(VALUE, ())
    ).start()


class _Courier(CompletionReceiver):
    def __init__(self, receiver: Receiver, carried: Completion) -> None:
        self._receiver = receiver
        self._carried = carried

    def complete(self, completion: Completion) -> None:
        deliver(self._receiver, self._carried.at(completion.place))


class Shorthand(Step):
    """A step that only stands for a list of other steps."""

    def steps(self, env: Env) -> tuple[Step, ...]:
        raise NotImplementedError

    def receive(self, completion: Completion, env: Env) -> Outcome:
        return Detour(completion, self.steps(env), env)

    def expansion(self, place: Any, env: Env) -> list[tuple[Step, Env]]:
        return [(step, env) for step in self.steps(env)]

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return checker.follow(self.steps(env), before, env)


@frozen_step
class StartsOn(Shorthand):
    name = "starts_on"
    scheduler: Scheduler
    sender: AnySender

    def _form(self) -> Form:
        return form_of(_form_of_move(type(self), type(self.scheduler)), form_of_sender(self.sender))

    def steps(self, env: Env) -> tuple[Step, ...]:
        return Schedule(self.scheduler), Next(self.sender)


class OnSender(StartsOn):
    name = "on"

    def steps(self, env: Env) -> tuple[Step, ...]:
        return *super().steps(env), ContinuesOn(get_scheduler(env))


@frozen_step
class Part(Step):
    """Drops the values and starts `sender`. An earlier error or stop skips all of `sender`."""

    name = "part"
    is_shown = False
    sender: AnySender

    def _form(self) -> Form:
        return form_of(type(self), form_of_sender(self.sender))

    def _env(self, place: Any, env: Env) -> Env:
        return env

    def receive(self, completion: Completion, env: Env) -> Outcome:
        place = completion.place
        return Detour(Completion(VALUE, (), place), steps_of(self.sender), self._env(place, env))

    def expansion(self, place: Any, env: Env) -> list[tuple[Step, Env]]:
        env = self._env(place, env)
        return [(step, env) for step in steps_of(self.sender)]

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        inner = checker.sender(steps_of(self.sender), self._env(before.place, env))
        return before.without(VALUE).merged(inner)

    def __repr__(self) -> str:
        return repr(self.sender)


class Next(Part):
    """A `Part` that uses the current scheduler as its sender's environment's scheduler."""

    def _env(self, place: Any, env: Env) -> Env:
        return scheduled_on(place, env)


@frozen_step
class OnAdaptor(Step):
    name = "on"
    channels = EVERY_CHANNEL
    scheduler: Scheduler
    adaptor: Adaptor
    body: tuple[Step, ...] = field(repr=False)

    def _form(self) -> Form:
        return form_of(_form_of_move(OnAdaptor, type(self.scheduler)), form_of_steps(self.body))

    def receive(self, completion: Completion, env: Env) -> Outcome:
        there = (ContinuesOn(self.scheduler), *self.body)
        back = (ContinuesOn(completion.place),)
        return Detour(completion, there, scheduled_on(self.scheduler, env), back)

    def expansion(self, place: Any, env: Env) -> list[tuple[Step, Env]]:
        inner = scheduled_on(self.scheduler, env)
        there = [(step, inner) for step in (ContinuesOn(self.scheduler), *self.body)]
        return [*there, (ContinuesOn(place), env)]

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        there = (ContinuesOn(self.scheduler), *self.body)
        inner = checker.follow(there, before, scheduled_on(self.scheduler, env))
        return checker.follow((ContinuesOn(before.place),), inner, env)


def schedule(scheduler: Scheduler) -> Sender[*tuple[()]]:
    """Make a sender that completes on a scheduler, with no values.

    Use it to begin a pipeline on that scheduler. If a stop has been requested, it completes as
    stopped.

    Args:
        scheduler: Where the following steps run.

    >>> from senders import sync_wait, then
    >>> from senders.schedulers import InlineScheduler
    >>> sync_wait(schedule(InlineScheduler()) | then(lambda: "here"))
    ('here',)
    """
    require_scheduler(scheduler, "schedule(scheduler)")
    return Pipeline(Schedule(scheduler))


@pipeable
def continues_on(scheduler: Scheduler) -> ContinuesOn:
    """Run the following steps on a scheduler.

    Values, errors and stops all move there. If a stop has been requested, the values are dropped
    and the pipeline continues as stopped. An error is never replaced by a stop.

    Args:
        scheduler: Where the following steps run.

    >>> from senders import just, sync_wait, then
    >>> from senders.schedulers import ThreadPoolScheduler
    >>> with ThreadPoolScheduler(2) as pool:
    ...     sync_wait(just(3) | continues_on(pool) | then(lambda x: x + 1))
    (4,)
    """
    if not isinstance(scheduler, ImmediateScheduler):
        require_scheduler(scheduler, "continues_on(scheduler)")
    return ContinuesOn(scheduler)


def starts_on(scheduler: Scheduler, sender: Sender[*Ts]) -> Sender[*Ts]:
    """Start a whole sender on a scheduler, and send its result.

    The following steps run wherever that sender completes. To come back afterwards, use `on`.

    Args:
        scheduler: Where the sender starts. It is also the environment's scheduler for that sender.
        sender: The work to run.

    >>> from senders import just, sync_wait, then
    >>> from senders.schedulers import ThreadPoolScheduler
    >>> with ThreadPoolScheduler(2) as pool:
    ...     sync_wait(starts_on(pool, just(3) | then(lambda x: x + 1)))
    (4,)
    """
    require_scheduler(scheduler, "starts_on(scheduler, sender)")
    require_sender(sender, "starts_on(scheduler, sender)")
    return Pipeline(StartsOn(scheduler, sender))


@overload
def on(scheduler: Scheduler, sender: Sender[*Ts], /) -> Sender[*Ts]: ...
@overload
def on(scheduler: Scheduler, adaptor: Adaptor, /) -> Adaptor: ...
@overload
def on(sender: AnySender, scheduler: Scheduler, adaptor: Adaptor, /) -> AnySender: ...
def on(*args: Any) -> Any:
    """Run some work on a scheduler, then come back with its result.

    `on(scheduler, sender)` runs a whole sender there, and comes back to the environment's
    scheduler. `sender | on(scheduler, adaptor)` runs only the adaptor there, and comes back to
    where `sender` completed. Errors and stops come back too.

    Args:
        scheduler: Where the work runs.
        sender: The work to run or, in the second form, the steps that come before it.
        adaptor: The steps to run in the second form, such as `then(f)`.

    >>> from senders import just, sync_wait, then
    >>> from senders.schedulers import ThreadPoolScheduler
    >>> with ThreadPoolScheduler(2) as pool:
    ...     sync_wait(just(3) | on(pool, then(lambda x: x + 1)) | then(str))
    ('4',)
    """
    match args:
        case (Sender() as sender, scheduler, adaptor):
            return sender | on(scheduler, adaptor)
        case (scheduler, work):
            require_scheduler(scheduler, "on(scheduler, ...)")
            if isinstance(work, Sender):
                return Pipeline(OnSender(scheduler, work))
            return OnAdaptor(scheduler, work, body_of(work, "on(scheduler, sender or adaptor)"))
    raise TypeError("write on(scheduler, sender), or sender | on(scheduler, adaptor)")
