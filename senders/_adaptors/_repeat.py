"""Loops: `repeat_n` and `repeat_until`."""

from collections.abc import Callable
from dataclasses import field
from typing import SupportsIndex

from .._core import (
    ANY_VALUES,
    STOPPED,
    VALUE,
    Adaptor,
    Completion,
    Detour,
    Env,
    Form,
    Inferred,
    Outcome,
    Step,
    TypeChecker,
    body_of,
    form_of,
    form_of_steps,
    frozen_step,
    function_form,
    get_stop_token,
    pipeable,
    require_callable,
    spell,
)
from ._bulk import as_count
from ._control import Internal, Test

_ROUNDS_FORESEEN = 4


def _rounds(
    body: tuple[Step, ...], before: Inferred, env: Env, checker: TypeChecker, limit: int
) -> list[Inferred]:
    """Infer the result of each round, until `limit` or until the types stop changing."""
    rounds = checker.branches([body], before, [env])
    while len(rounds) < limit:
        rounds.append(checker.again().follow(body, rounds[-1], env))
        if rounds[-1].is_like(rounds[-2]):
            break
        if len(rounds) == _ROUNDS_FORESEEN < limit:
            return [rounds[-1]._replace(values=ANY_VALUES, counted=False, samples=None)]
    return rounds


@frozen_step
class RepeatN(Step):
    name = "repeat_n"
    n: int
    adaptor: Adaptor
    body: tuple[Step, ...] = field(repr=False)

    def receive(self, completion: Completion, env: Env) -> Outcome:
        return Detour(completion, self.body, env, (_Count(self, 1),)) if self.n else completion

    def _form(self) -> Form:
        # The check of signatures follows only the first few rounds.
        return form_of(RepeatN, min(self.n, _ROUNDS_FORESEEN + 1), form_of_steps(self.body))

    def heading(self) -> str:
        return f"repeat_n({self.n})"

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        if not self.n:
            return before
        last = _rounds(self.body, before, env, checker, self.n)[-1]
        return last._replace(stopped=last.stopped or self.n > 1)


@frozen_step
class _Count(Internal):
    name = "count"
    loop: RepeatN
    rounds: int

    def receive(self, completion: Completion, env: Env) -> Outcome:
        if self.rounds == self.loop.n:
            return completion
        if get_stop_token(env).stop_requested():
            return Completion(STOPPED, (), completion.place)
        return Detour(completion, self.loop.body, env, (_Count(self.loop, self.rounds + 1),))


@frozen_step
class RepeatUntil(Step):
    name = "repeat_until"
    predicate: Callable[..., object]
    adaptor: Adaptor
    body: tuple[Step, ...] = field(repr=False)
    max_rounds: int | None = None

    def receive(self, completion: Completion, env: Env) -> Outcome:
        return self.round(completion, env, 1)

    def _form(self) -> Form:
        rounds = self.max_rounds and min(self.max_rounds, _ROUNDS_FORESEEN + 1)
        return form_of(RepeatUntil, function_form(self.predicate), rounds, form_of_steps(self.body))

    def heading(self) -> str:
        return f"repeat_until({spell(self.predicate)})"

    def round(self, completion: Completion, env: Env, number: int) -> Detour:
        return Detour(completion, self.body, env, (Test(self.predicate), _Decide(self, number)))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        first, *rest = _rounds(self.body, before, env, checker, self.max_rounds or 2**63)
        for later in rest:
            first = later if later.is_like(first) else first.merged(later)
        return Test(self.predicate).infer(first, env, checker)._replace(stopped=True)


@frozen_step
class _Decide(Internal):
    name = "decide"
    loop: RepeatUntil
    rounds: int

    def receive(self, completion: Completion, env: Env) -> Outcome:
        *values, is_finished = completion.values
        completion = Completion(VALUE, tuple(values), completion.place)
        if is_finished:
            return completion
        if self.rounds == self.loop.max_rounds:
            raise too_many_rounds(self.rounds)
        if get_stop_token(env).stop_requested():
            return Completion(STOPPED, (), completion.place)
        return self.loop.round(completion, env, self.rounds + 1)


def too_many_rounds(rounds: int) -> RuntimeError:
    return RuntimeError(f"repeat_until: the predicate is still false after max_rounds={rounds}")


@pipeable
def repeat_n(n: SupportsIndex, adaptor: Adaptor) -> RepeatN:
    """Apply an adaptor `n` times, and send the values of the last round.

    Each round gets the values that the round before it sent. A stop request ends the loop between
    rounds. On a `StreamScheduler`, the loop runs as a CUDA graph where its body allows that.

    Args:
        n: The number of rounds. With 0, the values pass through unchanged.
        adaptor: The body of the loop, such as `then(f)` or `bulk(n, f) | then(g)`.

    >>> from senders import just, sync_wait, then
    >>> sync_wait(just(1) | repeat_n(10, then(lambda x: 2 * x)))
    (1024,)
    """
    return RepeatN(as_count(n, "repeat_n: n"), adaptor, body_of(adaptor, "repeat_n(n, adaptor)"))


@pipeable
def repeat_until(
    predicate: Callable[..., object], adaptor: Adaptor, *, max_rounds: SupportsIndex | None = None
) -> RepeatUntil:
    """Apply an adaptor until a condition holds, and send the values of the last round.

    Each round gets the values that the round before it sent. A stop request ends the loop between
    rounds. On a `StreamScheduler`, the GPU tests the condition itself where the body allows that,
    so the host does not wait for each round.

    Args:
        predicate: Called as `predicate(*values)` after each round, so the body runs at least once.
            A true result ends the loop.
        adaptor: The body of the loop, such as `then(f)`.
        max_rounds: If the predicate is still false after this many rounds, a `RuntimeError` is
            sent. By default there is no limit.

    >>> from senders import just, sync_wait, then
    >>> sync_wait(just(1) | repeat_until(lambda x: x > 100, then(lambda x: 3 * x)))
    (243,)
    """
    call = "repeat_until(predicate, adaptor)"
    require_callable(predicate, call)
    limit = None if max_rounds is None else as_count(max_rounds, "repeat_until: max_rounds")
    if limit == 0:
        raise ValueError(
            "repeat_until: max_rounds must be at least 1, since it tests after a round"
        )
    return RepeatUntil(predicate, adaptor, body_of(adaptor, call), max_rounds=limit)
