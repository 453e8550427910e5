"""Looks for rows on which an operator is not associative."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from senders._internal import category_of, name_of, view_of

from ._folder import Folder, Row, Widened
from ._reduce import Reduce
from ._segments import WHOLE

_TRIALS = 500  # of adjacent rows, and as many of scattered rows
_LONGEST_RUN = 16
_ROUNDINGS = 32  # how many rounding errors one call of an operator may make

Triple = Sequence[range]  # three runs of rows, in order


class _Check(Reduce):
    name = "check_associative"


def counterexample(op: Callable[..., Any], columns: Sequence[Any]) -> str | None:
    """Describes three operands on which `op` is not associative, if it finds any."""
    step = _Check(op, WHOLE)
    call = step.bind(tuple(map(_on_host, columns)))
    if not call.segments.rows:
        raise ValueError(f"{step.name} needs some rows, and these columns are empty")
    folder = step.folder(call)
    while True:
        try:
            with np.errstate(all="ignore"):
                found = (_complaint(folder, it) for it in _triples(folder.columns))
                complaint = next(filter(None, found), None)
        except Widened:
            continue
        return complaint and f"{name_of(op)} is not associative. With\n{complaint}"


def _on_host(column: Any) -> Any:
    view = view_of(column)
    if view is None or view.host is not None:
        return column
    if view.library.name == "torch":
        return column.cpu()
    return column.get() if hasattr(column, "get") else np.asarray(column)


def _triples(columns: Sequence[Any]) -> Iterator[Triple]:
    """Yield the operands to try.

    Rows keep their order, as in a scan, because an operator may rely on sorted keys.
    """
    rows, random = len(columns[0]), np.random.default_rng(0)
    picks: list[Any]
    if rows < 3:
        picks = list(itertools.combinations_with_replacement(range(rows), 3))
    elif rows <= 20:
        picks = list(itertools.combinations(range(rows), 3))
    else:
        # Include the extremes, since a random sample would miss a rare NaN or an outlier.
        extremes = [int(find(it)) - 1 for it in columns for find in (np.argmin, np.argmax)]
        firsts = np.clip([*extremes, *random.integers(rows - 2, size=_TRIALS)], 0, rows - 3)
        picks = [(it, it + 1, it + 2) for it in firsts]
        picks += [sorted(random.choice(rows, 3, replace=False)) for _ in range(_TRIALS)]
    for pick in picks:
        yield [range(it, it + 1) for it in pick]
    # A scan also combines totals, which may reach a limit that no single row does.
    for _ in range(_TRIALS // 5 if rows > 3 else 0):
        lengths = random.integers(1, min(_LONGEST_RUN, rows - 2) + 1, 3)
        if lengths.sum() <= rows:
            edges = np.cumsum([random.integers(rows - lengths.sum() + 1), *lengths])
            yield [range(*it) for it in itertools.pairwise(edges)]


def _complaint(folder: Folder, triple: Triple) -> str | None:
    op = folder.combine
    a, b, c = operands = [functools.reduce(op, map(folder.row, run)) for run in triple]
    ab, bc = op(a, b), op(b, c)
    left, right = op(ab, c), op(a, bc)
    for k, (one, other) in enumerate(zip(left, right, strict=True)):
        if one == other or (one != one and other != other):
            continue
        if category_of(one.dtype) in "fc":
            given, made = ([row[k] for row in it] for it in (operands, (ab, bc, left, right)))
            if np.isinf(made).any() and np.isfinite(given).all():
                continue  # An overflow counts as a rounding error.
            size = max((abs(it) for it in (*given, *made) if np.isfinite(it)), default=0)
            slack = size * _roundoff(one)
            if abs(one - other) > slack:  # Cancellation can magnify another column's rounding.
                slack += sum(abs(op(it, c)[k] - one) for it in _nudged(ab, a, b))
                slack += sum(abs(op(a, it)[k] - other) for it in _nudged(bc, b, c))
            if abs(one - other) <= slack:
                continue
        lines = [
            f"  {name} = {_spelled(row)}  ({_where(run)})"
            for name, row, run in zip("abc", operands, triple, strict=True)
        ]
        results = f"op(op(a, b), c) is {_spelled(left)}, but op(a, op(b, c)) is {_spelled(right)}"
        return "\n".join([*lines, results])
    return None


def _roundoff(number: Any) -> Any:
    return _ROUNDINGS * np.finfo(number.dtype).eps


def _nudged(result: Row, *operands: Row) -> Iterator[Row]:
    """Yield copies of `result`, each with one computed float changed by a rounding error."""
    for k, item in enumerate(result):
        if category_of(item.dtype) in "fc" and all(item != it[k] for it in operands):
            yield (*result[:k], item - item * _roundoff(item), *result[k + 1 :])


def _spelled(row: Row) -> str:
    return str(row[0]) if len(row) == 1 else f"({', '.join(map(str, row))})"


def _where(run: range) -> str:
    return f"row {run.start}" if len(run) == 1 else f"the fold of rows {run.start}:{run.stop}"
