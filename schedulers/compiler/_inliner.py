"""Calls. Every Python function that a kernel calls is inlined."""

import ast
import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

from senders import CompileError
from senders._internal import is_named_tuple, too_few_values_hint

from ._advice import remedy_for_call
from ._attributes import Method
from ._builtins import builtin
from ._conversions import evaluate_now
from ._diagnostics import ON_THE_HOST, Location, NoSource
from ._frames import Frame, assigned_names
from ._joins import join_results
from ._macros import Macro
from ._operators import python_method
from ._other_libraries import stand_in_for
from ._program import Program
from ._source import definition_of
from ._statements import Body
from ._typed_text import why_no_source
from ._values import (
    NONE,
    Aggregate,
    Captured,
    Closure,
    Keywords,
    Known,
    Number,
    TypeConflict,
    Value,
    as_list,
    as_tuple,
    constant,
    describe,
)

_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def new_program(roots: Sequence[Any]) -> Program:
    """Return an empty program. `roots` are the objects from which all its arguments are reached."""
    return Program(roots, _call_with_advice)


def call_for_effect(program: Program, callee: Value, args: Sequence[Value]) -> None:
    """Compile a call whose result is unused."""
    _call_with_advice(program, callee, args, {}, discard_result=True)


class _TooFewValues(Exception):
    """The function that was given to a step has more parameters than the step has values."""


def _call_with_advice(
    program: Program,
    callee: Value,
    args: Sequence[Value],
    keywords: dict[str, Value],
    discard_result: bool = False,
) -> Value:
    """Like `call`, but errors speak of the callee and the values that the user gave."""
    caller = program.diagnostics.location
    try:
        return call(program, callee, args, keywords, discard_result)
    except CompileError as error:
        # The line that fails inside another package says nothing that the user can act on.
        function = callee.value if isinstance(callee, Captured | Known) else None
        is_inlined = isinstance(function, types.FunctionType | types.MethodType)
        if (
            type(error) is not CompileError
            or not is_inlined
            or not remedy_for_call(function)
            or builtin(function)
        ):
            raise
        program.diagnostics.location = caller
        raise _cannot_call(program, callee) from None
    except _TooFewValues as error:
        hint = too_few_values_hint([_outer_type(program, it) for it in args])
        program.sites.fail(TypeError, Known(f"{error}; {hint}" if hint else str(error)))


def _outer_type(program: Program, value: Value) -> type:
    match value:
        case Captured(_, held):
            program.captures.guard_type(value)
            return type(held)
        case Aggregate(make) if value.is_sequence:
            return make if isinstance(make, type) else list if make is as_list else tuple
    return object


def _check_enough_values(program: Program, name: str, error: TypeError) -> None:
    if str(error).startswith("missing") and not program.call_stack.is_in_users_code:
        raise _TooFewValues(f"{name}() {error}") from None


def call(
    program: Program,
    callee: Value,
    args: Sequence[Value],
    keywords: dict[str, Value],
    discard_result: bool = False,
) -> Value:
    """Compile a call. With `discard_result`, its paths may return different types."""
    captures = program.captures
    match callee := program.arguments.resolve(stand_in_for(program, callee)):
        case Closure(node, frame, defaults):
            inner = frame.nested(set(assigned_names(node)))
            return _inline(
                program, inner, node, dict(defaults).__getitem__, args, keywords, discard_result
            )
        case Aggregate(functools.partial, (function, *bound)):
            return call(program, function, [*bound, *args], keywords, discard_result)
        case Known(Method() as own):
            return _call_builtin(program, "method", own.compile_call, args, keywords)
        case Known(kind) if is_named_tuple(kind):
            return _named_tuple(program, kind, args, keywords)
        case Known(function) if compile_call := builtin(function):
            compile_call = functools.partial(compile_call, program)
            return _call_builtin(program, describe(callee), compile_call, args, keywords)
        case Captured(_, types.FunctionType() as function):
            if builtin(function):
                captures.guard_identity(callee)
                return call(program, Known(function), args, keywords, discard_result)
            return _function(program, callee, args, keywords, discard_result)
        case Captured(_, Macro() as macro) if not keywords:
            captures.guard_identity(callee)
            return macro.expand(program, args)
        case Captured(_, types.MethodType()):
            owner = captures.attribute(callee, "__self__", "self")
            return call(
                program,
                captures.attribute(callee, "__func__"),
                [owner, *args],
                keywords,
                discard_result,
            )
        case Captured(_, functools.partial(keywords=names)):
            given = captures.attribute(callee, "keywords")
            captures.guard_value(captures.follow(f"tuple({given.variable})", "keywords"))
            keywords = {name: captures.item(given, name, name) for name in names} | keywords
            args = [*captures.items(captures.attribute(callee, "args")), *args]
            return call(program, captures.attribute(callee, "func"), args, keywords, discard_result)
        case Captured() if method := python_method(program, callee, "__call__"):
            return call(program, method, [callee, *args], keywords, discard_result)
    raise _cannot_call(program, callee)


