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
    Sender,
    Step,
    TypeChecker,
    get_scheduler,
    sending,
    steps_of,
)

StepQueue = deque[tuple[Step, Env]]

# A long chain of users' senders must not use up the stack.
_DEEPEST = 32


class Node(NamedTuple):
    kind: Literal["step", "kernel", "helper", "copy", "wait"]
    label: str
    place: Any
    sends: str = ""
    parts: Sequence[Sequence[Node]] = ()  # a kernel's steps, a loop's body, a join's children
    remark: str = ""


class _Waiting(RunLoop):
    def __repr__(self) -> str:
        return "the waiting thread"


def is_ours(value: object) -> bool:
    return str(type(value).__module__).startswith("senders.")


def place_name(place: Any) -> str:
    if place is UNDECIDED:
        return "a scheduler that is decided at run time"
    return "the host, as plain Python" if place is None else repr(place)


class Outliner(TypeChecker):
    """Follows the steps as `sync_wait` would run them.

    With `in_detail`, it also follows the senders that a user's sender holds.
    """

    def __init__(self, *, in_detail: bool = False) -> None:
        self._in_detail = in_detail
        self._opened: list[AnySender] = []  # the users' senders around the current step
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
        """Take one or more steps from the queue, and append their nodes to `nodes`."""
        step, env = steps.popleft()
        if (inner := step.expansion(before.place, env)) is not None:
            steps.extendleft(reversed(inner))
            return before
        if self._in_detail and before.values and (inner := _wrapped(step, before, env)):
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
        place = after.place if has_own_place or self._is_given(step) else before.place
        node = Node("step", self.label(step, bool(parts)), place, repr(after.signatures()), parts)
        if self._in_detail and isinstance(step, Foreign) and not is_ours(step.sender):
            node = self._users_sender(node, step.sender, env)
        nodes.append(node)
        return after

    def _is_given(self, step: Step) -> bool:
        return self._in_detail and step.name == "predecessor"

    def label(self, step: Step, is_heading: bool = False) -> str:
        if self._is_given(step):
            return "(the values so far)"
        return step.heading() if is_heading else repr(step)

    def _users_sender(self, node: Node, sender: AnySender, env: Env) -> Node:
        """Show the senders that a user's sender holds. Calling its `connect` might do anything."""
        held = _held_by(sender)
        if held or type(sender).__repr__ is object.__repr__:
            node = node._replace(label=type(sender).__name__)
        if not held or any(it is sender for it in self._opened):
            return node
        if len(self._opened) == _DEEPEST:
            return node._replace(remark="holds more steps, too deep to show")
        self._opened.append(sender)
        try:
            parts = [self.held(it, env) for it in held]
        finally:
            self._opened.pop()
        return node._replace(parts=parts, remark="holds these steps, and decides how they run")

    def held(self, sender: AnySender, env: Env) -> list[Node]:
        """Outline a held sender.

        This never raises, because the sender that holds it may never start it, or may handle its
        error.
        """
        outer, place = self._parts, get_scheduler(env)
        try:
            return self.walk(deque((it, env) for it in steps_of(sender)), sending((), place))[0]
        except Exception as error:
            label = " | ".join(map(self.label, steps_of(sender)))
            return [Node("step", label, place, remark=f"not planned: {type(error).__name__}")]
        finally:
            self._parts = outer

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


def _held_by(sender: AnySender) -> list[AnySender]:
    """The senders in its attributes, or in lists, tuples and dicts there. Reads no property."""
    state: Any = object.__getstate__(sender)  # With slots, this is a pair of dicts.
    found: dict[int, AnySender] = {}
    for attributes in state if isinstance(state, tuple) else [state]:
        for value in (attributes or {}).values():
            group = list(value.values()) if type(value) is dict else value
            for it in group if type(group) in (list, tuple) else [value]:
                if Sender in type(it).__mro__:
                    found[id(it)] = it
    return list(found.values())


class _Applied(TypeChecker):
    """Records the steps that an adaptor makes, for an adaptor that is applied on each run."""

    def __init__(self) -> None:
        self.steps: list[tuple[Step, Env]] = []

    def sender(self, steps: Iterable[Step], env: Env) -> Inferred:
        self.steps = [(step, env) for step in steps]
        return Inferred()


def _wrapped(step: Step, before: Inferred, env: Env) -> list[tuple[Step, Env]] | None:
    """The steps of a loop's body or a branch, if that wraps its predecessor in a user's sender."""
    if step.name != "adaptor":
        return None
    step.infer(before, env, applied := _Applied())
    first = applied.steps[0][0]
    is_users = isinstance(first, Foreign) and not is_ours(first.sender) and _held_by(first.sender)
    return applied.steps if is_users else None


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
