"""Splits a sender into its leaves and a template, which makes its like on other leaves.

A framework must be handed every array that an operation uses, and hands back others in their place.
"""

import collections
import dis
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Literal, TypeAlias

from senders._internal import Adaptor, Form, Pipeline, Step
from senders.algorithms._internal import Segments

Maker: TypeAlias = Callable[[Sequence[Any]], Any]  # of one part, from the leaves
Way: TypeAlias = Literal["attribute", "item", "cell", "global"]
# From a part back to the whole: its owner's path, the way and the key, and any variable's name.
Path: TypeAlias = "tuple[Path, Way, Any, str | None] | None"
Route: TypeAlias = tuple[tuple[Way, Any], ...]  # from the whole to a part
Names: TypeAlias = frozenset[str]

_OPAQUE = frozenset({Form, range, type, ModuleType, BuiltinFunctionType})
_ATOMS = _OPAQUE | {bool, int, float, complex, str, type(None)}
_NO_NAMES: Names = frozenset()
_LIBRARIES = "senders.", "numpy.", "torch.", "jax."  # Their functions hold no array of the user's.
_MODULE_TABLES = "_parameters", "_buffers", "_modules"  # where a `torch.nn.Module` has attributes


class Template:
    """It holds none of the leaves. A part that has none is shared with the original."""

    __slots__ = ("filled",)

    def __init__(self, filled: Maker) -> None:
        self.filled = filled


