"""`StreamScheduler`: compiled kernels on a CUDA stream."""

from __future__ import annotations

import atexit
import operator
import threading
import time
import weakref
from collections.abc import Sequence
from typing import Any

from senders import CudaError, get_stop_token
from senders._internal import (
    AnySender,
    Closing,
    Env,
    Form,
    ImmediateScheduler,
    Inferred,
    Step,
    after_fork,
    closed_error,
    spell,
)

from ..host._internal import Submission
from ..plan._internal import as_route, infer_kernel, is_never_taken, plans
from . import _driver
from ._device import Device, Stream, device_numbered
from ._driver import call
from ._run import StreamRun
from ._stages import Stages
from ._submitted import StreamSubmission
from ._unwaited import Unwaited

PER_THREAD_STREAM = 2
_SMALLEST_ADDRESS = 1 << 16


class StreamScheduler(ImmediateScheduler, Closing):
    """A scheduler that compiles functions into CUDA kernels, and runs them on a stream.

    NumPy arrays are copied to the GPU, and copied back if they are written. Leaving a `with` block
    closes it.

    Args:
        stream: An existing stream to use, which the scheduler never destroys. Give an object with
            `__cuda_stream__`, such as a CuPy or torch stream, or a raw handle as an int. By default
            the scheduler gets a stream of its own.
        device: The GPU's number. The default is the GPU of `stream`, or else the current GPU.
        priority: The priority of the scheduler's own stream; a lower number is more urgent. It
            cannot be combined with `stream`.

    Raises:
        CudaError: If there is no usable GPU. The message says what is missing.
    """

    _forks = True

    def __init__(self, stream: Any = None, *, device: int | None = None, priority: int = 0) -> None:
        handle = None if stream is None else _handle_of(stream)
        self._priority = operator.index(priority)
        ordinal = None if device is None else operator.index(getattr(device, "id", device))
        if handle is not None and priority:
            raise ValueError(
                "priority is for a scheduler's own stream; a borrowed one keeps its own"
            )
        self._device = _device_of(handle, ordinal)
        self._in_flight: set[StreamRun] = set()  # the runs that somebody is waiting for
        self._unwaited = Unwaited()
        self._closed = self._is_forked = False
        # A subclass's own `lower` must see every step.
        self._takes_whole = type(self).lower is StreamScheduler.lower
        self._is_shared = handle is not None  # Only a stream that others know can be captured.
        self._give_back: Any = None
        if handle is None:
            with self._device.context.current():
                handle = self._device.context.borrow_stream(priority)
            self._give_back = weakref.finalize(
                self, self._device.context.give_back_stream, handle, priority
            )
        self._stream, self._handle = Stream(handle, stream), handle
        _schedulers.add(self)

    @property
    def stream(self) -> Stream:
        """The scheduler's CUDA stream. It has `__cuda_stream__`, and its raw handle is `.ptr`."""
        self._is_shared = True
        return self._stream

    def lower(
        self, steps: Sequence[Step], values: tuple[Any, ...], env: Env
    ) -> tuple[int, AnySender] | None:
        """Take as many of the next steps as can stay on the stream. See `Scheduler` for this hook.

        Args:
            steps: The remaining steps.
            values: The values that have reached the first of them.
            env: Their environment.
        """
        if is_never_taken(route := as_route(steps, env)):
            return None
        if self._closed or self._is_forked:
            self._require_usable()
        plan, bound = plans.find(self._device.back_end, self, route, values)
        if plan.calls_host or plan.is_cut:
            run = StreamRun(self, env, None, None)
            return Stages(run, self._device.back_end).take(route, values, (plan, bound)).taken, run
        return (plan.taken, StreamRun(self, env, plan, bound)) if plan.taken else None

    def _lower_whole(self, steps: tuple[Step, ...], form: Form, env: Env) -> StreamRun | None:
        """A run of the whole pipeline, or `None` if its steps do not fit in one plan."""
        if self._closed or self._is_forked or not self._takes_whole:
            return None
        try:
            plan, bound = plans.find_whole(self._device.back_end, self, form, steps, env)
        except Exception:  # The failing step raises this again on the ordinary path.
            return None
        if plan.taken == len(steps):
            return StreamRun(self, env, plan, bound)
        if plan.obstacle is None and not get_stop_token(env).stop_requested():
            form.may_be_one_run = False
        return None

    def _submit_pipeline(self, sender: AnySender) -> Submission:
        if self._closed or self._is_forked:
            self._require_usable()
        return StreamSubmission(self, sender)

    def _require_usable(self) -> None:
        if self._is_forked:
            raise _driver.forked_error()
        if self._closed:
            raise closed_error(self)

    def _infer(self, step: Step, before: Inferred, after: Inferred, env: Env) -> Inferred:
        return infer_kernel(self, step, before, after, env)

    def close(self) -> None:
        """Wait for this scheduler's work to end. Later work gets a `RuntimeError`."""
        me = threading.get_ident()
        while not self._is_forked:
            if self._unwaited.are_all_concluded() and not any(
                it.holds_up(me) for it in tuple(self._in_flight)
            ):
                break
            time.sleep(0.0002)
        self._closed = True
        if self._give_back and not self._in_flight:
            self._give_back()

    def __repr__(self) -> str:
        return f"StreamScheduler(device={self._device.ordinal})"


def _handle_of(stream: Any) -> int:
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is not None:
        answer = protocol() if callable(protocol) else protocol
        if not (isinstance(answer, tuple) and len(answer) == 2 and answer[0] == 0):
            raise TypeError(f"__cuda_stream__ must give (0, handle), not {answer!r}")
        handle = answer[1]
    elif type(stream).__name__ in ("CUstream", "cudaStream_t"):
        handle = int(stream)
    else:
        handle = getattr(stream, "cuda_stream", stream)  # torch, before it had the protocol
    if not isinstance(handle, int) or isinstance(handle, bool):
        raise TypeError(
            "StreamScheduler(stream) needs an object with __cuda_stream__, such as a CuPy or torch "
            f"stream, or a handle as an int, not {spell(stream)}"
        )
    if handle == PER_THREAD_STREAM:
        raise ValueError(
            "the per-thread default stream cannot be borrowed: work moves among threads"
        )
    if handle not in (0, 1) and not _SMALLEST_ADDRESS <= handle < 2**64:
        raise ValueError(
            f"{handle} is no stream's handle; for a GPU, write StreamScheduler(device={handle})"
        )
    return handle


def _device_of(handle: int | None, ordinal: int | None) -> Device:
    _driver.load()
    if handle in (None, 0, 1):
        return device_numbered(ordinal)
    context = call("cuStreamGetCtx", handle)
    call("cuCtxPushCurrent", context)
    try:
        device = device_numbered(None)
    finally:
        _driver.api.cuCtxPopCurrent()
    if ordinal not in (None, device.ordinal):
        raise ValueError(f"the stream is on GPU {device.ordinal}, not on GPU {ordinal}")
    if int(context) != int(device.context.handle):
        raise CudaError("the stream is not of its GPU's primary context, which CuPy and torch use")
    return device


_schedulers: weakref.WeakSet[StreamScheduler] = weakref.WeakSet()


@atexit.register
def _report_errors() -> None:
    for scheduler in list(_schedulers):
        if not scheduler._is_forked:
            scheduler._unwaited.are_all_concluded()


def _reset_in_child() -> None:
    for scheduler in _schedulers:
        scheduler._is_forked = True


after_fork(_reset_in_child)
