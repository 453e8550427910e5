"""Compile errors, which point at the line of the user's source that is being compiled."""

from typing import NamedTuple

from senders import CompileError

ON_THE_HOST = "run it on the host, with enqueue(fn) or after continues_on(a host scheduler)"


class Location(NamedTuple):
    file: str
    line: int
    function: str
    text: str


class NoSource(CompileError):
    """A function's source text cannot be found."""


class WholeArrays(CompileError):
    """A function computes with whole arrays, in a kernel that was not set up for that."""


class Diagnostics:
    def __init__(self) -> None:
        self.location: Location | None = None

    def error(
        self, problem: str, remedy: str = ON_THE_HOST, kind: type[CompileError] = CompileError
    ) -> CompileError:
        where = ""
        if self.location:
            file, line, function, text = self.location
            where = f'\n  File "{file}", line {line}, in {function}\n    {text}'
        return kind(f"{problem}{where}\nRemedy: {remedy}.")
