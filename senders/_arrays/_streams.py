"""The streams on which the calling thread's array libraries are queueing their work."""

from typing import Any, TypeAlias

from ._cupy import CUPY
from ._torch import TORCH

# The handles, CuPy's first, and CuPy's stream itself, to keep it alive.
CurrentStreams: TypeAlias = tuple[tuple[int, ...], Any]

# Those that have a scheduler. Asking about another GPU would set it up for nothing.
gpus_in_use: set[int] = set()


def current_streams(gpu: int) -> CurrentStreams:
    owner, in_torch = CUPY.current_stream(gpu), TORCH.current_stream(gpu)
    in_cupy = owner.ptr
    return (in_cupy,) if in_torch is None or in_torch == in_cupy else (in_cupy, in_torch), owner
