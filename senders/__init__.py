"""The sender/receiver model of C++26 `std::execution`, for Python.

>>> sync_wait(just(20) | then(lambda x: x + 1) | then(lambda x: x * 2))
(42,)
"""

import typing as _typing

from . import _arrays, _core
from ._adaptors import (
    bulk,
    bulk_chunked,
    bulk_unchunked,
    conditional,
    continues_on,
    enqueue,
    finally_,
    fork_join,
    just,
    just_error,
    just_stopped,
    let_error,
    let_stopped,
    let_value,
    on,
    par,
    read_env,
    repeat_n,
    repeat_until,
    schedule,
    schedule_after,
    seq,
    sequence,
    split,
    starts_on,
    stopped_as_error,
    stopped_as_optional,
    then,
    unstoppable,
    upon_error,
    upon_stopped,
    when_all,
    when_any,
    write_env,
)
from ._consumers import Scope, from_async, from_future, sync_wait, to_future
from ._core import (
    CompileError,
    CompletionSignatures,
    CudaError,
    OperationState,
    Receiver,
    Scheduler,
    Sender,
    Stopped,
    StopSource,
    StopToken,
    Values,
    adaptor,
    completion_signatures,
    connect,
    get_completion_scheduler,
    get_env,
    get_scheduler,
    get_stop_token,
    get_stream,
)
from ._inspecting import trace
from ._intrinsics import atomic_add, atomic_max, atomic_min, on_device
from ._random import random_bits, random_normal, random_uniform

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "CompletionSignatures",
    "CudaError",
    "OperationState",
    "Receiver",
    "Scheduler",
    "Scope",
    "Sender",
    "StopSource",
    "StopToken",
    "Stopped",
    "Values",
    "adaptor",
    "atomic_add",
    "atomic_max",
    "atomic_min",
    "bulk",
    "bulk_chunked",
    "bulk_unchunked",
    "completion_signatures",
    "conditional",
    "connect",
    "continues_on",
    "enqueue",
    "finally_",
    "fork_join",
    "from_async",
    "from_future",
    "get_completion_scheduler",
    "get_env",
    "get_scheduler",
    "get_stop_token",
    "get_stream",
    "just",
    "just_error",
    "just_stopped",
    "let_error",
    "let_stopped",
    "let_value",
    "on",
    "on_device",
    "par",
    "random_bits",
    "random_normal",
    "random_uniform",
    "read_env",
    "repeat_n",
    "repeat_until",
    "schedule",
    "schedule_after",
    "seq",
    "sequence",
    "split",
    "starts_on",
    "stopped_as_error",
    "stopped_as_optional",
    "sync_wait",
    "then",
    "to_future",
    "trace",
    "unstoppable",
    "upon_error",
    "upon_stopped",
    "when_all",
    "when_any",
    "write_env",
]

_arrays.hide_from_torch_compile()

if not _typing.TYPE_CHECKING:  # With `__getattr__`, type checkers would accept any name.

    def __getattr__(name: str) -> object:
        _core.missing_from_module(__name__, name)
