"""Finds the source of functions that are in no file or cell, or explains why there is none.

It looks in IPython's `%time` and `%timeit`, in standard input, and in the prompt's history. Each
text is only a guess: `_source` uses it only if it compiles to the loaded code.
"""

import ast
import contextlib
import linecache
import os
import re
import sys
import textwrap
import warnings
from collections.abc import Iterator
from types import CodeType

_MAGIC_FILES = ("<timed ", "<magic-timeit")
_MOST_BYTES, _MOST_LINES, _MOST_OPTIONS = 1 << 24, 1000, 12


def typed_texts(code: CodeType) -> Iterator[str]:
    """Yield the texts that may define `code`, the latest first."""
    texts: Iterator[str] = iter(())
    if code.co_filename.startswith(_MAGIC_FILES):
        texts = _in_magics()
    elif code.co_filename == "<stdin>":
        texts = _on_stdin()
    return (text for text in texts if code.co_name.strip("<>") in text)


def why_no_source(code: CodeType) -> tuple[str, str]:
    """Return why the source of `code` cannot be found, and a remedy."""
    file = code.co_filename
    if file.startswith(_MAGIC_FILES):
        return "it was written inside %time or %timeit", "define it in a cell before the magic"
    if file == "<stdin>":
        return (
            "it was piped in or typed at the plain prompt, whose text Python does not keep",
            "run a file or python -c, or use IPython or the prompt of Python 3.13 or later",
        )
    if os.path.isfile(file):
        return "the file has been edited since it was loaded", "reload its module, or restart"
    if file.startswith("<"):
        return "it was made by exec or eval", "define it in a file or a notebook"
    return "there is no such file", "install the module's .py file, or import it again"


def _in_magics() -> Iterator[str]:
    """Yield the code inside each `%time` and `%timeit`.

    IPython keeps each cell's source, in which a magic has become a call with its text as arguments.
    """
    for entry in reversed(list(linecache.cache.values())):
        for line in entry[2] if len(entry) == 4 else ():
            if call := re.search(r"get_ipython\(\)\.run_(?:line|cell)_magic(\('time.*\))", line):
                with contextlib.suppress(SyntaxError, ValueError):
                    _, first, *cell = ast.literal_eval(call[1])
                    yield from _timed(first, textwrap.dedent("".join(cell)))


def _timed(first_line: str, cell: str) -> Iterator[str]:
    for skipped in range(_MOST_OPTIONS):  # The statement follows options such as `-n 10`.
        rest = first_line.split(maxsplit=skipped)[skipped:]
        text = "\n".join([*rest, cell])
        yield text
        yield "def inner():\n" + textwrap.indent(text, " ")  # as %timeit runs it
        if not rest:
            return


def _on_stdin() -> Iterator[str]:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # as in `python < script`
        if not os.isatty(0):
            yield os.pread(0, min(os.fstat(0).st_size, _MOST_BYTES), 0).decode()
    if readline := sys.modules.get("readline"):
        last = readline.get_current_history_length()
        numbers = range(max(last - _MOST_LINES, 0) + 1, last + 1)
        lines = [readline.get_history_item(it) or "" for it in numbers]
        for start in reversed(range(len(lines))):
            if not lines[start][:1].isspace() and (text := _first_statement(lines[start:])):
                yield text


def _first_statement(lines: list[str]) -> str | None:
    """Return the statement with which these lines of history begin, if they begin with one.

    The history has no blank lines to end a block. So the statement ends at the first unindented
    line before which the text parses.
    """
    for end, following in enumerate([*lines[1:], ""], 1):
        if not re.match(r"\s|(else|elif|except|finally)\b", following):
            try:
                with warnings.catch_warnings(action="ignore"):
                    ast.parse(text := "\n".join(lines[:end]))
                return text
            except (SyntaxError, ValueError) as error:
                if "never closed" not in str(error) and not lines[end - 1].startswith("@"):
                    break
    return None
