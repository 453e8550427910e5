"""Functions that are written in IPython's magics, at the prompt or on stdin."""

import os
import subprocess
import sys

import pytest

from senders import CompileError, then

from ...support import counting, environment, is_gpu, one, run

SESSION = """\
from senders import *
from senders.schedulers import *
def f(x):
    if x > 1:
        return 0
    return (x +
6)

work = just(1) | continues_on(NativeScheduler()) | then(f) | then(lambda x: x * 6)
print("got", sync_wait(work)[0], counters().launches)
"""


@pytest.fixture
def shell():
    main = sys.modules["__main__"]
    yield pytest.importorskip("IPython").InteractiveShell()
    sys.modules["__main__"] = main


@pytest.mark.parametrize(
    "cell",
    [
        "%time keep(lambda x: x + 6)",
        "%%time\nimport math\nk = 6\ndef f(x):\n    return math.floor(x + k)\nkeep(f)",
        "%timeit -n 1 -r1 keep(lambda x: 8 - x)",
        "%%timeit -n1 -r 1 k = 3\nj = 4\ndef f(x):\n    return x * k + j\nkeep(f)",
    ],
)
def test_a_function_in_a_timing_magic_is_compiled(compiled, shell, cell):
    kept = []
    shell.user_ns["keep"] = kept.append
    shell.run_cell(cell).raise_error()
    with counting() as used:
        assert one(compiled, then(kept[0]), 1) == 7
    assert used.launches == 1


def started(*args, **options):
    return subprocess.run(
        [sys.executable, *args],
        env=environment(),
        capture_output=True,
        text=True,
        timeout=240,
        **options,
    )


@pytest.mark.skipif(not hasattr(os, "pread"), reason="stdin cannot be read again")
def test_a_file_on_stdin_is_compiled(tmp_path):
    (script := tmp_path / "script.py").write_text(SESSION)
    with script.open() as stdin:
        done = started(stdin=stdin)
    assert done.stdout == "got 42 1\n", done.stderr


def test_a_pipe_on_stdin_is_named_as_the_cause():
    done = started(input=SESSION)
    assert done.stdout == "got 42 0\n"
    assert "piped in" in done.stderr


def test_a_function_in_the_history_of_the_prompt_is_compiled():
    pytest.importorskip("readline")
    lines = [it for it in SESSION.splitlines() if it]  # A terminal's history keeps no blank lines.
    history = f"import readline; _ = [readline.add_history(it) for it in {lines!r}]\n"
    done = started("-i", input=history + SESSION)
    assert done.stdout == "got 42 1\n", done.stderr


@pytest.mark.parametrize(
    ("file", "cause"),
    [("<timed exec>", "inside %time"), ("<text>", "exec or eval"), (__file__, "edited")],
    ids=["magic", "exec", "file"],
)
def test_a_missing_source_is_explained_by_its_cause(compiled, file, cause):
    fn = eval(compile("lambda x: x + 12345", file, "eval"))
    refused = pytest.raises(CompileError, match=cause)
    with refused if is_gpu(compiled) else pytest.warns(RuntimeWarning, match=cause):
        run(compiled, then(fn), 1)
