"""Loops that stay on the processor.

Rounds are traced one after another until the values come back to a state that they have had: the
same arrays in the same places, or new ones of the same shapes. The rounds between are the loop's
body, which ends by copying the new arrays into the places of the old.
"""

import copy
import operator
from typing import Any

from senders._internal import RepeatN, RepeatUntil, function_form, too_many_rounds

from ..compiler._internal import BOOL, INT
from ._choices import Bookkeeping, aligned, copy_into, is_interchangeable, made_by, one_of, paired
from ._commands import Choose, Command, Launch, Repeat, launches_in
from ._endings import EndOfRegion
from ._memory import PendingArray, PendingNumber, pending_in
from ._nesting import all_or_nothing, recording
from ._symbols import Ref
from ._tracer import Handlers, Tracer

# Going round a graph's loop costs a few launches, which a body of this many hides.
_LAUNCHES_IN_BODY = 32
# A loop of up to this many launches in all feels the time to build its graph more, and gets half.
_SHORT_LOOP = 512
_MOST_ROUNDS_BEFORE_BODY = 4
_LONGEST_PERIOD = 8


class _Rounds:
    def __init__(self, tracer: Tracer, step: Ref, env: Ref) -> None:
        tracer.require_here(step.value)
        self._tracer, self._step, self._env = tracer, step.value, env
        self._body = step.attribute("body").items()
        self._reads_before = tracer.reads.count
        self.states = [tracer.values]  # before each round, and after the last
        self.commands: list[list[Command]] = []
        self._launches: list[int] = []

    @property
    def _reads_on_host(self) -> bool:
        return self._tracer.reads.count > self._reads_before

    def trace(self, test: tuple[Any, ...] = (), *, is_last: bool = False) -> list[Command]:
        """`test` is the first arguments of `_tested`, for a round that ends in that."""
        tracer = self._tracer
        with recording(tracer) as commands:
            if (twin := None if test or self._reads_on_host else self._twin()) is not None:
                for launch in launches_in(self.commands[twin]):
                    tracer.add(copy.copy(launch))
                tracer.values = self.states[twin + 1]
            else:
                tracer.follow(self._body, self._env)
                tracer.require_here(self._step)
            if test:
                tracer.call([_TESTED], (*test, *tracer.values), function_form(test[0].value))
            if commands and not is_last:
                self._look_for_stop(commands)
        self.commands.append(commands)
        self._launches.append(len(launches_in(commands)))
        self.states.append(tracer.values)
        return commands

    def _twin(self) -> int | None:
        """An earlier round that began with the very same values, and so can be copied."""
        values = self._tracer.values
        for number, commands in enumerate(self.commands[:_LONGEST_PERIOD]):
            state = self.states[number]
            if len(state) == len(values) and all(map(operator.is_, state, values)):
                # New arrays that a round sends on must not be those of another.
                sent = {it.buffer for it in pending_in(self.states[number + 1])}
                is_plain = all(isinstance(it, Launch) for it in commands)
                return number if is_plain and not (sent and sent & made_by(commands)) else None
        return None

    def _look_for_stop(self, commands: list[Command]) -> None:
        last = commands[-1]
        if not (isinstance(last, Launch) and last.kernel.family.waits_for_turn and last.size):
            self._tracer.call([_EndOfRound(_nothing)], ())
            last = commands[-1]
            assert isinstance(last, Launch)
        last.ends_round = True

    def body_size(self, times: int) -> int:
        is_short = sum(self._launches[:1]) * times <= _SHORT_LOOP
        return _LAUNCHES_IN_BODY // 2 if is_short else _LAUNCHES_IN_BODY

    def between(self, begin: int, end: int | None = None) -> list[Command]:
        return [command for commands in self.commands[begin:end] for command in commands]

    def cycle(self, launches: int) -> tuple[int, list[Command]] | None:
        """The round at which a body of at least so many launches begins, and its closing copies."""
        for begin in range(min(len(self.commands), _MOST_ROUNDS_BEFORE_BODY + 1)):
            if 0 < sum(self._launches[begin:]) < launches:
                break
            if (carried := self._carried(begin)) is not None:
                with recording(self._tracer) as copies:
                    copy_into(self._tracer, carried)
                self._check_host_reads(len(self.commands) - begin)
                return begin, copies
        if len(self.commands) >= _MOST_ROUNDS_BEFORE_BODY + _LONGEST_PERIOD + launches:
            raise EndOfRegion(self._step)
        return None

    def _check_host_reads(self, rounds: int) -> None:
        """Go round once more, since the body may write what the host has read for it."""
        tracer, values = self._tracer, self._tracer.values
        with recording(tracer):
            for _ in range(rounds if self._reads_on_host else 0):
                tracer.follow(self._body, self._env)
        tracer.values = values

    def _carried(self, begin: int) -> list[tuple[PendingArray, Any]] | None:
        pairs = paired(*aligned(self.states[begin], self.states[-1]))
        if pairs is None:
            return None
        # Only what the loop has made may be overwritten.
        given = {it.buffer for it in pending_in(self.states[0])}
        fresh = made_by(self.between(begin)) | _written_numbers(self.between(begin))
        carried = {(id(old), id(new)): (old, new) for old, new in pairs if old is not new}
        for old, new in carried.values():
            if not (
                isinstance(old, PendingArray)
                and isinstance(new, PendingArray)
                and is_interchangeable(old, new)
            ):
                return None
            if old.buffer in given or new.buffer not in fresh:
                return None
            # A second view of either array would not follow the copy.
            if any(
                (_shares(a, old) or _shares(b, new)) and (a is not old or b is not new)
                for a, b in pairs
            ):
                return None
        return list(carried.values())


