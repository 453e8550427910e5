"""Finds the system's C++ compilers, and runs one."""

import functools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Command: TypeAlias = tuple[str, ...]


def _vector_flags() -> str:
    """Return the SIMD flags for this CPU.

    They are part of the cache's key, so machines with different CPUs can share a cache.
    """
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    found = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    # Not AVX-512: it brings fused multiply-add, which GCC may use even when told not to.
    return " -mavx2" if found & {"AVX2", "X86_V3"} else ""


FLAGS = (
    "-std=c++17 -O3 -shared -pthread -w -fwrapv -ffp-contract=off -fno-math-errno "
    "-fno-strict-aliasing -fno-exceptions -fvisibility=hidden"
)
# The compiler gets its own process group, so that Ctrl-C, which we treat as a stop request, does
# not kill it.
if sys.platform == "win32":
    _APART: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _APART: dict[str, Any] = {"start_new_session": True}
    FLAGS += " -fPIC"  # All code is relocatable on Windows, where Clang refuses this flag.
    FLAGS += _vector_flags()  # Not on Windows: MinGW does not align the stack for AVX.


def candidates() -> tuple[Command, ...]:
    """The commands that might compile C++, best first."""
    return _candidates(os.environ.get("CXX", ""), os.environ.get("PATH"))


@functools.cache
def _candidates(chosen: str, path: str | None) -> tuple[Command, ...]:
    # `CXX` may be a command with options, or one path with spaces in it.
    spellings = [_words(chosen), [chosen]] if chosen.strip() else [["c++"], ["g++"], ["clang++"]]
    commands = [
        (os.path.abspath(found), *options)  # The compiler runs in another folder.
        for name, *options in spellings
        if (found := shutil.which(name, path=path))
    ]
    return tuple(dict.fromkeys(commands))


def _words(line: str) -> list[str]:
    try:
        # On Windows, a backslash separates folders and is no escape character.
        return shlex.split(line.replace("\\", "\\\\") if sys.platform == "win32" else line)
    except ValueError:  # A quote is left open.
        return [line]


def compiled(command: Command, files: dict[str, str]) -> bytes:
    """Compile `files["kernel.cpp"]` to a shared library, and return its bytes.

    Raises `CalledProcessError` or `OSError`.
    """
    with tempfile.TemporaryDirectory(prefix="senders-") as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        subprocess.run(
            [*command, *FLAGS.split(), "kernel.cpp", "-o", "kernel.so", "-lm"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=True,
            **_APART,
        )
        return Path(folder, "kernel.so").read_bytes()
