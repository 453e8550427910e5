"""Plans `repeat_n` and `repeat_until` as loops that run inside one plan.

Rounds are traced one after another, until the values return to an earlier state: the same arrays in
the same positions, or new arrays of the same shapes. The rounds in between become the loop's body,
which ends by copying the new arrays over the old ones.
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

# Each pass through a CUDA graph's loop costs as much as a few launches. The body is unrolled to
# this many launches to hide that cost.
_LAUNCHES_IN_BODY = 32
# A loop with at most this many launches in all gets a body of half that size, since the time to
# build the graph matters more to it.
_SHORT_LOOP = 512
_MOST_ROUNDS_BEFORE_BODY = 4
_LONGEST_PERIOD = 8


class _Rounds:
    def __init__(self, tracer: Tracer, step: Ref, env: Ref) -> None:
        tracer.require_here(step.value)
        self._tracer, self._step, self._env = tracer, step.value, env
        self._body = step.attribute("body").items()
        self._reads_before = tracer.reads.count
        self.states = [tracer.values]  # the values before each round, and after the last
        self.commands: list[list[Command]] = []
        self._launches: list[int] = []

    @property
    def _reads_on_host(self) -> bool:
        return self._tracer.reads.count > self._reads_before

    def trace(self, test: tuple[Any, ...] = (), *, is_last: bool = False) -> list[Command]:
        """Trace one more round, and return its commands.

        If `test` is given, the round ends by calling `_tested` with those first arguments.
        """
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
        """Find an earlier round that began with the same objects, whose launches can be copied."""
        values = self._tracer.values
        for number, commands in enumerate(self.commands[:_LONGEST_PERIOD]):
            state = self.states[number]
            if len(state) == len(values) and all(map(operator.is_, state, values)):
                # A copied round would share the original's buffers, so it must send no new array.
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
        """Look for a loop body of at least `launches` launches among the rounds so far.

        Return the number of its first round and the copies that end it, or `None` to trace more.
        """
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
        """Trace the body once more, to end the region if it writes what the host read for it."""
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
            # Any other view of either array would be wrong after the copy.
            if any(
                (_shares(a, old) or _shares(b, new)) and (a is not old or b is not new)
                for a, b in pairs
            ):
                return None
        return list(carried.values())


def _written_numbers(commands: list[Command]) -> set[Any]:
    """Return the buffers into which the arms of a conditional copy their numbers."""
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
