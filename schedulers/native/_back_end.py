"""What plans need to know of the CPU. Results use NumPy's memory, and a launch needs no grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from senders._internal import Allocator, View
from senders.algorithms._internal import host_array

from ..plan._internal import BackEnd, Buffer, Launch, Layout, Ref


def _allocate_bytes(size: int) -> tuple[Any, int]:
    array = np.empty(size, np.uint8)
    return array, array.ctypes.data


class _NativeBackEnd(BackEnd):
    # Tracing costs far more than ending a region does here, so a long pipeline is cut into regions.
    # Those with the same steps share one plan.
    most_steps = 256
    workspace_bytes = 4096
    result_bytes = 1024

    def threads(self, scheduler: Ref) -> int:
        return scheduler.attribute("_workers.limit").as_size()  # type: ignore[no-any-return]

    def require_reachable(self, view: View, adaptor: str) -> None:
        host_array(view, adaptor)

    def layout(self, launch: Launch) -> Layout:
        return launch.kernel.family.cpu_layout(launch)

    def geometry(self, launch: Launch) -> int:
        return launch.size

    def scratch_bytes(self, launch: Launch) -> int:
        return launch.kernel.family.cpu_scratch(launch)

    def result_allocator(self, buffer: Buffer) -> tuple[Allocator, bool]:
        dtype, from_host = buffer.dtype, buffer.library.from_host

        def allocate(shape: tuple[int, ...]) -> tuple[Any, int]:
            array = np.empty(shape, dtype)
            return from_host(array), array.ctypes.data if array.size else 0

        return allocate, True

    def workspace_allocator(self, launches: Sequence[Launch]) -> Allocator:
        return _allocate_bytes


NATIVE = _NativeBackEnd()
