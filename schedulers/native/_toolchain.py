"""Compiles a kernel with the system's C++ compiler, and loads it."""

import ctypes
import functools
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

from senders import CompileError
from senders._internal import after_fork

from ..plan._internal import Kernel, cached, cpu_source, headers

# No flag depends on this CPU, so a binary fits every machine that might share the cache.
_FLAGS = (
    "-std=c++17 -O2 -shared -pthread -fPIC -w -fwrapv -ffp-contract=off -fno-math-errno "
    "-fno-strict-aliasing -fno-exceptions -fvisibility=hidden"
)
_loaded: dict[str, Any] = {}
_pools: list[int] = []
_lock = threading.Lock()


def compiler() -> tuple[str, ...] | None:
    """The command that compiles C++, if there is one."""
    return _compiler(os.environ.get("CXX"), os.environ.get("PATH"))


@functools.cache
def _compiler(chosen: str | None, path: str | None) -> tuple[str, ...] | None:
    for name, *options in (
        [shlex.split(chosen)] if chosen and chosen.strip() else [["c++"], ["g++"], ["clang++"]]
    ):
        if found := shutil.which(name, path=path):
            return found, *options
    return None


def entry_of(kernel: Kernel) -> Any:
    """The kernel as a function that releases the GIL."""
    if "native" not in kernel.loaded:
        source = cpu_source(kernel)
        with _lock:
            if source not in _loaded:
                _loaded[source] = _load(_binary(source))
        kernel.loaded["native"] = _loaded[source]
    return kernel.loaded["native"]


def _binary(source: str) -> bytes:
    command = compiler()
    assert command is not None
    files = {**headers("native/kernels"), "kernel.cpp": source}
    stamp = os.stat(command[0])
    machine = f"{platform.system()} {platform.machine()} {stamp.st_size} {stamp.st_mtime_ns}"

    def build() -> bytes:
        with tempfile.TemporaryDirectory(prefix="senders-") as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            # A session of its own keeps Ctrl-C, which is a stop request here, from killing it.
            done = subprocess.run(
                [*command, *_FLAGS.split(), "kernel.cpp", "-o", "kernel.so", "-lm"],
                cwd=folder,
                capture_output=True,
                text=True,
                errors="replace",
                start_new_session=True,
            )
            if done.returncode:
                raise CompileError(
                    f"{command[0]} could not compile a kernel:\n{done.stderr[-2000:]}\n"
                    "Remedy: set CXX to a C++17 compiler such as g++ or clang++."
                )
            return Path(folder, "kernel.so").read_bytes()

    return cached([*command, _FLAGS, machine, *files.values()], build)


def _load(binary: bytes) -> Any:
    # A private copy is loaded, so that the cache may change. Its name is never used again, since
    # the loader would take a second file of that name for the first.
    with tempfile.TemporaryDirectory(prefix="senders-") as folder:
        path = Path(folder, f"kernel{len(_loaded)}.so")
        path.write_bytes(binary)
        library = ctypes.CDLL(str(path))
    library.run.argtypes = ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int
    library.run.restype, library.new_pool.restype = None, ctypes.c_void_p

    def run(program: bytes, threads: int) -> None:
        if not _pools:  # Two threads may each add one, which does no harm.
            _pools.append(library.new_pool())
        library.run(program, _pools[0], threads)

    return run


def _reset_in_child() -> None:
    global _lock
    _lock = threading.Lock()
    _pools.clear()  # Its threads have stayed in the parent.


after_fork(_reset_in_child)
