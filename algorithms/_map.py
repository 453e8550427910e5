"""`for_each` and `transform`: call a function on each row of the columns."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from senders import Values
from senders._internal import (
    ANY_VALUES,
    VALUE,
    Completion,
    Env,
    Form,
    Inferred,
    Outcome,
    TypeChecker,
    View,
    as_count,
    form_of,
    frozen_step,
    function_form,
    interruptible,
    name_of,
    require_accepts,
    require_callable,
    spell,
)

from ._columns import (
    TakesColumns,
    argument_form,
    at_home,
    columns_of,
    outputs_of,
    require_apart,
    require_writable,
    rows_of,
    split_values,
    substituted,
    written_array,
)
from ._mistakes import algorithm
from ._promotion import kind_of_number, type_of_results
from ._shapes import Shape
from ._slowness import warn_if_slow


class MapCall(NamedTuple):
    """A map's arguments, checked against the values that reached it."""

    columns: tuple[View, ...]
    shape: Shape  # the shape that the columns broadcast to
    outputs: tuple[View, ...] | None = None  # None for new arrays; () drops the results
    sent: tuple[Any, ...] | None = None  # the values to send on, if not new arrays
    limit: int | None = None

    @property
    def rows(self) -> int:
        """How many rows are visited, starting from the first."""
        return math.prod(self.shape) if self.limit is None else self.limit


class Map(TakesColumns):
    """A step that handles each row independently of the others."""

    def bind(self, values: tuple[Any, ...]) -> MapCall:
        raise NotImplementedError


@frozen_step
class FunctionMap(Map):
    fn: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.fn):
            require_callable(self.fn, f"{self.name}(fn)")

    def receive(self, completion: Completion, env: Env) -> Outcome:
        columns, shape, outputs, sent, _ = call = self.bind(completion.values)
        rows = islice(rows_of(columns, shape, self.name), call.rows)
        warn_if_slow(self, call.rows, completion.place, env)
        if outputs is None:
            made = self._new_columns(rows, shape) or [np.empty(shape, it.dtype) for it in columns]
            sent = at_home(made, columns, shape)
        else:
            self._write([written_array(output, self.name) for output in outputs], rows)
        assert sent is not None
        return Completion(VALUE, sent, completion.place)

    @interruptible
    def _write(self, outputs: Sequence[NDArray[Any]], rows: Iterable[tuple[Any, ...]]) -> None:
        indices = np.ndindex(outputs[0].shape if outputs else ())
        for row in rows:
            result = self.fn(*row)
            if outputs:
                index = next(indices)
                for output, item in zip(outputs, self._row(result, len(outputs)), strict=True):
                    kind_of_number(item, self.result_name)
                    output[index] = item

    @interruptible
    def _new_columns(self, rows: Iterable[tuple[Any, ...]], shape: Shape) -> list[NDArray[Any]]:
        results = []
        for row in rows:
            results.append(self.fn(*row))
        if not results:
            return []
        width = len(self._row(results[0], None))
        columns = zip(*(self._row(result, width) for result in results), strict=True)
        return [
            np.array(column, type_of_results(column, self.result_name)).reshape(shape)
            for column in columns
        ]

    def _row(self, result: Any, width: int | None) -> tuple[Any, ...]:
        result = result._values if isinstance(result, Values) else result
        row = result if isinstance(result, tuple) else (result,)
        self.require_width(len(row), width)
        return row

    @property
    def result_name(self) -> str:
        return f"{self.name}: the result of {name_of(self.fn)}"

    def require_width(self, width: int, needed: int | None) -> None:
        if needed is not None and width != needed:
            raise ValueError(f"{self.result_name} has {width} item(s), for {needed} in out")
        if not 0 < width <= self.most_columns:
            raise ValueError(
                f"{self.result_name} has {width} items; 1 to {self.most_columns} are allowed"
            )

    def _require_accepts_rows(self, before: Inferred) -> None:
        if before.counted:
            widths = {len(split_values(self, types)) for types in before.values}
            require_accepts(self.name, self.fn, [(Any,) * width for width in widths])


