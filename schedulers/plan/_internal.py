"""What the other packages may use of this one. None of it is public."""

from ._cache import plans
from ._choices import same_row
from ._commands import FIRST, Branch, ForkBranches, JoinBranches, Launch, Repeat, Start, launches_in
from ._counters import Tally, count, counters
from ._disk_cache import cached
from ._endings import EndOfRegion, NeedsContents, NeedsLength
from ._forks import in_launch_order
from ._headers import headers
from ._inference import infer_kernel, samples_for
from ._kernels import MAX_ARGUMENT_BYTES, Kernel, compiling
from ._layouts import Layout, Tiling
from ._mailbox import (
    HEADER,
    LOG_BYTES,
    MAILBOX_BYTES,
    STATUS_BYTES,
    errors_in,
    failure_of,
    has_failed,
    has_halted,
    is_quiet,
    mark_halted,
    print_log,
    request_stop,
)
from ._memory import (
    Buffer,
    Deferred,
    PendingArray,
    at_most,
    has_unknown_length,
    is_of_unknown_length,
    leaves,
    needs_host,
    number_in,
    pending_in,
    replaced,
    settled,
)
from ._nesting import EXPANDING_STEPS
from ._operator import Operator
from ._plan import Bound, Choice, Instruction, KernelCall, Loop, Notes, Plan
from ._region import Region, as_route, is_never_taken, may_be_one_region
from ._rows import Item, as_stored, numbers_of, row_in, stages_of, transformed
from ._steps import origin_of
from ._symbols import Ref, value_of
from ._target import BackEnd, Target
from ._views import example_of
from .families._family import cpu_source, cuda_source
from .families._map import BATCHED_FROM

__all__ = [
    "BATCHED_FROM",
    "EXPANDING_STEPS",
    "FIRST",
    "HEADER",
    "LOG_BYTES",
    "MAILBOX_BYTES",
    "MAX_ARGUMENT_BYTES",
    "STATUS_BYTES",
    "BackEnd",
    "Bound",
    "Branch",
    "Buffer",
    "Choice",
    "Deferred",
    "EndOfRegion",
    "ForkBranches",
    "Instruction",
    "Item",
    "JoinBranches",
    "Kernel",
    "KernelCall",
    "Launch",
    "Layout",
    "Loop",
    "NeedsContents",
    "NeedsLength",
    "Notes",
    "Operator",
    "PendingArray",
    "Plan",
    "Ref",
    "Region",
    "Repeat",
    "Start",
    "Tally",
    "Target",
    "Tiling",
    "as_route",
    "as_stored",
    "at_most",
    "cached",
    "compiling",
    "count",
    "counters",
    "cpu_source",
    "cuda_source",
    "errors_in",
    "example_of",
    "failure_of",
    "has_failed",
    "has_halted",
    "has_unknown_length",
    "headers",
    "in_launch_order",
    "infer_kernel",
    "is_never_taken",
    "is_of_unknown_length",
    "is_quiet",
    "launches_in",
    "leaves",
    "mark_halted",
    "may_be_one_region",
    "needs_host",
    "number_in",
    "numbers_of",
    "origin_of",
    "pending_in",
    "plans",
    "print_log",
    "replaced",
    "request_stop",
    "row_in",
    "same_row",
    "samples_for",
    "settled",
    "stages_of",
    "transformed",
    "value_of",
]
