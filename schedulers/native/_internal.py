"""What the other packages may use of this one. None of it is public."""

from ._scheduler import NativeScheduler

__all__ = [
    "NativeScheduler",
]
