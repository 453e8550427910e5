"""A replacement for `contextlib.contextmanager`, for blocks that may raise a user's exception.

The standard one assigns to the exception's `__traceback__`, which a frozen dataclass refuses.
"""

import functools
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Generic, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")


class _Manager(Generic[T]):
    __slots__ = ("_steps",)

    def __init__(self, steps: Iterator[T]) -> None:
        self._steps = cast("Generator[T, None, None]", steps)

    def __enter__(self) -> T:
        try:
            return next(self._steps)
        except StopIteration:
            raise RuntimeError("this context manager has been entered already") from None

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if error is None:
            next(self._steps, None)
            return False
        try:
            self._steps.throw(error)
        except StopIteration:  # The generator has caught it, and ended.
            return True
        except BaseException as raised:
            # A generator turns a StopIteration into a RuntimeError.
            is_turned = isinstance(error, StopIteration) and isinstance(raised, RuntimeError)
            if error is not (raised.__cause__ if is_turned else raised):
                raise
        error.with_traceback(traceback)
        return False


def context_manager(steps: Callable[P, Iterator[T]]) -> Callable[P, AbstractContextManager[T]]:
    @functools.wraps(steps)
    def manager(*args: P.args, **keywords: P.kwargs) -> AbstractContextManager[T]:
        return _Manager(steps(*args, **keywords))

    return manager
