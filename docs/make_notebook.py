"""`make_notebook.py PAGE NOTEBOOK` writes a page of the docs as a Jupyter notebook."""

import re
import sys
from pathlib import Path

import nbformat
from nbformat import v4

BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.S | re.M)
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def prose_cells(prose: str) -> list[nbformat.NotebookNode]:
    # Notebook viewers do not agree on the anchor of a heading.
    prose = re.sub(r"\s\(\[Answer\]\(#[\w-]+\)\)", "", prose)
    sections = re.split(r"^(?=#+ )", prose, flags=re.M)
    return [v4.new_markdown_cell(it.strip()) for it in sections if it.strip()]


def code_cell(code: str, shown: str | None) -> nbformat.NotebookNode:
    # A notebook's event loop is running already.
    code = re.sub(r"^asyncio\.run\((.*)\)$", r"await \1", code, flags=re.M)
    outputs = [v4.new_output("stream", text=shown)] if shown else []
    return v4.new_code_cell(code.strip(), outputs=outputs)


def main(page: str, notebook: str) -> None:
    opening, *rest = BLOCK.split(Path(page).read_text(encoding="utf-8"))
    cells = prose_cells(opening)
    for code, shown, prose in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        cells += [code_cell(code, shown), *prose_cells(prose)]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"  # By default it is random.
    nbformat.write(v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL}), notebook)


if __name__ == "__main__":
    main(*sys.argv[1:])
