"""Puts a call into `torch.compile`'s graph as one node, which AOTAutograd then traces through.

Dynamo cannot follow our internals, so it does not see what `build` reads of a module, a closure or
its globals. Those tensors and numbers are found here, and read again where Dynamo does see it. So
they become the graph's inputs and guards, and parameters get their gradients.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._pytree import tree_flatten, tree_unflatten

from senders._internal import hide_from_torch_compile, shown_to_torch_compile

from ._template import Split, Way, route_of

_INPUTS = torch.Tensor, int, float, str, type(None), torch.SymInt, torch.SymFloat, torch.SymBool
_calls: list[
    Callable[..., Any]
] = []  # A graph may be traced again at any time, so none is dropped.


@shown_to_torch_compile
def call_in_graph(
    call: Callable[..., Any], build: Any, errors: Any, args: Any, kwargs: dict[str, Any]
) -> Any:
    given, structure = tree_flatten((args, kwargs))
    objects = [None if isinstance(it, _INPUTS) else it for it in given]
    for it in (errors, *objects):
        if isinstance(it, torch.nn.Module) or it is errors:
            id(it)  # It makes Dynamo guard which one this is.
    number, routes = _keep(call, build, errors, structure, *objects)
    if number < 0:
        return call(build, errors, args, kwargs)
    inputs = [_as_input(it) if isinstance(it, _INPUTS) else None for it in given]
    found = [_as_input(_at((build, objects), route)) for route in routes]
    return _in_graph(number, inputs, found)


@shown_to_torch_compile
def _as_input(value: Any) -> Any:
    """Dynamo would give up a symbolic float anyway, after starting again."""
    return guard_scalar(value) if isinstance(value, float) else value


@shown_to_torch_compile
def _at(value: Any, route: tuple[tuple[Way, Any], ...]) -> Any:
    for way, key in route:
        if way == "attribute":
            value = getattr(value, key)
        elif way == "cell":
            value = value.__closure__[key].cell_contents
        else:
            value = value.__globals__[key] if way == "global" else value[key]
    return value


def _is_input(kind: type) -> bool:
    return kind in (bool, int, float, str, type(None)) or issubclass(kind, torch.Tensor)


@shown_to_torch_compile
@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _keep(call: Any, build: Any, errors: Any, structure: Any, *objects: Any) -> tuple[int, Any]:
    """Dynamo calls it once, with the real objects. Returns the call's number, and what to read."""
    if torch._guards.TracingContext.try_get() is None:  # The graph was broken here.
        return -1, ()
    # As a partial's arguments, objects are searched for the attributes that `build` names.
    split = Split(functools.partial(build, *objects), _is_input, merges=False)
    template = split.template

    def rebuilt(inputs: list[Any], found: list[Any]) -> Any:
        bound = template.filled(found)
        given = [a if b is None else b for a, b in zip(inputs, bound.args, strict=True)]
        return call(bound.func, errors, *tree_unflatten(given, structure))

    _calls.append(rebuilt)
    routes = [route_of(path) for _, path in split.paths]
    return len(_calls) - 1, tuple((("item", int(it[0][1] == "args")), *it[1:]) for it in routes)


@shown_to_torch_compile
@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _in_graph(number: int, inputs: list[Any], found: list[Any]) -> Any:
    return _calls[number](inputs, found)


hide_from_torch_compile()
