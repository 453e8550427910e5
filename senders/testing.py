"""A kit for testing senders, adaptors, schedulers and operators."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from ._adaptors import (
    bulk,
    continues_on,
    just,
    just_error,
    just_stopped,
    require_exception,
    starts_on,
    then,
    when_all,
)
from ._core import (
    ERROR,
    STOPPED,
    VALUE,
    AnySender,
    Completion,
    CompletionSignatures,
    Env,
    OperationState,
    QueueScheduler,
    Receiver,
    Scheduler,
    Sender,
    Startable,
    StopSource,
    Ticket,
    Waiter,
    completion_signatures,
    connect,
    deliver,
    failure,
    get_scheduler,
    get_stop_token,
    require_scheduler,
    require_sender,
)
from .algorithms._internal import counterexample

__all__ = [
    "CheckingReceiver",
    "FailingScheduler",
    "SteppingScheduler",
    "StoppingScheduler",
    "check_associative",
    "check_scheduler",
]


class CheckingReceiver:
    """A receiver for tests, which records the result and lets you make assertions about it.

    `wait` and the `expect_` methods block until the sender completes. They raise `AssertionError`
    if it completes in the wrong way, more than once, or not in time.

    Args:
        env: The environment that the sender sees. By default it is empty.
        timeout: How many seconds those methods wait.

    >>> receiver = CheckingReceiver()
    >>> connect(just(1, 2), receiver).start()
    >>> receiver.expect_value()
    (1, 2)
    """

    def __init__(self, env: Mapping[Any, Any] | None = None, *, timeout: float = 60) -> None:
        self._env = dict(env or {})
        self._timeout = timeout
        self._completions: list[Completion] = []
        self._completed = threading.Event()

    def get_env(self) -> Env:
        """Return the environment that this receiver was given."""
        return self._env

    def set_value(self, *values: Any) -> None:
        """Record a success. The sender calls this.

        Args:
            *values: The values that it sends.
        """
        self._record(Completion(VALUE, values))

    def set_error(self, error: BaseException, /) -> None:
        """Record a failure. The sender calls this.

        Args:
            error: The exception that it sends.
        """
        self._record(failure(error))

    def set_stopped(self) -> None:
        """Record a stop. The sender calls this."""
        self._record(Completion(STOPPED, ()))

    def _record(self, completion: Completion) -> None:
        self._completions.append(completion)
        self._completed.set()

    @property
    def channel(self) -> str | None:
        """How the sender completed: `"value"`, `"error"` or `"stopped"`, or `None` until then."""
        return self._completions[0].channel.value if self._completions else None

    def wait(self) -> str:
        """Wait for the sender to complete, and return `"value"`, `"error"` or `"stopped"`."""
        _require(self._completed.wait(self._timeout), f"no completion came in {self._timeout} s")
        count = len(self._completions)
        _require(count == 1, f"a receiver takes exactly one completion, and this one got {count}")
        return self._completions[0].channel.value

    def expect_value(self) -> tuple[Any, ...]:
        """Assert that the sender sends values, and return them as a tuple."""
        return self._expect("value")

    def expect_error(self, kind: type[BaseException] = BaseException) -> BaseException:
        """Assert that the sender fails, and return its exception.

        Args:
            kind: The class that the exception must be an instance of.
        """
        (error,) = self._expect("error")
        _require(isinstance(error, kind), f"expected {kind.__name__}, but got {error!r}")
        return error  # type: ignore[no-any-return]

    def expect_stopped(self) -> None:
        """Assert that the sender completes as stopped."""
        self._expect("stopped")

    def expect_allowed(self, signatures: CompletionSignatures) -> None:
        """Assert that the sender completes in one of the given ways.

        Args:
            signatures: The ways that are allowed, usually `completion_signatures(sender)`.
        """
        self.wait()
        channel, values, _ = self._completions[0]
        if channel is VALUE:
            is_allowed = any(_fits(values, types) for types in signatures.values)
        elif channel is ERROR:
            is_allowed = isinstance(values[0], tuple(signatures.errors))
        else:
            is_allowed = signatures.stopped
        _require(is_allowed, f"set_{channel.value}{values!r} is not among {signatures!r}")

    def _expect(self, channel: str) -> tuple[Any, ...]:
        got, values = self.wait(), self._completions[0].values
        _require(got == channel, f"expected set_{channel}, but got set_{got}{values!r}")
        return values


def _fits(values: tuple[Any, ...], types: tuple[Any, ...]) -> bool:
    if Any in types:  # `Any` may stand for any number of values.
        return True
    return len(values) == len(types) and all(
        not isinstance(kind, type) or isinstance(value, kind)
        for value, kind in zip(values, types, strict=True)
    )


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


class SteppingScheduler(QueueScheduler):
    """A scheduler that runs work only when told to, so that a test controls the order.

    >>> from senders import schedule
    >>> scheduler, receiver = SteppingScheduler(), CheckingReceiver()
    >>> connect(schedule(scheduler), receiver).start()
    >>> receiver.channel, scheduler.step(), receiver.channel
    (None, True, 'value')
    """

    def __init__(self) -> None:
        self._jobs: deque[Ticket] = deque()

    @property
    def pending(self) -> int:
        """The number of jobs that are waiting to run."""
        return len(self._jobs)

    def step(self) -> bool:
        """Run the oldest waiting job on this thread. Return whether there was one."""
        try:
            job = self._jobs.popleft()
        except IndexError:
            return False
        job()
        return True

    def run(self) -> None:
        """Run jobs on this thread until none is left."""
        while self.step():
            pass

    def _post(self, job: Ticket) -> None:
        self._jobs.append(job)

    def _owns(self, waiter: Waiter) -> bool:
        return False

    def __repr__(self) -> str:
        return "SteppingScheduler()"


class _Always(Sender):
    def __init__(self, completion: Completion, signatures: CompletionSignatures) -> None:
        self._completion = completion
        self._signatures = signatures

    def connect(self, receiver: Receiver) -> OperationState:
        return Startable(lambda: deliver(receiver, self._completion), receiver)

    def completion_signatures(self, env: Env) -> CompletionSignatures:
        return self._signatures


class FailingScheduler:
    """A scheduler that always fails, for testing how a pipeline handles that.

    Args:
        exception: The error that work gets when it moves here. By default it is a `RuntimeError`.
    """

    def __init__(self, exception: BaseException | None = None) -> None:
        self._error = RuntimeError("the scheduler failed") if exception is None else exception
        require_exception(self._error, "FailingScheduler")

    def schedule(self) -> AnySender:
        """Return a sender that completes with the error."""
        return _Always(failure(self._error), CompletionSignatures(errors=[type(self._error)]))

    def __repr__(self) -> str:
        return f"FailingScheduler({self._error!r})"


class StoppingScheduler:
    """A scheduler that stops any work that moves to it, for testing how a pipeline handles that."""

    def schedule(self) -> AnySender:
        """Return a sender that completes as stopped."""
        return _Always(Completion(STOPPED, ()), CompletionSignatures(stopped=True))

    def __repr__(self) -> str:
        return "StoppingScheduler()"


def check_associative(op: Callable[..., Any], *columns: Any) -> None:
    """Test on sample data whether an operator is associative, as `scan` and `reduce` require.

    It tries rows of the columns, and totals of several rows, and allows for rounding. The sample is
    the same on each call. Passing the test does not prove that the operator is associative.

    Args:
        op: The operator. It is called as `op(left, right)`, just as `scan` calls it.
        *columns: The arrays to take rows from.

    Raises:
        AssertionError: If the grouping changes the result. The message shows the three operands.

    >>> check_associative(max, [3, 1, 4])
    >>> check_associative(lambda a, b: (a + b) / 2, [0, 4, 8])
    Traceback (most recent call last):
    AssertionError: <lambda> is not associative. With
      a = 0.0  (row 0)
      b = 4.0  (row 1)
      c = 8.0  (row 2)
    op(op(a, b), c) is 5.0, but op(a, op(b, c)) is 3.0
    """
    if not columns:
        raise TypeError("check_associative needs rows to try; write check_associative(op, x)")
    if complaint := counterexample(op, columns):
        raise AssertionError(complaint)


def check_scheduler(scheduler: Scheduler, *, timeout: float = 60) -> None:
    """Test that a scheduler follows the protocol, by running small pipelines on it.

    Args:
        scheduler: The scheduler to test. It must be open, and must run work without being driven by
            the calling thread.
        timeout: How many seconds to wait for each pipeline.

    Raises:
        AssertionError: If it breaks a rule. The message names the rule.
    """
    import numpy as np

    require_scheduler(scheduler, "check_scheduler(scheduler)")
    require_sender(turn := scheduler.schedule(), "the result of schedule()")
    stop, error = StopSource(), KeyError("sent through")
    stop.request_stop()
    receivers: list[tuple[str, CheckingReceiver]] = []

    def check(rule: str, sender: AnySender, holds: Any, env: Env | None = None) -> None:
        receiver = CheckingReceiver(env, timeout=timeout)
        receivers.append((rule, receiver))
        try:
            operation = connect(sender, receiver)
            _require(receiver.channel is None, "it completed before start()")
            operation.start()
            receiver.expect_allowed(completion_signatures(sender, env))
            _require(holds(receiver) is not False, "the result is wrong")
        except Exception as cause:
            raise AssertionError(f"{scheduler!r} breaks the rule that {rule}: {cause}") from cause

    def sends(*values: Any) -> Any:
        return lambda receiver: receiver.expect_value() == values

    there = continues_on(scheduler)
    check("schedule() sends no values", turn, sends())
    check("a sender can be run again", turn, sends())
    check(
        "a stop request is no error",
        turn,
        lambda it: it.wait() != "error",
        {get_stop_token: stop.get_token()},
    )
    check("values pass through", just(4) | there | then(_successor), sends(5))
    check("errors pass through", just_error(error) | there, lambda it: it.expect_error() is error)
    check("stops pass through", just_stopped() | there, CheckingReceiver.expect_stopped)
    check(
        "what a function raises is sent",
        just(0) | there | then(_inverse),
        lambda it: it.expect_error(ZeroDivisionError),
    )
    counts = np.zeros(100, np.int64)
    counting = just(counts) | there | bulk(len, _count)
    check(
        "bulk calls once for each index",
        counting,
        lambda it: it.expect_value()[0] is counts and bool((counts == 1).all()),
    )
    check(
        "a bulk of nothing calls nothing",
        just(counts[:0]) | there | bulk(0, _count),
        CheckingReceiver.expect_value,
    )
    many = when_all(*(starts_on(scheduler, just(k) | then(_successor)) for k in range(20)))
    check("it takes many operations at once", many, sends(*range(1, 21)), {get_scheduler: None})
    for rule, receiver in receivers:
        _require(len(receiver._completions) == 1, f"{scheduler!r} completed twice, where {rule}")


def _successor(number: Any) -> Any:
    return number + 1


def _inverse(number: Any) -> Any:
    return 1 // number


def _count(index: int, counts: Any) -> None:
    counts[index] += 1
