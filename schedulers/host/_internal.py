"""The private names of this package that the other packages may import."""

from ._bfloat16 import with_tensors_for_bfloat16
from ._executor import ExecutorScheduler
from ._inline import InlineScheduler
from ._submission import Submission, SubmittedOutcome
from ._thread_pool import ThreadPoolScheduler
from ._workers import Workers

__all__ = [
    "ExecutorScheduler",
    "InlineScheduler",
    "Submission",
    "SubmittedOutcome",
    "ThreadPoolScheduler",
    "Workers",
    "with_tensors_for_bfloat16",
]
