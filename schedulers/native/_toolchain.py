"""Turns a kernel into a function, with the first C++ compiler that works."""

import ctypes
import os
import platform
import threading
from subprocess import CalledProcessError
from typing import Any

from senders import CompileError
from senders._internal import after_fork

from ..plan._internal import Kernel, cached, cpu_source, headers
from ._compilers import FLAGS, Command, candidates, compiled
from ._libraries import loaded

# The least that every kernel needs: C++17, GCC's extensions, and POSIX threads.
_TRIAL = """
extern "C" int pthread_detach(void*);
extern "C" __attribute__((visibility("default"))) int run(void* thread) {
    if constexpr (sizeof thread > 1) return __builtin_popcountll(pthread_detach(thread));
}
"""
_loaded: dict[str, Any] = {}
_faults: dict[Command, str] = {}  # why each tested compiler failed, or "" if it works
_pools: list[int] = []
_lock = threading.Lock()


def compiler() -> Command | None:
    """The first command for C++ that is not known to be broken, if there is one."""
    for command in candidates():
        if not _faults.get(command):
            return command
    return None


def has_working_compiler() -> bool:
    """Whether some compiler can build a test program.

    This runs the compilers, so it is called only after a failure, and never on a cache hit.
    """
    with _lock:
        return any(map(_passes_trial, candidates()))


def why_no_compiler() -> str:
    fault = next(filter(None, map(_faults.get, candidates())), None)
    reason = f"no C++ compiler works ({fault})" if fault else "no C++ compiler was found"
    return f"{reason}; install g++ or clang++, or set CXX"


def _passes_trial(command: Command) -> bool:
    if command not in _faults:
        try:
            loaded(compiled(command, {"kernel.cpp": _TRIAL}), command[0])
            _faults[command] = ""
        except CalledProcessError as error:
            said = " ".join(error.stdout.split())[:300]
            _faults[command] = f"{command[0]}: {said or f'exit status {error.returncode}'}"
        except OSError as error:
            _faults[command] = f"{command[0]}: {error}"
    return not _faults[command]


def entry_of(kernel: Kernel) -> Any:
    """Return the kernel as a Python function that releases the GIL."""
    if "native" not in kernel.loaded:
        source = cpu_source(kernel)
        with _lock:
            if source not in _loaded:
                _loaded[source] = _entry(_library(source))
        kernel.loaded["native"] = _loaded[source]
    return kernel.loaded["native"]


def _library(source: str) -> ctypes.CDLL:
    """Compile and load the source.

    After a failure, a test program tells whether to blame the kernel or to try the next compiler.
    """
    while command := compiler():
        try:
            return loaded(_binary(command, source), command[0])
        except CalledProcessError as error:
            if _passes_trial(command):
                raise CompileError(
                    f"{command[0]} could not compile a kernel:\n{error.stdout[-2000:]}\n"
                    "Remedy: set CXX to a C++17 compiler such as g++ or clang++."
                ) from None
        except OSError:
            if _passes_trial(command):
                raise
    raise CompileError(why_no_compiler())


def _binary(command: Command, source: str) -> bytes:
    files = {**headers("native/kernels"), "kernel.cpp": source}
    stamp = os.stat(command[0])
    machine = f"{platform.system()} {platform.machine()} {stamp.st_size} {stamp.st_mtime_ns}"
    return cached([*command, FLAGS, machine, *files.values()], lambda: compiled(command, files))


def _entry(library: ctypes.CDLL) -> Any:
    library.run.argtypes = ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int
    library.run.restype, library.new_pool.restype = None, ctypes.c_void_p

    def run(program: bytes, threads: int) -> None:
        if not _pools:  # Two threads may each add a pool, which does no harm.
            _pools.append(library.new_pool())
        library.run(program, _pools[0], threads)

    return run


def _reset_in_child() -> None:
    global _lock
    _lock = threading.Lock()
    _pools.clear()  # A forked child has none of the pool's threads.


after_fork(_reset_in_child)
