"""`as_function`: builds the sender, and runs it in the way that its arrays' library needs."""

import functools
import sys
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any, ParamSpec, TypeAlias

from senders._internal import (
    TORCH,
    AnySender,
    Pipeline,
    as_pipeline,
    hide_from_torch_compile,
    is_dynamo_tracing,
    name_of,
    require_callable,
    require_sender,
    shown_to_torch_compile,
)

from .._defaults import scheduler_for
from ..cuda._internal import LateErrors
from ._running import inputs_of, values_of
from ._template import Split

P = ParamSpec("P")
# A caller takes the sender, its columns and inits, the call's arguments, and the pending errors.
Caller: TypeAlias = Callable[[Pipeline, list[Any], tuple[Any, ...], LateErrors], tuple[Any, ...]]


def as_function(build: Callable[P, AnySender]) -> Callable[P, Any]:
    """Turn a function that builds a sender into an ordinary function of arrays.

    Use it as a decorator. A call builds the sender and submits it to the scheduler that
    `scheduler_for` picks for its arrays. It returns arrays of the same library: one array, or a
    tuple of several. With torch and JAX the function has gradients, and works under `torch.compile`
    and `jax.jit`.

    On a GPU, a call does not wait for its kernels. If one fails, the error is raised by the first
    later call that notices it, or becomes a `RuntimeWarning` if there is no such call.

    Args:
        build: A function or method that takes arrays and returns a sender. It may read their shapes
            and types, but not their contents, since it is sometimes called with placeholders.

    >>> import numpy as np
    >>> from senders import just
    >>> from senders.algorithms import scan
    >>> @as_function
    ... def running_peak(x):
    ...     return just(x) | scan(max)
    >>> running_peak(np.array([3, 1, 4]))
    array([3, 3, 4])
    """
    require_callable(build, "as_function(build)")
    function = _Function(build)
    if type(build) is MethodType or not hasattr(type(build), "__get__"):
        # Unlike a closure, this is copied and pickled with the object that `build` belongs to.
        return functools.update_wrapper(functools.partial(_call, function), build, updated=())

    def call(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_tracing():
            from ._torch_compile import call_in_graph

            return call_in_graph(function, args, kwargs)
        return function.call(build, args, kwargs)

    # torch.compile caches a limited number of versions per code object, so give each its own.
    call.__code__ = call.__code__.replace()
    return functools.wraps(build)(call)


@shown_to_torch_compile
def _call(function: "_Function", /, *args: Any, **kwargs: Any) -> Any:
    if is_dynamo_tracing():
        from ._torch_compile import call_in_graph

        return call_in_graph(function, args, kwargs)
    return function.call(function.build, args, kwargs)


class _Function:
    def __init__(self, build: Callable[..., Any]) -> None:
        self.build = build
        self._errors = LateErrors()

    def call(self, build: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Build and run the sender. While tracing, `build` may be a copy that uses stand-ins."""
        sender = build(*args, **kwargs)
        if type(sender) is not Pipeline:
            require_sender(sender, f"as_function: the result of {name_of(build)}")
            sender = as_pipeline(sender)
        inputs = inputs_of(sender.flatten()[0])
        if kwargs:
            args = (*args, *kwargs.values())
        caller = _caller_among(inputs) or _caller_among(args) or _call_plainly
        values = caller(sender, inputs, args, self._errors)
        return values[0] if len(values) == 1 else values


def _call_plainly(
    sender: Pipeline, inputs: list[Any], args: tuple[Any, ...], errors: LateErrors
) -> tuple[Any, ...]:
    if not any(map(_is_array, map(type, inputs))):  # Look in closures and steps instead.
        inputs = Split((sender, args), _is_array).leaves
        if caller := _caller_among(inputs):
            return caller(sender, [], tuple(inputs), errors)
    scheduler = scheduler_for(*inputs)
    if errors.is_watching:
        errors.raise_any(scheduler)
    return values_of(scheduler, sender, errors)


@functools.lru_cache(maxsize=256)
def _is_array(kind: type) -> bool:
    return hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")


def _caller_among(values: Iterable[Any]) -> Caller | None:
    for value in values:
        if caller := _caller_for(type(value)):  # type: ignore[arg-type]
            return caller
    return None


@functools.lru_cache(maxsize=256)
def _caller_for(kind: type) -> Caller | None:
    """The caller for a torch or JAX array type. Its module is imported only when needed."""
    jax = sys.modules.get("jax")
    if issubclass(kind, TORCH.array_type or ()):
        from ._torch import call
    elif jax is not None and issubclass(kind, jax.Array | jax.core.Tracer):
        from ._jax import call
    else:
        return None
    hide_from_torch_compile()
    return call
