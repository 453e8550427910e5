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


def message(problem: str, remedy: str, location: Location | None) -> str:
    where = ""
    if location:
        file, line, function, text = location
        where = f'\n  File "{file}", line {line}, in {function}\n    {text}'
    return f"{problem}{where}\nRemedy: {remedy}."


class Diagnostics:
    def __init__(self) -> None:
        self.location: Location | None = None

    def error(
        self, problem: str, remedy: str = ON_THE_HOST, kind: type[CompileError] = CompileError
    ) -> CompileError:
        return kind(message(problem, remedy, self.location))
