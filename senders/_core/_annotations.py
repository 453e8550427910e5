"""Reads a function's parameters and annotations, to learn what it takes and sends."""

import functools
import inspect
import numbers
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

from ._completion import Values
from ._hints import too_few_values_hint
from ._inference import ANY_ERROR, ANY_VALUES, Inferred
from ._signatures import Types, spell_types

_UNIONS = (typing.Union, types.UnionType)
# Duck typing is allowed, so an annotation is enforced only between these incompatible families.
_DISJOINT_FAMILIES = (numbers.Number, str, bytes)


def name_of(fn: object) -> str:
    if isinstance(fn, functools.partial):
        return f"partial({name_of(fn.func)})"
    return getattr(fn, "__name__", type(fn).__name__)


def require_accepts(adaptor: str, fn: Callable[..., Any], calls: Iterable[Types]) -> None:
    """Raise `TypeError` if `fn` cannot be called with one of these lists of types."""
    for arguments in calls:
        if _plainly_accepts(fn, len(arguments)) and not _may_mismatch(fn, arguments):
            continue
        signature = _signature(fn)
        if signature is not None and (reason := _mismatch(fn, signature, arguments)):
            raise TypeError(
                f"{adaptor}: {name_of(fn)}{signature} cannot be called with "
                f"({spell_types(arguments)}), as its predecessor requires: {reason}"
            )


def _plainly_accepts(fn: Any, count: int) -> bool:
    """A fast check that accepts most functions without `inspect`, which is slow."""
    if type(fn) is types.MethodType:
        fn, count = fn.__func__, count + 1
    if type(fn) is not types.FunctionType:
        return False
    return fn.__code__.co_argcount == count and not fn.__code__.co_kwonlyargcount


def _may_mismatch(fn: Any, arguments: Types) -> bool:
    annotations = [it for name, it in fn.__annotations__.items() if name != "return"]
    if any(isinstance(it, str) for it in annotations):
        return True
    return bool(annotations) and len(set(map(_family, (*arguments, *annotations))) - {None}) > 1


def _signature(fn: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(fn, follow_wrapped=False)
    except (TypeError, ValueError):
        return None


def _mismatch(fn: object, signature: inspect.Signature, arguments: Types) -> str | None:
    try:
        bound = signature.bind(*arguments)
    except TypeError as error:
        hint = too_few_values_hint(arguments) if str(error).startswith("missing") else None
        return f"{error}; {hint}" if hint else str(error)
    for name, given in bound.arguments.items():
        wanted = _resolved(signature.parameters[name].annotation, fn)
        families = {_family(given), _family(wanted)}
        if len(families) == 2 and None not in families:
            return f"{name} is annotated {wanted.__name__}, but gets {given.__name__}"
    return None


def _family(kind: object) -> type | None:
    return _family_of_class(kind) if isinstance(kind, type) else None


@functools.lru_cache(maxsize=256)
def _family_of_class(kind: type) -> type | None:
    return next((family for family in _DISJOINT_FAMILIES if issubclass(kind, family)), None)


def is_named_tuple(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def first_annotation(fn: Any) -> Any:
    """The annotation of a function's first parameter, or `Any`."""
    try:
        parameters = inspect.signature(fn).parameters
    except Exception:  # It has no signature, or an annotation that cannot be evaluated.
        return Any
    return next((_resolved(it.annotation, fn) for it in parameters.values()), Any)


def _resolved(annotation: Any, fn: Any) -> Any:
    if annotation is inspect.Signature.empty:
        return Any
    if not isinstance(annotation, str):
        return annotation
    while isinstance(fn, functools.partial):
        fn = fn.func
    scope = getattr(fn, "__globals__", None) or getattr(type(fn).__call__, "__globals__", {})
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    try:
        return typing.get_type_hints(holder, scope)["it"]
    except Exception:  # It names something local, or imported only for type checkers.
        return Any


def return_annotation(fn: Callable[..., Any]) -> Any:
    if type(fn) is types.FunctionType:
        return _resolved(fn.__annotations__.get("return", Any), fn)
    if isinstance(fn, type):
        return fn
    signature = _signature(fn)
    return Any if signature is None else _resolved(signature.return_annotation, fn)


def result_of(fn: Callable[..., Any], place: Any) -> Inferred:
    """Infer the completions of a step that calls `fn` and sends its result."""
    annotation = return_annotation(fn)
    if annotation is Any:
        return Inferred(ANY_VALUES, ANY_ERROR, place=place, counted=False)
    options = (annotation,)
    if typing.get_origin(annotation) in _UNIONS:
        options = typing.get_args(annotation)
    sent = [_sent_as(option) for option in options if option not in (typing.NoReturn, typing.Never)]
    values = frozenset((Any,) if kinds is None else kinds for kinds in sent)
    return Inferred(
        values or ANY_VALUES, ANY_ERROR, place=place, counted=bool(sent) and None not in sent
    )


def _sent_as(annotation: Any) -> Types | None:
    if annotation is None or annotation is types.NoneType:
        return ()
    if typing.get_origin(annotation) is Values:
        return typing.get_args(annotation)
    if annotation in (Any, object, Values) or isinstance(annotation, typing.TypeVar):
        return None
    return (annotation,)