@frozen_step
class ForEach(FunctionMap):
    name = "for_each"
    inplace: bool = False

    def _form(self) -> Form:
        return form_of(type(self), function_form(self.fn), bool(self.inplace))

    def bind(self, values: tuple[Any, ...]) -> MapCall:
        columns, shape = columns_of(self.name, split_values(self, values))
        if self.inplace:
            for position, column in enumerate(columns):
                if column.shape != shape:
                    raise ValueError(
                        f"{self.name}: with inplace=True, column {position} cannot be stretched "
                        f"from {column.shape} to {shape}; write transform(fn, out=...) instead"
                    )
            require_writable(f"{self.name}: with inplace=True, a column", columns)
        return MapCall(columns, shape, columns if self.inplace else (), values)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        self._require_accepts_rows(before)
        return before.may_raise()


@frozen_step
class ForEachN(ForEach):
    name = "for_each_n"
    n: int = 0

    def bind(self, values: tuple[Any, ...]) -> MapCall:
        call = super().bind(values)
        if self.n > call.rows:
            raise ValueError(f"for_each_n: n is {self.n}, but there are {call.rows} rows")
        return call._replace(limit=self.n)

    def __repr__(self) -> str:
        return f"for_each_n({self.n}, {spell(self.fn)}{', inplace=True' * self.inplace})"


@frozen_step
class Transform(FunctionMap):
    name = "transform"
    out: Any = None

    @property
    def arguments(self) -> tuple[Any, ...]:
        return (self.out,)

    def _form(self) -> Form:
        return form_of(
            type(self),
            function_form(self.fn),
            None if self.out is None else argument_form(self.out),
        )

    def bind(self, values: tuple[Any, ...]) -> MapCall:
        columns, shape = columns_of(self.name, split_values(self, values))
        if self.out is None:
            return MapCall(columns, shape)
        outputs = outputs_of(self.name, substituted(self.out, values), shape)
        require_apart(self.name, outputs, "the input", columns, may_be_same=True)
        return MapCall(columns, shape, outputs, tuple([output.source for output in outputs]))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        self._require_accepts_rows(before)
        return before._replace(values=ANY_VALUES, counted=False, samples=None).may_raise()


@algorithm
def for_each(fn: Callable[..., Any], *, inplace: bool = False) -> ForEach:
    """Call a function on each row of the columns, then send the same arrays on.

    Args:
        fn: Called as `fn(*row)`, with one number from each column.
        inplace: If true, the function's result replaces the row; return a tuple for several
            columns. Otherwise the result is ignored.

    >>> from senders import just, sync_wait
    >>> sync_wait(just(np.array([1, 2])) | for_each(lambda x: x * 10, inplace=True))
    (array([10, 20]),)
    """
    return ForEach(fn, inplace)


@algorithm
def for_each_n(n: SupportsIndex, fn: Callable[..., Any], *, inplace: bool = False) -> ForEach:
    """Like `for_each`, but only for the first `n` rows, in C order.

    Args:
        n: How many rows to visit. It is a `ValueError` if the columns have fewer.
        fn: Called as `fn(*row)`, with one number from each column.
        inplace: If true, the function's result replaces the row. Otherwise the result is ignored.

    >>> from senders import just, sync_wait
    >>> sync_wait(just(np.array([1, 2, 3])) | for_each_n(2, lambda x: -x, inplace=True))
    (array([-1, -2,  3]),)
    """
    return ForEachN(fn, inplace, as_count(n, "for_each_n: n"))


@algorithm
def transform(fn: Callable[..., Any], *, out: Any = None) -> Transform:
    """Call a function on each row of the columns, and send the results as new columns.

    Args:
        fn: Called as `fn(*row)`, with one number from each column. Return a number to make one
            column, or a tuple to make several.
        out: Where to write the results, instead of new arrays: an array, a tuple of arrays, or
            `arg(k)`. It may be the input itself, but must not otherwise overlap it.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([1, 2], [10, 20]) | transform(lambda x, y: (x + y, x * y)))
    (array([11, 22]), array([10, 40]))
    """
    return Transform(fn, out)
