"""What the other packages may use of this one. None of it is public."""

from ._executor import ExecutorScheduler
from ._inline import Enter, ImmediateScheduler, InlineScheduler
from ._thread_pool import ThreadPoolScheduler
from ._workers import Workers

__all__ = [
    "Enter",
    "ExecutorScheduler",
    "ImmediateScheduler",
    "InlineScheduler",
    "ThreadPoolScheduler",
    "Workers",
]
