"""Compiled kernels on disk. Any entry, or the whole folder, may be deleted at any time."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from ._counters import count

_MAX_BYTES = 512 << 20
_DIGEST_BYTES = 32
_SUFFIX = ".kernel"


def cache_folder() -> Path | None:
    """Return the folder, or `None` if it cannot be made or another user could put code in it."""
    try:
        chosen = os.environ.get("SENDERS_CACHE_DIR")
        base = os.environ.get("XDG_CACHE_HOME")
        folder = Path(chosen) if chosen else Path(base or Path.home() / ".cache") / "senders"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder if _is_private(folder.stat()) else None
    except (OSError, RuntimeError):
        return None


def _is_private(status: os.stat_result) -> bool:
    return not hasattr(os, "getuid") or (
        status.st_uid == os.getuid() and not status.st_mode & 0o022
    )


def cached(ingredients: list[str], build: Callable[[], bytes]) -> bytes:
    """Return the cached binary, or `build` it. `ingredients` lists everything that affects it."""
    key = hashlib.sha256(repr(ingredients).encode()).hexdigest()
    folder = cache_folder()
    binary = _read(folder / (key + _SUFFIX), key) if folder else None
    if binary is None:
        binary = build()
        count("compiles")
        if folder:
            with contextlib.suppress(OSError):  # A full or read-only cache only costs time.
                _write(folder / (key + _SUFFIX), _seal(key, binary) + binary)
                _trim(folder)
    return binary


def _seal(key: str, binary: bytes) -> bytes:
    return hashlib.sha256(key.encode() + binary).digest()


def _read(path: Path, key: str) -> bytes | None:
    try:
        with path.open("rb") as file:
            entry = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    binary = entry[_DIGEST_BYTES:]
    if entry[:_DIGEST_BYTES] != _seal(key, binary):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return binary


def _write(path: Path, entry: bytes) -> None:
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix="partial-", suffix=_SUFFIX)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(entry)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Remove the entries that have gone unused longest, until the rest fit."""
    entries = [(it.stat(), it.path) for it in os.scandir(folder) if it.name.endswith(_SUFFIX)]
    excess = sum(status.st_size for status, _ in entries) - _MAX_BYTES
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
        if excess <= 0:
            break
        Path(path).unlink(missing_ok=True)
        excess -= status.st_size
