"""A pipeline as a tree of labelled nodes, for printing and for drawing. It runs nothing."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from .._adaptors import FACTORIES, ContinuesOn
from .._consumers import RunLoop
from .._core import (
    UNDECIDED,
    VALUE,
    AnySender,
    Env,
    Foreign,
    Inferred,
    Step,
    TypeChecker,
    get_scheduler,
    sending,
    steps_of,
)

StepQueue = deque[tuple[Step, Env]]


class Node(NamedTuple):
    kind: Literal["step", "kernel", "copy", "wait"]
    label: str
    place: Any
    sends: str = ""
    parts: Sequence[Sequence[Node]] = ()  # a kernel's steps, a loop's body, a join's children
    remark: str = ""


class _Waiting(RunLoop):
    def __repr__(self) -> str:
        return "the waiting thread"


def place_name(place: Any) -> str:
    if place is UNDECIDED:
        return "a scheduler that is decided at run time"
    return "the host, as plain Python" if place is None else repr(place)


class Outliner(TypeChecker):
    """Follows the steps as `sync_wait` would run them."""

    def __init__(self) -> None:
        self._parts: list[Sequence[Node]] = []

    def outline(self, sender: AnySender) -> list[Node]:
        env: Env = {get_scheduler: _Waiting()}
        steps = deque((step, env) for step in steps_of(sender))
        return self.walk(steps, sending((), get_scheduler(env)))[0]

    def walk(self, steps: StepQueue, inferred: Inferred) -> tuple[list[Node], Inferred]:
        nodes: list[Node] = []
        while steps:
            inferred = self.next_nodes(steps, inferred, nodes)
        return nodes, inferred

    def next_nodes(self, steps: StepQueue, before: Inferred, nodes: list[Node]) -> Inferred:
        """Take one step or more."""
        step, env = steps.popleft()
        if (inner := step.expansion(before.place, env)) is not None:
            steps.extendleft(reversed(inner))
            return before
        outer, self._parts = self._parts, []
        after = self.follow([step], before, env)
        parts, self._parts = self._parts, outer
        if isinstance(step, (*FACTORIES, Foreign)):
            after = before.without(VALUE).merged(after)._replace(place=after.place)
        if not step.is_shown:
            return after
        has_own_place = parts or isinstance(step, (*FACTORIES, Foreign, ContinuesOn))
        place = after.place if has_own_place else before.place
        label = step.heading() if parts else repr(step)
        nodes.append(Node("step", label, place, repr(after.signatures()), parts))
        return after

    def branches(
        self, bodies: Sequence[Iterable[Step]], start: Inferred, envs: Sequence[Env]
    ) -> list[Inferred]:
        walks = [
            self.walk(deque((step, env) for step in body), start)
            for body, env in zip(bodies, envs, strict=True)
        ]
        self._parts += [nodes for nodes, _ in walks]
        return [inferred for _, inferred in walks]

    def again(self) -> TypeChecker:
        return TypeChecker()


def as_text(nodes: Sequence[Node]) -> str:
    return "\n".join(_lines(nodes, _NOWHERE))


_NOWHERE = object()


def _lines(nodes: Sequence[Node], outer: Any) -> Iterator[str]:
    place, indent = outer, ""
    for node in nodes:
        if node.place != place:
            place, indent = node.place, "  "
            yield f"on {place_name(place)}:"
        yield indent + node.label + (f"  [{node.remark}]" if node.remark else "")
        for part in node.parts:
            lines = list(_lines(part, place)) or ["(nothing)"]
            marks = ["- ", *["  "] * len(lines)] if len(node.parts) > 1 else [""] * len(lines)
            yield from (f"{indent}  {mark}{line}" for mark, line in zip(marks, lines, strict=False))
