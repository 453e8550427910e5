"""The interfaces between the derivative rules and a framework, such as torch or JAX."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from senders._internal import AnySender, DType, Pipeline
from senders.algorithms._internal import Shape

Arrays: TypeAlias = tuple[Any, ...]
Run: TypeAlias = Callable[[AnySender], Arrays]


class Rule(Protocol):
    """A stage's forward and backward passes. It holds no array and none of the user's functions."""

    active_results: tuple[bool, ...]

    def forward(self, stage: Pipeline, run: Run) -> tuple[Arrays, Arrays]:
        """Run the stage. Returns its results, and the arrays to save for `backward`."""

    def backward(
        self, stage: Pipeline, saved: Sequence[Any], cotangents: Sequence[Any], run: Run
    ) -> Arrays:
        """Return a gradient for each active column, then for each active `init`. `None` is zero."""


class Framework(Protocol):
    """What the rules need from torch or JAX. An array is *active* if it needs a gradient."""

    namespace: Any  # its NumPy-like module

    def is_active(self, value: Any) -> bool: ...

    def can_wait(self) -> bool:
        """Whether the host may read an array now. It may not during tracing or graph capture."""

    def detached(self, array: Any) -> Any: ...

    def run(self, sender: AnySender) -> Arrays:
        """Run the sender and return its values as arrays. An active array is a `TypeError`."""

    def outline(self, sender: AnySender) -> tuple[tuple[Shape, DType], ...]:
        """Return the shape and type of each value. It runs nothing, but checks what a run would."""

    def concrete(self, sender: AnySender) -> Pipeline:
        """Replace the framework's tracers with dummy host arrays, for compiling the functions."""

    def record(self, rule: Rule, stage: Pipeline, inputs: Sequence[Any]) -> Arrays:
        """Run the stage as one node of the graph. `inputs` are the arrays that get gradients."""
