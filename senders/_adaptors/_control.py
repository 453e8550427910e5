"""Control flow: `sequence`, `conditional` and `finally_`."""

from collections.abc import Callable
from dataclasses import field

from .._core import (
    ERROR,
    EVERY_CHANNEL,
    NO_VALUES,
    VALUE,
    Adaptor,
    AnySender,
    Completion,
    Detour,
    Env,
    Form,
    Inferred,
    Outcome,
    Pipeline,
    Step,
    TypeChecker,
    body_of,
    failure,
    first_of,
    flattened,
    form_of,
    form_of_sender,
    form_of_steps,
    frozen_step,
    function_form,
    get_scheduler,
    interruptible,
    never_stopped,
    pipeable,
    require_accepts,
    require_callable,
    require_sender,
    sending,
    spell,
    steps_of,
)
from ._factories import just
from ._place import ContinuesOn, Part, Shorthand


@frozen_step
class Restart(Step):
    """Drops the values and returns to the environment's scheduler, to start the next sender."""

    name = "restart"
    is_shown = False

    def receive(self, completion: Completion, env: Env) -> Outcome:
        fresh, home = Completion(VALUE, (), completion.place), get_scheduler(env)
        return fresh if home == completion.place else ContinuesOn(home).receive(fresh, env)

    def _form(self) -> Form:
        return form_of(Restart)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        fresh = before._replace(values=NO_VALUES, counted=True, samples=())
        home = get_scheduler(env)
        return fresh if home == before.place else ContinuesOn(home).infer(fresh, env, checker)


@frozen_step
class Sequence(Shorthand):
    name = "sequence"
    senders: tuple[AnySender, ...]

    def _form(self) -> Form:
        return form_of(Sequence, *map(form_of_sender, self.senders))

    def steps(self, env: Env) -> tuple[Step, ...]:
        return tuple(step for it in self.senders for step in (Restart(), Part(it)))[1:]

    def __repr__(self) -> str:
        return f"sequence({', '.join(map(repr, self.senders))})"


@frozen_step
class Test(Step):
    """Sends the values on, followed by the result of `predicate` as a bool."""

    name = "predicate"
    predicate: Callable[..., object]

    def _form(self) -> Form:
        return form_of(Test, function_form(self.predicate))

    @interruptible
    def receive(self, completion: Completion, env: Env) -> Outcome:
        values = completion.values
        return Completion(VALUE, (*values, bool(self.predicate(*values))), completion.place)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        if before.counted:
            require_accepts("the predicate", self.predicate, before.values)
        return before.may_raise()


class Internal(Step):
    """A step that is made while a pipeline runs, and so is never type-checked."""

    is_shown = False

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return before


@frozen_step
class Conditional(Step):
    name = "conditional"
    predicate: Callable[..., object]
    if_true: Adaptor
    if_false: Adaptor
    arms: tuple[tuple[Step, ...], tuple[Step, ...]] = field(repr=False)

    def receive(self, completion: Completion, env: Env) -> Outcome:
        return Detour(completion, (Test(self.predicate), _Choose(self.arms)), env)

    def _form(self) -> Form:
        return form_of(Conditional, function_form(self.predicate), *map(form_of_steps, self.arms))

    def heading(self) -> str:
        return f"conditional({spell(self.predicate)})"

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        tested = Test(self.predicate).infer(before, env, checker)
        start = before._replace(errors=frozenset(), stopped=False)
        one, other = checker.branches(self.arms, start, [env, env])
        return tested.without(VALUE).merged(one.merged(other))


@frozen_step
class _Choose(Internal):
    name = "choose"
    arms: tuple[tuple[Step, ...], tuple[Step, ...]]

    def receive(self, completion: Completion, env: Env) -> Outcome:
        *values, holds = completion.values
        return Detour(Completion(VALUE, tuple(values), completion.place), self.arms[not holds], env)


@frozen_step
class Finally(Step):
    name = "finally_"
    channels = EVERY_CHANNEL
    cleanup: AnySender

    def receive(self, completion: Completion, env: Env) -> Outcome:
        steps = Restart(), Part(self.cleanup), _Resume(completion)
        return Detour(Completion(VALUE, (), completion.place), steps, never_stopped(env))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        start = sending((), get_scheduler(env))
        (cleanup,) = checker.branches([steps_of(self.cleanup)], start, [never_stopped(env)])
        errors = before.errors | cleanup.errors
        if not get_scheduler(env) == cleanup.place == before.place:
            for place in (get_scheduler(env), before.place):
                errors |= ContinuesOn(place).infer(before, env, checker).errors
        kept = before if cleanup.values else before.without(VALUE)
        return kept._replace(errors=errors, stopped=before.stopped or cleanup.stopped)


@frozen_step
class _Resume(Internal):
    """After a cleanup, sends the earlier steps' completion on, from its original scheduler."""

    name = "resume"
    channels = EVERY_CHANNEL
    carried: Completion

    def receive(self, completion: Completion, env: Env) -> Outcome:
        both = self.carried, completion
        if errors := [it.values[0] for it in both[::-1] if it.channel is ERROR]:
            result = failure(first_of(errors, "the work before finally_"))
        else:
            result = self.carried if completion.channel is VALUE else completion
        if completion.place == self.carried.place:
            return result.at(completion.place)
        return ContinuesOn(self.carried.place).receive(result, env)


def sequence(*senders: AnySender) -> AnySender:
    """Run senders one after another, and send the values of the last one.

    The values of the others are dropped. If one fails or is stopped, the rest are skipped.

    Args:
        *senders: The senders, in order. Each starts on the environment's scheduler, wherever the
            one before it completed.

    >>> from senders import sync_wait
    >>> sync_wait(sequence(just(1), just(2)))
    (2,)
    """
    for sender in senders:
        require_sender(sender, "sequence(*senders)")
    return Pipeline(Sequence(flattened(Sequence, senders))) if senders else just()


@pipeable
def conditional(
    predicate: Callable[..., object], if_true: Adaptor, if_false: Adaptor
) -> Conditional:
    """Pass the values to one of two adaptors, and send that adaptor's result.

    On a `StreamScheduler`, the choice is made on the GPU.

    Args:
        predicate: Called as `predicate(*values)`, to choose.
        if_true: The adaptor to apply if the predicate is true, such as `then(f)`.
        if_false: The adaptor to apply otherwise.

    >>> from senders import sync_wait, then
    >>> halved = conditional(lambda n: n % 2 == 0, then(lambda n: n // 2), then(lambda n: n))
    >>> sync_wait(just(10) | halved)
    (5,)
    """
    call = "conditional(predicate, if_true, if_false)"
    require_callable(predicate, call)
    return Conditional(
        predicate, if_true, if_false, (body_of(if_true, call), body_of(if_false, call))
    )


@pipeable
def finally_(cleanup_sender: AnySender) -> Finally:
    """Run a cleanup after the earlier steps, whether they succeed, fail or are stopped.

    The pipeline then continues with the earlier steps' result, on the scheduler where they
    completed. If the cleanup fails, its error is sent instead, with any earlier error as a note. If
    the cleanup is stopped, the values are dropped and the pipeline is stopped.

    Args:
        cleanup_sender: The sender to run. It starts on the environment's scheduler and sees no stop
            request. Its values are dropped.

    >>> from senders import sync_wait, then
    >>> sync_wait(just(1) | finally_(just() | then(lambda: print("tidied"))))
    tidied
    (1,)
    """
    require_sender(cleanup_sender, "finally_(cleanup_sender)")
    return Finally(cleanup_sender)
