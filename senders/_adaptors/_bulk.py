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
    """How calls may be ordered. Pass `par` or `seq` as the `policy` of a `bulk` or a scan.

    With `par`, calls may run at the same time, in any order. With `seq`, they run one at a time, in
    order.
    """

    PAR = "par"
    SEQ = "seq"

    def __repr__(self) -> str:
        return self.value


par = Policy.PAR
"""Lets calls run at the same time, in any order. It is the default `policy` of `bulk` and scans."""
seq = Policy.SEQ
"""Makes calls run one at a time, in order. Pass it as `policy=seq` to a `bulk` or a scan."""


def require_policy(candidate: object, adaptor: str) -> None:
    if type(candidate) is not Policy:
        raise TypeError(f"{adaptor}: policy must be senders.par or senders.seq, not {candidate!r}")


def as_count(candidate: Any, what: str) -> int:
    """Check that `candidate` is a non-negative integer. `what` names it in error messages."""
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
    """Call a function once for each index, in parallel, then send the same values on.

    The function's result is ignored, so it does its work by writing to an array. If several calls
    raise, one of their exceptions is sent.

    Args:
        shape: The number of indices. Give an int, or a function such as `len` that is called as
            `shape(*values)` and returns one.
        fn: Called as `fn(i, *values)` for each `i` in `range(shape)`.
        policy: `par` lets the calls run at the same time. `seq` runs them in order.

    >>> from senders import just, sync_wait
    >>> def square(i, out):
    ...     out[i] = i * i
    >>> sync_wait(just([0, 0, 0]) | bulk(len, square))
    ([0, 1, 4],)
    """
    return Bulk(shape, fn, policy)


@pipeable
def bulk_chunked(shape: Shape, fn: Callable[..., object], *, policy: Policy = par) -> Bulk:
    """Like `bulk`, but call the function once for each range of indices.

    The scheduler chooses the ranges. None is empty, and each index is in exactly one.

    Args:
        shape: The number of indices, or a function of the values that returns it.
        fn: Called as `fn(begin, end, *values)`, to handle the indices in `range(begin, end)`.
        policy: `par` lets the calls run at the same time. `seq` runs them in order.

    >>> from senders import just, sync_wait
    >>> def fill(begin, end, out):
    ...     for i in range(begin, end):
    ...         out[i] = i
    >>> sync_wait(just([0, 0, 0]) | bulk_chunked(len, fill))
    ([0, 1, 2],)
    """
    return BulkChunked(shape, fn, policy)


@pipeable
def bulk_unchunked(shape: Shape, fn: Callable[..., object], *, policy: Policy = par) -> Bulk:
    """Like `bulk`, but make each index a task of its own.

    `bulk` may give a thread several indices at a time. Use this instead when there are few calls
    and each one takes long.

    Args:
        shape: The number of indices, or a function of the values that returns it.
        fn: Called as `fn(i, *values)` for each `i` in `range(shape)`.
        policy: `par` lets the calls run at the same time. `seq` runs them in order.
    """
    return BulkUnchunked(shape, fn, policy)