class Split:
    """It looks in steps, containers, partials, and what functions capture or take by default.

    Of globals and of other objects' attributes, it looks at those that a function's code names.
    """

    __slots__ = ("_is_leaf", "_is_thorough", "_seen", "leaves", "paths", "template")

    def __init__(
        self, whole: Any, is_leaf: Callable[[type], bool], names: Names | None = None
    ) -> None:
        """`names` are those in code that has yet to run on `whole`, and may do anything with it.

        Then all of a torch module counts, and each place of an object is a leaf of its own.
        """
        self._is_leaf, self._is_thorough = is_leaf, names is not None
        self._seen: dict[Any, Any] = {}
        self.leaves: list[Any] = []
        self.paths: list[tuple[int, Path]] = []  # of each place, with its leaf's position
        maker = self._part(whole, None, names or _NO_NAMES)
        self.template = Template(maker or (lambda leaves: whole))

    def routes(self) -> tuple[Route, ...]:
        return tuple(_route_of(path) for _, path in self.paths)

    def captures(self) -> Iterable[tuple[str, Any]]:
        """The leaves that functions capture, each with its variable's name."""
        for position, path in self.paths:
            if name := _variable_at(path):
                yield name, self.leaves[position]

    def _part(self, value: Any, path: Path, names: Names) -> Maker | None:
        """`None` if it has no leaves."""
        kind: type = type(value)
        if self._is_leaf(kind):
            position = len(self.leaves)
            if not self._is_thorough:
                position = self._seen.setdefault(id(value), position)
            if position == len(self.leaves):
                self.leaves.append(value)
            self.paths.append((position, path))
            return lambda leaves: leaves[position]
        if (splitter := _splitter_for(kind)) is None:
            return None
        if (key := (id(value), names)) in self._seen:  # It is within itself.
            return None
        self._seen[key] = None
        maker: Maker | None = splitter(self, value, path, names)
        if maker is not None:  # Each place of a leaf must be found, so it is looked at again.
            del self._seen[key]
        else:
            self._seen[key] = value  # Its id must not become another's.
        return maker

    def _parts(
        self, pairs: Iterable[tuple[Any, Any]], path: Path, way: Way, names: Names
    ) -> dict[Any, Maker]:
        makers, passed_over = {}, _OPAQUE if self._is_thorough else _ATOMS
        for key, value in pairs:
            if type(value) not in passed_over:
                variable = key if way == "global" else None
                if maker := self._part(value, (path, way, key, variable), names):
                    makers[key] = maker
        return makers

    def _sequence(self, items: Sequence[Any], path: Path, names: Names) -> Maker | None:
        if not (makers := self._parts(enumerate(items), path, "item", names)):
            return None
        new: Any = getattr(type(items), "_make", type(items))
        kept = [None if k in makers else it for k, it in enumerate(items)]

        def make(leaves: Sequence[Any]) -> Any:
            made = kept.copy()
            for k, maker in makers.items():
                made[k] = maker(leaves)
            return new(made)

        return make

    def _dict(self, items: dict[Any, Any], path: Path, names: Names) -> Maker | None:
        makers = self._parts(items.items(), path, "item", names)
        return _dict_maker(items, makers) if makers else None

    def _pipeline(self, pipeline: Pipeline, path: Path, names: Names) -> Maker | None:
        steps = self._sequence(pipeline.steps, (path, "attribute", "steps", None), names)
        return steps and (lambda leaves: linked(steps(leaves)))

    def _segments(self, segments: Segments, path: Path, names: Names) -> Maker | None:
        choice = segments.choice
        given = self._sequence(segments.arguments, (path, "attribute", "arguments", None), names)
        return given and (lambda leaves: Segments(choice, given(leaves)))

    def _adaptor(self, adaptor: Adaptor, path: Path, names: Names) -> Maker | None:
        own = {**vars(adaptor), "_built_at": None}
        return _object_maker(adaptor, self._parts(own.items(), path, "attribute", names))

    def _object(self, instance: Any, path: Path, names: Names) -> Maker | None:
        own = getattr(instance, "__dict__", None)
        if type(own) is not dict:
            return None
        tables = [own]
        if self._is_thorough:
            names = names.union(_MODULE_TABLES, ("forward", "training"))
        else:
            tables += [own[it] for it in _MODULE_TABLES if it in own]
        names = _with_methods(type(instance), names)  # type: ignore[arg-type]
        pairs = [(name, it[name]) for it in tables for name in sorted(names.intersection(it))]
        return _object_maker(instance, self._parts(pairs, path, "attribute", names))

    def _partial(self, partial: functools.partial[Any], path: Path, names: Names) -> Maker | None:
        parts = {"func": partial.func, "args": partial.args, "keywords": partial.keywords}
        makers = self._parts(parts.items(), path, "attribute", names | names_in(partial.func))
        if not makers:
            return None
        made = _dict_maker(parts, makers)

        def make(leaves: Sequence[Any]) -> Any:
            function, args, keywords = made(leaves).values()
            return functools.partial(function, *args, **keywords)

        return make

    def _method(self, method: MethodType, path: Path, names: Names) -> Maker | None:
        parts = {"__func__": method.__func__, "__self__": method.__self__}
        if not (makers := self._parts(parts.items(), path, "attribute", names_in(method))):
            return None
        made = _dict_maker(parts, makers)
        return lambda leaves: MethodType(*made(leaves).values())

    def _function(self, function: Any, path: Path, _: Names) -> Maker | None:
        code, scope, cells = function.__code__, function.__globals__, function.__closure__ or ()
        names, used = _names_in_code(code)
        has_defaults = function.__defaults__ or function.__kwdefaults__
        if not (cells or used or has_defaults) or _is_library(function.__module__):
            return None
        in_cells = {}
        for k, cell in enumerate(cells):
            try:
                value = cell.cell_contents
            except ValueError:  # The variable is not yet assigned.
                continue
            if maker := self._part(value, (path, "cell", k, code.co_freevars[k]), names):
                in_cells[k] = maker
        in_scope, in_defaults = {}, {}
        if used and not _is_library(scope.get("__name__")):
            pairs = [(it, scope[it]) for it in used if it in scope]
            in_scope = self._parts(pairs, path, "global", names)
        defaults = {
            "__defaults__": function.__defaults__,
            "__kwdefaults__": function.__kwdefaults__,
        }
        for key, value in defaults.items() if has_defaults else ():
            place: Path = path, "attribute", key, f"a default of {code.co_name}"
            if value and (maker := self._part(value, place, names)):
                in_defaults[key] = maker
        if not (in_cells or in_scope or in_defaults):
            return None
        copied = {it: getattr(function, it) for it in ("__qualname__", "__annotations__")}
        attributes = _dict_maker(defaults | copied, in_defaults)
        closure = _dict_maker(dict(enumerate(cells)), in_cells)
        scope_of = _dict_maker(scope, in_scope) if in_scope else lambda leaves: scope

        def make(leaves: Sequence[Any]) -> Any:
            new = [CellType(it) if k in in_cells else it for k, it in closure(leaves).items()]
            made = FunctionType(code, scope_of(leaves), None, None, tuple(new))
            for name, value in attributes(leaves).items():
                setattr(made, name, value)
            return made

        return make


