"""Builds and calls `cub_driver.cu`. That needs nvcc, and the headers of the `cuda-cccl` package."""

import ctypes
import functools
import hashlib
import importlib.util
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._measure import waited

_SOURCE = Path(__file__).with_name("cub_driver.cu")


def built(arch: str) -> Path | None:
    digest = hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:12]
    target = _SOURCE.parent.parent / "build" / f"cub-{arch}-{digest}.so"
    if not target.exists():
        package = importlib.util.find_spec("cuda.cccl")
        if not shutil.which("nvcc") or package is None or not package.submodule_search_locations:
            print("CUB is left out: it needs nvcc, and pip install cuda-cccl")
            return None
        headers = Path(package.submodule_search_locations[0], "headers", "include")
        target.parent.mkdir(exist_ok=True)
        flags = [
            "-O3",
            "-std=c++17",
            f"-arch={arch}",
            "-shared",
            "-Xcompiler=-fPIC",
            f"-I{headers}",
        ]
        subprocess.run(["nvcc", *flags, _SOURCE, "-o", target], check=True)
    return target


@functools.cache
def library() -> Any:
    import cupy

    path = built(f"sm_{cupy.cuda.Device().compute_capability}")
    return path and ctypes.CDLL(str(path))


def prepared(name: str, *arguments: Any) -> Callable[[], None]:
    """Return a function that calls CUB and waits. Its scratch memory is allocated beforehand."""
    import cupy

    function, size = getattr(library(), name), ctypes.c_size_t()
    given = [
        ctypes.c_longlong(it) if isinstance(it, int) else ctypes.c_void_p(it.data.ptr)
        for it in arguments
    ]

    def call(scratch: int | None) -> None:
        if status := function(ctypes.c_void_p(scratch), ctypes.byref(size), *given):
            raise RuntimeError(f"CUB's {name} failed with CUDA error {status}")

    call(None)
    scratch = cupy.cuda.alloc(max(size.value, 1))
    return waited(lambda: call(scratch.ptr))
