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


class Gates(NamedTuple):
    """Two lines that every path which does not fail must pass, each as late as it can be."""

    before_reading: str
    before_acting: str  # on what was read: a store, a branch or a check


def gated(body: Block, gates: Gates) -> list[CodeLine]:
    """`body` with its gates. Lines move ahead of them only if no result and no error changes."""
    hoister = _Hoister(gates.before_acting)
    hoister.take_from(body)
    return [*hoister.taken, gates.before_reading, body]


class _Fate(enum.Enum):
    MOVES = enum.auto()
    STAYS = enum.auto()
    IS_COPIED = enum.auto()
    ENDS_SEARCH = enum.auto()


class _Hoister:
    def __init__(self, gate: str) -> None:
        self.taken: list[str] = []
        self._gate = gate  # put where the search ends
        self._assigned: set[str] = set()  # by the lines that stay
        self._mentioned: set[str] = set()

    def take_from(self, block: Block) -> bool:
        """Whether the search goes on after this block."""
        staying: list[CodeLine] = []
        for position, line in enumerate(block.lines):
            if isinstance(line, Block):
                if not line.header and not self.take_from(line):
                    block.lines[:position] = staying
                    return False
                text, fate = "", _Fate.ENDS_SEARCH if line.header else _Fate.STAYS
            else:
                text = line if isinstance(line, str) else line()
                fate = self._fate_of(text)
            if fate is _Fate.ENDS_SEARCH:
                block.lines[:position] = [*staying, self._gate]
                return False
            if fate is not _Fate.STAYS:
                self.taken.append(text)
            if fate is not _Fate.MOVES:
                staying.append(line)
        block.lines[:] = staying
        return True

    def _fate_of(self, text: str) -> _Fate:
        if not text:
            return _Fate.STAYS
        if text.startswith("#line"):
            return _Fate.IS_COPIED
        names = set(_NAME.findall(text))
        is_free = not _READ.search(text) and not names & self._assigned
        if _CHECK.fullmatch(text):  # No check may pass another: the first error stays the first.
            return _Fate.MOVES if is_free else _Fate.ENDS_SEARCH
        if _WRITE.search(text) or not (assignment := _ASSIGNMENT.fullmatch(text)):
            return _Fate.ENDS_SEARCH
        if is_free and assignment[1] not in self._mentioned:
            return _Fate.MOVES
        self._assigned.add(assignment[1])
        self._mentioned |= names
        return _Fate.STAYS
