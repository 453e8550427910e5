"""What is known of a pipeline's completions before it runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ._completion import ERROR, VALUE, Channel
from ._env import Env, get_scheduler
from ._signatures import CompletionSignatures, Types

if TYPE_CHECKING:
    from ._sender import Step


class _Undecided:
    def __repr__(self) -> str:
        return "decided at run time"


UNDECIDED: Any = _Undecided()
NO_VALUES: frozenset[Types] = frozenset({()})
ANY_VALUES: frozenset[Types] = frozenset({(Any,)})
ANY_ERROR: frozenset[type[BaseException]] = frozenset({Exception})


class Inferred(NamedTuple):
    values: frozenset[Types] = frozenset()
    errors: frozenset[type[BaseException]] = frozenset()
    stopped: bool = False
    place: Any = None  # a scheduler, None for plain Python, or UNDECIDED
    counted: bool = True  # False where an `Any` stands for any number of values
    samples: tuple[Any, ...] | None = None  # values or stand-ins, for a compiler's inference

    def signatures(self) -> CompletionSignatures:
        return CompletionSignatures(self.values, self.errors, self.stopped)

    def is_like(self, other: Inferred) -> bool:
        """Whether both have the same signatures and the same place."""
        return self[:4] == other[:4]

    def arguments(self, channel: Channel) -> frozenset[Types]:
        """The types that a function on `channel` may be called with."""
        if channel is VALUE:
            return self.values
        if channel is ERROR:
            return frozenset((error,) for error in self.errors)
        return NO_VALUES if self.stopped else frozenset()

    def without(self, channel: Channel) -> Inferred:
        """These completions, except for those on `channel`."""
        if channel is VALUE:
            return Inferred(frozenset(), self.errors, self.stopped, self.place)
        if channel is ERROR:
            return self._replace(errors=frozenset())
        return self._replace(stopped=False)

    def may_raise(self) -> Inferred:
        return self._replace(errors=self.errors | ANY_ERROR)

    def merged(self, other: Inferred) -> Inferred:
        """Either this or `other` may happen. The place comes from whichever sends values."""
        lead, rest = (self, other) if self.values else (other, self)
        agreed = not rest.values or lead.place == rest.place
        return Inferred(
            self.values | other.values,
            self.errors | other.errors,
            self.stopped or other.stopped,
            lead.place if agreed else UNDECIDED,
            self.counted and other.counted,
            None if rest.values else lead.samples,
        )


def sending(values: tuple[Any, ...], place: Any) -> Inferred:
    return Inferred(frozenset({tuple(map(type, values))}), place=place, samples=values)


def anything(place: Any) -> Inferred:
    return Inferred(ANY_VALUES, ANY_ERROR, True, place, counted=False)


class TypeChecker:
    """Walks through steps without running them, and raises if one cannot take its values."""

    def sender(self, steps: Iterable[Step], env: Env) -> Inferred:
        return self.follow(steps, sending((), get_scheduler(env)), env)

    def follow(self, steps: Iterable[Step], inferred: Inferred, env: Env) -> Inferred:
        for step in steps:
            if any(map(inferred.arguments, step.channels)):
                inferred = self.visit(step, inferred, env)
        return inferred

    def visit(self, step: Step, before: Inferred, env: Env) -> Inferred:
        return step.infer(before, env, self)

    def branches(
        self, bodies: Sequence[Iterable[Step]], start: Inferred, envs: Sequence[Env]
    ) -> list[Inferred]:
        """Follow the children of a join, the arms of a choice, or the body of a loop."""
        return [self.follow(body, start, env) for body, env in zip(bodies, envs, strict=True)]

    def again(self) -> TypeChecker:
        """The checker with which to follow a loop's body a second time."""
        return self


class KernelTypeChecker(TypeChecker):
    """A checker that also asks compiled schedulers for the types that their kernels give."""

    def visit(self, step: Step, before: Inferred, env: Env) -> Inferred:
        after = step.infer(before, env, self)
        infer_kernel = getattr(before.place, "_infer", None)
        return after if infer_kernel is None else infer_kernel(step, before, after, env)
