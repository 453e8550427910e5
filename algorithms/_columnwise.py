"""`astype` and `with_index`: maps that need no function."""

from typing import Any, SupportsIndex

import numpy as np

from senders._internal import (
    VALUE,
    Completion,
    DType,
    Env,
    Form,
    Inferred,
    Outcome,
    TypeChecker,
    form_of,
    frozen_step,
    spell,
)

from ._columns import (
    as_columns,
    at_home,
    broadcast_array,
    columns_of,
    host_array,
    split_values,
)
from ._map import Map, MapCall
from ._mistakes import algorithm
from ._promotion import dtypes_for, named_dtypes
from ._shapes import as_axis, axis_in
from ._virtual import Counter, Virtual, positions_in


class Columnwise(Map):
    added = 0  # how many columns the step adds

    def bind(self, values: tuple[Any, ...]) -> MapCall:
        return MapCall(*columns_of(self.name, split_values(self, values)))

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        return as_columns(self, before, self.added)


@frozen_step
class AsType(Columnwise):
    name = "astype"
    dtype: DType | tuple[DType, ...]

    def _form(self) -> Form:
        return form_of(type(self), self.dtype)

    def bind(self, values: tuple[Any, ...]) -> MapCall:
        call = super().bind(values)
        dtypes_for(self.name, self.dtype, len(call.columns))
        return call

    def receive(self, completion: Completion, env: Env) -> Outcome:
        columns, shape, *_ = self.bind(completion.values)
        pairs = zip(columns, dtypes_for(self.name, self.dtype, len(columns)), strict=True)
        with np.errstate(all="ignore"):  # Kernels do not warn either.
            made = [broadcast_array(it, shape, self.name).astype(dtype, "C") for it, dtype in pairs]
        return Completion(VALUE, at_home(made, columns, shape), completion.place)

    def __repr__(self) -> str:
        names = map(str, self.dtype) if isinstance(self.dtype, tuple) else None
        return f"astype({self.dtype if names is None else spell(tuple(names))})"


@frozen_step
class WithIndex(Columnwise):
    name = "with_index"
    added = 1
    axis: int | None = None

    def _form(self) -> Form:
        return form_of(type(self), self.axis)

    def bind(self, values: tuple[Any, ...]) -> MapCall:
        call = super().bind(values)
        if len(call.columns) == self.most_columns:
            raise ValueError(f"{self.name} would make more than {self.most_columns} columns")
        self.positions(call.shape)
        return call

    def positions(self, shape: tuple[int, ...]) -> Counter:
        axis = None if self.axis is None else axis_in(shape, self.axis, self.name)
        return positions_in(shape, axis)

    def receive(self, completion: Completion, env: Env) -> Outcome:
        columns, shape, *_ = self.bind(completion.values)
        for column in columns:
            if not isinstance(column, Virtual):
                host_array(column, self.name)  # This raises for a device array.
        index = at_home([self.positions(shape).built()], columns, shape)
        return Completion(VALUE, (*completion.values, *index), completion.place)


@frozen_step
class Lag(WithIndex):
    """A `with_index` for gradients, which also reads some columns `distance` rows earlier.

    The first row along the axis has no earlier row, so it reads itself. This step is only used
    first in a compiled pipeline, on whole columns.
    """

    name = "lag"
    lagged: tuple[int, ...] = ()
    distance: int = 1  # or -1

    def _form(self) -> Form:
        return form_of(type(self), self.axis, self.lagged, self.distance)


@algorithm
def astype(dtype: Any) -> AsType:
    """Convert each column to another type, and send the new columns.

    Args:
        dtype: A NumPy, torch or JAX type for all the columns, or a tuple with one for each.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([1.5, 2.5]) | astype(np.int32))
    (array([1, 2], dtype=int32),)
    """
    return AsType(named_dtypes("astype", dtype))


@algorithm
def with_index(axis: SupportsIndex | None = None) -> WithIndex:
    """Send the columns, followed by an int64 column that holds each element's position.

    Args:
        axis: The axis along which to count. By default, all elements are counted in C order.

    >>> from senders import just, sync_wait
    >>> sync_wait(just(np.array([5, 7])) | with_index())
    (array([5, 7]), array([0, 1]))
    """
    return WithIndex(None if axis is None else as_axis(axis, "with_index"))
