"""Splits a sender into its *leaves*, such as tensors, and a *template* that rebuilds it.

A framework must be handed every array that an operation uses, and later hands back other arrays in
their place. The template makes the same sender on those. By then a variable that one of its
functions reads, such as a loop variable, may have changed. So the template also remembers the
values of those variables.
"""

import abc
import collections
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Literal, TypeAlias

import numpy as np

from senders._internal import Adaptor, Form, Pipeline, Step, linked
from senders.algorithms._internal import Segments

from ._names import (
    NO_NAMES,
    Names,
    contents_of,
    is_library,
    is_users_module,
    names_in,
    names_in_code,
    with_helpers,
    with_methods,
)

Maker: TypeAlias = Callable[[Sequence[Any]], Any]  # builds one part of the sender from the leaves
IsLeaf: TypeAlias = Callable[[type], bool]
Way: TypeAlias = Literal["attribute", "item", "cell", "global"]
# A linked list from a part back to the whole. It holds the path of the part's owner, the way and
# the key that lead from that owner to the part, and the name of the variable, if it is one.
Path: TypeAlias = "tuple[Path, Way, Any, str | None] | None"
Route: TypeAlias = tuple[tuple[Way, Any], ...]  # the (way, key) pairs from the whole to a part
# A variable, as (owner, name, value). The owner is a closure cell, a dict of globals or an object.
Variable: TypeAlias = tuple[Any, str, Any]

_OPAQUE = frozenset({Form, range, BuiltinFunctionType, np.ufunc})
_ATOMS = _OPAQUE | {bool, int, float, complex, str, type(None)}
_MODULE_TABLES = "_parameters", "_buffers", "_modules"  # A `torch.nn.Module` has attributes there.
_ABSENT = object()


class Template:
    """Rebuilds the sender on new leaves.

    It holds none of the original leaves. A part with no leaves is shared with the original.
    """

    __slots__ = ("_is_leaf", "_maker", "_variables")

    def __init__(self, maker: Maker, variables: list[Variable], is_leaf: IsLeaf) -> None:
        self._maker, self._variables, self._is_leaf = maker, variables, is_leaf

    def filled(self, leaves: Sequence[Any]) -> Any:
        """Return the sender on these leaves. Its functions see their variables as at the split."""
        made = self._maker(leaves)
        for owner, name, value in self._variables:
            if _read(owner, name) is not value:
                split = _Restoring(made, self._is_leaf, self._variables)
                return split.template._maker(split.leaves)
        return made


