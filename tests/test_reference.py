"""The API reference lists every public name, and docstrings describe every parameter."""

import importlib
import inspect
import pkgutil
import re
import typing

import pytest

from .support import ROOT

MODULES = "senders", "senders.algorithms", "senders.schedulers", "senders.testing"
PUBLIC = [f"{it}.{name}" for it in MODULES for name in importlib.import_module(it).__all__]
FOLDER = ROOT / "docs/reference"
ENTRIES = [
    (page.name, path)
    for page in sorted(FOLDER.glob("*.md"))
    for path in re.findall(r"^::: (\S+)$", page.read_text(), re.M)
]
PATHS = [path for _, path in ENTRIES]


def parameters_of(function):
    """A function that takes only `*args` has its real parameters in its overloads."""
    forms = [function]
    if list(inspect.signature(function).parameters) == ["args"]:
        forms = typing.get_overloads(function) or forms
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return {
        stars.get(it.kind, "") + name
        for form in forms
        for name, it in inspect.signature(form).parameters.items()
        if name != "self"
    }


def described_in(docstring):
    section = re.search(r"^Args:\n((?: {4}.*\n?)+)", inspect.cleandoc(docstring), re.M)
    return re.findall(r"^ {4}(\*{0,2}\w+): \S", section[1], re.M) if section else []


def is_ours(member):
    function = member.fget if isinstance(member, property) else member
    return inspect.isfunction(function) and function.__module__.startswith("senders.")


def documented_parts(path):
    """Yields the name, docstring and parameters of an entry, and of a class's public members."""
    entry = pkgutil.resolve_name(path)
    if not inspect.isclass(entry):
        yield path, entry.__doc__, parameters_of(entry) if is_ours(entry) else set()
        return
    # Users never construct the other classes, and only get them as results.
    is_constructed = path in PUBLIC and is_ours(entry.__init__)
    yield path, entry.__doc__, parameters_of(entry.__init__) if is_constructed else set()
    for name, member in inspect.getmembers(entry, is_ours):
        if not name.startswith("_"):
            parameters = set() if isinstance(member, property) else parameters_of(member)
            yield f"{path}.{name}", member.__doc__, parameters


def test_each_public_name_has_one_entry_under_the_module_that_exports_it():
    assert sorted(it for it in PATHS if "._" not in it) == sorted(PUBLIC)
    assert len(set(PATHS)) == len(PATHS)


def test_the_index_links_to_every_entry():
    links = re.findall(r"\]\((\w+\.md)#(senders\S+)\)", (FOLDER / "index.md").read_text())
    assert sorted(links) == sorted(ENTRIES)


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"- reference/(\S+)", (ROOT / "mkdocs.yml").read_text())
    assert sorted(listed) == sorted(it.name for it in FOLDER.glob("*.md"))


@pytest.mark.parametrize("path", PATHS)
def test_docstrings_describe_exactly_the_parameters(path):
    for name, docstring, parameters in documented_parts(path):
        assert docstring, f"{name} has no docstring"
        assert sorted(described_in(docstring)) == sorted(parameters), name
