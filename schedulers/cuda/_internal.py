"""What the other packages may use of this one. None of it is public."""

from ._device import device_numbered
from ._late_errors import LateErrors
from ._nvrtc import compiled, require_arch
from ._scheduler import PER_THREAD_STREAM, StreamScheduler
from ._submitted import StreamSubmission

__all__ = [
    "PER_THREAD_STREAM",
    "LateErrors",
    "StreamScheduler",
    "StreamSubmission",
    "compiled",
    "device_numbered",
    "require_arch",
]