class Split:
    """Finds the leaves in an object, and makes its template.

    It looks in steps, containers, partials, and functions' closures and default arguments. Among
    globals and other objects' attributes, it looks only at those that a function's code names.
    """

    def __init__(
        self,
        whole: Any,
        is_leaf: IsLeaf,
        names: Names | None = None,
        *,
        copies_arrays: bool = False,
    ) -> None:
        """If arbitrary code has yet to run on `whole`, pass the names that it uses as `names`.

        The search is then *thorough*. It covers all of a torch module, and an object that is found
        in several places is a separate leaf for each. With `copies_arrays`, a later write to a
        NumPy array does not reach the template.
        """
        self._is_leaf, self._is_thorough = is_leaf, names is not None
        self._copies_arrays, self._has_captures = copies_arrays, False
        self._passed_over = _OPAQUE if self._is_thorough else _ATOMS
        self._seen: dict[Any, Any] = {}
        self._variables: list[Variable] = []
        self.leaves: list[Any] = []
        # Each place where a leaf was found, as (its position in `leaves`, the path).
        self.paths: list[tuple[int, Path]] = []
        maker = self._part(whole, None, names or NO_NAMES)
        self.template = Template(maker or _constant(whole), self._variables, is_leaf)

    def routes(self) -> tuple[Route, ...]:
        return tuple(_route_of(path) for _, path in self.paths)

    def captures(self) -> Iterable[tuple[str, Any]]:
        """Yield the leaves that functions capture, each with its variable's name."""
        for position, path in self.paths if self._has_captures else ():
            if name := _variable_at(path):
                yield name, self.leaves[position]

    def _part(self, value: Any, path: Path, names: Names) -> Maker | None:
        """Return a maker for `value`, or `None` if the template can share it with the original."""
        kind: type = type(value)
        if self._is_leaf(kind):
            position = count = len(self.leaves)
            if not self._is_thorough:
                position = self._seen.setdefault(id(value), count)
            if position == count:
                self.leaves.append(value)
            self.paths.append((position, path))
            return operator.itemgetter(position)
        splitter, may_hold_itself = _splitter_for(kind)
        if not may_hold_itself:
            return splitter and splitter(self, value, path, names)  # type: ignore[no-any-return]
        if (key := (id(value), names)) in self._seen:
            return self._seen[key][0]  # type: ignore[no-any-return]
        # If the value contains itself, the inner reference is shared. The entry holds the value, so
        # that its id cannot be reused.
        self._seen[key], count = (None, value), len(self.paths)
        maker: Maker | None = splitter(self, value, path, names)
        if len(self.paths) == count:
            self._seen[key] = maker, value
        else:  # It has leaves, and every path to them is needed, so search it again next time.
            del self._seen[key]
            self._has_captures = True
        return maker

    def _parts(
        self, pairs: Iterable[tuple[Any, Any]], path: Path, way: Way, names: Names
    ) -> dict[Any, Maker]:
        makers, passed_over = {}, self._passed_over
        for key, value in pairs:
            if type(value) not in passed_over and (
                maker := self._part(value, (path, way, key, None), names)
            ):
                makers[key] = maker
        return makers

    def _variable(
        self, owner: Any, name: str, value: Any, path: Path, names: Names
    ) -> Maker | None:
        """Like `_part`, for a variable that may be reassigned before the template is filled."""
        maker = None if type(value) in self._passed_over else self._part(value, path, names)
        if maker is None and not self._is_thorough:
            self._variables.append((owner, name, value))
        return maker

    def _attributes(
        self, owner: Any, pairs: Iterable[tuple[str, Any]], path: Path, names: Names
    ) -> dict[str, Maker]:
        return {
            name: maker
            for name, it in pairs
            if (maker := self._variable(owner, name, it, (path, "attribute", name, None), names))
        }

    def _array(self, array: Any, path: Path, names: Names) -> Maker | None:
        may_change = self._copies_arrays and array.flags.writeable
        return _constant(array.copy("K")) if may_change else None

    def _tuple(self, items: Sequence[Any], path: Path, names: Names) -> Maker | None:
        makers = self._parts(enumerate(items), path, "item", names)
        return _sequence_maker(items, makers) if makers else None

    def _container(self, items: Any, path: Path, names: Names) -> Maker | None:
        """A list or a dict may change, so the template has a copy even if it has no leaves."""
        is_list = type(items) is list
        makers = self._parts(enumerate(items) if is_list else items.items(), path, "item", names)
        if self._is_thorough and not makers:
            return None
        return _sequence_maker(items, makers) if is_list else _dict_maker(items, makers)

    def _pipeline(self, pipeline: Pipeline, path: Path, names: Names) -> Maker | None:
        steps = self._tuple(pipeline.steps, (path, "attribute", "steps", None), names)
        return steps and (lambda leaves: linked(steps(leaves)))

    def _segments(self, segments: Segments, path: Path, names: Names) -> Maker | None:
        choice = segments.choice
        given = self._tuple(segments.arguments, (path, "attribute", "arguments", None), names)
        return given and (lambda leaves: Segments(choice, given(leaves)))

    def _adaptor(self, adaptor: Adaptor, path: Path, names: Names) -> Maker | None:
        own = {**vars(adaptor), "_built_at": None}
        if not (makers := self._parts(own.items(), path, "attribute", names)):
            return None
        kind, attributes = type(adaptor), _dict_maker(vars(adaptor), makers)

        def make(leaves: Sequence[Any]) -> Any:
            made = object.__new__(kind)
            made.__dict__ = attributes(leaves)
            if isinstance(made, Step):
                made.form = made._form()  # The form includes the types of the values.
            return made

        return make

    def _object(self, instance: Any, path: Path, names: Names) -> Maker | None:
        kind: Any = type(instance)
        own = dict(getattr(instance, "__dict__", ()))
        own |= {it: getattr(instance, it) for it in _slots_of(kind) if hasattr(instance, it)}
        tables = [own]
        if self._is_thorough:
            names = names.union(_MODULE_TABLES, ("forward", "training"))
        else:
            tables += [own[it] for it in _MODULE_TABLES if it in own]
        names = with_methods(kind, names)
        found = _class_data(kind, names)
        found |= {name: it[name] for it in tables for name in sorted(names.intersection(it))}
        if not (makers := self._attributes(instance, found.items(), path, names)):
            return None
        # Drop its other leaves: an earlier result among them would keep that call's autograd graph
        # alive.
        if not self._is_thorough:
            own = {name: it for name, it in own.items() if not self._is_leaf(type(it))}
        attributes = _dict_maker(own, makers)
        if not (hasattr(instance, "__dict__") or own.keys() >= makers.keys()):
            kind = _with_a_dict(kind)

        def make(leaves: Sequence[Any]) -> Any:
            made = kind.__new__(kind)
            for name, value in attributes(leaves).items():
                if name in _slots_of(kind):
                    object.__setattr__(made, name, value)
                else:
                    vars(made)[name] = value
            return made

        return make

    def _namespace(self, owner: Any, path: Path, names: Names) -> Maker | None:
        """Split a module or a class of the user's, such as one that holds settings."""
        is_class = isinstance(owner, type)
        if not is_users_module(owner.__module__ if is_class else owner.__name__):
            return None
        own = _class_data(owner, names) if is_class else vars(owner)
        pairs = [(it, own[it]) for it in sorted(names) if it in own]
        if not (makers := self._attributes(owner, pairs, path, names)):
            return None

        is_thorough = self._is_thorough

        def make(leaves: Sequence[Any]) -> Any:
            changes = {name: maker(leaves) for name, maker in makers.items()}
            if all(_read(owner, name) is it for name, it in changes.items()):
                return owner
            if is_class and is_thorough:  # Code that has yet to run may also call it.
                return _subclass(owner, changes)
            # A kernel only reads the attributes, so a namespace will do. A new class each time
            # would force a new plan.
            kept = names if is_class else vars(owner)
            found = {it: getattr(owner, it) for it in kept if hasattr(owner, it)}
            return SimpleNamespace(**found | changes)

        return make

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
        names, used = names_in_code(code)
        has_defaults = function.__defaults__ or function.__kwdefaults__
        if not (cells or used or has_defaults) or is_library(function.__module__):
            return None
        used = () if is_library(scope.get("__name__")) else used
        read = {it: scope[it] for it in used if it in scope and scope[it] is not np}
        if not (cells or read or has_defaults):
            return None
        contents = list(map(contents_of, cells))
        if FunctionType in map(type, reached := [*contents, *read.values()]):
            names = with_helpers(names, reached)  # It may pass an object to one of those functions.
        in_cells, in_scope, in_defaults = {}, {}, {}
        for k, name in enumerate(code.co_freevars):
            if maker := self._variable(cells[k], name, contents[k], (path, "cell", k, name), names):
                in_cells[k] = maker
        for name, value in read.items():
            if maker := self._variable(scope, name, value, (path, "global", name, name), names):
                in_scope[name] = maker
        for key in ("__defaults__", "__kwdefaults__") if has_defaults else ():
            place: Path = path, "attribute", key, f"a default of {code.co_name}"
            if (value := getattr(function, key)) and (maker := self._part(value, place, names)):
                in_defaults[key] = maker
        if not (in_cells or in_scope or in_defaults):
            return None
        copied = "__defaults__", "__kwdefaults__", "__qualname__", "__annotations__"
        attributes = _dict_maker({it: getattr(function, it) for it in copied}, in_defaults)
        closure = _sequence_maker(cells, in_cells)
        # Keep only the globals that it reads. Others, such as the last training step's loss, must
        # not be kept alive.
        its_globals = _dict_maker(read, in_scope)

        def make(leaves: Sequence[Any]) -> Any:
            new = [CellType(it) if k in in_cells else it for k, it in enumerate(closure(leaves))]
            its_scope = scope | its_globals(leaves) if in_scope else scope
            made = FunctionType(code, its_scope, None, None, tuple(new))
            for name, value in attributes(leaves).items():
                setattr(made, name, value)
            return made

        return make


