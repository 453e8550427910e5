"""How a function's source is found, and how its compiled code is cached."""

import doctest
import importlib
import linecache
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from senders import CompileError, bulk, then
from senders.schedulers.plan import _disk_cache

from ...support import counting, is_gpu, one, python, run

PROGRAM = """
from senders import *
from senders.schedulers import *
def f(x): return x + {amount}
work = just(1) | continues_on({scheduler}()) | then(f) | then(lambda x: x)
print(sync_wait(work)[0], counters().compiles)
"""


def program(amount=1, scheduler="NativeScheduler"):
    return PROGRAM.format(amount=amount, scheduler=scheduler)


def test_a_second_process_compiles_nothing_until_the_function_is_edited(compiled, tmp_path):
    script, printed = tmp_path / "script.py", []
    for amount in (1, 1, 2):
        script.write_text(program(amount, type(compiled).__name__))
        printed.append(python(script, SENDERS_CACHE_DIR=str(tmp_path / "cache")).stdout)
    assert printed == ["2 1\n", "2 0\n", "3 1\n"]


def test_a_function_given_to_python_dash_c(tmp_path):
    assert (
        python(
            "-W", "error", "-c", program(), "an argument", SENDERS_CACHE_DIR=str(tmp_path)
        ).stdout
        == "2 1\n"
    )


@pytest.mark.filterwarnings("error")
def test_a_function_in_a_doctest(compiled):
    text = ">>> def triple(x):\n...     return 3 * x\n"
    text += ">>> one(compiled, then(lambda x: triple(x) + 1), 2)\n7"
    example = doctest.DocTestParser().get_doctest(
        text, {**globals(), "compiled": compiled}, "it", None, 0
    )
    assert doctest.DocTestRunner().run(example) == (0, 2)


@pytest.mark.filterwarnings("error")
def test_a_function_in_a_notebook(compiled):
    main = sys.modules["__main__"]
    shell = pytest.importorskip("IPython").InteractiveShell()
    try:
        shell.run_cell(
            "import math\n%time pass\ndef root(x):\n    return math.sqrt(x)\n", store_history=True
        ).raise_error()
        assert one(compiled, then(shell.user_ns["root"]), 9) == 3
    finally:
        sys.modules["__main__"] = main


def runs_as_plain_python_or_is_refused(scheduler, fn, expected):
    if is_gpu(scheduler):
        with pytest.raises(CompileError, match="source of"):
            run(scheduler, then(fn), 1)
        return
    with pytest.warns(RuntimeWarning, match="as plain Python") as caught:
        assert [one(scheduler, then(abs) | then(fn) | then(abs), 1) for _ in range(2)] == [
            expected
        ] * 2
    assert len(caught) == 1


def test_a_function_with_no_source(compiled):
    fn = eval(compile("lambda x: x + 7", "<nowhere>", "eval"))
    runs_as_plain_python_or_is_refused(compiled, fn, 8)


def test_a_file_edited_since_import_is_never_compiled_in_its_place(compiled, tmp_path, monkeypatch):
    name = f"edited_{type(compiled).__name__}"
    path = tmp_path / f"{name}.py"
    path.write_text("def changed(x):\n    return x + 1\ndef kept(x):\n    return x + 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(name)
    path.write_text(
        "# moved down\ndef changed(x):\n    return x + 100\ndef kept(x):\n    return x + 2\n"
    )
    linecache.clearcache()
    runs_as_plain_python_or_is_refused(compiled, module.changed, 2)
    with counting() as used:
        assert one(compiled, then(module.kept), 1) == 3
        assert one(compiled, then(importlib.reload(module).changed), 1) == 101
    assert used.launches == 2


def test_with_no_compiler_the_native_scheduler_warns_once(native, monkeypatch):
    def square(i, out):
        out[i] = i * i

    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.warns(RuntimeWarning, match=r"no C\+\+ compiler") as caught:
        assert one(native, bulk(3, square) | then(sum), np.zeros(3)) == 5
    assert len(caught) == 1


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SENDERS_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_corrupt_or_deleted_entry_is_built_again(cache):
    for damage in (
        lambda it: it.write_bytes(it.read_bytes()[:-9]),
        lambda it: it.write_bytes(b""),
        lambda it: it.unlink(),
    ):
        python("-c", program())
        damage(*cache.iterdir())
        assert python("-c", program()).stdout == "2 1\n"


def test_a_cache_that_cannot_be_written_only_costs_time(cache, monkeypatch):
    cache.write_text("a file, where a folder should be")
    assert python("-c", program()).stdout == "2 1\n"
    cache.unlink()

    def read_only(*args, **keywords):
        raise PermissionError("read-only file system")

    monkeypatch.setattr(_disk_cache.tempfile, "mkstemp", read_only)
    assert _disk_cache.cached(["key"], lambda: b"binary") == b"binary"


def test_processes_may_write_the_cache_at_once(cache):
    with ThreadPoolExecutor(4) as threads:
        printed = [it.stdout for it in threads.map(lambda _: python("-c", program()), range(4))]
    assert {it.split()[0] for it in printed} == {"2"}
    assert len(list(cache.iterdir())) == 1


def test_the_cache_is_private_and_ignored_if_others_can_write_it(cache):
    _disk_cache.cached(["key"], lambda: b"first")
    assert [it.stat().st_mode & 0o077 for it in (cache, *cache.iterdir())] == [0, 0]
    assert _disk_cache.cached(["key"], lambda: b"second") == b"first"
    assert _disk_cache.cached(["other key"], lambda: b"other") == b"other"
    for mode in (0o777, 0o770):
        cache.chmod(mode)
        assert _disk_cache.cached(["key"], lambda: b"second") == b"second"


def test_the_cache_is_bounded_and_drops_what_is_longest_unused(cache, monkeypatch):
    monkeypatch.setattr(_disk_cache, "_MAX_BYTES", 3500)
    for age, key in enumerate("abc"):
        before = set(cache.glob("*"))
        _disk_cache.cached([key], lambda: bytes(1000))
        os.utime(*set(cache.iterdir()) - before, (age, age))
    _disk_cache.cached(["a"], bytes)
    _disk_cache.cached(["d"], lambda: bytes(1000))
    assert [len(_disk_cache.cached([key], bytes)) for key in "acdb"] == [1000, 1000, 1000, 0]
