"""The C++ that is compiled with each generated program."""

import functools
from importlib import resources

_FOLDERS = ("compiler/include", "plan/include")


@functools.cache
def headers(*folders: str) -> dict[str, str]:
    """Return the text of the shared headers and of those in `folders`, by file name."""
    root = resources.files("senders.schedulers")
    return {
        file.name: file.read_text(encoding="utf-8")
        for folder in (*_FOLDERS, *folders)
        for file in sorted(root.joinpath(folder).iterdir(), key=lambda it: it.name)
        if file.name.endswith((".h", ".cuh"))
    }
