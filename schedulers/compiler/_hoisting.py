"""Moves a method's first lines above its wait for the previous kernel, so that the two overlap.

Lines that touch no memory go above the first barrier. Lines that only read memory stay between the
two barriers. Lines are classified by their text: an assignment can touch memory only through the
functions of `arrays.h` that are named here. The search stops at any other kind of line.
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
    """Two lines to insert as late as possible. Every path that does not fail runs both."""

    before_reading: str
    before_acting: str  # before a store, a branch or a check that may use what was read


def with_barriers(body: Block, barriers: Barriers) -> list[CodeLine]:
    """Insert the barriers. A line is hoisted only if that changes no result and no error."""
    hoister = _Hoister(barriers.before_acting)
    hoister.hoist_from(body)
    return [*hoister.hoisted, barriers.before_reading, body]


class _Placement(enum.Enum):
    HOIST = enum.auto()  # move it above the first barrier
    KEEP = enum.auto()  # leave it between the barriers
    COPY = enum.auto()  # put it in both places
    STOP = enum.auto()  # put the second barrier before it, and stop searching


class _Hoister:
    def __init__(self, barrier: str) -> None:
        self.hoisted: list[str] = []
        self._barrier = barrier  # inserted where the search stops
        self._assigned: set[str] = set()  # names that the kept lines assign
        self._mentioned: set[str] = set()  # names that they assign or read

    def hoist_from(self, block: Block) -> bool:
        """Returns whether the search continues after this block."""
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
        if _CHECK.fullmatch(text):  # Checks stay in order, so that the same error comes first.
            return _Placement.HOIST if is_independent else _Placement.STOP
        if _WRITE.search(text) or not (assignment := _ASSIGNMENT.fullmatch(text)):
            return _Placement.STOP
        if is_independent and assignment[1] not in self._mentioned:
            return _Placement.HOIST
        self._assigned.add(assignment[1])
        self._mentioned |= names
        return _Placement.KEEP
