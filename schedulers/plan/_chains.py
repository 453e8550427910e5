"""A chain, which is a run of steps fused into one kernel, and the result of planning it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from senders._internal import View
from senders.algorithms._internal import Fold, FoldCall, Map, Select, Shape, WithIndex

from ._commands import Launch
from ._operands import Operand, Space


class Chain(NamedTuple):
    """Steps that one kernel runs, from its input columns to its results."""

    columns: tuple[View, ...]
    shape: Shape  # the shape that the columns broadcast to
    # The maps before the fold, or all the maps if there is no fold.
    before: tuple[Map, ...]
    fold: Fold | Select | None = None
    call: FoldCall | None = None
    after: tuple[Map, ...] = ()
    outputs: tuple[View, ...] | None = None  # the arrays to write, or None to make new columns

    @property
    def steps(self) -> tuple[Map | Fold, ...]:
        return (*self.before, *([self.fold] if self.fold else []), *self.after)


class Planned(NamedTuple):
    chain: Chain
    launches: tuple[Launch, ...]  # The last runs the chain. Any before it prepare for it.
    values: tuple[Any, ...]
    # If the values' length depends on the data, as after `select`: the full-length arrays that hold
    # them.
    unshortened: tuple[Any, ...] | None = None


def indices_of(
    steps: Sequence[Map], shape: Shape, space: Space, at: Sequence[int] | None = None
) -> list[Operand]:
    """Return the index column that each `with_index` among the steps adds, as an operand."""
    counters = (it.positions(shape) for it in steps if isinstance(it, WithIndex))
    return [space.operand(it, "index", at) for it in counters]


def sent_by(chain: Chain, launch: Launch) -> tuple[Any, ...]:
    made = iter(launch.outputs)
    return (
        *(it.source for it in chain.outputs or ()),
        *(
            chain.columns[it].source if isinstance(it, int) else next(made)
            for it in launch.kernel.details.results
        ),
    )


def new_types(launch: Launch) -> list[Any]:
    return [it for it in launch.kernel.details.results if not isinstance(it, int)]
