"""`for_each_in_extents`: a `bulk` over the coordinates of a box."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, SupportsIndex

from senders._internal import (
    Bulk,
    Completion,
    Env,
    Form,
    Outcome,
    as_count,
    form_of,
    frozen_step,
    function_form,
    interruptible,
    spell,
)

from ._columns import MAX_DIMENSIONS
from ._mistakes import algorithm
from ._slowness import warn_if_slow


@frozen_step
class ForEachInExtents(Bulk):
    name = "for_each_in_extents"
    extents: tuple[int, ...] = ()
    order: str = "C"

    def _form(self) -> Form:
        return form_of(type(self), function_form(self.fn), len(self.extents), self.order)

    def indices(self) -> int:
        return 1 + len(self.extents)

    def receive(self, completion: Completion, env: Env) -> Outcome:
        warn_if_slow(self, self.size(()), completion.place, env)
        return super().receive(completion, env)

    @interruptible
    def run(self, begin: int, end: int, values: tuple[Any, ...]) -> None:
        fastest_first = -1 if self.order == "C" else 1
        for linear in range(begin, end):
            rest, coordinates = linear, []
            for extent in self.extents[::fastest_first]:
                rest, coordinate = divmod(rest, extent)
                coordinates.append(coordinate)
            self.fn(linear, *coordinates[::fastest_first], *values)

    def __repr__(self) -> str:
        order = "" if self.order == "C" else f", order={self.order!r}"
        return f"{self.name}({self.extents}, {spell(self.fn)}{order})"


@algorithm
def for_each_in_extents(
    extents: Iterable[SupportsIndex], fn: Callable[..., object], *, order: Literal["C", "F"] = "C"
) -> Bulk:
    """Call a function for each point of a grid, in parallel, then send the same values on.

    It is a `bulk` over several dimensions. The values need not be columns.

    Args:
        extents: The grid's size along each axis, such as `(rows, columns)`. There may be up to 8.
        fn: Called as `fn(linear, *coordinates, *values)`, where `linear` numbers the points from 0.
        order: How `linear` counts. With `"C"` the last coordinate changes fastest, and with `"F"`
            the first does.

    >>> from senders import just, sync_wait
    >>> sync_wait(just() | for_each_in_extents((2, 1), print))
    0 0 0
    1 1 0
    ()
    """
    name = "for_each_in_extents"
    if not isinstance(extents, Iterable):
        raise TypeError(f"{name}: extents must be a tuple such as (3, 4), not {spell(extents)}")
    sizes = tuple(as_count(extent, f"{name}: an extent") for extent in extents)
    if len(sizes) > MAX_DIMENSIONS:
        raise ValueError(
            f"{name}: extents has {len(sizes)} dimensions; the limit is {MAX_DIMENSIONS}"
        )
    if order not in ("C", "F"):
        raise ValueError(f"{name}: order must be 'C' or 'F', not {order!r}")
    return ForEachInExtents(math.prod(sizes), fn, extents=sizes, order=order)
