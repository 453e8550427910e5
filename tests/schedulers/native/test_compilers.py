"""Which C++ compiler is used, and what happens where none works."""

import os
import shlex
import sys

import pytest

from senders.schedulers.native import _compilers, _libraries

from ...support import python

PROGRAM = """
import warnings
from senders import *
from senders.schedulers import *

def f(x): return x + 1

warnings.simplefilter("always")
with NativeScheduler(2) as native:
    work = just(1) | continues_on(native) | then(f)
    print(*sync_wait(work), *sync_wait(work | then(f)), counters().launches)
"""
COMPILED, PLAIN = "2 3 2\n", "2 3 0\n"
BROKEN = {
    "a stub": ("#!/bin/sh\necho 'No developer tools were found' >&2; exit 1", "No developer tools"),
    "a silent one": ("#!/bin/sh\nexit 69", "exit status 69"),
    "no program": ("text", "Exec format error"),
    "no output": ("#!/bin/sh\n", "No such file"),
    "output that does not load": ("#!/bin/sh\necho text > kernel.so", "kernel"),
}


@pytest.fixture
def real():
    """A shell command for a compiler that works, whatever `PATH` becomes."""
    path = shlex.quote(os.environ["PATH"])
    return f"PATH={path} {shlex.join(_compilers.candidates()[0])}"


@pytest.fixture
def install(tmp_path):
    def install(name, text):
        (path := tmp_path / "bin" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    return install


@pytest.fixture
def run(tmp_path):
    """Runs Python with an empty cache, and only the compilers that the test has installed."""
    (tmp_path / "program.py").write_text(PROGRAM)
    env = {"CXX": "", "PATH": str(tmp_path / "bin"), "SENDERS_CACHE_DIR": str(tmp_path / "cache")}
    return lambda *args, **more: python(*args or ["program.py"], cwd=tmp_path, **env | more)


@pytest.mark.parametrize(("text", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_compiler_means_plain_python_and_one_warning(install, run, text, cause):
    path = install("c++", text)
    done = run()
    assert done.stdout == PLAIN
    (warning,) = [it for it in done.stderr.splitlines() if "RuntimeWarning" in it]
    assert cause in warning.partition(f"plain Python: no C++ compiler works ({path}: ")[2]


def test_a_broken_compiler_gives_way_to_the_next(install, run, real):
    install("c++", "#!/bin/sh\nexit 1")
    install("clang++", f'#!/bin/sh\n{real} "$@"')
    done = run()
    assert (done.stdout, done.stderr) == (COMPILED, "")


def test_a_broken_choice_is_not_replaced_by_another_compiler(install, run, real):
    install("c++", f'#!/bin/sh\n{real} "$@"')
    done = run(CXX=str(install("chosen", "#!/bin/sh\nexit 1")))
    assert done.stdout == PLAIN
    assert "chosen: exit status 1" in done.stderr


def test_a_kernel_that_a_working_compiler_refuses_is_an_error(install, run, real):
    install("c++", f'#!/bin/sh\n[ -e pool.h ] && echo "not this one" && exit 1\n{real} "$@"')
    done = run(check=False)
    assert "CompileError" in done.stderr
    assert "could not compile a kernel:\nnot this one" in done.stderr
    assert done.stdout == ""


def test_the_compiler_runs_once_a_kernel_and_not_for_a_cached_one(install, run, real, tmp_path):
    install("c++", f'#!/bin/sh\necho ran >> {shlex.quote(str(tmp_path / "log"))}\n{real} "$@"')
    assert [run().stdout, run().stdout] == [COMPILED, COMPILED]
    assert (tmp_path / "log").read_text() == "ran\nran\n"


@pytest.mark.parametrize("cxx", ["{}", '"{}" -O1', '"bin/Bob\'s tools/cc" -O1'])
def test_cxx_is_a_path_or_a_command(install, run, real, cxx):
    path = install("Bob's tools/cc", f'#!/bin/sh\n{real} "$@"')
    assert run(CXX=cxx.format(path)).stdout == COMPILED


@pytest.mark.parametrize("is_installed", [False, True], ids=["none", "broken"])
def test_the_demo_is_small_where_no_compiler_works(install, run, is_installed):
    if is_installed:
        install("c++", "#!/bin/sh\nexit 1")
    printed = run("-m", "senders", CUDA_VISIBLE_DEVICES="").stdout
    assert "65,536 float32" in printed
    assert "this is plain Python" in printed
    assert "Result: matches NumPy" in printed


def test_on_windows_cxx_keeps_its_backslashes(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        words = _compilers._words(r'"C:\Program Files\g++.exe" -IC:\include')
    assert words == [r"C:\Program Files\g++.exe", r"-IC:\include"]


def test_only_old_copies_of_libraries_are_removed(tmp_path):
    for name in ("senders-loaded-old", "senders-loaded-new", "senders-other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "kernel0.so").touch()
        if not name.endswith("new"):
            os.utime(tmp_path / name, (0, 0))
    _libraries._remove_old_copies(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["senders-loaded-new", "senders-other"]
