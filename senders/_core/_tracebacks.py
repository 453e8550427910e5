"""Notes, and tracebacks that lead to the line that built a step and on into its function."""

import re
from collections.abc import Iterator
from types import FunctionType, TracebackType
from typing import TypeAlias

from ._hints import too_few_values_hint

_TOO_FEW = re.compile(r"missing (\d+ )?required|\(0 given\)|, got 0$")

# If the library itself raises one of these, it is our bug, so the traceback keeps our frames.
_OUR_FAULTS = AssertionError, AttributeError, IndexError, KeyError, NameError


SourceLine: TypeAlias = tuple[str, int, str]  # the file, the number and the function


def _template() -> Iterator[None]:
    yield


def entry_at(line: SourceLine, inner: TracebackType | None = None) -> TracebackType:
    """Make a traceback entry for a line of source, without a running frame."""
    file, number, function = line
    code = _template.__code__.replace(co_filename=file, co_name=function, co_firstlineno=number)
    # A generator's frame has no caller, so it keeps no caller's variables alive.
    frame = FunctionType(code, {})().gi_frame
    # Tools look up the entry's instruction, and IPython hangs if there is none. Instruction 0 has
    # this line number and no columns, so nothing is underlined.
    return TracebackType(inner, frame, 0, number)


def add_note(error: BaseException, note: str) -> None:
    """Add a note unless it is already there, since one exception may be sent on every run.

    This also works on an exception that is a frozen dataclass.
    """
    if note not in vars(error).setdefault("__notes__", []):
        error.add_note(note)


def _is_ours(entry: TracebackType) -> bool:
    return str(entry.tb_frame.f_globals.get("__name__")).startswith("senders.")


def blame(
    error: BaseException, line: SourceLine | None, values: tuple[object, ...] | None = None
) -> BaseException:
    """Replace the library's frames in the traceback with the `line` that built the step."""
    entry = error.__traceback__
    while entry is not None and _is_ours(entry):
        entry = entry.tb_next
    if entry is None and error.__traceback__ is not None and isinstance(error, _OUR_FAULTS):
        return error
    # If the traceback has no user frame, then calling the step's function is what failed.
    if entry is None and values is not None and type(error) is TypeError:
        message, hint = str(error), too_few_values_hint(list(map(type, values)))
        if hint and _TOO_FEW.search(message) and hint not in message:
            error.args = (f"{message}; {hint}",)
    return error.with_traceback(entry_at(line, entry) if line else entry)
