"""Loads a shared library from its bytes."""

import contextlib
import ctypes
import functools
import itertools
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

_PREFIX = "senders-loaded-"
_SECONDS_TO_LOAD = 3600  # A younger copy may be one that its process has yet to load.
_numbers = itertools.count()


def loaded(binary: bytes, compiler: str) -> ctypes.CDLL:
    # A private copy is loaded, so that the cache may change. Its name is never used again, since
    # the loader would take a second file of that name for the first.
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder:
        path = Path(folder, f"kernel{next(_numbers)}.so")
        path.write_bytes(binary)
        if sys.platform == "win32":
            _remove_old_copies(Path(folder).parent)
            # The library for threads lies beside the compiler, and PATH is not searched.
            with os.add_dll_directory(os.path.dirname(compiler)):
                return ctypes.CDLL(str(path))
        return ctypes.CDLL(str(path))


@functools.cache
def _remove_old_copies(parent: Path) -> None:
    """Windows cannot delete a library that is loaded, so a later process does."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > _SECONDS_TO_LOAD:
                shutil.rmtree(folder)