class _Restoring(Split):
    """A split whose template makes a copy in which the variables have their earlier values."""

    def __init__(self, whole: Any, is_leaf: IsLeaf, variables: list[Variable]) -> None:
        self._earlier = {(id(owner), name): value for owner, name, value in variables}
        super().__init__(whole, is_leaf)

    def _variable(
        self, owner: Any, name: str, value: Any, path: Path, names: Names
    ) -> Maker | None:
        earlier = self._earlier.get((id(owner), name), value)
        return self._part(earlier, path, names) or (
            None if earlier is value else _constant(earlier)
        )


@functools.lru_cache(maxsize=1024)
def _splitter_for(kind: type) -> tuple[Any, bool]:
    """Return the `Split` method for this type, if any, and whether a value may contain itself."""
    exact: dict[type, tuple[Any, bool]] = {
        Pipeline: (Split._pipeline, False),
        Segments: (Split._segments, False),
        np.ndarray: (Split._array, False),
        FunctionType: (Split._function, True),
        MethodType: (Split._method, True),
        functools.partial: (Split._partial, True),
        list: (Split._container, True),
        dict: (Split._container, True),
        collections.OrderedDict: (Split._container, True),
    }
    if kind in exact:
        return exact[kind]
    if issubclass(kind, tuple):
        return Split._tuple, False
    if issubclass(kind, Adaptor):
        return Split._adaptor, False
    if kind in (type, abc.ABCMeta, ModuleType):
        return Split._namespace, True
    is_plain = kind.__new__ is object.__new__ or issubclass(kind, SimpleNamespace)
    if is_plain and not kind.__module__.startswith("senders."):
        return Split._object, True
    return None, False


