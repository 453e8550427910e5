"""Compiles CUDA C++. This needs no GPU and no driver."""

import functools
import re
from typing import Any

from senders import CompileError, CudaError

from ..plan._internal import cached, headers

INSTALL = 'install the extra that fits your driver: pip install "senders[cu13]", or "senders[cu12]"'

# Contracting a * b + c would make a fused kernel round differently from its parts.
_OPTIONS = ("--std=c++17", "--fmad=false", "--disable-warnings")


@functools.cache
def _library() -> tuple[Any, str]:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise CudaError(f"NVRTC, the CUDA compiler, is missing; {INSTALL}") from error
    return nvrtc, f"NVRTC {major}.{minor}"


def require_nvrtc() -> None:
    _library()


def compiles_for(capability: int) -> bool:
    return capability in _library()[0].nvrtcGetSupportedArchs()[1]


def require_arch(arch: object) -> None:
    if not isinstance(arch, str) or not re.fullmatch(r"sm_\d+[a-z]?", arch):
        raise ValueError(f"arch must name a GPU as 'sm_90' does, not {arch!r}")


def compiled(source: str, arch: str, output: str = "CUBIN", *options: str) -> bytes:
    """Compile to a cubin, or with `output="PTX"`, to PTX text.

    Any driver of the same major version can load the cubin.
    """
    files = headers("cuda/kernels")
    ingredients = [_library()[1], arch, output, *_OPTIONS, *options, source, *files.values()]
    return cached(ingredients, lambda: _compile(source, files, arch, output, *options))


def _compile(source: str, files: dict[str, str], arch: str, output: str, *extra: str) -> bytes:
    nvrtc, version = _library()

    def call(name: str, *args: Any) -> Any:
        status, *results = getattr(nvrtc, f"nvrtc{name}")(*args)
        if status:
            raise CudaError(f"nvrtc{name} failed with {status.name}")
        return results[0] if results else None

    def fetch(what: str) -> bytes:
        contents = bytearray(call(f"Get{what}Size", program))
        call(f"Get{what}", program, contents)
        return bytes(contents)

    texts, names = [it.encode() for it in files.values()], [it.encode() for it in files]
    program = call("CreateProgram", source.encode(), b"kernel.cu", len(files), texts, names)
    try:
        options = [it.encode() for it in (*_OPTIONS, *extra, f"--gpu-architecture={arch}")]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise CompileError(f"{version} could not compile a kernel for {arch}:\n{log[:4000]}")
        return fetch(output)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
