"""Calls. Every Python function that a kernel calls is compiled in place."""

import ast
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from senders._internal import context_manager

from ._attributes import Method
from ._builtins import builtin
from ._conversions import ask_python
from ._frames import Frame, assigned_names, join_results
from ._operators import own_method
from ._program import Location, NoSource, Program
from ._source import definition_of
from ._statements import Body, is_ours
from ._values import (
    NONE,
    Captured,
    Closure,
    Conflict,
    Group,
    Keywords,
    Known,
    Value,
    as_tuple,
    constant,
    describe,
    is_named_tuple,
)

_MAX_CALLS = 4096
_MAX_DEPTH = 32
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Compiler(Program):
    def __init__(self, roots: Sequence[Any]) -> None:
        super().__init__(roots)
        self._active: list[tuple[ast.AST, object]] = []
        self._calls = 0
        self._drops_result = False

    def call_for_effect(self, callee: Value, args: Sequence[Value]) -> None:
        """Compile a call whose result nobody reads, so that it may be of any type on any path."""
        self._drops_result = True
        try:
            self.call(callee, args, {})
        finally:
            self._drops_result = False

    def call(self, callee: Value, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
        captures = self.captures
        match callee := self.resolve(callee):
            case Closure(node, frame, defaults):
                inner = frame.nested(set(assigned_names(node)))
                return self._inline(inner, node, dict(defaults).__getitem__, args, keywords)
            case Group(functools.partial, (function, *bound)):
                return self.call(function, [*bound, *args], keywords)
            case Known(Method() as own):
                return self._call_builtin(own.compile_call, args, keywords)
            case Known(kind) if is_named_tuple(kind):
                return self._named_tuple(kind, args, keywords)
            case Known(function) if compile_call := builtin(function):
                return self._call_builtin(functools.partial(compile_call, self), args, keywords)
            case Captured(_, types.FunctionType() as function):
                if builtin(function):
                    captures.guard_identity(callee)
                    return self.call(Known(function), args, keywords)
                return self._function(callee, args, keywords)
            case Captured(_, types.MethodType()):
                owner = captures.attribute(callee, "__self__", "self")
                return self.call(captures.attribute(callee, "__func__"), [owner, *args], keywords)
            case Captured(_, functools.partial(keywords=names)):
                given = captures.attribute(callee, "keywords")
                captures.guard_value(captures.follow(f"tuple({given.variable})", "keywords"))
                keywords = {name: captures.item(given, name, name) for name in names} | keywords
                args = [*captures.items(captures.attribute(callee, "args")), *args]
                return self.call(captures.attribute(callee, "func"), args, keywords)
            case Captured() if method := own_method(self, callee, "__call__"):
                return self.call(method, [callee, *args], keywords)
        raise self.refusal(f"a kernel cannot call {describe(callee)}")

    def _call_builtin(
        self, compile_call: Callable[..., Value], args: Sequence[Value], keywords: dict[str, Value]
    ) -> Value:
        self._drops_result = False
        try:
            inspect.signature(compile_call).bind(*args, **keywords)
        except TypeError as error:
            raise self.refusal(f"a kernel cannot make this call: {error}") from None
        return compile_call(*args, **keywords)

    def _named_tuple(self, kind: Any, args: Sequence[Value], keywords: dict[str, Value]) -> Group:
        if not kind.__new__.__module__.startswith("namedtuple_"):
            raise self.refusal(
                f"{kind.__name__} has a __new__ of its own", "use a plain NamedTuple"
            )
        items = ask_python(self, functools.partial(kind, *args, **keywords))
        return Group(kind, tuple(it if isinstance(it, Value) else constant(it) for it in items))

    def _function(
        self, function: Captured, args: Sequence[Value], keywords: dict[str, Value]
    ) -> Value:
        captures, code = self.captures, function.value.__code__
        captures.guard_identity(captures.attribute(function, "__code__"))
        here = Location(code.co_filename, code.co_firstlineno, code.co_name, "")
        definition = None if code.co_flags & _NOT_PLAIN else definition_of(function.value)
        if definition is None:
            self.location = self.location or here
            if code.co_flags & _NOT_PLAIN:
                raise self.refusal(
                    f"{code.co_name} is a generator or a coroutine, not a plain function"
                )
            raise self.refusal(
                f"the source of {code.co_name} is not in {code.co_filename}; "
                "it was typed at a prompt or made by exec, or the file has been edited since",
                "define the function in a file or a notebook, and reload it after an edit",
                NoSource,
            )

        def default(name: str) -> Value:
            if name in code.co_varnames[: code.co_argcount]:
                from_end = code.co_varnames.index(name) - code.co_argcount
                return captures.item(captures.attribute(function, "__defaults__"), from_end, name)
            return captures.item(captures.attribute(function, "__kwdefaults__"), name, name)

        frame = Frame(self, function, definition, set(assigned_names(definition.node)))
        return self._inline(frame, definition.node, default, args, keywords)

    def _inline(
        self,
        frame: Frame,
        node: ast.FunctionDef | ast.Lambda,
        default: Callable[[str], Value],
        args: Sequence[Value],
        keywords: dict[str, Value],
    ) -> Value:
        name = getattr(node, "name", "<lambda>")
        drops_result, self._drops_result = self._drops_result, False
        try:
            bound = _signature(node.args).bind(*args, **keywords)
        except TypeError as error:
            self.fail(TypeError, Known(f"{name}() {error}"))
        with self._entering(frame, node, name):
            frame.forget_assignments()
            for parameter in bound.signature.parameters.values():
                frame.assign(parameter.name, _argument(parameter, bound.arguments, default))
            results = Body(frame, name).compile(node)
            result = join_results(
                self, [(NONE, it) for _, it in results] if drops_result else results, name
            )
            if isinstance(result, Conflict):
                raise self.refusal(
                    f"{name} returns {result.reason}", "return one type on every path"
                )
        return result

    @context_manager
    def _entering(self, frame: Frame, node: ast.AST, name: str) -> Iterator[None]:
        call = node, frame.function.value
        recurs = call in self._active and not is_ours(frame.function.value)
        if recurs or len(self._active) == _MAX_DEPTH:
            problem = "calls itself" if recurs else f"is more than {_MAX_DEPTH} calls deep"
            raise self.refusal(f"{name} {problem}, and a kernel has no recursion", "write a loop")
        self._calls += 1
        if self._calls > _MAX_CALLS:
            raise self.refusal(
                f"a kernel holds at most {_MAX_CALLS} calls", "write loops, or split the step"
            )
        self._active.append(call)
        caller = self.location
        try:
            yield
        finally:
            self._active.pop()
            self.location = caller or self.location


def _argument(
    parameter: inspect.Parameter, given: dict[str, Any], default: Callable[[str], Value]
) -> Value:
    name = parameter.name
    if parameter.kind is parameter.VAR_POSITIONAL:
        return Group(as_tuple, given.get(name, ()))
    if parameter.kind is parameter.VAR_KEYWORD:
        return Group(Keywords(tuple(given.get(name, ()))), tuple(given.get(name, {}).values()))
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
