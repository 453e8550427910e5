"""A CUDA context: the kernels that are loaded in it, and its spare streams."""

from collections.abc import Iterable, Iterator
from typing import Any

from senders import CudaError
from senders._internal import context_manager

from ..plan._internal import Kernel, Plan, cuda_source
from . import _driver
from ._driver import call, cuda_error
from ._graph_cache import GraphCache

_NON_BLOCKING = 1
_DECIDERS_SOURCE, _DECIDERS = '#include "control.cuh"\n', ("enter_loop", "repeat_loop", "choose")


def _code_of(plan: Plan) -> Iterable[tuple[Kernel, tuple[str, ...]]]:
    return dict.fromkeys((it.kernel, it.entries) for it in plan.calls.values())


def sources_of(plan: Plan) -> dict[str, tuple[str, ...]]:
    """The code that a plan launches, with the names of its entries."""
    sources = {cuda_source(kernel, entries): entries for kernel, entries in _code_of(plan)}
    return {**sources, _DECIDERS_SOURCE: _DECIDERS} if plan.instructions.decides else sources


class Context:
    def __init__(self, handle: Any, overlaps_launches: bool) -> None:
        self.handle = handle
        self.overlaps_launches = overlaps_launches
        self.functions: dict[str, tuple[Any, ...]] = {}  # by source
        self.graphs = GraphCache()
        self._address = int(handle)
        self._spare_streams: dict[int, list[int]] = {}  # by priority

    def enter(self) -> bool:
        """Make this context current. If this returns true, call `leave` afterwards."""
        status, current = _driver.api.cuCtxGetCurrent()
        if status:
            raise cuda_error("cuCtxGetCurrent", status)
        if int(current) == self._address:
            return False
        call("cuCtxPushCurrent", self.handle)
        return True

    def leave(self) -> None:
        _driver.api.cuCtxPopCurrent()

    @context_manager
    def current(self) -> Iterator[None]:
        was_pushed = self.enter()
        try:
            yield
        finally:
            if was_pushed:
                self.leave()

    def load(self, source: str, entries: tuple[str, ...], binary: bytes) -> None:
        """Load a compiled module. This waits for all the work in the context, on any stream."""
        if source in self.functions:
            return
        module = call("cuModuleLoadData", binary)
        try:
            found = tuple(call("cuModuleGetFunction", module, it.encode()) for it in entries)
        except CudaError:
            _driver.api.cuModuleUnload(module)
            raise
        self.functions[source] = found

    def admit(self, plan: Plan) -> None:
        """Give the plan's kernels their functions in this context. The code must be loaded."""
        for kernel, entries in _code_of(plan):
            functions = self.functions[cuda_source(kernel, entries)]
            kernel.loaded.setdefault(self, {}).update(zip(entries, functions, strict=True))
        plan.loaded_in.add(self)

    @property
    def deciders(self) -> tuple[Any, ...]:
        return self.functions[_DECIDERS_SOURCE]

    # Streams are reused and never destroyed, since CuPy and torch pool their memory by stream.
    def borrow_stream(self, priority: int) -> int:
        try:
            return self._spare_streams.get(priority, []).pop()
        except IndexError:
            return int(call("cuStreamCreateWithPriority", _NON_BLOCKING, priority))

    def give_back_stream(self, stream: int, priority: int) -> None:
        self._spare_streams.setdefault(priority, []).append(stream)
