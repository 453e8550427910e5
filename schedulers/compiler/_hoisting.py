"""Sorts a method's first lines into those that need no memory, and those that only read it.

Lines are known by their text. An assignment touches memory only through the functions of
`arrays.h` that are named here, and the search ends at any other kind of line.
"""

import enum
import re
from typing import NamedTuple

from ._code import Block, CodeLine

_ASSIGNMENT = re.compile(r"(?:const \S+ )?(\w+_) = [^;]*;")
_CHECK = re.compile(r"if \([^;]*\) return fault\.raise\([^;]*\);")
_NAME = re.compile(r"\w+_\b")
_READ = re.compile(r"\bload(?:_unaligned)?<")
_WRITE = re.compile(r"\batomic_[a-z]+<")


class Barriers(NamedTuple):
    """Two lines that every path which does not fail must pass, each as late as it can be."""

    before_reading: str
    before_acting: str  # on what was read: a store, a branch or a check


def with_barriers(body: Block, barriers: Barriers) -> list[CodeLine]:
    """`body` with its barriers. Lines move ahead of them only if no result and no error changes."""
    hoister = _Hoister(barriers.before_acting)
    hoister.hoist_from(body)
    return [*hoister.hoisted, barriers.before_reading, body]


class _Placement(enum.Enum):
    HOIST = enum.auto()
    KEEP = enum.auto()
    COPY = enum.auto()
    STOP = enum.auto()


class _Hoister:
    def __init__(self, barrier: str) -> None:
        self.hoisted: list[str] = []
        self._barrier = barrier  # put where the search ends
        self._assigned: set[str] = set()  # by the lines that stay
        self._mentioned: set[str] = set()

    def hoist_from(self, block: Block) -> bool:
        """Whether the search goes on after this block."""
        kept: list[CodeLine] = []
        for position, line in enumerate(block.lines):
            if isinstance(line, Block):
                if not line.header and not self.hoist_from(line):
                    block.lines[:position] = kept
                    return False
                text, placement = "", _Placement.STOP if line.header else _Placement.KEEP
            else:
                text = line if isinstance(line, str) else line()
                placement = self._placement_of(text)
            if placement is _Placement.STOP:
                block.lines[:position] = [*kept, self._barrier]
                return False
            if placement is not _Placement.KEEP:
                self.hoisted.append(text)
            if placement is not _Placement.HOIST:
                kept.append(line)
        block.lines[:] = kept
        return True

    def _placement_of(self, text: str) -> _Placement:
        if not text:
            return _Placement.KEEP
        if text.startswith("#line"):
            return _Placement.COPY
        names = set(_NAME.findall(text))
        is_independent = not _READ.search(text) and not names & self._assigned
        if _CHECK.fullmatch(text):  # No check may pass another: the first error stays the first.
            return _Placement.HOIST if is_independent else _Placement.STOP
        if _WRITE.search(text) or not (assignment := _ASSIGNMENT.fullmatch(text)):
            return _Placement.STOP
        if is_independent and assignment[1] not in self._mentioned:
            return _Placement.HOIST
        self._assigned.add(assignment[1])
        self._mentioned |= names
        return _Placement.KEEP
