"""Finds the work that a method can do before it may read memory: coordinates, and their checks.

Lines are known by their text, and the search ends at the first one that it does not know.
"""

import re

from ._code import Block, Line

_ASSIGNMENT = re.compile(r"(?:const \S+ )?(\w+_) = [^;]*;")
_CHECK = re.compile(r"if \([^;]*\) return fault\.raise\([^;]*\);")
_NAME = re.compile(r"\w+_\b")
_READ = re.compile(r"\bload(?:_unaligned)?<")
_WRITE = re.compile(r"\batomic_[a-z]+<")


def hoisted(body: Block) -> list[str]:
    """Take out of `body` the lines that can run first with no change in its results or errors."""
    hoister = _Hoister()
    hoister.take_from(body)
    return hoister.taken


class _Hoister:
    def __init__(self) -> None:
        self.taken: list[str] = []
        self._assigned: set[str] = set()  # by the lines that stay
        self._mentioned: set[str] = set()

    def take_from(self, block: Block) -> bool:
        """Whether the search may go on after this block."""
        staying: list[Line] = []
        for position, line in enumerate(block.lines):
            if isinstance(line, Block):
                if line.header or not self.take_from(line):
                    block.lines[:position] = staying
                    return False
            elif text := line if isinstance(line, str) else line():
                can_move = self._can_move(text)
                if can_move is None:
                    block.lines[:position] = staying
                    return False
                if can_move:
                    self.taken.append(text)
                    if not text.startswith("#"):  # Both parts need the number of the line.
                        continue
            staying.append(line)
        block.lines[:] = staying
        return True

    def _can_move(self, text: str) -> bool | None:
        """`None` if nothing may move past it either."""
        if text.startswith("#line"):
            return True
        names = set(_NAME.findall(text))
        is_free = not _READ.search(text) and not names & self._assigned
        if _CHECK.fullmatch(text):
            return is_free or None  # The first error must stay the first.
        if _WRITE.search(text) or not (assignment := _ASSIGNMENT.fullmatch(text)):
            return None
        if is_free and assignment[1] not in self._mentioned:
            return True
        self._assigned.add(assignment[1])
        self._mentioned |= names
        return False