@functools.lru_cache(maxsize=1024)
def _splitter_for(kind: type) -> Callable[[Split, Any, Path, Names], Maker | None] | None:
    exact: dict[type, Any] = {
        Pipeline: Split._pipeline,
        Segments: Split._segments,
        FunctionType: Split._function,
        MethodType: Split._method,
        functools.partial: Split._partial,
        list: Split._sequence,
        dict: Split._dict,
        collections.OrderedDict: Split._dict,
    }
    if kind in exact:
        return exact[kind]  # type: ignore[no-any-return]
    if issubclass(kind, tuple):
        return Split._sequence
    if issubclass(kind, Adaptor):
        return Split._adaptor
    is_opaque = issubclass(kind, type | ModuleType) or kind.__module__.startswith("senders.")
    return None if is_opaque or kind.__new__ is not object.__new__ else Split._object


def linked(steps: Iterable[Step]) -> Pipeline:
    pipeline: Any = None
    for step in steps:
        pipeline = Pipeline(step, pipeline)
    return pipeline  # type: ignore[no-any-return]


def _dict_maker(items: dict[Any, Any], makers: dict[Any, Maker]) -> Maker:
    kept = items | dict.fromkeys(makers)

    def make(leaves: Sequence[Any]) -> Any:
        made = kept.copy()
        for key, maker in makers.items():
            made[key] = maker(leaves)
        return made

    return make


def _object_maker(instance: Any, makers: dict[str, Maker]) -> Maker | None:
    if not makers:
        return None
    kind, attributes = type(instance), _dict_maker(vars(instance), makers)

    def make(leaves: Sequence[Any]) -> Any:
        made = object.__new__(kind)
        vars(made).update(attributes(leaves))
        if isinstance(made, Step):
            made.form = made._form()  # It has the types of the values.
        return made

    return make


@functools.lru_cache(maxsize=1024)
def _names_in_code(code: CodeType) -> tuple[Names, tuple[str, ...]]:
    """All of its attributes and globals, and the globals alone. Inner functions count."""
    names = set(code.co_names)
    used = {it.argval for it in dis.get_instructions(code) if it.opname == "LOAD_GLOBAL"}
    for inner in code.co_consts:
        if type(inner) is CodeType:
            names.update(_names_in_code(inner)[0])
            used.update(_names_in_code(inner)[1])
    return frozenset(names), tuple(sorted(used))


@functools.cache
def _is_library(module: str | None) -> bool:
    return f"{module}.".startswith(_LIBRARIES)


def names_in(function: Any) -> Names:
    if type(function) is functools.partial:
        return names_in(function.func)
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    return _names_in_code(code)[0] if type(code) is CodeType else _NO_NAMES


@functools.lru_cache(maxsize=1024)
def _with_methods(kind: type, names: Names) -> Names:
    """These names, and those in the class's methods and properties that they lead to."""
    found, pending = set(), {*names, "__call__"}
    while pending:
        found.add(name := pending.pop())
        member = inspect.getattr_static(kind, name, None)
        member = inspect.unwrap(member.fget if type(member) is property else member)  # type: ignore[arg-type]
        if not _is_library(getattr(member, "__module__", None)):
            pending |= names_in(member) - found
    return frozenset(found)


def _route_of(path: Path) -> Route:
    return () if path is None else (*_route_of(path[0]), path[1:3])


def _variable_at(path: Path) -> str | None:
    if path is None:
        return None
    owner, way, key, variable = path
    if variable or key == "__self__":
        return variable or "self"
    if (name := _variable_at(owner)) is None:
        return "an argument of a partial" if key in ("args", "keywords") else None
    return name if " " in name else f"{name}.{key}" if way == "attribute" else f"{name}[{key!r}]"