@functools.lru_cache(maxsize=1024)
def _slots_of(kind: type) -> tuple[str, ...]:
    own = [vars(it) for it in kind.__mro__ if "__slots__" in vars(it)]
    return tuple(name for it in own for name in it if type(it[name]) is MemberDescriptorType)


@functools.lru_cache(maxsize=256)
def _with_a_dict(kind: type) -> type:
    """Return a subclass with a `__dict__`, so that an instance can override class attributes."""
    return _subclass(kind, {})  # type: ignore[no-any-return]


def _subclass(kind: Any, attributes: dict[str, Any]) -> Any:
    return type(kind)(kind.__name__, (kind,), {"__module__": kind.__module__, **attributes})


def _class_data(kind: type, names: Names) -> dict[str, Any]:
    """Return the class's attributes among `names`, except methods and properties."""
    found: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if is_users_module(base.__module__):
            found |= {it: vars(base)[it] for it in sorted(names.intersection(vars(base)))}
    return {
        name: it
        for name, it in found.items()
        if not (hasattr(type(it), "__get__") or name.startswith("__"))
    }


def _read(owner: Any, name: str) -> Any:
    if type(owner) is CellType:
        return contents_of(owner)
    return owner.get(name, _ABSENT) if type(owner) is dict else getattr(owner, name, _ABSENT)


def _dict_maker(items: dict[Any, Any], makers: dict[Any, Maker]) -> Maker:
    kept = items.copy()
    for key in makers:
        kept[key] = None

    def make(leaves: Sequence[Any]) -> Any:
        made = kept.copy()
        for key, maker in makers.items():
            made[key] = maker(leaves)
        return made

    return make


def _sequence_maker(items: Sequence[Any], makers: dict[int, Maker]) -> Maker:
    kind: Any = type(items)
    new, kept = kind if kind is tuple else getattr(kind, "_make", kind), list(items)
    for k in makers:
        kept[k] = None

    def make(leaves: Sequence[Any]) -> Any:
        made = kept.copy()
        for k, maker in makers.items():
            made[k] = maker(leaves)
        return new(made)

    return make


def _constant(value: Any) -> Maker:
    return lambda leaves: value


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
