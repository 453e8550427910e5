"""NVTX ranges, which name each step's launches in a profiler, where `nvtx` is installed."""

import contextlib
from typing import Any

_NO_RANGE = contextlib.nullcontext()


class _Ranges:
    _nvtx: Any = None
    are_shown = False

    def look_for_nvtx(self) -> None:
        with contextlib.suppress(ImportError):
            import nvtx

            self._nvtx = nvtx
            # With no profiler attached, `nvtx` returns a dummy domain.
            domain = getattr(nvtx, "get_domain", lambda name: None)("senders")
            self.are_shown = "Dummy" not in type(domain).__name__

    def named(self, name: str) -> contextlib.AbstractContextManager[Any]:
        return self._nvtx.annotate(name, domain="senders") if self.are_shown else _NO_RANGE


ranges = _Ranges()
