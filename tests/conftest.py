import asyncio
import contextlib
import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, settings

from senders import CudaError
from senders.schedulers import (
    AsyncioScheduler,
    ExecutorScheduler,
    InlineScheduler,
    NativeScheduler,
    RunLoop,
    StreamScheduler,
    ThreadPoolScheduler,
)
from senders.schedulers.cuda import _nvrtc
from senders.schedulers.native import _compilers, _run, _toolchain
from senders.schedulers.plan._internal import cuda_source

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

HOSTS = ["inline", "run_loop", "pool", "executor", "asyncio"]
COMPILED = ["native", pytest.param("stream", marks=pytest.mark.gpu)]


@functools.cache
def why_no_gpu():
    try:
        StreamScheduler().close()
    except CudaError as error:
        return str(error)
    return None


@functools.cache
def has_nvrtc():
    try:
        _nvrtc.require_nvrtc()
    except CudaError:
        return False
    return True


def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.gpu)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        if os.environ.get("SENDERS_REQUIRE_GPU") == "1":
            pytest.fail(f"SENDERS_REQUIRE_GPU=1, but {reason}", pytrace=False)
        pytest.skip(f"no GPU: {reason}")
    if item.get_closest_marker("nvrtc") and not has_nvrtc():
        pytest.skip("NVRTC is not installed")


def _what_decides_shared_memory(family):
    traits = getattr(family, "traits", None)
    return type(family), traits and (traits.words, traits.reduces, traits.is_scattered)


@pytest.fixture(autouse=True, scope="session")
def _nvrtc_compiles_every_kernel_that_runs_on_the_cpu():
    """Without a GPU, also compile each CPU kernel with NVRTC, to check that its CUDA compiles."""
    if not why_no_gpu() or not has_nvrtc():
        yield
        return
    load, assembled = _run.entry_of, set()

    def load_both(kernel):
        if "native" not in kernel.loaded:
            # Only the assembler detects a kernel that uses too much shared memory. It is slow, so
            # it runs once for each layout of shared memory.
            memory = _what_decides_shared_memory(kernel.family)
            target = ("compute_90", "PTX") if memory in assembled else ("sm_90", "CUBIN")
            assembled.add(memory)
            _nvrtc.compiled(cuda_source(kernel), *target, "--Ofast-compile=max")
        return load(kernel)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_run, "entry_of", load_both)
        yield


@pytest.fixture(autouse=True, scope="session")
def _folds_compile_quickly():
    """Compile scans and reductions with -Og, since -O3 would take half of the suite's time.

    A longer run, with SENDERS_COMBINATIONS set, still uses -O3.
    """
    if "SENDERS_COMBINATIONS" in os.environ:
        yield
        return
    binary = _toolchain._binary

    def quick_binary(command, source):
        return binary((*command, "-Og" if '#include "fold.h"' in source else "-O3"), source)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_toolchain, "_binary", quick_binary)
        for module in _compilers, _toolchain:
            patch.setattr(module, "FLAGS", module.FLAGS.replace("-O3 ", ""))
        yield


@contextlib.contextmanager
def running(run, finish):
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        finish()
        thread.join()


@contextlib.contextmanager
def opened(name):
    if name == "inline":
        yield InlineScheduler()
    elif name == "run_loop":
        loop = RunLoop()
        with running(loop.run, loop.finish):
            yield loop
    elif name == "executor":
        with ThreadPoolExecutor(2) as executor:
            yield ExecutorScheduler(executor)
    elif name == "asyncio":
        with contextlib.closing(asyncio.new_event_loop()) as loop:  # noqa: SIM117
            with running(loop.run_forever, lambda: loop.call_soon_threadsafe(loop.stop)):
                yield AsyncioScheduler(loop)
    else:
        make = {"pool": lambda: ThreadPoolScheduler(3), "native": lambda: NativeScheduler(3)}
        with make.get(name, StreamScheduler)() as scheduler:
            yield scheduler


def scheduler_fixture(name, kinds):
    @pytest.fixture(name=name, params=kinds)
    def fixture(request):
        with opened(request.param) as scheduler:
            yield scheduler

    return fixture


_every = scheduler_fixture("scheduler", HOSTS + COMPILED)
_other = scheduler_fixture("other", HOSTS + COMPILED)
_host = scheduler_fixture("host", HOSTS)
_compiled = scheduler_fixture("compiled", COMPILED)
# The algorithms behave the same on every host scheduler, so testing one is enough.
_each_kind = scheduler_fixture("place", ["inline", *COMPILED])


@pytest.fixture
def pool():
    with ThreadPoolScheduler(3) as scheduler:
        yield scheduler


@pytest.fixture
def native():
    with NativeScheduler(3) as scheduler:
        yield scheduler


@pytest.fixture
def gpu():
    with StreamScheduler() as scheduler:
        yield scheduler


@pytest.fixture
def cp(gpu):
    import cupy

    return cupy


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["cupy", "torch"])
def to_device(request, gpu):
    """Copies a NumPy array to the GPU, as an array of each library in turn."""
    library = pytest.importorskip(request.param)
    return library.asarray if request.param == "cupy" else lambda it: library.from_numpy(it).cuda()
