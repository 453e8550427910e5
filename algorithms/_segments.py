"""How rows are divided into segments."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from senders._internal import NUMPY, StandIn, View, as_count, on_host, spell

from ._columns import Arg, host_array, numeric_view, substituted

Spelling: TypeAlias = Literal["offsets", "begins", "length", "keys", "heads", "tails", "whole"]
Positions: TypeAlias = NDArray[np.int64]


_NAMES = "offsets", "begins", "ends", "length", "keys", "heads", "tails", "out_offsets"


class _Choice(NamedTuple):
    """Which of the arguments for segments are given."""

    spelling: Spelling
    positions: tuple[tuple[str, int], ...]  # each one's name, and its place among them
    is_placed: bool  # by `out_offsets`
    may_take_values: bool  # through `arg(k)`


@dataclass(slots=True, eq=False)
class Segments:
    """The segments as the caller spelled them. `arguments` are in the order of `_NAMES`."""

    choice: _Choice
    arguments: tuple[Any, ...]

    @property
    def spelling(self) -> Spelling:
        return self.choice.spelling

    @property
    def given(self) -> dict[str, Any]:
        return {name: self.arguments[k] for name, k in self.choice.positions}

    def bind(self, adaptor: str, values: Sequence[Any], rows: int) -> "BoundSegments":
        given = {name: substituted(argument, values) for name, argument in self.given.items()}
        if self.spelling == "whole":
            return BoundSegments(adaptor, "whole", {}, rows, 1, rows)
        length = 0
        if self.spelling == "length":
            length = given.pop("length")
            if not isinstance(length, StandIn):  # The tracer has checked one of those.
                length = as_count(length, f"{adaptor}: length")
            if length == 0:
                raise ValueError(f"{adaptor}: length must be at least 1")
        arrays = {name: _one_dimensional(adaptor, name, it) for name, it in given.items()}

        count: int | None
        if self.spelling == "offsets":
            if arrays["offsets"].size == 0:
                arrays["offsets"] = _host_positions([0])
            count = arrays["offsets"].size - 1
        elif self.spelling == "begins":
            count = arrays["begins"].size
            _require_length(adaptor, "ends", arrays, (count,), "one for each of begins")
        elif self.spelling == "length":
            count, length = -(-rows // length), min(length, rows)
        else:
            count = None
            _require_length(adaptor, self.spelling, arrays, (rows,), "one for each row")
        if count is not None and "out_offsets" in arrays:
            _require_length(adaptor, "out_offsets", arrays, (count, count + 1), "one a segment")
        return BoundSegments(adaptor, self.spelling, arrays, rows, count, length)

    def _spell_arguments(self) -> list[str]:
        return [f"{name}={spell(argument)}" for name, argument in self.given.items()]


WHOLE = Segments(_Choice("whole", (), False, False), ())


def segments_from(adaptor: str, arguments: tuple[Any, ...]) -> Segments:
    return Segments(_choice_of(adaptor, tuple(map(type, arguments))), arguments)


@functools.lru_cache(maxsize=256)
def _choice_of(adaptor: str, types: tuple[type, ...]) -> _Choice:
    """The one spelling that the caller used, as the types of the arguments show."""
    positions = {_NAMES[k]: k for k, kind in enumerate(types) if kind is not type(None)}
    given = [name for name in positions if name != "out_offsets"]
    if not given:
        raise TypeError(
            f"{adaptor} needs segments. Give them directly, as in {adaptor}(offsets=[0, 3, 5]), "
            f"or send them, as in just(x, offsets) | {adaptor}(offsets=arg(1)). "
            f"The spellings are: {', '.join(_NAMES[: min(len(types), 7)])}"
        )
    if ("begins" in given) != ("ends" in given):
        raise TypeError(f"{adaptor}: begins= and ends= go together")
    if len(set(given) - {"ends"}) > 1:
        raise TypeError(f"{adaptor} takes one spelling of segments, not {' and '.join(given)}")
    spelling: Any = given[0]
    if "out_offsets" in positions and spelling in ("keys", "heads", "tails"):
        raise TypeError(f"{adaptor}: out_offsets needs counted segments, not {spelling}=")
    may_take_values = any(issubclass(it, Arg | tuple) for it in types)
    return _Choice(spelling, tuple(positions.items()), "out_offsets" in positions, may_take_values)


def _host_positions(positions: list[int]) -> View:
    return on_host(None, np.array(positions, np.int64), NUMPY, readonly=True)


def _one_dimensional(adaptor: str, name: str, argument: Any) -> View:
    view = numeric_view(argument, f"{adaptor}: {name}")
    if view.ndim != 1:
        raise ValueError(f"{adaptor}: {name} must be one-dimensional, not of shape {view.shape}")
    if name == "keys":
        return view
    if view.dtype.kind not in ("biu" if name in ("heads", "tails") else "iu"):
        if view.size == 0 and view.host is not None:  # NumPy reads [] as float64.
            return _host_positions([])
        raise TypeError(f"{adaptor}: {name} must be integers, not {view.dtype}")
    return view


def _require_length(
    adaptor: str, name: str, arrays: dict[str, View], allowed: tuple[int, ...], why: str
) -> None:
    if arrays[name].size not in allowed:
        raise ValueError(
            f"{adaptor}: {name} has {arrays[name].size} item(s), but needs {allowed[0]}: {why}"
        )


class BoundSegments(NamedTuple):
    """Segments whose shapes are checked. Their values are checked where they are read."""

    adaptor: str
    spelling: Spelling
    arrays: dict[str, View]
    rows: int
    number: int | None  # of segments; None for keys and flags, which do not count them
    length: int  # of a segment, where they are equal

    @property
    def may_overlap(self) -> bool:
        """Whether two segments of a scan could write the same row."""
        return "begins" in self.arrays or "out_offsets" in self.arrays

    def on_host(self) -> tuple[Positions, Positions]:
        """Where each segment begins and ends."""
        arrays = {name: host_array(view, self.adaptor) for name, view in self.arrays.items()}
        if self.spelling == "offsets":
            offsets = self._in_range("offsets", arrays["offsets"], True)
            for k in np.flatnonzero(offsets[1:] < offsets[:-1])[:1]:
                raise decreasing(self.adaptor, k + 1, offsets[k + 1], offsets[k])
            return offsets[:-1], offsets[1:]
        if self.spelling == "begins":
            filled = arrays["ends"] > arrays["begins"]
            begins = self._in_range("begins", arrays["begins"], filled)
            return begins, self._in_range("ends", arrays["ends"], filled)
        if self.number is not None:
            begins = np.arange(self.number, dtype=np.int64) * self.length
            return begins, np.minimum(begins + self.length, self.rows)

        marks = arrays[self.spelling]
        if self.spelling == "keys":
            breaks = marks[1:] != marks[:-1]
        else:
            breaks = marks[1:] if self.spelling == "heads" else marks[:-1]
        edges = np.concatenate([[0], np.flatnonzero(breaks) + 1, [self.rows]]).astype(np.int64)
        return edges[:-1], edges[1:]

    def _in_range(self, name: str, positions: NDArray[Any], used: Any) -> Positions:
        for k in np.flatnonzero(((positions < 0) | (positions > self.rows)) & used)[:1]:
            raise out_of_range(self.adaptor, name, k, positions[k], self.rows)
        return np.where(used, positions, 0).astype(np.int64)


def out_of_range(adaptor: str, name: str, k: Any, position: Any, rows: Any) -> ValueError:
    return ValueError(f"{adaptor}: {name}[{k}] is {position}, out of range for {rows} rows")


def decreasing(adaptor: str, k: Any, position: Any, previous: Any) -> ValueError:
    return ValueError(
        f"{adaptor}: offsets must not decrease, but offsets[{k}] is {position}, after {previous}"
    )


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
    )
    return ValueError(
        f"{adaptor}: the results of segment {k}, in rows {begin}:{end}, overlap another "
        f"segment's; {remedy}"
    )
