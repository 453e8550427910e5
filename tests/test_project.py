"""The docs' code and the installed package."""

import doctest
import importlib.metadata
import os
import pkgutil
import re
import shutil
import subprocess
import sys

import pytest

import senders

from .support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.S | re.M)
SEPARATOR = "--- next block ---"


@pytest.mark.parametrize(
    "page", [it for it in PAGES if BLOCK.search(it.read_text())], ids=lambda it: it.name
)
def test_every_code_block_runs_and_prints_what_the_page_shows(page, tmp_path):
    """A page's blocks are one program. `...` in the output that follows one matches anything."""
    blocks = BLOCK.findall(page.read_text())
    (tmp_path / "page.py").write_text(f"print({SEPARATOR!r})\n".join(code for code, _ in blocks))
    printed = python("-W", "error::RuntimeWarning", "page.py", cwd=tmp_path).stdout.split(
        SEPARATOR + "\n"
    )
    for (code, shown), got in zip(blocks, printed, strict=True):
        assert doctest.OutputChecker().check_output(shown, got, doctest.ELLIPSIS), f"{code}\n{got}"


def test_the_docstrings_examples():
    names = [it.name for it in pkgutil.walk_packages(senders.__path__, "senders.")]
    results = [doctest.testmod(importlib.import_module(it)) for it in ("senders", *names)]
    assert sum(it.failed for it in results) == 0
    assert sum(it.attempted for it in results) > 50


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_beside_folders_of_the_same_names(source, tmp_path):
    committed = ["git", "cat-file", "-e", "HEAD:pyproject.toml"]
    if not shutil.which("git") or subprocess.run(committed, cwd=ROOT).returncode:
        pytest.skip("this is no git checkout")
    pytest.importorskip("build")

    def call(*command, cwd=tmp_path, **env):
        done = subprocess.run(
            command, cwd=cwd, env={**os.environ, **env}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call("git", "clone", ROOT, "clone")
        for link in ("algorithms", "schedulers"):  # The build must not need them.
            (tmp_path / "clone/senders" / link).unlink()
        call(sys.executable, "-m", "build", "--outdir=dist", "clone")
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target=site", requirement)

    (tmp_path / "theirs/algorithms").mkdir(parents=True)
    for name in ("algorithms/__init__.py", "schedulers.py"):
        (tmp_path / "theirs" / name).write_text("raise SystemExit('not ours')")
    there = {"cwd": tmp_path / "theirs", "PYTHONPATH": str(tmp_path / "site")}
    assert "Result: matches NumPy" in call(sys.executable, "-m", "senders", **there)
    assert str(tmp_path) in call(
        sys.executable, "-c", "import senders; print(senders.__file__)", **there
    )
    assert (tmp_path / "site/senders/py.typed").exists()
    assert (tmp_path / "site/senders/schedulers/cuda/kernels/fold.cuh").exists()


def test_the_version_is_the_installed_one():
    try:
        installed = importlib.metadata.version("senders")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("this checkout is not installed")
    assert senders.__version__ == installed
