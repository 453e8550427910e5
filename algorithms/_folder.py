"""Folding rows in plain Python. This is the reference for every other scheduler."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from senders._internal import DType, View, interruptible, name_of

from ._columns import broadcast_array, host_array, require_count, written_array
from ._operators import (
    SHORT_RUN,
    Accumulator,
    accumulators_for,
    carried_type,
    identity_of,
    known_operator,
)
from ._promotion import kind_of_number
from ._segments import BoundSegments, Line, Positions
from ._shapes import Shape, replaced_at

Columns: TypeAlias = Sequence[NDArray[Any]]
Row: TypeAlias = tuple[Any, ...]


class FoldCall(NamedTuple):
    """A scan's or a reduction's arguments, checked against the values that reached it."""

    columns: tuple[View, ...]
    shape: Shape  # the shape that the columns broadcast to
    axis: int | None  # None if all elements are one line, in C order
    width: int  # how many of the columns are folded
    segments: BoundSegments
    inits: tuple[Any, ...] | None = None  # a number or a View for each folded column
    outputs: tuple[View, ...] | None = None
    dtypes: tuple[DType, ...] | None = None
    row_class: type | None = None  # a named tuple, for the operator's operands

    @property
    def folded(self) -> tuple[View, ...]:
        return self.columns[: self.width]

    def shape_of_totals(self, uncounted: int = 1) -> Shape:
        """The totals' shape. It has an axis for the segments, even if there is only one."""
        if self.axis is None:
            return (1,)
        count = self.segments.number
        return replaced_at(self.shape, self.axis, uncounted if count is None else count)

    def axes_of_total(self, ndim: int) -> tuple[int, ...]:
        """The axes of `shape_of_totals` that an `ndim`-D array broadcasts along as an `init`."""
        axes = tuple(range(len(self.shape_of_totals())))
        if self.segments.spelling == "whole" and len(axes) > 1:
            axes = tuple(it for it in axes if it != self.axis)
        return axes[len(axes) - ndim :]


class Widened(Exception):
    """The operator returned a wider type, so the fold must start again in that type."""


def _pairwise_sum(rows: NDArray[Any]) -> NDArray[Any]:
    """Sum the rows pairwise, into one row.

    `np.sum` is avoided because older NumPy adds blocks of 8,192 rows one after another.
    """
    # `reduceat` adds its first row to the pairwise sum of the others, so that row is a zero.
    return np.add.reduceat(_after(0, rows, rows.dtype), [0], axis=-1, dtype=rows.dtype)


def _after(first: Any, rows: NDArray[Any], dtype: DType) -> NDArray[Any]:
    joined = np.empty((*rows.shape[:-1], rows.shape[-1] + 1), dtype)
    joined[..., 0], joined[..., 1:] = first, rows.astype(dtype, copy=False)
    return joined


