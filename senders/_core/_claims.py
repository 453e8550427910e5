"""Sharing out work among threads."""

import threading
from collections.abc import Iterator


class Claims(Iterator[int]):
    """Gives each index to exactly one thread. A range's iterator is unsafe without the GIL."""

    def __init__(self, indices: range) -> None:
        self._unclaimed = iter(indices)
        self._lock = threading.Lock()

    def __next__(self) -> int:
        with self._lock:
            return next(self._unclaimed)
