"""Puts a call into `torch.compile`'s graph as one node, which AOTAutograd then traces through.

Dynamo cannot follow our internals, so it does not see what `build` reads from a module, a closure
or its globals. This file finds those tensors and numbers, and reads them again in code that Dynamo
does trace. So they become the graph's inputs and guards, and parameters get their gradients.
"""

from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
from torch._dynamo import variables
from torch._dynamo.comptime import comptime
from torch._dynamo.guards import GuardBuilder, install_guard
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._pytree import tree_flatten, tree_unflatten

from senders._internal import hide_from_torch_compile, shown_to_torch_compile

from ._names import names_in, with_helpers
from ._template import Route, Split

_CONSTANTS = bool, int, float, str, type(None)
_INPUTS = torch.Tensor, *_CONSTANTS

# Each compiled call, with the routes to the values that it reads. A graph may be run at any time,
# so no entry is ever dropped.
_calls: list[tuple[Callable[..., Any], tuple[Route, ...]]] = []


@shown_to_torch_compile
def call_in_graph(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given, structure = tree_flatten((args, kwargs))
    objects = [None if isinstance(it, _INPUTS) else it for it in given]
    inputs = [_as_input(it) if isinstance(it, _INPUTS) else None for it in given]
    comptime(_keep_call)
    number, routes = _last_call()
    if number < 0:
        return function.call(function.build, args, kwargs)
    found = [_as_input(_at((function.build, objects), route)) for route in routes]
    return _in_graph(number, tree_unflatten(inputs, structure), found)


@shown_to_torch_compile
def _as_input(value: Any) -> Any:
    """Make a symbolic float a constant. Dynamo would do so anyway, but only after a restart."""
    return guard_scalar(value) if isinstance(value, float) else value


@shown_to_torch_compile
def _at(value: Any, route: Route) -> Any:
    for way, key in route:
        if way == "attribute":
            value = getattr(value, key)
        elif way == "cell":
            value = value.__closure__[key].cell_contents
        else:
            value = value.__globals__[key] if way == "global" else value[key]
    return value


def _is_input(kind: type) -> bool:
    return kind in _CONSTANTS or issubclass(kind, torch.Tensor)


def _keep_call(context: Any) -> None:
    """Record the call in `_calls`.

    Dynamo calls this while it compiles `call_in_graph`, and `context` shows that frame's variables.
    """
    held = (context.get_local(it) for it in ("function", "objects"))
    function, objects = (it._i_will_not_complain_if_bc_breaks_VariableTracker() for it in held)
    function, *objects = (_object_of(it, context) for it in (function, *objects.items))
    names = with_helpers(names_in(function.build), [function.build, *objects])
    split = Split((function.build, objects), _is_input, names)
    template = split.template

    def call(arguments: Any, found: list[Any]) -> Any:
        build, objects = template.filled(found)
        inputs, structure = tree_flatten(arguments)
        given = [a if b is None else b for a, b in zip(inputs, objects, strict=True)]
        return function.call(build, *tree_unflatten(given, structure))

    _calls.append((call, split.routes()))


def _object_of(variable: Any, context: Any) -> Any:
    variable = variable.realize()
    if isinstance(variable, variables.UserMethodVariable):
        return MethodType(variable.fn, _object_of(variable.obj, context))
    kinds = variables.UserDefinedObjectVariable, variables.NNModuleVariable
    if isinstance(variable, kinds) and variable.source is not None:
        install_guard(variable.make_guard(GuardBuilder.ID_MATCH))
        return variable.value
    if not variable.is_python_constant():
        context.graph_break(
            f"under torch.compile, as_function cannot take this {variable.python_type().__name__}. "
            "Pass tensors, Python's numbers, or an object that is made outside the compiled code"
        )
    return variable.as_python_constant()


@shown_to_torch_compile
@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _last_call() -> tuple[int, tuple[Route, ...]]:
    if torch._guards.TracingContext.try_get() is None:  # The graph was broken before this.
        return -1, ()
    return len(_calls) - 1, _calls[-1][1]


@shown_to_torch_compile
@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _in_graph(number: int, arguments: Any, found: list[Any]) -> Any:
    return _calls[number][0](arguments, found)


hide_from_torch_compile()
