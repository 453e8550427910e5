"""The tutorial's notebook, and its output on a GPU. `test_project.py` runs the page's code."""

import doctest
import json
import re

import pytest

from .support import ROOT, environment, python
from .test_project import BLOCK

PAGE, NOTEBOOK = ROOT / "docs/tutorial.md", ROOT / "docs/tutorial.ipynb"


def test_the_notebook_is_made_from_the_page(tmp_path):
    pytest.importorskip("nbformat")
    python("docs/make_notebook.py", PAGE, fresh := tmp_path / "fresh.ipynb")
    assert json.loads(NOTEBOOK.read_bytes()) == json.loads(fresh.read_bytes()), "run make notebook"


def test_the_notebook_runs_and_prints_what_the_page_shows(tmp_path):
    nbclient, nbformat, _ = map(pytest.importorskip, ("nbclient", "nbformat", "ipykernel"))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbclient.NotebookClient(notebook, timeout=240).execute(cwd=tmp_path, env=environment())
    cells = [it for it in notebook.cells if it.cell_type == "code"]
    for cell, (_, shown) in zip(cells, BLOCK.findall(PAGE.read_text()), strict=True):
        # A warning, or the value of a cell's last line, is an output too.
        assert all(it.get("name") == "stdout" for it in cell.outputs), cell
        assert "".join(it.text for it in cell.outputs) == shown, cell.source


@pytest.mark.gpu
def test_the_plan_on_a_gpu_is_as_shown_and_has_one_wait(tmp_path):
    before, after = PAGE.read_text().split("`print(explain(wettest_day))`")
    shown = re.search(r"```text\n(.*?)```", after, re.S)[1]
    program = "".join(code for code, _ in BLOCK.findall(before))
    ending = """
from senders.schedulers import counters
print(explain(wettest_day))
waits = counters().host_waits
sync_wait(wettest_day | drain(0.1))
print(xp.__name__, counters().host_waits - waits)
"""
    (tmp_path / "page.py").write_text(program + ending)
    got = python("page.py", cwd=tmp_path).stdout
    assert doctest.OutputChecker().check_output(f"...{shown}cupy 1\n", got, doctest.ELLIPSIS), got