def _written_numbers(commands: list[Command]) -> set[Any]:
    """The numbers that a conditional's arms have been copied to."""
    launches = [it for it in launches_in(commands) if it.name == "copy"]
    return {it.views[slot].memory() for it in launches for slot in it.kernel.written}


def _shares(value: Any, array: PendingArray) -> bool:
    return isinstance(value, PendingArray) and value.buffer is array.buffer


class _EndOfRound(Bookkeeping):
    name = "end of round"


def _nothing() -> int:
    return 0  # A function with no result would get no launch.


@all_or_nothing()
def _repeat_n(tracer: Tracer, step: Ref, env: Ref) -> None:
    rounds, cycle, n = _Rounds(tracer, step, env), None, step.attribute("n").as_size()
    while len(rounds.commands) < n and not (cycle := rounds.cycle(rounds.body_size(n))):
        rounds.trace(is_last=len(rounds.commands) + 1 == n)
    if cycle is None:
        tracer.commands += rounds.between(0)
        return
    begin, copies = cycle
    period = len(rounds.commands) - begin
    times, rest = (n - begin) // period, (n - begin) % period
    tracer.commands += rounds.between(0, begin)
    if body := rounds.between(begin):
        tracer.commands.append(
            Repeat(tracer.branch, body + copies, times, None, PendingNumber(INT), step)
        )
    tracer.values = rounds.states[begin]
    for left in range(rest, 0, -1):
        tracer.commands += rounds.trace(is_last=left == 1)


def _reset(finished: Any, count: Any) -> None:
    finished[()] = False
    count[()] = 0


def _tested(predicate: Any, finished: Any, count: Any, limit: int, *values: Any) -> None:
    finished[()] = bool(predicate(*values))
    count[()] += 1
    if not finished[()] and count[()] == limit:
        raise too_many_rounds(limit)


_TESTED = Bookkeeping(_tested)


class _Reset(Bookkeeping):
    name = "start of loop"


@all_or_nothing()
def _repeat_until(tracer: Tracer, step: Ref, env: Ref) -> None:
    rounds, finished, count = _Rounds(tracer, step, env), PendingNumber(BOOL), PendingNumber(INT)
    state = finished.as_array(), count.as_array()
    tracer.call([_Reset(_reset)], state)
    limit = step.attribute("max_rounds").as_size() if step.value.max_rounds else 0
    while not (cycle := rounds.cycle(0)):
        rounds.trace((step.attribute("predicate"), *state, limit))
    begin, copies = cycle
    period = len(rounds.commands) - begin

    def until_finished(parts: list[list[Command]]) -> list[Command]:
        first, *rest = parts
        return (
            [*first, Choose(tracer.branch, finished, [], until_finished(rest), step)]
            if rest
            else first
        )

    if begin:
        tracer.commands += until_finished(rounds.commands[:begin])
    body = until_finished([*rounds.commands[begin:-1], rounds.commands[-1] + copies])
    tracer.commands.append(
        Repeat(tracer.branch, body, 2**63 - 1, finished, PendingNumber(INT), step)
    )

    skipped = min(begin, 1)  # No loop ends before its first round.

    def state_after(done: int) -> int:
        return (done if done < begin else begin + (done - begin) % period) - skipped

    tracer.values = one_of(step.value, rounds.states[skipped:-1], count, state_after)


LOOP_STEPS: Handlers = {RepeatN: _repeat_n, RepeatUntil: _repeat_until}
