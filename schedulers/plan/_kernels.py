"""Kernels, cached by what they were compiled from: kinds of step, code objects and types."""

import struct
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from senders import CompileError
from senders._internal import after_fork

from ..compiler._internal import GetterMustWait, Program, assemble, ir
from ._line_moves import line_moves
from ._mailbox import HEADER
from ._readers import Arguments, arguments_of
from ._script import Script
from ._views import example_of
from .families._family import Family

_MAX_KEYS = 2048
_MAX_VARIANTS = 64
MAX_ARGUMENT_BYTES = 32_000  # CUDA's limit, with room to spare


class Kernel:
    """A program, and what the planner needs to know of it."""

    def __init__(
        self,
        family: Family,
        program: Program,
        details: Any = None,
        *,
        is_short: bool,  # whether its code may be unrolled
        sequential: bool = False,
        groups_indices: bool = True,
        can_wait: bool = False,  # whether `apply` can wait for the kernel before it
        goes_by_lines: bool = False,  # whether it uses its index only to find its rows
        is_order_free: bool = False,  # whether the rows can be visited in any order, unobserved
        # Whether threads may add into private copies of an array, as for a histogram.
        may_tally: bool = False,
    ) -> None:
        self.is_short = is_short
        self.groups_indices = groups_indices
        self.has_proof = program.struct.is_in_bounds != ir.TRUE
        self.has_arrays = any(array.ndim for array, _ in program.arguments.arrays)
        program.struct.define(
            is_short=self.is_short,
            sequential=sequential,
            groups_indices=groups_indices,
            has_arrays=self.has_arrays,
            can_wait=can_wait,
        )
        self.family = family
        rows, facts = program.struct.rows, program.facts
        # A copy of the program for one line moves these arrays' addresses to that line. That is
        # right only if the code indexes them nowhere else.
        is_by_rows = bool(rows) and all(it.ndim and not it.slots & facts.indexed for it in rows)
        self.has_lines = is_by_rows and goes_by_lines
        self.may_reorder = is_by_rows and is_order_free and all(it.ndim > 1 for it in rows)
        compiled = assemble(
            program, has_lines=self.has_lines, may_tally=may_tally and not sequential
        )
        self.source, self.reader, self.written = compiled.source, compiled.reader, compiled.written
        is_moved = self.has_lines and not program.struct.has_axis
        self.cpu_helpers = line_moves(program) if is_moved else ""  # C++ that no GPU needs
        self.sites, self.prints = compiled.sites, compiled.prints
        self.shaped_like, self.rows, self.tallied = (
            compiled.shaped_like,
            compiled.rows,
            compiled.tallied,
        )
        arguments = struct.Struct(HEADER + compiled.number_layout + compiled.array_layout)
        self.pack = arguments.pack
        if arguments.size > MAX_ARGUMENT_BYTES:
            raise CompileError(
                f"a kernel's arguments take at most {MAX_ARGUMENT_BYTES} bytes, and these take "
                f"{arguments.size}.\nRemedy: gather the captured numbers in an array."
            )
        self.details = details  # whatever the code that built the kernel needs to know later
        self.loose, self.has_axis = compiled.loose, program.struct.has_axis
        self.sequential = sequential
        # The time for one index in the last CPU launch; at first, a high guess.
        self.seconds_each = 1e-7
        # The compiled code, for each context or CPU that loaded it.
        self.loaded: dict[Hashable, Any] = {}


_kernels: dict[Hashable, tuple[Kernel, ...]] = {}
_lock = threading.RLock()


def compiling() -> AbstractContextManager[Any]:
    """Return the lock to hold while compiling.

    Compiling changes the filters of `warnings` for a while, which is safe in only one thread.
    """
    return _lock


def kernel_for(
    script: Script,
    key: tuple[Any, ...],
    roots: Sequence[Any],
    build: Callable[[Sequence[Any]], Kernel],
) -> tuple[Kernel, Arguments]:
    """Return a kernel that fits `roots`, and its arguments.

    If none is cached, `build` is called with the roots' values on the first run.
    """
    examples = example_of(tuple(roots))
    kernel = next((it for it in _kernels.get(key, ()) if it.reader.fits(examples)), None)
    if kernel is None:
        with compiling():
            try:
                kernel = build(examples)
            except GetterMustWait as wait:
                # Add the guards under which the getter must wait. The plan, which ends here, is
                # then reused only while they hold.
                arguments_of(script, wait.reader, roots)
                raise
            if not kernel.reader.fits(examples):
                raise CompileError(
                    "a captured value changes its type each time that it is read.\n"
                    "Remedy: read it once, before the function, and use that."
                )
            _kernels[key] = (kernel, *_kernels.pop(key, ()))[:_MAX_VARIANTS]
            if len(_kernels) > _MAX_KEYS:
                del _kernels[next(iter(_kernels))]
    return kernel, arguments_of(script, kernel.reader, roots)


def _reset_in_child() -> None:
    global _lock
    _lock = threading.RLock()


after_fork(_reset_in_child)
