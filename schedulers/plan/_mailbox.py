"""What kernels tell the host: errors, printed lines, a halt. The layouts are `launch.h`'s."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from senders._internal import SourceLine, add_note, blame, entry_at

from ..compiler._internal import Site

if TYPE_CHECKING:
    from ._commands import Launch

HEADER = "<QQQQQqIB??x"
STATUS_BYTES = 304
LOG_BYTES = 8 << 17

_FLAGS = struct.Struct("<IIIxxxxI")  # The last is the first report's launch.
_REPORT = struct.Struct("<IIq")
_FIRST_REPORT, _REPORT_BYTES, _REPORTS = 16, 256, 64
MAILBOX_BYTES = _FIRST_REPORT + _REPORTS * _REPORT_BYTES
HEADER_BYTES = struct.calcsize(HEADER)


def request_stop(mailbox: memoryview) -> None:
    mailbox[0] = 1


def is_quiet(mailbox: memoryview) -> bool:
    """Whether nothing has been written to it."""
    return not any(_FLAGS.unpack_from(mailbox))


def has_failed(mailbox: memoryview) -> bool:
    return bool(_FLAGS.unpack_from(mailbox)[3])


def mark_halted(mailbox: memoryview) -> None:
    mailbox[4] = 1


def has_halted(mailbox: memoryview) -> bool:
    return bool(_FLAGS.unpack_from(mailbox)[1])


def errors_in(
    mailbox: memoryview, launches: Mapping[int, Launch]
) -> list[tuple[Launch, BaseException]]:
    """Each branch's error, in the order in which they happened."""
    errors = []
    for offset in range(_FIRST_REPORT, MAILBOX_BYTES, _REPORT_BYTES):
        launch_id, site_number, index = _REPORT.unpack_from(mailbox, offset)
        if not launch_id:
            break
        launch = launches[launch_id]
        site = launch.kernel.sites[site_number]
        try:
            error = site.recipe(_numbers(site, mailbox, offset + _REPORT.size), launch.held)
        except BaseException as raised:
            error = raised
        if not isinstance(error, BaseException):
            error = RuntimeError(f"a kernel failed a check that Python passes, giving {error!r}")
        errors.append((launch, _located(error, site, launch, index)))
    return errors


def _located(error: BaseException, site: Site, launch: Launch, index: int) -> BaseException:
    step, entry = launch.steps[site.step], None
    if site.location:
        file, line, function, text = site.location
        entry = entry_at(SourceLine(file, line, function))
        where = f", at index {index}" * launch.has_index
        note = (
            f'raised in a kernel{where}:\n  File "{file}", line {line}, in {function}\n    {text}'
        )
        add_note(error, note)
    return blame(error.with_traceback(entry), step)


def _numbers(site: Site, memory: memoryview, offset: int) -> list[Any]:
    numbers = []
    for kind in site.kinds:
        numbers.append(kind.decode(memory, offset))
        offset += 8 * kind.words
    return numbers


def print_log(log: memoryview, mailbox: memoryview, launches: Mapping[int, Launch]) -> None:
    offset = 0
    while offset < LOG_BYTES:
        launch_id, site_number = struct.unpack_from("<II", log, offset)
        if not launch_id:
            break
        launch = launches[launch_id]
        site = launch.kernel.sites[site_number]
        site.recipe(_numbers(site, log, offset + 8), launch.held)
        offset += 8 + 8 * sum(kind.words for kind in site.kinds)
    if _FLAGS.unpack_from(mailbox)[2]:
        message = (
            f"kernels printed more than {LOG_BYTES // 8} numbers and lines; the rest is left out"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=1)
