"""Attributes that the user's code computes on the host: `cached_property`, `__getattr__` and such.

A kernel's arguments are read before any kernel of its plan has run. If an earlier kernel of the
plan writes an array, a getter that is called that early could see the old contents. So a getter
that can reach an array must wait for those kernels.
"""

import enum
import gc
import inspect
import types
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from senders._internal import PLAIN_TYPES, adapter_for

from ._captures import Reader

_MOST_OBJECTS = 10_000
_MISSING = object()

# The planner sets this to a function that tells whether an earlier kernel writes an array and has
# not been waited for.
ask_follows_writes: ContextVar[Callable[[], bool]] = ContextVar("follows_writes", default=bool)


class GetterMustWait(Exception):
    """The attribute `name` cannot be read until earlier kernels have finished.

    `reader` fits every later run of which the same is true.
    """

    def __init__(self, reader: Reader, name: str) -> None:
        self.reader = reader
        self.name = name


def follows_writes() -> bool:
    return ask_follows_writes.get()()


def has_getter(owner: Any, name: str) -> bool:
    """Whether reading the attribute may run Python code, on this object or another of its class."""
    kind = type(owner)
    if isinstance(owner, type | types.ModuleType | enum.Enum):
        return False
    if inspect.isfunction(kind.__getattribute__):
        return True
    if (found := inspect.getattr_static(kind, name, _MISSING)) is _MISSING:
        return hasattr(kind, "__getattr__") and not _is_forwarded(owner, name)
    return isinstance(found, property) or inspect.isfunction(getattr(type(found), "__get__", None))


def _is_forwarded(owner: Any, name: str) -> bool:
    """Whether `__getattr__` can find the name in one of the owner's dicts, as in a torch module."""
    own = _dict_of(owner)
    holders = [owner, *own.values()]
    holders += map(_dict_of, own.values())
    return any(isinstance(it, dict) and dict.__contains__(it, name) for it in holders)


def _dict_of(owner: Any) -> Any:
    try:
        return object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return {}


def must_wait(owner: Any, name: str, follows_writes: bool) -> bool:
    """Whether an attribute's getter must wait for earlier kernels.

    A value that is already stored on the object is read without calling the getter.
    """
    if not follows_writes:
        return False
    if name in _dict_of(owner) and not inspect.isfunction(type(owner).__getattribute__):
        return False
    return _leads_to_an_array(owner)


def _leads_to_an_array(owner: Any) -> bool:
    pending, seen = [owner], set[int]()
    while pending and len(seen) < _MOST_OBJECTS:
        if id(it := pending.pop()) in seen:
            continue
        seen.add(id(it))
        if type(it) not in PLAIN_TYPES and _is_array(it):
            return True
        pending += _referents(it)
    return bool(pending)


def _is_array(candidate: Any) -> bool:
    kind = type(candidate)
    is_foreign = hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")
    return is_foreign or adapter_for(candidate) is not None


def _referents(holder: Any) -> Iterator[Any]:
    """Yield the objects that code can reach directly from `holder`, without importing anything."""
    if type(holder) is types.FunctionType:
        yield from holder.__closure__ or ()
        yield from holder.__defaults__ or ()
        yield from map(holder.__globals__.get, holder.__code__.co_names)
    elif issubclass(type(holder), type):
        for kind in holder.__mro__:
            yield from vars(kind).values() if kind.__module__ != "builtins" else ()
    elif not issubclass(type(holder), types.ModuleType):
        yield from gc.get_referents(holder)
