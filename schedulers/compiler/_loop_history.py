"""Remembers the types that an inner loop settled on, for the next pass over the loops around it.

A loop is compiled again until its variables' types stop changing, and so are all the loops inside
it. If each inner loop began from nothing, the time would double with every level of nesting.
"""

import ast
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from senders._internal import context_manager

from ._values import Aggregate, Number, Value

# Loops nested at most this deep use no history, because an earlier pass can leave a wider type than
# is needed.
_SHALLOW = 3


@dataclass
class _Visit:
    types: dict[str, Value] = field(default_factory=dict)
    inner: dict[Hashable, "_Visit"] = field(default_factory=dict)
    # How often each inner loop has been visited in this pass.
    counts: Counter[Hashable] = field(default_factory=Counter)


class LoopHistory:
    def __init__(self) -> None:
        self._open: list[_Visit] = []

    @context_manager
    def visiting(self, loop: ast.stmt, location: Hashable) -> Iterator[dict[str, Value]]:
        """Yield the types of the loop's variables on its last visit, for the caller to update."""
        visit = _Visit()
        if self._open:
            outer, key = self._open[-1], (location, loop.lineno, loop.col_offset)
            outer.counts[key] += 1
            visit = outer.inner.setdefault((key, outer.counts[key]), visit)
        self._open.append(visit)
        try:
            yield visit.types if len(self._open) > _SHALLOW else {}
        finally:
            self._open.pop()

    def begin_pass(self) -> None:
        self._open[-1].counts.clear()


def _is_numeric(value: Value) -> bool:
    if isinstance(value, Aggregate):
        return value.is_used is None and all(map(_is_numeric, value.items))
    return isinstance(value, Number)


def changed_numbers(before: dict[str, Value], after: dict[str, Value]) -> dict[str, Value]:
    return {
        name: it for name, it in after.items() if _is_numeric(it) and it != before.get(name, it)
    }
