"""C++ text: nested blocks, and names that cannot clash."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

# A callable is a line whose text depends on later code. It is left out if that text is empty.
CodeLine: TypeAlias = "str | Block | Callable[[], str]"


class Block:
    """Lines under a header such as `if (x)`. With `None`, they get no braces."""

    def __init__(self, header: str | None = None) -> None:
        self.header = header
        self.lines: list[CodeLine] = []

    def render(self, indent: str = "") -> Iterator[str]:
        inner = indent
        if self.header is not None:
            yield f"{indent}{self.header} {{" if self.header else f"{indent}{{"
            inner += "    "
        for line in self.lines:
            if isinstance(line, Block):
                yield from line.render(inner)
            elif text := line if isinstance(line, str) else line():
                yield text if text.startswith("#") else inner + text
        if self.header is not None:
            yield f"{indent}}}"


class Label:
    """The target of a `goto`, written only if something jumps to it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._used = False

    def jump(self) -> str:
        self._used = True
        return f"goto {self._name};"

    def __call__(self) -> str:
        return f"{self._name}:;" if self._used else ""


class Names:
    """Unique C++ names. A final underscore keeps them apart from keywords and our headers."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._tries: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        stem = re.sub(r"\W", "_", wanted.encode("ascii", "backslashreplace").decode())
        stem = re.sub("_+", "_", stem).strip("_")
        stem = stem if stem[:1].isalpha() else f"v{stem}"
        while True:
            tries = self._tries[stem] = self._tries.get(stem, 0) + 1
            name = f"{stem}{tries if tries > 1 else ''}_"
            if name not in self._taken:
                self._taken.add(name)
                return name


def line_directive(file: str, line: int) -> str:
    safe = re.sub(rb"[^\w ./<>\[\]-]", b"_", os.fsencode(file)).decode()
    return f'#line {max(line, 1)} "{safe}"'
