"""What the derivative rules and a framework ask of each other."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from senders._internal import AnySender, DType, Pipeline
from senders.algorithms._internal import Shape

Arrays: TypeAlias = tuple[Any, ...]
Run: TypeAlias = Callable[[AnySender], Arrays]


class Rule(Protocol):
    """A stage's two passes. It holds no array and none of the user's functions."""

    active_results: tuple[bool, ...]

    def forward(self, stage: Pipeline, run: Run) -> tuple[Arrays, Arrays]:
        """The results, and the arrays to save."""

    def backward(
        self, stage: Pipeline, saved: Sequence[Any], cotangents: Sequence[Any], run: Run
    ) -> Arrays:
        """A gradient for each active column and then each active `init`. `None` is zero."""


class Framework(Protocol):
    """An array is *active* if it needs a gradient."""

    namespace: Any  # its NumPy-like module

    def is_active(self, value: Any) -> bool: ...

    def can_wait(self) -> bool:
        """Whether the host may read an array now. It may not while tracing or capturing."""

    def detached(self, array: Any) -> Any: ...

    def run(self, sender: AnySender) -> Arrays:
        """Its values, as arrays. An active array anywhere in it is a `TypeError`."""

    def outline(self, sender: AnySender) -> tuple[tuple[Shape, DType], ...]:
        """Its values' shapes and types. It runs nothing, but checks what a run would."""

    def concrete(self, sender: AnySender) -> Pipeline:
        """With host arrays in the place of stand-ins, so that its functions can be compiled."""

    def record(self, rule: Rule, stage: Pipeline, inputs: Sequence[Any]) -> Arrays:
        """Run the stage as one node of the graph. `inputs` are the arrays that get gradients."""
