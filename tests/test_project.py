"""The docs' code and the installed package."""

import doctest
import importlib.metadata
import importlib.util
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib

import pytest

import senders

from .support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.S | re.M)
SEPARATOR = "--- next block ---"
PIP = sys.executable, "-m", "pip"


@pytest.mark.parametrize(
    "page", [it for it in PAGES if BLOCK.search(it.read_text())], ids=lambda it: it.name
)
def test_every_code_block_runs_and_prints_what_the_page_shows(page, tmp_path):
    """A page's code blocks run as one program. In the output shown, `...` matches anything."""
    blocks = BLOCK.findall(page.read_text())
    for framework in re.findall(r"^import (torch|jax)$", page.read_text(), re.M):
        pytest.importorskip(framework)
    (tmp_path / "page.py").write_text(f"print({SEPARATOR!r})\n".join(code for code, _ in blocks))
    printed = python("-W", "error::RuntimeWarning", "page.py", cwd=tmp_path).stdout.split(
        SEPARATOR + "\n"
    )
    for (code, shown), got in zip(blocks, printed, strict=True):
        assert doctest.OutputChecker().check_output(shown, got, doctest.ELLIPSIS), f"{code}\n{got}"


def test_the_docstrings_examples():
    """Only modules that have examples are imported, since some of the others need torch."""
    names = ["senders", *(it.name for it in pkgutil.walk_packages(senders.__path__, "senders."))]
    names = [it for it in names if ">>>" in importlib.util.find_spec(it).loader.get_source(it)]
    results = [doctest.testmod(importlib.import_module(it)) for it in names]
    assert sum(it.failed for it in results) == 0
    assert sum(it.attempted for it in results) > 50


def call(*command, cwd, **env):
    env = {**os.environ, "PYTHONPATH": "", **env}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def require_a_commit():
    committed = ["git", "cat-file", "-e", "HEAD:pyproject.toml"]
    if not shutil.which("git") or subprocess.run(committed, cwd=ROOT).returncode:
        pytest.skip("this is no git checkout")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_beside_folders_of_the_same_names(source, tmp_path):
    require_a_commit()
    pytest.importorskip("build")
    release = f"senders-{senders.__version__}"

    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call("git", "clone", ROOT, "clone", cwd=tmp_path)
        for link in ("senders/algorithms", "senders/schedulers", ".editable/senders"):
            (tmp_path / "clone" / link).unlink()  # The build must not need them.
        call(sys.executable, "-m", "build", "--outdir=dist", "clone", cwd=tmp_path)
        (requirement,) = (tmp_path / "dist").glob(f"{release}-*.whl")
        assert (tmp_path / f"dist/{release}.tar.gz").exists()
    call(*PIP, "install", "--no-deps", "--target=site", requirement, cwd=tmp_path)
    assert (tmp_path / f"site/{release}.dist-info").exists()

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


@pytest.fixture(scope="module")
def editable(tmp_path_factory):
    """A Python that has nothing but an editable install."""
    require_a_commit()
    folder = tmp_path_factory.mktemp("editable")
    call("git", "clone", ROOT, "clone", cwd=folder)
    call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    call(*PIP, "--python=venv", "install", "--no-deps", "--editable=clone", cwd=folder)
    return folder / "venv/bin/python"


def test_an_editable_install_adds_one_name_and_no_import_hook(editable, tmp_path):
    code = "import pkgutil; print(*(it.name for it in pkgutil.iter_modules()))"
    added = set(call(editable, "-c", code, cwd=tmp_path).split())
    added -= set(call(editable, "-S", "-c", code, cwd=tmp_path).split())
    assert added == {"senders"}


@pytest.mark.parametrize(
    ("checker", "option"), [("mypy", "--python-executable"), ("pyright", "--pythonpath")]
)
def test_type_checkers_find_an_editable_install(checker, option, editable, tmp_path):
    pytest.importorskip(checker)
    (tmp_path / "theirs.py").write_text(
        "from typing import assert_type\n"
        "from senders import just\n"
        "from senders.algorithms import transform\n"
        "from senders.schedulers import counters\n"
        "assert_type(counters().launches, int)\n"
    )
    said = call(sys.executable, "-m", checker, option, editable, "theirs.py", cwd=tmp_path)
    assert "no issues" in said or "0 errors, 0 warnings" in said


@pytest.mark.parametrize(("extra", "old"), [("cu12", "12.9.0"), ("cu13", "13.0.3")])
def test_an_extra_over_old_bindings_gives_a_cuda_core_that_imports(extra, old):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = project["optional-dependencies"][extra]
    wanted = [it for it in listed if it.startswith(("cuda-bindings", "cuda-core"))]
    install = *PIP, "--python=venv", "install", "--only-binary=:all:"
    with tempfile.TemporaryDirectory() as folder:  # pytest would keep these 500 MB.
        call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
        if subprocess.run(
            [*install, "--retries=0", f"cuda-bindings=={old}"], cwd=folder
        ).returncode:
            pytest.skip(f"no wheel of cuda-bindings {old} can be had here")
        call(*install, *wanted, cwd=folder)
        code = "from cuda.core import Device; print(Device.__name__)"
        assert call("venv/bin/python", "-c", code, cwd=folder) == "Device\n"


def test_the_version_is_the_installed_one():
    try:
        installed = importlib.metadata.version("senders")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("this checkout is not installed")
    assert senders.__version__ == installed
