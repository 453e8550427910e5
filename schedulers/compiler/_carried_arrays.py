"""Local arrays that variables carry from one round (iteration) of a loop to the next.

Each round makes its arrays in the same memory. In `v = m @ v`, the next round would overwrite `v`
while reading it. So at the end of a round, a variable's array is copied to that variable's *home*:
a local array that is set aside for it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

from . import _ir as ir
from ._build import address_of, any_of, holds
from ._elementwise import fill
from ._frames import Frame, Variables
from ._lazy_arrays import lazy
from ._local_arrays import allocate, copy_into, copy_of, kept
from ._number_types import promotion
from ._shapes import constant_shape, shape_of
from ._values import Aggregate, Array, Number, TypeConflict, Value

Path: TypeAlias = tuple[str | int, ...]  # a variable's name, then positions in nested tuples


def _arrays_in(value: Value, path: Path) -> Iterator[tuple[Path, Array]]:
    if isinstance(value, Array) and value.locals:
        yield path, value
    for position, item in enumerate(value.items if isinstance(value, Aggregate) else ()):
        yield from _arrays_in(item, (*path, position))


def _all_arrays(variables: Variables) -> dict[Path, Array]:
    values = variables.values.items()
    return {path: array for name, it in values for path, array in _arrays_in(it, (name,))}


def _replaced(value: Value, path: Path, new: dict[Path, Value]) -> Value:
    if not isinstance(value, Aggregate):
        return new.get(path, value)
    items = [_replaced(it, (*path, k), new) for k, it in enumerate(value.items)]
    conflict = next((it for it in items if isinstance(it, TypeConflict)), None)
    return conflict or replace(value, items=tuple(items))


def _with(variables: Variables, new: dict[Path, Value]) -> Variables:
    if not new:
        return variables
    values = {name: _replaced(it, (name,), new) for name, it in variables.values.items()}
    return variables._replace(values=values)


class CarriedArrays:
    """The carried arrays of one loop. Create this before the loop's body is compiled."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._program = frame, frame.program
        self._first_inside = len(frame.program.local_arrays.storages)
        self._homes: dict[tuple[Path, object], Array] = {}

    def _key(self, path: Path, array: Array) -> tuple[Path, object]:
        return path, (array.element, constant_shape(shape_of(self._program, array)), array.is_list)

    def at_entry(self, variables: Variables) -> Variables:
        """Copy arrays into their homes before the loop, so that their addresses are constant in it.

        An array stays where it is if anything else refers to it.
        """
        program, arrays, moved = self._program, _all_arrays(variables), dict[Path, Value]()
        own = set(program.local_arrays.storages[self._frame.first_storage :])
        own -= program.local_arrays.held
        for (path, _), home in self._homes.items():
            # A total may start as a number, which the first round would broadcast.
            start = variables.values.get(str(path[0])) if len(path) == 1 else None
            start = start and program.arguments.resolve(start)
            if isinstance(start, Number) and promotion(start.kind, home.element) == home.element:
                fill(program, home, start)
                moved[path] = home
        for path, array in arrays.items():
            found = self._homes.get(self._key(path, array))
            names = sum(bool(array.locals & it.locals) for it in arrays.values())
            if found and array.is_allocation and array.locals <= own and names == 1:
                copy_into(program, found, lazy(program, array), shape_of(program, found))
                moved[path] = replace(found, is_split=array.is_split)
        return _with(variables, moved)

    def at_end_of_round(self, variables: Variables, start: Variables) -> Variables:
        # Variables in our library code may hold lazy arrays. One that this round has made is not
        # valid in the next, so compute it now.
        made = {
            name: it for name, it in variables.values.items() if it is not start.values.get(name)
        }
        values = variables.values | {name: kept(self._program, it) for name, it in made.items()}
        variables = variables._replace(values=values)
        program, arrays = self._program, _all_arrays(variables)
        inside = frozenset(program.local_arrays.storages[self._first_inside :])
        homes = {storage for it in self._homes.values() for storage in it.locals}
        new: dict[Path, Value] = {}
        moving: dict[Path, Array] = {}
        for path, array in arrays.items():
            own = {it for key, home in self._homes.items() if key[0] == path for it in home.locals}
            if not array.locals & inside - own:
                continue
            if constant_shape(shape_of(program, array)) is None:
                new[path] = TypeConflict(
                    "a slice, of varying length, of a local array from an earlier round",
                    "keep the whole array and the slice's bounds, and slice it where it is used",
                )
            # A source that is itself a home may be overwritten before it is read, so copy it first.
            else:
                moving[path] = copy_of(program, array) if array.locals & homes else array
        for path, source in moving.items():
            new[path] = self._moved(path, arrays[path], source, inside)
        for path, array in arrays.items():
            others = (it for key, it in arrays.items() if key != path and {key, path} & {*moving})
            is_split = any(array.locals & it.locals & inside for it in others)
            if isinstance(result := new.get(path, array), Array) and (is_split or array.is_split):
                new[path] = replace(result, is_split=True)
        return _with(variables, new)

    def _moved(
        self, path: Path, array: Array, source: Array, inside: frozenset[ir.Variable]
    ) -> Array:
        program, code, key = self._program, self._program.code, self._key(path, array)
        shape = shape_of(program, array)
        if key not in self._homes:
            home = allocate(program, array.element, shape)
            self._homes[key] = replace(home, is_list=array.is_list)
        home = self._homes[key]
        if array.locals <= inside and not array.slots:
            return copy_into(program, home, lazy(program, source), shape)
        # On some paths the variable refers to an array from outside the loop, and must keep doing
        # so. Copy the array only if it turns out at run time to be one of the loop's own.
        pointer = code.variable(array.node.type, "carried")
        code.assign(pointer, array)
        storages = sorted(array.locals & inside, key=lambda it: it.name)
        is_inside = any_of(*(holds("is_within", address_of(array), it) for it in storages))
        with code.inside(code.when(is_inside)):
            copy_into(program, home, lazy(program, source), shape)
            code.assign(pointer, home)
        return replace(array, node=pointer, locals=array.locals - inside | home.locals)
