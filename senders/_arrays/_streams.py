"""The streams on which the calling thread's array libraries are queueing their work."""

from typing import Any, TypeAlias

from ._cupy import CUPY
from ._torch import TORCH

# The streams' handles, with CuPy's first; and CuPy's stream object, to keep that stream alive.
CurrentStreams: TypeAlias = tuple[tuple[int, ...], Any]

# The GPUs that have a scheduler. Asking about any other GPU would initialise it needlessly.
gpus_in_use: set[int] = set()


def current_streams(gpu: int) -> CurrentStreams:
    owner, in_torch = CUPY.current_stream(gpu), TORCH.current_stream(gpu)
    in_cupy = owner.ptr
    return (in_cupy,) if in_torch is None or in_torch == in_cupy else (in_cupy, in_torch), owner
