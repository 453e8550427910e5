"""Places where work runs: as plain Python, or as compiled kernels on CPU threads or on a GPU."""

from senders._internal import AsyncioScheduler, RunLoop

from ._defaults import default_scheduler, scheduler_for
from ._explain import explain
from ._remote import remote
from ._submit import submit
from .cuda._internal import StreamScheduler
from .host._internal import ExecutorScheduler, InlineScheduler, ThreadPoolScheduler
from .native._internal import NativeScheduler
from .plan._internal import counters

__all__ = [
    "AsyncioScheduler",
    "ExecutorScheduler",
    "InlineScheduler",
    "NativeScheduler",
    "RunLoop",
    "StreamScheduler",
    "ThreadPoolScheduler",
    "counters",
    "default_scheduler",
    "explain",
    "remote",
    "scheduler_for",
    "submit",
]
