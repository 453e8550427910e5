"""Kernels, kept by what they were made from: kinds of step, code objects and types."""

import struct
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from senders import CompileError
from senders._internal import View, after_fork

from ..compiler._internal import Assembly
from ._mailbox import HEADER
from .families._family import Family

_MAX_KEYS = 2048
_MAX_VARIANTS = 64
_MAX_ARGUMENT_BYTES = 32_000  # CUDA's limit, with room to spare


class Kernel:
    """A program, and what the planner needs to know of it."""

    def __init__(
        self, family: Family, program: Assembly, details: Any = None, *, row_bytes: int = 0
    ) -> None:
        is_short = program.judge_length()
        self.is_short, self.groups_indices = is_short, program.groups_indices
        self.has_arrays = any(array.ndim for array, _ in program.arrays)
        program.define(
            is_short=is_short,
            sequential=program.sequential,
            groups_indices=program.groups_indices,
            has_arrays=self.has_arrays,
            can_wait=program.can_wait,
        )
        self.family = family
        self.source, self.read, numbers, arrays, self.written, self.sites, self.prints = (
            program.finish()
        )
        self.arguments = struct.Struct(HEADER + numbers + arrays)
        self.numbers = struct.Struct("<" + numbers)
        if self.arguments.size > _MAX_ARGUMENT_BYTES:
            raise CompileError(
                f"a kernel's arguments take at most {_MAX_ARGUMENT_BYTES} bytes, and these take "
                f"{self.arguments.size}.\nRemedy: gather the captured numbers in an array."
            )
        self.details = details  # for whoever built it
        self.row_bytes = row_bytes  # of a fold's accumulator
        self.sequential = program.sequential
        self.seconds_each = 0.0  # that an index last took on the CPU
        self.loaded: dict[Hashable, Any] = {}  # by each processor that has run it


_kernels: dict[Hashable, tuple[Kernel, ...]] = {}
_lock = threading.RLock()


def code_key(function: Any) -> Hashable:
    """What tells functions apart, though not closures of one. A kernel's guards check the rest."""
    if type(function) is partial:
        return tuple(map(code_key, filter(callable, (function.func, *function.args))))
    return id(getattr(function, "__code__", None) or type(function))


class Bound(NamedTuple):
    """A kernel, with its arguments as they were just read from `roots`."""

    kernel: Kernel
    roots: Sequence[Any]
    numbers: tuple[Any, ...]
    views: tuple[View, ...]
    held: tuple[Any, ...]  # what its results and its messages need


def kernel_for(key: Hashable, roots: Sequence[Any], build: Callable[[], Kernel]) -> Bound:
    for kernel in _kernels.get(key, ()):
        if (arguments := kernel.read(roots)) is not None:
            return Bound(kernel, roots, *arguments)
    # Compiling changes the filters of `warnings` for a while, which is safe in one thread only.
    with _lock:
        kernel = build()
        if (arguments := kernel.read(roots)) is None:
            raise CompileError(
                "a captured value changes its type each time that it is read.\n"
                "Remedy: read it once, before the function, and use that."
            )
        _kernels[key] = (kernel, *_kernels.pop(key, ()))[:_MAX_VARIANTS]
        if len(_kernels) > _MAX_KEYS:
            del _kernels[next(iter(_kernels))]
    return Bound(kernel, roots, *arguments)


def _reset_in_child() -> None:
    global _lock
    _lock = threading.RLock()


after_fork(_reset_in_child)
