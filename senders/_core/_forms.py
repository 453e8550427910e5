"""Forms: what stays the same when a pipeline is built again on other data.

A step's form is its class, its options, its functions' code and its values' types. It holds no
address, size or number. The check of signatures and the plans are both cached by form.
"""

import functools
import weakref
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_MOST_FORMS = 8192


class Form:
    """Equal forms are one object, so that they are quick to hash however deeply they nest."""

    __slots__ = ("is_checked", "is_complete", "may_be_one_native_run", "may_be_one_run")

    def __init__(self, is_complete: bool) -> None:
        self.is_complete = is_complete  # whether it says all that the check of signatures reads
        self.is_checked = False  # whether a pipeline of this form has passed that check
        self.may_be_one_run = is_complete  # until a scheduler has declined to take it whole
        # Likewise on the CPU, whose plans hold fewer kinds of step. `None` until it has looked.
        self.may_be_one_native_run: bool | None = None


UNKNOWN = Form(is_complete=False)


class HasOwnForm:
    """A callable whose form is like no other's, even of its class."""

    @functools.cached_property
    def own_form(self) -> Form:
        return Form(is_complete=True)


def _new_form(*parts: Any) -> Form:
    return Form(all(it.is_complete for it in parts if type(it) is Form))


# The form of some parts. It is complete if the forms among them are.
form_of: Callable[..., Form] = functools.lru_cache(maxsize=_MOST_FORMS)(_new_form)


def form_of_any(*parts: Any) -> Form:
    """The same, where a part comes from the user and may have no hash."""
    try:
        return form_of(*parts)
    except TypeError:
        return form_of(*map(_hashable, parts))


def _hashable(part: Any) -> Any:
    try:
        hash(part)
    except TypeError:
        return UNKNOWN
    return part


def function_form(fn: Any) -> Hashable:
    """A part of a form that tells functions apart, though not closures of one."""
    kind = type(fn)
    if kind is FunctionType:
        code = weakref.ref(fn.__code__)  # It keeps its hash, which a code object does not.
        try:
            annotations = fn.__annotations__
        except Exception:  # From Python 3.14 on, they are evaluated here.
            return form_of(code, UNKNOWN)
        if hasattr(fn, "__signature__"):  # A decorator's wrappers share their code.
            return form_of(code, UNKNOWN)
        if fn.__defaults__ or fn.__kwdefaults__:
            defaults = len(fn.__defaults__ or ()), *(fn.__kwdefaults__ or ())
            return form_of_any(code, defaults, *annotations.items())
        return form_of_any(code, *annotations.items()) if annotations else code
    if kind is BuiltinFunctionType:
        if fn.__self__ is None or type(fn.__self__) is ModuleType:
            return fn  # type: ignore[no-any-return]
        return form_of(type(fn.__self__), fn.__name__)
    if kind is np.ufunc or kind is type:
        return fn  # type: ignore[no-any-return]
    if kind is MethodType:
        return form_of(kind, function_form(fn.__func__))
    if kind is functools.partial:
        functions = map(function_form, filter(callable, (fn.func, *fn.args)))
        return form_of(kind, len(fn.args), *fn.keywords, *functions)
    if isinstance(fn, HasOwnForm):
        return fn.own_form
    # An object's signature is that of its `__call__`, unless it says otherwise.
    call = getattr(kind, "__call__", None)  # noqa: B004
    is_plain = type(call) is FunctionType and not hasattr(fn, "__signature__")
    return form_of_any(kind, function_form(call) if is_plain else UNKNOWN)
