"""What the other packages may use of this one. None of it is public."""

from ._scheduler import NativeScheduler
from ._toolchain import cpu_source

__all__ = [
    "NativeScheduler",
    "cpu_source",
]
