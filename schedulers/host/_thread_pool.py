"""`ThreadPoolScheduler`: plain Python on a pool of threads."""

import threading
from collections.abc import Sequence
from typing import Any

from senders import OperationState, Receiver, Sender, par
from senders._internal import (
    VALUE,
    AnySender,
    Bulk,
    Claims,
    Closing,
    Completion,
    Env,
    Job,
    QueueScheduler,
    SavedContext,
    Startable,
    Step,
    Waiter,
    blame,
    closed_error,
    deliver,
    failure,
)

from ._workers import Workers, thread_count


class ThreadPoolScheduler(QueueScheduler, Closing):
    """A scheduler that runs plain Python on a pool of threads.

    Functions are not compiled, so they may hold any code. The indices of a parallel `bulk` are
    shared among the threads. Leaving a `with` block closes it.

    Args:
        threads: The most threads to use. The default is one for each core that the process may use.
    """

    _name = "ThreadPoolScheduler"

    def __init__(self, threads: int | None = None) -> None:
        self._workers = Workers(self, thread_count(threads, self._name))

    def close(self) -> None:
        """Wait for the pool's work, then end its threads. Later work gets a `RuntimeError`."""
        self._workers.close()

    def lower(
        self, steps: Sequence[Step], values: tuple[Any, ...], env: Env
    ) -> tuple[int, AnySender] | None:
        """Take the next step if it is a parallel `bulk`. See `Scheduler` for this hook.

        Args:
            steps: The remaining steps.
            values: The values that have reached the first of them.
            env: Their environment.
        """
        step = next(iter(steps))
        if isinstance(step, Bulk) and step.policy is par and self._workers.limit > 1:
            return 1, _SharedBulk(self, step, values)
        return None

    def _post(self, job: Job) -> None:
        if not self._workers.post(job):
            raise closed_error(self)

    def _owns(self, waiter: Waiter) -> bool:
        return self._workers.owns(waiter.thread)

    def __repr__(self) -> str:
        return f"{self._name}({self._workers.limit})"


class _SharedBulk(Sender):
    def __init__(self, pool: ThreadPoolScheduler, step: Bulk, values: tuple[Any, ...]) -> None:
        self._pool = pool
        self._step = step
        self._values = values

    def connect(self, receiver: Receiver) -> OperationState:
        return Startable(lambda: self._begin(receiver), receiver)

    def _begin(self, receiver: Receiver) -> None:
        size = self._step.size(self._values)
        tasks = max(1, min(size, self._pool._workers.limit))
        grain = self._step.grain(size, tasks)
        unclaimed = Claims(range(0, size, grain))
        errors: list[BaseException] = []
        lock = threading.Lock()
        running = tasks

        def work() -> None:
            nonlocal running
            try:
                for begin in unclaimed:
                    if errors:
                        break
                    self._step.run(begin, min(begin + grain, size), self._values)
            except BaseException as error:
                errors.append(blame(error, self._step._built_at, self._values))
            with lock:
                running -= 1
                if running:
                    return
            deliver(receiver, failure(errors[0]) if errors else Completion(VALUE, self._values))

        context = SavedContext()
        for _ in range(tasks):
            self._pool._post_for(receiver, lambda: context.run(work))
