"""`ExecutorScheduler`: plain Python on the threads of a `concurrent.futures` executor."""

from concurrent import futures
from typing import Any

from senders._internal import QueueScheduler, Ticket, Waiter

_ELSEWHERE = "for other processes or machines, write remote(executor, sender)"


class ExecutorScheduler(QueueScheduler):
    """A scheduler that runs plain Python on the threads of an existing executor.

    Args:
        executor: An executor of threads, such as a `ThreadPoolExecutor`. The scheduler never shuts
            it down. For other processes, use `remote`.
    """

    def __init__(self, executor: futures.Executor) -> None:
        if not callable(getattr(executor, "submit", None)):
            raise TypeError(
                "ExecutorScheduler needs an executor, such as "
                f"concurrent.futures.ThreadPoolExecutor(), not {type(executor).__name__}"
            )
        if isinstance(executor, futures.ProcessPoolExecutor) or type(
            executor
        ).__module__.startswith("distributed"):
            raise TypeError(f"ExecutorScheduler is for threads; {_ELSEWHERE}")
        self._executor = executor

    def _post(self, job: Ticket) -> None:
        def drop_unless_run(future: futures.Future[Any]) -> None:
            cause = None if future.cancelled() else future.exception()
            reason = RuntimeError(
                f"{self!r} discarded the work; if it has no threads here, {_ELSEWHERE}"
            )
            reason.__cause__ = cause
            job.drop(reason)

        self._executor.submit(job).add_done_callback(drop_unless_run)

    def _owns(self, waiter: Waiter) -> bool:
        return any(
            it.ident == waiter.thread for it in tuple(getattr(self._executor, "_threads", ()))
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExecutorScheduler) and other._executor is self._executor

    def __hash__(self) -> int:
        return id(self._executor)

    def __repr__(self) -> str:
        return f"ExecutorScheduler({type(self._executor).__name__})"
