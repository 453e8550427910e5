"""Notes, and tracebacks that lead to the line that built a step and on into its function."""

import re
from collections.abc import Iterator
from types import FunctionType, TracebackType
from typing import TypeAlias

from ._hints import too_few_values_hint

_TOO_FEW = re.compile(r"missing (\d+ )?required|\(0 given\)|, got 0$")

# Raised by the library itself, these mean a fault of ours, so our frames are worth showing.
_OUR_FAULTS = AssertionError, AttributeError, IndexError, KeyError, NameError


SourceLine: TypeAlias = tuple[str, int, str]  # the file, the number and the function


def _template() -> Iterator[None]:
    yield


def entry_at(line: SourceLine, inner: TracebackType | None = None) -> TracebackType:
    """A traceback entry for a line that no live frame is at."""
    file, number, function = line
    code = _template.__code__.replace(co_filename=file, co_name=function, co_firstlineno=number)
    # A generator's frame has no caller, whose variables it would keep alive.
    frame = FunctionType(code, {})().gi_frame
    # Tools look the instruction up, and IPython hangs if there is none. The first one has this
    # line and no columns, so nothing is underlined.
    return TracebackType(inner, frame, 0, number)


def add_note(error: BaseException, note: str) -> None:
    """Only once, since one exception may be sent on every run. It may be a frozen dataclass."""
    if note not in vars(error).setdefault("__notes__", []):
        error.add_note(note)


def _is_ours(entry: TracebackType) -> bool:
    return str(entry.tb_frame.f_globals.get("__name__")).startswith("senders.")


def blame(
    error: BaseException, line: SourceLine | None, values: tuple[object, ...] | None = None
) -> BaseException:
    """Put the `line` that built a step in the place of the frames that ran it on `values`."""
    entry = error.__traceback__
    while entry is not None and _is_ours(entry):
        entry = entry.tb_next
    if entry is None and error.__traceback__ is not None and isinstance(error, _OUR_FAULTS):
        return error
    # With no frame of the user's, it is the call of the step's own function that has failed.
    if entry is None and values is not None and type(error) is TypeError:
        message, hint = str(error), too_few_values_hint(list(map(type, values)))
        if hint and _TOO_FEW.search(message) and hint not in message:
            error.args = (f"{message}; {hint}",)
    return error.with_traceback(entry_at(line, entry) if line else entry)
