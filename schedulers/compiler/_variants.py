"""Writes C++ methods that return a copy of the program for a special layout of its arrays.

More is constant in the copy, such as the strides, so the C++ compiler can simplify the same code.
`plan/_layouts.py` decides which copy a launch may use.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

from . import _ir as ir
from ._printer import expression_text
from ._program import Program
from ._values import Array

PRIVATE_BYTES = 16 * 1024  # Eight blocks of a GPU can have this much shared memory each.


def private_share(arrays: int) -> int:
    """Return the bytes that each private copy may take, if this many arrays are tallied."""
    return PRIVATE_BYTES // arrays // 8 * 8


def _name(array: Array) -> str:
    return expression_text(array.node)


def _copy(signature: str, start: str, way: str, changes: Sequence[str]) -> Iterator[str]:
    yield from ("", f"INLINE Program {signature} const {{")
    lines = f"Program self = {start};", f"self.launch.way = {way};", *changes, "return self;"
    yield from (f"    {it}" for it in lines)
    yield "}"


def shaped_like(program: Program) -> tuple[int | None, ...]:
    """For each array, return the slot of the first array that has the same shape on this run.

    The two are likely to have equal shapes on every run. A 1-D array gets its own slot. An array
    that needs no packing gets `None`, for example one of which only slices are used.
    """
    methods = [it.body for it in program.struct.members if isinstance(it, ir.Method)]
    used = set().union(*map(ir.variables_of, ir.statements_in(ir.Block(list(methods)))))
    firsts: dict[object, int] = {}

    def like(slot: int, array: Array, view: str) -> int | None:
        if not array.ndim or array.node not in used or slot in program.arguments.loose:
            return None
        return (
            firsts.setdefault(program.captures.evaluate(view).shape, slot)
            if array.ndim > 1
            else slot
        )

    return tuple(like(slot, *it) for slot, it in enumerate(program.arguments.arrays))


def packed_lines(program: Program, like: Sequence[int | None]) -> Iterator[str]:
    """Write `packed()`, for contiguous arrays. Those of one shape share 32-bit index arithmetic."""
    arrays = [it.array for it in program.arguments.arrays]
    changes = [
        f"pack<{array.element.cpp}>(self.{_name(array)}, {_name(arrays[other])});"
        for array, other in zip(arrays, like, strict=True)
        if other is not None
    ]
    changes += [f"self.{it.name} = u32({it.name});" for it in program.struct.sizes]
    return _copy("packed()", "*this", "BY_INDEX", changes)


def line_lines(program: Program, rows: Sequence[Array]) -> Iterator[str]:
    """Write `on_line()`, whose copy covers one *line*: the elements along the last axis.

    A fold gets two more methods. `further` returns a copy whose index 0 is further along the line.
    `move_across` goes to a neighbouring line. It works in place, because a CPU's compiler would
    copy the whole program each time.
    """
    extents = reduce("broadcast({}, {})".format, map(_name, rows))
    yield from ("", f"INLINE auto extents_of_rows() const {{ return {extents}; }}")
    changes = ["const auto at = coordinates_of(extents_of_rows(), line);"]
    changes += [f"self.{_name(it)}.data += offset_of({_name(it)}, at);" for it in rows]
    changes += [
        f"if ({pointer.name}) self.{pointer.name} += line * length * {itemsize};"
        for pointer, itemsize in program.struct.columns.items()
    ]
    yield from _copy("on_line(const i64 line, const i64 length)", "*this", "ON_LINE", changes)
    if program.struct.has_axis:
        names, last = list(map(_name, rows)), rows[0].ndim - 1
        moves = [f"self.{it}.data += steps * {it}.strides[{last}];" for it in names]
        yield from _copy("further(const i64 steps)", "*this", "ON_LINE", moves)
        yield "INLINE void move_across(const i64 steps) {"
        yield from (f"    {it}.data += steps * {it}.strides[{last - 1}];" for it in names)
        yield "}"


def private_lines(tallied: Sequence[Array]) -> Iterator[str]:
    """Write the methods for a group of threads that has private copies of arrays in `memory`.

    `with_private` points the program at the copies, and `add_private` adds them to the real arrays.
    """
    places = {it: f"memory + {k * private_share(len(tallied))}" for k, it in enumerate(tallied)}
    changes = [f"self.{_name(it)}.data = {place};" for it, place in places.items()]
    yield from _copy("with_private(char* memory)", "packed()", "IN_PRIVATE", changes)
    yield "INLINE void add_private(const char* memory, i64 first, i64 step) const {"
    for array, place in places.items():
        yield f"    add_tallies<{array.element.cpp}>({_name(array)}, {place}, first, step);"
    yield "}"
