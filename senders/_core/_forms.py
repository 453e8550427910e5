"""Forms are cache keys: what stays the same when a pipeline is built again on other data.

A step's form is its class, its options, its functions' code and its values' types. It holds no
address, size or number. The signature check and the plans are both cached by form.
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
        self.is_complete = is_complete  # whether it covers all that the signature check reads
        self.is_checked = False  # whether a pipeline of this form has passed that check
        self.may_be_one_run = is_complete  # False once a scheduler fails to make it one plan
        # The same for the CPU, whose plans hold fewer kinds of step. `None` until first checked.
        self.may_be_one_native_run: bool | None = None


UNKNOWN = Form(is_complete=False)


class HasOwnForm:
    """A callable for which each instance has a different form."""

    @functools.cached_property
    def own_form(self) -> Form:
        return Form(is_complete=True)


def _new_form(*parts: Any) -> Form:
    return Form(all(it.is_complete for it in parts if type(it) is Form))


# The form of some parts. It is complete if the forms among them are.
form_of: Callable[..., Form] = functools.lru_cache(maxsize=_MOST_FORMS)(_new_form)


def form_of_any(*parts: Any) -> Form:
    """Like `form_of`, but for parts that come from the user and may not be hashable."""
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
    """A function's part of a form. Closures that share their code get the same one."""
    kind = type(fn)
    if kind is FunctionType:
        code = weakref.ref(fn.__code__)  # A weak reference caches its hash; a code object does not.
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
