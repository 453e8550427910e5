"""The rules by which the packages import each other."""

import ast
import graphlib

import pytest

from .support import ROOT

# Each package may import only those before it.
LAYERS = [
    "senders._arrays",
    "senders._core",
    "senders._adaptors",
    "senders._consumers",
    "senders._inspecting",
    "senders",
    "senders.algorithms",
    "senders.schedulers.host",
    "senders.schedulers.compiler",
    "senders.schedulers.plan",
    "senders.schedulers.gradients",
    "senders.schedulers.native",
    "senders.schedulers.cuda",
    "senders.schedulers",
    "senders.testing",
]


def name_of(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts if parts[0] == "senders" else ("senders", *parts))


FILES = {
    name_of(path): path
    for folder in ("senders", "algorithms", "schedulers")
    for path in (ROOT / folder).rglob("*.py")
    if path.resolve() == path and path.stem != "__main__"
}


def package_of(module):
    return max((it for it in LAYERS if f"{module}.".startswith(it + ".")), key=len)


def statements_that_run(node):
    """Walk the tree, including function bodies, but skip `if TYPE_CHECKING` blocks."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    yield node
    for child in ast.iter_child_nodes(node):
        yield from statements_that_run(child)


def imports_of(module):
    names = []
    for node in statements_that_run(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            names += [it.name for it in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = module.split(".")[: -node.level] if node.level else []
            source = ".".join([*base, *filter(None, [node.module])])
            for name in (f"{source}.{it.name}" for it in node.names):
                names.append(name if name in FILES or f"{name}.__init__" in FILES else source)
    return {f"{it}.__init__" if f"{it}.__init__" in FILES else it for it in names}


IMPORTS = {module: imports_of(module) for module in FILES}
OURS = {module: names & FILES.keys() for module, names in IMPORTS.items()}
ACROSS = [(a, b) for a, names in OURS.items() for b in names if package_of(a) != package_of(b)]


def test_the_search_finds_the_imports():
    assert {package_of(it) for it in FILES} == set(LAYERS)
    assert ("senders.algorithms._scan", "senders._internal") in ACROSS
    assert all(it in FILES for names in IMPORTS.values() for it in names if "senders" in it)


def test_a_package_is_imported_only_through_its_interface():
    interfaces = {f"{it}.{name}" for it in LAYERS for name in ("__init__", "_internal")}
    assert [(a, b) for a, b in ACROSS if b not in interfaces] == []


def test_the_folders_of_the_model_are_hidden_behind_it():
    inside = LAYERS[: LAYERS.index("senders") + 1]
    allowed = [*inside, "senders.testing"]  # `testing` may use those folders directly.
    assert [
        (a, b) for a, b in ACROSS if package_of(a) not in allowed and package_of(b) in inside[:-1]
    ] == []


def test_packages_import_only_those_below_them():
    def layer(module):
        return LAYERS.index(package_of(module))

    assert [(a, b) for a, b in ACROSS if layer(b) > layer(a)] == []
    assert [(a, b) for a, b in ACROSS if ".cuda." in a and ".native." in b] == []


def test_there_is_no_import_circle():
    graphlib.TopologicalSorter(OURS).prepare()  # raises CycleError


@pytest.mark.parametrize("library", ["cuda", "cupy", "jax", "torch"])
def test_only_adapters_and_the_cuda_back_end_import_a_gpu_library(library):
    importers = {
        package_of(module)
        for module, names in IMPORTS.items()
        if library in {it.split(".")[0] for it in names}
        and not module.startswith(f"senders.schedulers.functions._{library}")
    }
    assert importers <= {"senders._arrays", "senders.schedulers.cuda"}
