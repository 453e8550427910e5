"""What the schedulers that own threads or a stream have in common."""

from abc import ABC, abstractmethod
from typing import Any, Self


class Closing(ABC):
    """A scheduler that owns something, and so is a context manager."""

    @abstractmethod
    def close(self) -> None:
        """Wait for this scheduler's work to end. Later work gets a `RuntimeError`."""

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            f"{self!r} belongs to this process and cannot be pickled; leave it out of a sender "
            "that is shipped, which starts on the worker's default_scheduler()"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def closed_error(scheduler: object) -> RuntimeError:
    return RuntimeError(
        f"{scheduler!r} is closed and takes no more work. Wait for the work while it is open: "
        f"`with {type(scheduler).__name__}() as scheduler: sync_wait(schedule(scheduler) | ...)`"
    )
