"""What the other packages may use of this one. None of it is public."""

from ._buffers import assign_memory
from ._commands import (
    FEW_TIMES,
    Choose,
    Command,
    ForkBranches,
    JoinBranches,
    Launch,
    Repeat,
    all_commands,
    launches_in,
)
from ._counters import count, count_run, counters
from ._disk_cache import cached
from ._headers import headers
from ._inference import infer_kernel, samples_for
from ._kernels import Kernel, code_key
from ._mailbox import (
    HEADER,
    HEADER_BYTES,
    LOG_BYTES,
    MAILBOX_BYTES,
    STATUS_BYTES,
    errors_in,
    has_failed,
    is_quiet,
    mark_halted,
    request_stop,
)
from ._memory import (
    Buffer,
    Deferred,
    PendingArray,
    PendingNumber,
    leaves,
    pending_in,
    replaced,
    settled,
)
from ._region import HANDLERS, DryRegion, Region, failure_of
from ._tracer import EndOfRegion, Failed, Tracer, is_never_taken
from .families._family import cpu_source, cuda_source
from .families._map import BATCHED_FROM

__all__ = [
    "BATCHED_FROM",
    "FEW_TIMES",
    "HANDLERS",
    "HEADER",
    "HEADER_BYTES",
    "LOG_BYTES",
    "MAILBOX_BYTES",
    "STATUS_BYTES",
    "Buffer",
    "Choose",
    "Command",
    "Deferred",
    "DryRegion",
    "EndOfRegion",
    "Failed",
    "ForkBranches",
    "JoinBranches",
    "Kernel",
    "Launch",
    "PendingArray",
    "PendingNumber",
    "Region",
    "Repeat",
    "Tracer",
    "all_commands",
    "assign_memory",
    "cached",
    "code_key",
    "count",
    "count_run",
    "counters",
    "cpu_source",
    "cuda_source",
    "errors_in",
    "failure_of",
    "has_failed",
    "headers",
    "infer_kernel",
    "is_never_taken",
    "is_quiet",
    "launches_in",
    "leaves",
    "mark_halted",
    "pending_in",
    "replaced",
    "request_stop",
    "samples_for",
    "settled",
]
