"""`NativeScheduler`: compiled kernels on CPU threads."""

import warnings
from collections.abc import Sequence
from typing import Any

from senders._internal import AnySender, Env, Inferred, Step

from ..compiler._internal import NoSource
from ..host._internal import ThreadPoolScheduler
from ..plan._internal import infer_kernel
from ._region import NativeRegion
from ._toolchain import compiler


class NativeScheduler(ThreadPoolScheduler):
    """Runs functions as compiled kernels on up to `threads` threads, without the GIL.

    Where it finds no C++ compiler, or no source for a function, it warns once and runs that
    work as plain Python.
    """

    _name = "NativeScheduler"

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(threads)
        self._warned: set[str] = set()

    def lower(
        self, steps: Sequence[Step], values: tuple[Any, ...], env: Env
    ) -> tuple[int, AnySender] | None:
        """Take every coming step that can be a kernel."""
        if compiler() is None:
            self._warn_once("no C++ compiler was found; install g++ or clang++, or set CXX")
            return super().lower(steps, values, env)
        try:
            return NativeRegion(self, self._workers).lower(steps, values, env)
        except NoSource as error:
            self._warn_once(str(error))
            return super().lower(steps, values, env)

    def _infer(self, step: Step, before: Inferred, after: Inferred, env: Env) -> Inferred:
        return infer_kernel(self, step, before, after, env)

    def _warn_once(self, reason: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            warnings.warn(
                f"NativeScheduler runs this work as plain Python: {reason}",
                RuntimeWarning,
                stacklevel=1,
            )
