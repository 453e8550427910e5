"""How rows are divided into segments."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from senders._internal import NUMPY, StandIn, View, as_count, on_host, spell

from ._columns import Arg, any_view, broadcast_array, host_array, numeric_view, substituted
from ._foreign import ticks_of
from ._shapes import Shape, broadcasts_to

Spelling: TypeAlias = Literal[
    "offsets", "begins", "length", "ids", "keys", "heads", "tails", "whole"
]
Line: TypeAlias = tuple[Any, ...]  # an index that leaves only the last axis, or `...` for all lines
Positions: TypeAlias = NDArray[np.int64]

MARKS = "keys", "heads", "tails"
COUNTS = "length", "count"  # the arguments that are numbers
_NAMES = "offsets", "begins", "ends", "length", "ids", "count", *MARKS, "out_offsets"


class _Choice(NamedTuple):
    """Which of the arguments for segments are given. A "spelling" is one way to give them."""

    spelling: Spelling
    positions: tuple[tuple[str, int], ...]  # each given argument's name and index in `_NAMES`
    is_counted: bool  # whether the host knows how many segments there are
    is_placed: bool  # whether `out_offsets` is given
    may_take_values: bool  # whether an argument may be, or hold, an `arg(k)`


@dataclass(slots=True, eq=False)
class Segments:
    """The segments as the caller gave them. `arguments` are in the order of `_NAMES`."""

    choice: _Choice
    arguments: tuple[Any, ...]

    @property
    def spelling(self) -> Spelling:
        return self.choice.spelling

    @property
    def given(self) -> dict[str, Any]:
        return {name: self.arguments[k] for name, k in self.choice.positions}

    def bind(self, adaptor: str, values: Sequence[Any], shape: Shape, axis: int) -> "BoundSegments":
        given = {name: substituted(argument, values) for name, argument in self.given.items()}
        spelling, rows = self.spelling, shape[axis]
        if spelling == "whole":
            return BoundSegments(adaptor, "whole", {}, rows, 1, rows)
        counts: dict[str, Any] = {it: given.pop(it) for it in COUNTS if it in given}
        for name, it in counts.items():  # The tracer has checked those that are stand-ins.
            counts[name] = it if isinstance(it, StandIn) else as_count(it, f"{adaptor}: {name}")
        length, count = counts.get("length", 0), counts.get("count")
        arrays = {
            name: _marks(adaptor, name, it, shape, axis)
            if name in MARKS
            else _positions(adaptor, name, it)
            for name, it in given.items()
        }
        if spelling == "offsets":
            if arrays["offsets"].size == 0:
                arrays["offsets"] = _host_positions([0])
            count = arrays["offsets"].size - 1
        elif spelling == "begins":
            count = arrays["begins"].size
            _require_length(adaptor, "ends", arrays["ends"], (count,), "one for each of begins")
        elif spelling == "length":
            if length == 0:
                raise ValueError(f"{adaptor}: length must be at least 1")
            count, length = -(-rows // length), min(length, rows)
        elif spelling == "ids":
            _require_length(adaptor, "ids", arrays["ids"], (rows,), "one for each row")
        if count is not None and (places := arrays.get("out_offsets")) is not None:
            _require_length(adaptor, "out_offsets", places, (count, count + 1), "one a segment")
        return BoundSegments(adaptor, spelling, arrays, rows, count, length)

    def _spell_arguments(self) -> list[str]:
        return [f"{name}={spell(argument)}" for name, argument in self.given.items()]


WHOLE = Segments(_Choice("whole", (), True, False, False), ())


def segments_from(adaptor: str, arguments: tuple[Any, ...]) -> Segments:
    return Segments(_choice_of(adaptor, tuple(map(type, arguments))), arguments)


@functools.lru_cache(maxsize=256)
def _choice_of(adaptor: str, types: tuple[type, ...]) -> _Choice:
    """Work out which spelling the caller used, from the types of the arguments."""
    positions = {_NAMES[k]: k for k, kind in enumerate(types) if kind is not type(None)}
    given = [name for name in positions if name not in ("count", "out_offsets")]
    if "count" in positions and "ids" not in given:
        raise TypeError(f"{adaptor}: count= goes with ids=")
    if not given:
        raise TypeError(
            f"{adaptor} needs segments. Give them directly, as in {adaptor}(offsets=[0, 3, 5]), "
            f"or send them, as in just(x, offsets) | {adaptor}(offsets=arg(1)). "
            f"The spellings are: {', '.join(it for it in _NAMES[:-1] if it != 'count')}"
        )
    if ("begins" in given) != ("ends" in given):
        raise TypeError(f"{adaptor}: begins= and ends= go together")
    if len(set(given) - {"ends"}) > 1:
        raise TypeError(f"{adaptor} takes one spelling of segments, not {' and '.join(given)}")
    spelling: Any = given[0]
    is_counted = "count" in positions or spelling not in ("ids", *MARKS)
    if (is_placed := "out_offsets" in positions) and not is_counted:
        alone = " without count=" * (spelling == "ids")
        raise TypeError(f"{adaptor}: out_offsets needs counted segments, not {spelling}={alone}")
    may_take_values = any(issubclass(it, Arg | tuple) for it in types)
    return _Choice(spelling, tuple(positions.items()), is_counted, is_placed, may_take_values)


def _host_positions(positions: list[int]) -> View:
    return on_host(None, np.array(positions, np.int64), NUMPY, readonly=True)


def _positions(adaptor: str, name: str, argument: Any) -> View:
    view = numeric_view(argument, f"{adaptor}: {name}")
    if view.ndim != 1:
        raise ValueError(f"{adaptor}: {name} must be one-dimensional, not of shape {view.shape}")
    if view.dtype.kind not in "iu":
        if view.size == 0 and view.host is not None:  # NumPy reads [] as float64.
            return _host_positions([])
        raise TypeError(f"{adaptor}: {name} must be integers, not {view.dtype}")
    return view


def _numeric_keys(keys: Any, what: str) -> Any:
    # NumPy would convert pandas times that have a time zone to objects.
    declared = getattr(keys.value if isinstance(keys, StandIn) else keys, "dtype", None)
    view = None if hasattr(declared, "tz") else any_view(keys, what)
    kind = "M" if view is None else view.dtype.kind
    if kind in "mM":
        return keys.through(ticks_of) if isinstance(keys, StandIn) else ticks_of(keys)
    if kind in "OSUT":
        raise TypeError(
            f"{what} must be an array of numbers or times, not of "
            f"{'object' if kind == 'O' else 'string'} type; number them first, as in "
            "keys = pd.factorize(keys)[0]"
        )
    return view if kind in "biufc" else keys  # The view saves converting a list twice.


def _marks(adaptor: str, name: str, argument: Any, shape: Shape, axis: int) -> View:
    if name == "keys":
        argument = _numeric_keys(argument, f"{adaptor}: keys")
    view = numeric_view(argument, f"{adaptor}: {name}")
    if view.ndim == 1:
        _require_length(adaptor, name, view, (shape[axis],), "one for each row")
    elif len(shape) == 1:
        raise ValueError(f"{adaptor}: {name} must be one-dimensional, not of shape {view.shape}")
    elif view.ndim != len(shape) or not broadcasts_to(view.shape, shape):
        raise ValueError(
            f"{adaptor}: {name} has shape {view.shape}, but must be 1-D along axis {axis}, or have "
            f"the columns' rank and broadcast to their shape, {shape}"
        )
    return view


def _require_length(
    adaptor: str, name: str, array: View, allowed: tuple[int, ...], why: str
) -> None:
    if array.size not in allowed:
        raise ValueError(
            f"{adaptor}: {name} has {array.size} item(s), but needs {allowed[0]}: {why}"
        )


class BoundSegments(NamedTuple):
    """Segments whose shapes are checked. Their values are checked where they are read."""

    adaptor: str
    spelling: Spelling
    arrays: dict[str, View]
    rows: int
    number: int | None  # how many segments there are; None if only the data can tell
    length: int  # the rows in each segment, if all have the same length

    @property
    def may_overlap(self) -> bool:
        """Whether two segments of a scan could write the same row."""
        return "begins" in self.arrays or "out_offsets" in self.arrays

    @property
    def marks(self) -> View | None:
        return self.arrays[self.spelling] if self.spelling in MARKS else None

    def on_host(self, shape: Shape, axis: int) -> Iterator[tuple[Line, Positions, Positions]]:
        """Yield each group of lines that share segments, with those segments' begins and ends."""
        if self.marks is None or self.marks.ndim == 1:
            yield (...,), *self._shared()
            return
        marks = np.moveaxis(broadcast_array(self.marks, shape, self.adaptor), axis, -1)
        for line in np.ndindex(marks.shape[:-1]):
            yield line, *self._runs(marks[line])

    def _shared(self) -> tuple[Positions, Positions]:
        arrays = {name: host_array(view, self.adaptor) for name, view in self.arrays.items()}
        if self.spelling == "offsets":
            offsets = self._in_range("offsets", arrays["offsets"], True)
            self._require_sorted("offsets", offsets)
            return offsets[:-1], offsets[1:]
        if self.spelling == "begins":
            filled = arrays["ends"] > arrays["begins"]
            begins = self._in_range("begins", arrays["begins"], filled)
            return begins, self._in_range("ends", arrays["ends"], filled)
        if self.spelling == "ids":
            return self._numbered(arrays["ids"])
        if self.number is None:
            return self._runs(arrays[self.spelling])
        begins = np.arange(self.number, dtype=np.int64) * self.length
        return begins, np.minimum(begins + self.length, self.rows)

    def _runs(self, marks: NDArray[Any]) -> tuple[Positions, Positions]:
        if self.spelling in ("heads", "tails"):
            breaks = marks[1:] if self.spelling == "heads" else marks[:-1]
        else:
            breaks = marks[1:] != marks[:-1]
        edges = np.concatenate([[0], np.flatnonzero(breaks) + 1, [self.rows]]).astype(np.int64)
        edges = edges if self.rows else edges[:1]
        return edges[:-1], edges[1:]

    def _numbered(self, ids: NDArray[Any]) -> tuple[Positions, Positions]:
        for k in np.flatnonzero(ids < 0)[:1]:
            raise negative_id(self.adaptor, k, ids[k])
        for k in () if self.number is None else np.flatnonzero(ids >= self.number)[:1]:
            raise no_such_segment(self.adaptor, k, ids[k], self.number)
        self._require_sorted("ids", ids)
        if self.number is None:
            return self._runs(ids)
        offsets = np.searchsorted(ids.astype(np.int64), np.arange(self.number + 1))
        return offsets[:-1], offsets[1:]

    def _require_sorted(self, name: str, numbers: NDArray[Any]) -> None:
        for k in np.flatnonzero(numbers[1:] < numbers[:-1])[:1]:
            raise decreasing(self.adaptor, name, k + 1, numbers[k + 1], numbers[k])

    def targets(self, begins: Positions, ends: Positions, room: int) -> Positions:
        """The position at which each segment's results begin. Raises if two would overlap."""
        targets, lengths = begins, ends - begins
        if is_placed := "out_offsets" in self.arrays:
            given = host_array(self.arrays["out_offsets"], self.adaptor)[: len(begins)]
            targets = given.astype(np.int64)
            is_outside = (targets < 0) | (targets > room - lengths)
            for k in np.flatnonzero((lengths > 0) & is_outside)[:1]:
                raise misplaced(self.adaptor, k, given[k], lengths[k], room)
        if self.may_overlap:
            filled = np.flatnonzero(lengths > 0)
            order = filled[np.argsort(targets[filled], kind="stable")]
            firsts, lasts = targets[order], targets[order] + lengths[order]
            for k in np.flatnonzero(lasts[:-1] > firsts[1:])[:1]:
                raise overlapping(self.adaptor, order[k], firsts[k], lasts[k], is_placed)
        return targets

    def _in_range(self, name: str, positions: NDArray[Any], used: Any) -> Positions:
        for k in np.flatnonzero(((positions < 0) | (positions > self.rows)) & used)[:1]:
            raise out_of_range(self.adaptor, name, k, positions[k], self.rows)
        return np.where(used, positions, 0).astype(np.int64)


