"""Guesses at what a user meant, for messages."""

import importlib.util
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, get_origin

_MODULES = "senders", "senders.algorithms", "senders.schedulers", "senders.testing"
CONSUMERS = {
    "sync_wait": "sync_wait(sender)",
    "to_future": "to_future(sender)",
    "submit": "submit(scheduler, sender)",
    "explain": "explain(sender)",
}


def _module_with(name: str) -> str | None:
    if name.startswith("_") or f"senders.{name}" in _MODULES:
        return None
    return next((it for it in _MODULES if name in importlib.import_module(it).__all__), None)


def missing_from_module(module: str, name: str) -> NoReturn:
    """Raise for a module's `__getattr__`, naming the module that has `name`, if one does."""
    message = f"module {module!r} has no attribute {name!r}"
    # `from module import name` first looks from `_handle_fromlist`, which hides an AttributeError.
    is_import = sys._getframe(2).f_code.co_name == "_handle_fromlist"
    if is_import and importlib.util.find_spec(f"{module}.{name}"):
        raise AttributeError(message)
    if (home := _module_with(name)) in (None, module):
        raise AttributeError(message)
    error = ImportError if is_import else AttributeError
    raise error(f"{message}; write `from {home} import {name}`")


def method_hint(name: str) -> str | None:
    """A hint for `sender.name`, when a sender has no such attribute."""
    if name in CONSUMERS or name in ("get", "result", "run", "start", "wait"):
        return f"to run it, write {CONSUMERS.get(name, CONSUMERS['sync_wait'])}"
    for module in map(sys.modules.get, _MODULES):
        function = getattr(module, "__dict__", {}).get(name)
        if getattr(function, "_makes_adaptors", False) or (function and name == "on"):
            return f"adaptors are piped: write sender | {name}(...)"
    return None


def too_few_values_hint(types: Sequence[Any]) -> str | None:
    """A hint for a function that got values of these types, but needs more arguments."""
    if not types:
        return "the step before sent no value. If it is a function, it may lack a return"
    for kind in types:
        kind = get_origin(kind) or kind
        if isinstance(kind, type) and issubclass(kind, tuple | list):
            return f"a {kind.__name__} is one value. To send several, return Values(a, b)"
    return None
