"""Finds a CUDA context in which a plan's kernels can be loaded now.

Loading code waits for all the work in its context. That work may be a device loop that ends only
once the new kernel has run, which would deadlock. So while a loop is running, a new plan is loaded
and run in a *side context*. That shares the GPU's memory with the primary context, and takes turns
with it on the GPU.
"""

import threading
import time
from typing import Any

from senders import CudaError

from ..plan._internal import Plan
from . import _driver
from ._context import Context, sources_of
from ._driver import call, is_done
from ._loops import LoopWatch
from ._nvrtc import compiled
from ._state import NO_TIMING

# The seconds to wait for running loops before making a side context. Making one takes about this
# long, and it keeps some hundreds of megabytes for good.
_PATIENCE = 0.2
_MOST_SIDE_CONTEXTS = 4


class SideContext(Context):
    """A context that serves one plan at a time, from `context_for` until `event` has happened."""

    is_claimed = True
    event: Any = None
    stream = 0

    def is_free(self) -> bool:
        return not self.is_claimed and (self.event is None or is_done("cuEventQuery", self.event))


class Loader:
    def __init__(self, device_handle: Any, arch: str, primary: Context) -> None:
        self._device_handle = device_handle
        self._arch = arch
        self._primary = primary
        self._sides: list[SideContext] = []
        self._lock = threading.RLock()  # No loop may begin between checking for loops and loading.
        self.loops: set[LoopWatch] = set()

    def add_loop(self, loop: LoopWatch) -> None:
        with self._lock:
            self.loops.add(loop)

    def context_for(self, plan: Plan, *, is_captured: bool) -> Context:
        sources, context = sources_of(plan), self._primary
        missing = [it for it in sources if it not in context.functions]
        binaries = {source: compiled(source, self._arch) for source in missing}
        deadline = time.monotonic() + _PATIENCE
        while binaries:
            with self._lock:
                is_clear = is_captured or not any(it.may_be_looping() for it in tuple(self.loops))
                is_late = time.monotonic() > deadline
                if not is_clear and (side := self._claim_side(may_create=is_late)):
                    context = side
                    break
                if is_clear or is_late:
                    for source, binary in binaries.items():
                        context.load(source, sources[source], binary)
                    break
            time.sleep(0.001)
        if isinstance(context, SideContext):
            self._load_beside(context, sources)
        context.admit(plan)
        return context

    def _load_beside(self, side: SideContext, sources: dict[str, tuple[str, ...]]) -> None:
        try:
            with side.current():
                side.event = side.event or call("cuEventCreate", NO_TIMING)
                for source, entries in sources.items():
                    if source not in side.functions:
                        side.load(source, entries, compiled(source, self._arch))
        except BaseException:
            side.is_claimed = False
            raise

    def _claim_side(self, *, may_create: bool) -> SideContext | None:
        if side := next((it for it in self._sides if it.is_free()), None):
            side.is_claimed = True
            return side
        if not may_create or len(self._sides) == _MOST_SIDE_CONTEXTS:
            return None
        options = (None,) if _driver.api.CUDA_VERSION >= 13000 else ()
        try:
            handle = call("cuCtxCreate", *options, 0, self._device_handle)
        except CudaError:  # There is no memory for it, or the GPU allows only one context.
            return None
        self._sides.append(side := SideContext(handle, self._primary.overlaps_launches))
        side.leave()  # Making it has made it current.
        return side
