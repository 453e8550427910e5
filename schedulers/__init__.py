"""Schedulers say where work runs: as plain Python, or as kernels on CPU threads or a GPU."""

import typing as _typing

from senders import _internal as _model
from senders._internal import AsyncioScheduler, RunLoop

from ._defaults import default_scheduler, scheduler_for
from ._explain import explain
from ._remote import remote
from ._submit import submit
from .cuda._internal import StreamScheduler
from .functions._internal import as_function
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
    "as_function",
    "counters",
    "default_scheduler",
    "explain",
    "remote",
    "scheduler_for",
    "submit",
]

_model.hide_from_torch_compile()

if not _typing.TYPE_CHECKING:  # With `__getattr__`, type checkers would accept any name.

    def __getattr__(name: str) -> object:
        _model.missing_from_module(__name__, name)