def _cannot_call(program: Program, callee: Value) -> CompileError:
    name, remedy = describe(callee), None
    if isinstance(callee, Captured | Known):
        name, remedy = getattr(callee.value, "__name__", name), remedy_for_call(callee.value)
    elif isinstance(callee, Number):
        remedy = (
            "leave out the parentheses. An array's extents are a.shape, and a.size is their product"
        )
    return program.diagnostics.error(f"a kernel cannot call {name}", remedy or ON_THE_HOST)


def _call_builtin(
    program: Program,
    name: str,
    compile_call: Callable[..., Value],
    args: Sequence[Value],
    keywords: dict[str, Value],
) -> Value:
    try:
        inspect.signature(compile_call).bind(*args, **keywords)
    except TypeError as error:
        _check_enough_values(program, name, error)
        raise program.diagnostics.error(
            f"a kernel cannot make this call: {error}",
            f"leave out the options, or {ON_THE_HOST}",
        ) from None
    return compile_call(*args, **keywords)


def _named_tuple(
    program: Program, kind: Any, args: Sequence[Value], keywords: dict[str, Value]
) -> Aggregate:
    if not kind.__new__.__module__.startswith("namedtuple_"):
        raise program.diagnostics.error(
            f"{kind.__name__} has a __new__ of its own", "use a plain NamedTuple"
        )
    items = evaluate_now(program, functools.partial(kind, *args, **keywords))
    return Aggregate(kind, tuple(it if isinstance(it, Value) else constant(it) for it in items))


def _function(
    program: Program,
    function: Captured,
    args: Sequence[Value],
    keywords: dict[str, Value],
    discard_result: bool,
) -> Value:
    captures, code = program.captures, function.value.__code__
    captures.guard_identity(captures.attribute(function, "__code__"))
    here = Location(code.co_filename, code.co_firstlineno, code.co_name, "")
    definition = None if code.co_flags & _NOT_PLAIN else definition_of(function.value)
    if definition is None:
        program.diagnostics.location = program.diagnostics.location or here
        if code.co_flags & _NOT_PLAIN:
            raise program.diagnostics.error(
                f"{code.co_name} is a generator or a coroutine, not a plain function"
            )
        cause, remedy = why_no_source(code)
        raise program.diagnostics.error(
            f"the source of {code.co_name} is not in {code.co_filename}; {cause}", remedy, NoSource
        )

    def default(name: str) -> Value:
        if name in code.co_varnames[: code.co_argcount]:
            from_end = code.co_varnames.index(name) - code.co_argcount
            return captures.item(captures.attribute(function, "__defaults__"), from_end, name)
        return captures.item(captures.attribute(function, "__kwdefaults__"), name, name)

    frame = Frame(program, function, definition, set(assigned_names(definition.node)))
    return _inline(program, frame, definition.node, default, args, keywords, discard_result)


def _inline(
    program: Program,
    frame: Frame,
    node: ast.FunctionDef | ast.Lambda,
    default: Callable[[str], Value],
    args: Sequence[Value],
    keywords: dict[str, Value],
    discard_result: bool,
) -> Value:
    name = getattr(node, "name", "<lambda>")
    try:
        bound = _signature(node.args).bind(*args, **keywords)
    except TypeError as error:
        _check_enough_values(program, name, error)
        program.sites.fail(TypeError, Known(f"{name}() {error}"))
    with program.call_stack.entering(frame.function.value, node, name):
        frame.reset_assigned_flags()
        for parameter in bound.signature.parameters.values():
            frame.assign(parameter.name, _argument(parameter, bound.arguments, default))
        results = Body(frame, node, name).compile()
        result = join_results(
            program, [(NONE, it) for _, it in results] if discard_result else results, name
        )
        if isinstance(result, TypeConflict):
            raise program.diagnostics.error(
                f"{name} returns {result.reason}", "return one type on every path"
            )
    return result


def _argument(
    parameter: inspect.Parameter, given: dict[str, Any], default: Callable[[str], Value]
) -> Value:
    name = parameter.name
    if parameter.kind is parameter.VAR_POSITIONAL:
        return Aggregate(as_tuple, given.get(name, ()))
    if parameter.kind is parameter.VAR_KEYWORD:
        return Aggregate(Keywords(tuple(given.get(name, ()))), tuple(given.get(name, {}).values()))
    return given[name] if name in given else default(name)


def _signature(args: ast.arguments) -> inspect.Signature:
    parameter, empty = inspect.Parameter, inspect.Parameter.empty
    positional = [(it, parameter.POSITIONAL_ONLY) for it in args.posonlyargs]
    positional += [(it, parameter.POSITIONAL_OR_KEYWORD) for it in args.args]  # type: ignore[misc]
    defaults = [empty] * (len(positional) - len(args.defaults)) + args.defaults
    found = [
        parameter(it.arg, kind, default=value)
        for (it, kind), value in zip(positional, defaults, strict=True)
    ]
    if args.vararg:
        found.append(parameter(args.vararg.arg, parameter.VAR_POSITIONAL))
    for it, given in zip(args.kwonlyargs, args.kw_defaults, strict=True):
        found.append(parameter(it.arg, parameter.KEYWORD_ONLY, default=given or empty))
    if args.kwarg:
        found.append(parameter(args.kwarg.arg, parameter.VAR_KEYWORD))
    return inspect.Signature(found)