def out_of_range(adaptor: str, name: str, k: Any, position: Any, rows: Any) -> ValueError:
    return ValueError(f"{adaptor}: {name}[{k}] is {position}, out of range for {rows} rows")


def decreasing(adaptor: str, name: str, k: Any, number: Any, previous: Any) -> ValueError:
    remedy = "; sort the rows by their ids first" * (name == "ids")
    return ValueError(
        f"{adaptor}: {name} must not decrease, but {name}[{k}] is {number}, "
        f"after {previous}{remedy}"
    )


def negative_id(adaptor: str, k: Any, number: Any) -> ValueError:
    return ValueError(f"{adaptor}: ids[{k}] is {number}, which is negative")


def no_such_segment(adaptor: str, k: Any, number: Any, count: Any) -> ValueError:
    return ValueError(f"{adaptor}: ids[{k}] is {number}, out of range for count={count}")


def misplaced(adaptor: str, k: Any, position: Any, length: Any, rows: Any) -> ValueError:
    return ValueError(
        f"{adaptor}: out_offsets[{k}] is {position}, but its {length} row(s) do not fit "
        f"there in an out of {rows}"
    )


def overlapping(adaptor: str, k: Any, begin: Any, end: Any, is_placed: bool) -> ValueError:
    remedy = (
        "out_offsets must leave room for each segment's rows"
        if is_placed
        else "where begins and ends overlap, give each segment its own place with out_offsets= "
        "and out="
        if adaptor == "segmented_scan"
        else "with spread=True or with a gradient, a row can be in only one"
    )
    return ValueError(
        f"{adaptor}: the results of segment {k}, in rows {begin}:{end}, overlap another "
        f"segment's; {remedy}"
    )
