"""Reads what kernels tell the host: errors, printed lines, and that a loop has halted.

The *mailbox* is memory that both the host and the kernels can access. The layouts here must match
those in `launch.h`.
"""

from __future__ import annotations

import struct
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from senders._internal import Completion, add_note, blame, entry_at, failure, first_of

from ..compiler._internal import Site

if TYPE_CHECKING:
    from ._plan import Begun, KernelCall

HEADER = "<QQQQQq2H3IIB??B"
STATUS_BYTES = 304
LOG_BYTES = 8 << 17

# The four fields are: stop requested, halted, log overflowed, and the launch id of the first error
# report.
_FLAGS = struct.Struct("<IIIxxxxI")
_REPORT = struct.Struct("<IIq")
_FIRST_REPORT, _REPORT_BYTES, _REPORTS = 16, 256, 64
MAILBOX_BYTES = _FIRST_REPORT + _REPORTS * _REPORT_BYTES
_QUIET = 0, 0, 0, 0


def request_stop(mailbox: memoryview) -> None:
    mailbox[0] = 1


def is_quiet(mailbox: memoryview) -> bool:
    """Whether the mailbox is blank: no stop request, halt, log overflow or error."""
    return _FLAGS.unpack_from(mailbox) == _QUIET


def has_failed(mailbox: memoryview) -> bool:
    return bool(_FLAGS.unpack_from(mailbox)[3])


def mark_halted(mailbox: memoryview) -> None:
    mailbox[4] = 1


def has_halted(mailbox: memoryview) -> bool:
    return bool(_FLAGS.unpack_from(mailbox)[1])


def _call_numbered(begun: Begun, launch_id: int) -> tuple[KernelCall, Any, Any]:
    """Return a launch's call, the lines that built its steps, and the objects its messages show."""
    before, plan, notes = next(it for it in reversed(begun) if it[0] < launch_id)
    call = plan.calls[launch_id - before]
    return call, *notes[call.slot]


def errors_in(mailbox: memoryview, begun: Begun) -> list[tuple[int, BaseException]]:
    """Return each branch's error with its launch's id, in the order in which they happened."""
    errors = []
    for offset in range(_FIRST_REPORT, MAILBOX_BYTES, _REPORT_BYTES):
        launch_id, site_number, index = _REPORT.unpack_from(mailbox, offset)
        if not launch_id:
            break
        call, lines, shown = _call_numbered(begun, launch_id)
        site = call.kernel.sites[site_number]
        try:
            error = site.recipe(_numbers(site, mailbox, offset + _REPORT.size), shown)
        except BaseException as raised:
            error = raised
        if not isinstance(error, BaseException):
            error = RuntimeError(
                f"a kernel raised an error where plain Python gives {error!r}; "
                "this is a fault in senders, so please report it"
            )
        where = f", at index {index}" * call.has_index
        errors.append((launch_id, blame(_located(error, site, where), lines[site.step])))
    return errors


def _located(error: BaseException, site: Site, where: str) -> BaseException:
    entry = None
    if site.location:
        file, line, function, text = site.location
        entry = entry_at((file, line, function))
        note = (
            f'raised in a kernel{where}:\n  File "{file}", line {line}, in {function}\n    {text}'
        )
        add_note(error, note)
    return error.with_traceback(entry)


def _numbers(site: Site, memory: memoryview, offset: int) -> list[Any]:
    numbers = []
    for kind in site.kinds:
        numbers.append(kind.decode(memory, offset))
        offset += 8 * kind.words
    return numbers


def print_log(log: memoryview, mailbox: memoryview, begun: Begun) -> None:
    offset = 0
    while offset < LOG_BYTES:
        launch_id, site_number = struct.unpack_from("<II", log, offset)
        if not launch_id:
            break
        call, _, shown = _call_numbered(begun, launch_id)
        site = call.kernel.sites[site_number]
        site.recipe(_numbers(site, log, offset + 8), shown)
        offset += 8 + 8 * sum(kind.words for kind in site.kinds)
    if _FLAGS.unpack_from(mailbox)[2]:
        message = (
            f"kernels printed more than {LOG_BYTES // 8} numbers and lines; the rest is left out"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def failure_of(errors: Sequence[BaseException], place: Any) -> Completion:
    return failure(first_of(errors, "other work on the stream"), place)
