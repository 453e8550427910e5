"""A stage: the steps that are differentiated as one."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from senders._internal import Just, Pipeline, Step, linked
from senders.algorithms._internal import Fold, FunctionMap, Map, WithIndex

from ._values import is_number


class Stage(NamedTuple):
    """Input columns, maps on them, and then perhaps a fold. Only a scan has maps after it."""

    columns: tuple[Any, ...]
    before: tuple[Map, ...]
    fold: Fold | None = None
    after: tuple[Map, ...] = ()

    @property
    def steps(self) -> tuple[Step, ...]:
        return (*self.before, self.fold, *self.after) if self.fold else self.before

    @property
    def captured(self) -> list[Any]:
        """The operator, functions and plain numbers that the derived functions are bound to.

        A Python number is bound, not passed as a column, so that it does not widen NumPy types.
        """
        functions = (it.fn for it in (*self.before, *self.after) if isinstance(it, FunctionMap))
        operator = [self.fold.op] if self.fold else []
        return [*operator, *functions, *filter(is_number, self.columns)]

    @property
    def indexers(self) -> list[WithIndex]:
        return [it for it in (*self.before, *self.after) if isinstance(it, WithIndex)]

    def inits(self, width: int) -> tuple[Any, ...]:
        """Return an `init` for each of the `width` folded columns, or `()` if there is none."""
        init = self.fold and self.fold.init
        return () if init is None else tuple(init) if isinstance(init, tuple) else (init,) * width


def pipeline_of(values: Iterable[Any], *steps: Step) -> Pipeline:
    return linked((Just(tuple(values)), *steps))


def stage_of(pipeline: Pipeline) -> Stage:
    steps: Any = pipeline.steps
    for k, step in enumerate(steps):
        if isinstance(step, Fold):
            return Stage(steps[0].values, steps[1:k], step, steps[k + 1 :])
    return Stage(steps[0].values, steps[1:])