class Folder:
    """Folds segments one after another. In its arrays, the folded axis is moved to the end."""

    def __init__(
        self, adaptor: str, op: Callable[..., Any], call: FoldCall, *, is_sequential: bool
    ) -> None:
        self._adaptor, self._op, self._call = adaptor, op, call
        self._is_sequential = is_sequential
        self._ufunc = known_operator(op)
        arrays = [broadcast_array(it, call.shape, adaptor) for it in call.columns]
        self._folded = arrays[: call.width]
        self.columns = list(map(self.along, self._folded))
        self.others = list(map(self.along, arrays[call.width :]))
        self._inits = call.inits and list(map(self._init_along, call.inits))
        init_kinds = [
            it.dtype if isinstance(it, np.ndarray) else kind_of_number(it, f"{adaptor}: init")
            for it in self._inits or ()
        ]
        self.accumulators: Sequence[Accumulator] = accumulators_for(
            op,
            [column.dtype for column in self.columns],
            init_kinds or None,
            [output.dtype for output in call.outputs or ()] or None,
            call.dtypes,
        )
        if self._ufunc is not None:
            self.accumulators = [
                it.admitting(self._ufunc.resolve_dtypes((it.gathered, it.gathered, None))[-1])
                for it in self.accumulators
            ]

    def along(self, array: NDArray[Any]) -> NDArray[Any]:
        axis = self._call.axis
        if axis is None:
            return array.reshape(-1)
        return array if axis == array.ndim - 1 else np.moveaxis(array, axis, -1)

    def _init_along(self, init: Any) -> Any:
        if not isinstance(init, View):
            return init
        call, array = self._call, host_array(init, self._adaptor)
        if not array.ndim or call.axis is None:
            return array.reshape(())
        totals, axes = call.shape_of_totals(), call.axes_of_total(array.ndim)
        array = np.expand_dims(array, [it for it in range(len(totals)) if it not in axes])
        return self.along(np.broadcast_to(array, totals))

    def segments(self) -> Iterator[tuple[Line, Positions, Positions]]:
        return self._call.segments.on_host(self._call.shape, self._call.axis or 0)

    def results_like_input(self) -> Columns:
        """The arrays for one result per element: `out`, or else new copies of the input."""
        call = self._call
        if call.outputs is not None:
            return [written_array(it, self._adaptor) for it in call.outputs]
        pairs = zip(self._folded, self.accumulators, strict=True)
        return [array.astype(it.stored, "C") for array, it in pairs]

    def initial(self, line: Line, segments: Any) -> Row | None:
        """Each column's `init`, for one segment or an array of them."""
        if self._inits is None:
            return None
        at = *line, 0 if self._call.segments.number is None else segments
        return self._converted([it[at] if np.ndim(it) else it for it in self._inits])

    def row(self, index: int) -> Row:
        return self._converted([column[index] for column in self.columns])

    def _converted(self, row: Sequence[Any]) -> Row:
        return tuple(
            it.gathered.type(item) for it, item in zip(self.accumulators, row, strict=True)
        )

    def identity(self, needed_by: str) -> Row:
        return tuple(identity_of(self._op, it.gathered, needed_by) for it in self.accumulators)

    def rows(self, line: Line, begin: int, end: int, direction: int = 1) -> Columns:
        return [it[(*line, slice(begin, end))][..., ::direction] for it in self.columns]

    def _gathered(self, first: Row | None, segment: Columns) -> Columns:
        """Copy the segment into the accumulator's type, with `first` in front if it is given."""
        pairs = zip(segment, self.accumulators, strict=True)
        if first is None:
            return [column.astype(it.gathered) for column, it in pairs]
        return [
            _after(head, rows, it.gathered) for head, (rows, it) in zip(first, pairs, strict=True)
        ]

    def total(self, first: Row | None, segment: Columns) -> Columns:
        """The fold of `first` and the segment, as columns of one row."""
        if self._ufunc is np.add:  # A pairwise sum loses far less than a serial one.
            return [_pairwise_sum(it) for it in self._gathered(first, segment)]
        return [column[..., -1:] for column in self.running(first, segment)]

    def running(self, first: Row | None, segment: Columns) -> Columns:
        """The fold of each prefix of `first` and the segment."""
        gathered = self._gathered(first, segment)
        if self._ufunc is not None and all(map(self._keeps_type, gathered)):
            return [self._accumulated(self._ufunc, column) for column in gathered]
        for index in np.ndindex(shape) if (shape := gathered[0].shape[:-1]) else [()]:
            line = [column[index] for column in gathered]
            rows: Iterator[Row] = zip(*line, strict=True)
            total = next(rows)
            for position, row in enumerate(rows, 1):
                total = self.combine(total, row)
                for column, item in zip(line, total, strict=True):
                    column[position] = item
        return gathered

    def _accumulated(self, ufunc: np.ufunc, column: NDArray[Any]) -> NDArray[Any]:
        if column.shape[-1] <= SHORT_RUN or self._is_sequential:
            return ufunc.accumulate(column, -1, column.dtype)
        carried = carried_type(ufunc, column.dtype)
        return ufunc.accumulate(column, -1, carried).astype(column.dtype, copy=False)

    def _keeps_type(self, column: NDArray[Any]) -> bool:
        assert self._ufunc is not None
        return set(self._ufunc.resolve_dtypes((column.dtype, column.dtype, None))) == {column.dtype}

    @interruptible
    def combine(self, left: Row, right: Row) -> Row:
        if self._ufunc is not None:
            result = tuple(map(self._ufunc, left, right))
        else:
            if named := self._call.row_class:
                result = self._op(tuple.__new__(named, left), tuple.__new__(named, right))
            else:
                result = self._op(left, right) if len(left) > 1 else self._op(*left, *right)
            result = tuple(result) if isinstance(result, tuple) else (result,)
        if list(map(type, result)) == list(map(type, left)):
            return result
        what = f"the result of {name_of(self._op)}"
        require_count(self._adaptor, what, len(result), len(left))
        kinds = [kind_of_number(item, f"{self._adaptor}: {what}") for item in result]
        admitted = [it.admitting(kind) for it, kind in zip(self.accumulators, kinds, strict=True)]
        if admitted != list(self.accumulators):
            self.accumulators = admitted
            raise Widened
        return self._converted(result)
