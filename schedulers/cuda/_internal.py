"""What the other packages may use of this one. None of it is public."""

from ._device import device_numbered, torch_stream
from ._nvrtc import compiled, require_arch
from ._scheduler import PER_THREAD_STREAM, StreamScheduler
from ._submitted import Submitted

__all__ = [
    "PER_THREAD_STREAM",
    "StreamScheduler",
    "Submitted",
    "compiled",
    "device_numbered",
    "require_arch",
    "torch_stream",
]
