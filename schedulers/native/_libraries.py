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
_SECONDS_TO_LOAD = 3600  # A newer copy may belong to a process that has yet to load it.
_numbers = itertools.count()


def loaded(binary: bytes, compiler: str) -> ctypes.CDLL:
    # Load a private copy, so that the cache's file may change. Each copy has a new name, since the
    # system's loader would return the library that it already has for a repeated one.
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder:
        path = Path(folder, f"kernel{next(_numbers)}.so")
        path.write_bytes(binary)
        if sys.platform == "win32":
            _remove_old_copies(Path(folder).parent)
            # The pthreads DLL is in the compiler's folder, and Windows does not search PATH.
            with os.add_dll_directory(os.path.dirname(compiler)):
                return ctypes.CDLL(str(path))
        return ctypes.CDLL(str(path))


@functools.cache
def _remove_old_copies(parent: Path) -> None:
    """Delete earlier processes' copies, since Windows cannot delete a library that is loaded."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > _SECONDS_TO_LOAD:
                shutil.rmtree(folder)
