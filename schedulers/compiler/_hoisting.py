"""Moves a method's first statements above its wait for the previous kernel, so the two overlap.

Two barriers are inserted. The first waits for the previous kernel, and the second returns if this
kernel is to be skipped. Statements that touch no memory go above the first barrier. Statements that
only read memory stay between the two. The search stops at any other kind of statement.
"""

import enum
from typing import NamedTuple

from . import _ir as ir


class Barriers(NamedTuple):
    """Two statements to insert as late as possible. Every path that does not fail runs both."""

    before_reading: ir.Statement
    before_acting: ir.Statement  # before a store, a branch or a check that may use what was read


def with_barriers(body: ir.Block, barriers: Barriers) -> ir.Block:
    """Insert the barriers. A statement is hoisted only if that changes no result and no error."""
    hoister = _Hoister(barriers.before_acting)
    hoister.hoist_from(body)
    return ir.Block([*hoister.hoisted, barriers.before_reading, body])


class _Placement(enum.Enum):
    HOIST = enum.auto()  # move it above the first barrier
    KEEP = enum.auto()  # leave it between the barriers
    COPY = enum.auto()  # put it in both places
    STOP = enum.auto()  # put the second barrier before it, and stop searching


class _Hoister:
    def __init__(self, barrier: ir.Statement) -> None:
        self.hoisted: list[ir.Statement] = []
        self._barrier = barrier  # inserted where the search stops
        self._assigned: set[ir.Variable] = set()  # the variables that the kept statements assign
        self._mentioned: set[ir.Variable] = set()  # the variables that they assign or read

    def hoist_from(self, block: ir.Block) -> bool:
        """Returns whether the search continues after this block."""
        kept: list[ir.Statement] = []
        for position, statement in enumerate(block.statements):
            if isinstance(statement, ir.Block) and not self.hoist_from(statement):
                block.statements[:position] = kept
                return False
            placement = self._placement_of(statement)
            if placement is _Placement.STOP:
                block.statements[:position] = [*kept, self._barrier]
                return False
            if placement is not _Placement.KEEP:
                self.hoisted.append(ir.Block([statement], is_rare=block.is_rare))
            if placement is not _Placement.HOIST:
                kept.append(statement)
        block.statements[:] = kept
        return True

    def _placement_of(self, statement: ir.Statement) -> _Placement:
        match statement:
            case ir.Block():
                return _Placement.KEEP
            case ir.Line():
                return _Placement.COPY
            # Checks stay in order, so that the same error comes first.
            case ir.Fail(condition) if condition != ir.TRUE and self._is_independent(statement):
                return _Placement.HOIST
            case ir.Define(target, value) | ir.Assign(target, value):
                if ir.is_one_of(value, ir.EFFECTS):
                    return _Placement.STOP
                if self._is_independent(statement) and target not in self._mentioned:
                    return _Placement.HOIST
                self._assigned.add(target)
                self._mentioned |= ir.variables_of(statement)
                return _Placement.KEEP
        return _Placement.STOP

    def _is_independent(self, statement: ir.Statement) -> bool:
        parts = ir.expressions_of(statement)
        return not any(it in self._assigned or ir.is_one_of(it, ir.LOADS) for it in parts)
