"""What scans and reductions share: their arguments, and folding rows in plain Python."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from senders._internal import (
    ANY_VALUES,
    UNKNOWN,
    VALUE,
    Completion,
    DType,
    Env,
    Form,
    Inferred,
    Outcome,
    Step,
    TypeChecker,
    View,
    category_of,
    form_of,
    frozen_step,
    function_form,
    interruptible,
    name_of,
    require_accepts,
    require_callable,
    view_of,
)

from ._columns import (
    argument_form,
    columns_of,
    host_array,
    numeric_view,
    outputs_of,
    require_apart,
    require_count,
    split_values,
    substituted,
)
from ._mistakes import is_ambiguous, mistaken_operator, warn_of_ambiguity
from ._operators import (
    SHORT_RUN,
    Accumulator,
    accumulators_for,
    carried_type,
    identity_of,
    known_operator,
)
from ._promotion import kind_of_number
from ._segments import BoundSegments, Segments
from ._slowness import warn_if_slow

Columns: TypeAlias = Sequence[NDArray[Any]]
Row: TypeAlias = tuple[Any, ...]


class FoldCall(NamedTuple):
    """A scan's or a reduction's arguments, checked against the values that reached it."""

    columns: tuple[View, ...]
    segments: BoundSegments
    inits: tuple[Any, ...] | None  # for each column, a number or a View with a row a segment
    outputs: tuple[View, ...] | None
    dtypes: tuple[DType, ...] | None


def _dtype_form(dtype: Any) -> Hashable:
    """The types that it names. NumPy takes them from any object with a `dtype`."""
    try:
        return tuple(map(np.dtype, dtype)) if isinstance(dtype, tuple) else np.dtype(dtype)
    except Exception:  # The run reports it.
        return UNKNOWN


@frozen_step
class Fold(Step):
    op: Callable[..., Any]
    segments: Segments
    init: Any = None
    out: Any = None
    dtype: Any = None

    def __post_init__(self) -> None:
        if self.op is not operator.add and type(self.op) is not FunctionType:
            if not callable(self.op):
                require_callable(self.op, f"{self.name}(op)")
            if error := mistaken_operator(self.name, self.op):
                raise error

    def _form(self) -> Form:
        choice, taken = self.segments.choice, None
        dtype = None if self.dtype is None else _dtype_form(self.dtype)
        if choice.may_take_values or self.init is not None or self.out is not None:
            taken = tuple(map(argument_form, self.arguments))
        return form_of(type(self), function_form(self.op), dtype, self._options(), choice, taken)

    @property
    def arguments(self) -> tuple[Any, ...]:
        """Those that may be `arg(k)`."""
        return (*self.segments.given.values(), self.init, self.out)

    @property
    def result_name(self) -> str:
        return f"{self.name}: the result of {name_of(self.op)}"

    @property
    def is_sequential(self) -> bool:
        """Whether the caller asked for a plain left fold."""
        return False

    def result_shape(self, segments: BoundSegments) -> tuple[int, ...]:
        raise NotImplementedError

    def _options(self) -> Hashable:
        return None

    def _takes_any_rank(self) -> bool:
        return False

    def _may_overwrite_input(self, segments: BoundSegments) -> bool:
        return False

    def bind(self, values: tuple[Any, ...]) -> FoldCall:
        name = self.name
        columns = columns_of(name, split_values(name, values, self.arguments))
        if columns[0].ndim != 1 and not self._takes_any_rank():
            raise ValueError(f"{name} takes 1-D columns, not columns of shape {columns[0].shape}")
        segments = self.segments.bind(name, values, columns[0].size)
        inits = None if self.init is None else self._inits(values, len(columns), segments)
        outputs = None
        if self.out is not None:
            placed = "out_offsets" in segments.arrays
            shape = None if placed else self.result_shape(segments)
            outputs = outputs_of(name, substituted(self.out, values), shape)
            require_count(name, "out", len(outputs), len(columns))
            if any(output.ndim != 1 or output.shape != outputs[0].shape for output in outputs):
                raise ValueError(f"{name}: out must be 1-D, and of one length")
            in_place = self._may_overwrite_input(segments)
            require_apart(name, outputs, "the input", columns, may_be_same=in_place)
            for argument, array in segments.arrays.items():
                require_apart(name, outputs, argument, (array,), may_be_same=False)
            per_segment = [init for init in inits or () if isinstance(init, View)]
            require_apart(name, outputs, "init", per_segment, may_be_same=False)
        dtypes = None if self.dtype is None else self._dtypes(len(columns))
        return FoldCall(columns, segments, inits, outputs, dtypes)

    def _inits(self, values: Sequence[Any], width: int, segments: BoundSegments) -> Row:
        init = substituted(self.init, values)
        inits = list(init) if isinstance(init, tuple) else [init] * width
        require_count(self.name, "init", len(inits), width)
        for position, item in enumerate(inits):
            if isinstance(item, list | range | tuple) or view_of(item) is not None:
                inits[position] = view = numeric_view(item, f"{self.name}: init")
                if view.ndim and segments.number is None:
                    raise ValueError(f"{self.name}: with {segments.spelling}=, init is one number")
                if view.ndim and view.shape != (segments.number,):
                    raise ValueError(
                        f"{self.name}: init has shape {view.shape}, for {segments.number} "
                        "segment(s); give a number, or a row for each, and a tuple for columns"
                    )
        return tuple(inits)

    def _dtypes(self, width: int) -> tuple[DType, ...]:
        given = self.dtype if isinstance(self.dtype, tuple) else (self.dtype,) * width
        require_count(self.name, "dtype", len(given), width)
        dtypes = tuple(map(np.dtype, given))
        for dtype in dtypes:
            if category_of(dtype) not in "biufc" or not dtype.isnative:
                raise TypeError(f"{self.name}: dtype must be a native type of number, not {dtype}")
        return dtypes

    def receive(self, completion: Completion, env: Env) -> Outcome:
        call = self.bind(completion.values)
        folder = Folder(self, call)
        if is_ambiguous(self.op, len(call.columns)):
            warn_of_ambiguity(self)
        if known_operator(self.op) is None:  # NumPy runs the others.
            warn_if_slow(self, call.columns[0].size, completion.place, env)
        while True:
            try:
                with np.errstate(all="ignore"):  # Kernels do not warn either.
                    return Completion(VALUE, self._run(call, folder), completion.place)
            except Widened:
                pass  # Nothing of the caller's is written yet: `out` fixes the type.

    def _run(self, call: FoldCall, folder: "Folder") -> tuple[Any, ...]:
        raise NotImplementedError

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        require_accepts(self.name, self.op, [] if known_operator(self.op) else [(Any, Any)])
        values = ANY_VALUES
        if before.counted:
            widths = (len(split_values(self.name, it, self.arguments)) for it in before.values)
            values = frozenset((Any,) * width for width in widths)
        return before._replace(values=values, samples=None).may_raise()


class Widened(Exception):
    """The operator returned a wider type, so the fold must start again in that type."""


def _pairwise_sum(column: NDArray[Any]) -> NDArray[Any]:
    """`np.sum` as one row. In older NumPy, `np.sum` itself adds blocks of 8,192 rows serially."""
    # `reduceat` adds its first row to the pairwise sum of the others, so that row is a zero.
    padded = np.concatenate([np.zeros(1, column.dtype), column])
    return np.add.reduceat(padded, [0], dtype=column.dtype)


class Folder:
    """Folds segments serially. This is the reference for every other scheduler."""

    def __init__(self, step: Fold, call: FoldCall) -> None:
        self._step = step
        self._ufunc = known_operator(step.op)
        self.columns = [host_array(column, step.name).reshape(-1) for column in call.columns]
        self._inits = call.inits and [
            host_array(init, step.name) if isinstance(init, View) else init for init in call.inits
        ]
        init_kinds = [
            init.dtype
            if isinstance(init, np.ndarray)
            else kind_of_number(init, f"{step.name}: init")
            for init in self._inits or ()
        ]
        self.accumulators: Sequence[Accumulator] = accumulators_for(
            step.op,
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

    def initials(self) -> Row | None:
        """Each column's `init`: a number, or an array with a row for each segment."""
        return None if self._inits is None else self._converted(self._inits)

    def initial(self, segment: int) -> Row | None:
        row = self._inits and [init[segment] if np.ndim(init) else init for init in self._inits]
        return None if row is None else self._converted(row)

    def row(self, index: int) -> Row:
        return self._converted([column[index] for column in self.columns])

    def _converted(self, row: Sequence[Any]) -> Row:
        return tuple(
            it.gathered.type(item) for it, item in zip(self.accumulators, row, strict=True)
        )

    def identity(self, needed_by: str) -> Row:
        return tuple(identity_of(self._step.op, it.gathered, needed_by) for it in self.accumulators)

    def _gathered(self, first: Row | None, segment: Columns) -> Columns:
        """A copy of `first`, if there is one, and the segment's rows, in the accumulator's type."""
        pairs = zip(segment, self.accumulators, strict=True)
        gathered = [column.astype(it.gathered) for column, it in pairs]
        if first is None:
            return gathered
        return [np.concatenate([[it], column]) for it, column in zip(first, gathered, strict=True)]

    def total(self, first: Row | None, segment: Columns) -> Columns:
        """The fold of `first` and the segment, as columns of one row."""
        if self._ufunc is np.add:  # A pairwise sum loses far less than a serial one.
            return [_pairwise_sum(it) for it in self._gathered(first, segment)]
        return [column[-1:] for column in self.running(first, segment)]

    def running(self, first: Row | None, segment: Columns) -> Columns:
        """The fold of each prefix of `first` and the segment."""
        gathered = self._gathered(first, segment)
        if self._ufunc is not None and all(map(self._keeps_type, gathered)):
            return [self._accumulated(self._ufunc, column) for column in gathered]
        rows: Iterator[Row] = zip(*gathered, strict=True)
        total = next(rows)
        for position, row in enumerate(rows, 1):
            total = self.combine(total, row)
            for column, item in zip(gathered, total, strict=True):
                column[position] = item
        return gathered

    def _accumulated(self, ufunc: np.ufunc, column: NDArray[Any]) -> NDArray[Any]:
        if len(column) <= SHORT_RUN or self._step.is_sequential:
            return ufunc.accumulate(column, dtype=column.dtype)
        carried = carried_type(ufunc, column.dtype)
        return ufunc.accumulate(column, dtype=carried).astype(column.dtype, copy=False)

    def _keeps_type(self, column: NDArray[Any]) -> bool:
        assert self._ufunc is not None
        return set(self._ufunc.resolve_dtypes((column.dtype, column.dtype, None))) == {column.dtype}

    @interruptible
    def combine(self, left: Row, right: Row) -> Row:
        if self._ufunc is not None:
            result = tuple(map(self._ufunc, left, right))
        else:
            result = self._step.op(left, right) if len(left) > 1 else self._step.op(*left, *right)
            result = result if isinstance(result, tuple) else (result,)
        if list(map(type, result)) == list(map(type, left)):
            return result
        require_count(
            self._step.name, f"the result of {name_of(self._step.op)}", len(result), len(left)
        )
        kinds = [kind_of_number(item, self._step.result_name) for item in result]
        admitted = [it.admitting(kind) for it, kind in zip(self.accumulators, kinds, strict=True)]
        if admitted != list(self.accumulators):
            self.accumulators = admitted
            raise Widened
        return self._converted(result)
