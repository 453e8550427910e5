"""`bulk`: call a function for each index of a range."""

import operator
from collections.abc import Callable
from enum import Enum
from typing import Any, SupportsIndex, TypeAlias

from .._core import (
    Completion,
    Env,
    Form,
    Inferred,
    Outcome,
    Step,
    TypeChecker,
    form_of,
    frozen_step,
    function_form,
    interruptible,
    pipeable,
    require_accepts,
    require_callable,
    spell,
)

Shape: TypeAlias = SupportsIndex | Callable[..., SupportsIndex]


class Policy(Enum):
    """Whether calls may run at the same time (`par`), or run one by one, in order (`seq`)."""

    PAR = "par"
    SEQ = "seq"

    def __repr__(self) -> str:
        return self.value


par = Policy.PAR
"""The policy under which calls may run at the same time, in any order."""
seq = Policy.SEQ
"""The policy under which calls run one by one, in order."""


def require_policy(candidate: object, adaptor: str) -> None:
    if type(candidate) is not Policy:
        raise TypeError(f"{adaptor}: policy must be senders.par or senders.seq, not {candidate!r}")


def as_count(candidate: Any, what: str) -> int:
    """`candidate` as a number of things, which an error calls `what`."""
    try:
        count = operator.index(candidate)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {spell(candidate)}") from None
    if not 0 <= count < 2**63:
        raise ValueError(f"{what} must not be {'negative' if count < 0 else 'so large'}: {count}")
    return count


@frozen_step
class Bulk(Step):
    name = "bulk"
    shape: Shape
    fn: Callable[..., object]
    policy: Policy = par

    def __post_init__(self) -> None:
        if not callable(self.fn):
            require_callable(self.fn, f"{self.name}(shape, fn)")
        if self.policy is not par:
            require_policy(self.policy, self.name)
        shape = self.shape
        if not (type(shape) is int and 0 <= shape < 2**63) and not callable(shape):
            self.size(())

    def _form(self) -> Form:
        shape = function_form(self.shape) if callable(self.shape) else None
        return form_of(type(self), function_form(self.fn), shape, self.policy is par)

    def size(self, values: tuple[Any, ...]) -> int:
        """How many indices there are for these values."""
        shape = self.shape(*values) if callable(self.shape) else self.shape
        return as_count(shape, f"{self.name}: shape")

    def indices(self) -> int:
        """How many arguments `fn` gets before the values."""
        return 1

    def grain(self, size: int, threads: int) -> int:
        """How many indices a task takes at a time."""
        return max(1, size // (threads * 4))

    @interruptible
    def run(self, begin: int, end: int, values: tuple[Any, ...]) -> None:
        for index in range(begin, end):
            self.fn(index, *values)

    def receive(self, completion: Completion, env: Env) -> Outcome:
        self.run(0, self.size(completion.values), completion.values)
        return completion

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        if before.counted:
            indices = (int,) * self.indices()
            require_accepts(self.name, self.fn, [(*indices, *types) for types in before.values])
            if callable(self.shape):
                require_accepts(f"{self.name}'s shape", self.shape, before.values)
        return before.may_raise()


class BulkChunked(Bulk):
    name = "bulk_chunked"

    def indices(self) -> int:
        return 2

    @interruptible
    def run(self, begin: int, end: int, values: tuple[Any, ...]) -> None:
        if begin < end:
            self.fn(begin, end, *values)


class BulkUnchunked(Bulk):
    name = "bulk_unchunked"

    def grain(self, size: int, threads: int) -> int:
        return 1


@pipeable
def bulk(shape: Shape, fn: Callable[..., object], *, policy: Policy = par) -> Bulk:
    """Call `fn(i, *values)` for each `i` in `range(shape)`, then send the same values on.

    `shape` is an int, or a function of the values that reads only their shapes. If several
    calls raise, one of the errors is sent.

    >>> from senders import just, sync_wait
    >>> def square(i, out):
    ...     out[i] = i * i
    >>> sync_wait(just([0, 0, 0]) | bulk(len, square))
    ([0, 1, 4],)
    """
    return Bulk(shape, fn, policy)


@pipeable
def bulk_chunked(shape: Shape, fn: Callable[..., object], *, policy: Policy = par) -> Bulk:
    """A `bulk` that calls `fn(begin, end, *values)`, on ranges that the scheduler chooses.

    The ranges are not empty, and hold each index once.
    """
    return BulkChunked(shape, fn, policy)


@pipeable
def bulk_unchunked(shape: Shape, fn: Callable[..., object], *, policy: Policy = par) -> Bulk:
    """A `bulk` that never groups indices on one task: for few calls, each of which is long."""
    return BulkUnchunked(shape, fn, policy)
