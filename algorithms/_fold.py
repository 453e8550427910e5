"""The base class of scans and reductions ("folds"), which checks their arguments."""

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from senders._internal import (
    UNKNOWN,
    VALUE,
    Completion,
    Env,
    Form,
    Inferred,
    Outcome,
    TypeChecker,
    View,
    as_count,
    first_annotation,
    form_of,
    frozen_step,
    function_form,
    is_named_tuple,
    require_accepts,
    require_callable,
    view_of,
)

from ._columns import (
    TakesColumns,
    arg_positions,
    argument_form,
    as_columns,
    at_home,
    columns_of,
    numeric_view,
    outputs_of,
    require_apart,
    require_count,
    split_values,
    substituted,
)
from ._folder import FoldCall, Folder, Widened
from ._mistakes import is_ambiguous, mistaken_operator, warn_of_ambiguity
from ._operators import known_operator
from ._promotion import dtypes_for, named_dtypes
from ._segments import Segments
from ._shapes import Shape, as_axis, axis_in, broadcasts_to, replaced_at
from ._slowness import warn_if_slow


def _dtype_form(dtype: Any) -> Hashable:
    """The NumPy types that `dtype` names. It may be any object with a `dtype` attribute."""
    try:
        return named_dtypes("", dtype)
    except Exception:  # The error is reported when the step runs.
        return UNKNOWN


@frozen_step
class Fold(TakesColumns):
    op: Callable[..., Any]
    segments: Segments
    init: Any = None
    out: Any = None
    dtype: Any = None
    axis: int | None = None
    columns: int | None = None  # how many of the columns are folded

    def __post_init__(self) -> None:
        if self.op is not operator.add and type(self.op) is not FunctionType:
            if not callable(self.op):
                require_callable(self.op, f"{self.name}(op)")
            if error := mistaken_operator(self.name, self.op):
                raise error
        if self.axis is not None and type(self.axis) is not int:
            vars(self)["axis"] = as_axis(self.axis, self.name)
        if self.columns is not None:
            vars(self)["columns"] = as_count(self.columns, f"{self.name}: columns")

    def _form(self) -> Form:
        choice, taken = self.segments.choice, None
        dtype = None if self.dtype is None else _dtype_form(self.dtype)
        if choice.may_take_values or self.init is not None or self.out is not None:
            taken = tuple(map(argument_form, self.arguments))
        return form_of(type(self), function_form(self.op), dtype, self.options, choice, taken)

    @property
    def options(self) -> Hashable:
        raise NotImplementedError

    @property
    def arguments(self) -> tuple[Any, ...]:
        return (*self.segments.given.values(), self.init, self.out)

    @property
    def takes_values(self) -> bool:
        return bool(arg_positions(self.arguments))

    @property
    def is_sequential(self) -> bool:
        """Whether the caller asked for the rows to be combined strictly from left to right."""
        return False

    @property
    def keeps_rows(self) -> bool:
        """Whether the step gives a result for each element, and not only totals."""
        return True

    def result_shape(self, call: FoldCall) -> Shape:
        """The results' shape. If the length depends on the data, this gives its upper bound."""
        return call.shape if self.keeps_rows else self._reduced_shape(call, call.segments.rows)

    def _reduced_shape(self, call: FoldCall, uncounted: int) -> Shape:
        if call.axis is None:
            return ()
        if call.segments.spelling == "whole":
            return replaced_at(call.shape, call.axis)
        return call.shape_of_totals(uncounted)

    def _axis_in(self, shape: Shape) -> int | None:
        if self.axis is not None:
            return axis_in(shape, self.axis, self.name)
        if len(shape) != 1:
            raise ValueError(
                f"{self.name} takes 1-D columns, not columns of shape {shape}"
                + ", unless axis= says along which to fold" * bool(shape)
            )
        return 0

    def bind(self, values: tuple[Any, ...]) -> FoldCall:
        name = self.name
        columns, shape = columns_of(name, split_values(self, values))
        width = len(columns) if self.columns is None else self.columns
        if not 0 < width <= len(columns):
            raise ValueError(
                f"{name}: columns={width} is out of range for {len(columns)} column(s)"
            )
        axis = self._axis_in(shape)
        along = ((math.prod(shape),), 0) if axis is None else (shape, axis)
        call = FoldCall(columns, shape, axis, width, self.segments.bind(name, values, *along))
        init = substituted(self.init, values)
        if self.init is not None:
            call = call._replace(inits=self._inits(init, call))
        if self.out is not None:
            call = call._replace(outputs=self._outputs(substituted(self.out, values), call))
        dtypes = None if self.dtype is None else dtypes_for(name, self.dtype, width)
        return call._replace(dtypes=dtypes, row_class=self.row_class(init, width))

    def row_class(self, init: Any, width: int) -> type | None:
        annotated: Any = None if known_operator(self.op) else first_annotation(self.op)
        if is_named_tuple(annotated) and len(annotated._fields) == width:
            return annotated  # type: ignore[no-any-return]
        return type(init) if is_named_tuple(type(init)) and width > 1 else None

    def _inits(self, init: Any, call: FoldCall) -> tuple[Any, ...]:
        inits = list(init) if isinstance(init, tuple) else [init] * call.width
        require_count(self.name, "init", len(inits), call.width)
        for position, item in enumerate(inits):
            if isinstance(item, list | range | tuple) or view_of(item) is not None:
                inits[position] = view = numeric_view(item, f"{self.name}: init")
                if view.ndim:
                    self._require_fitting_init(view.shape, call)
        return tuple(inits)

    def _require_fitting_init(self, shape: Shape, call: FoldCall) -> None:
        segments, totals = call.segments, self._reduced_shape(call, 1) or (1,)
        if segments.number is None and len(call.shape) == 1:
            alone = " and no count=" * (segments.spelling == "ids")
            raise ValueError(f"{self.name}: with {segments.spelling}={alone}, init is one number")
        if not broadcasts_to(shape, totals):
            wanted = f"{segments.number} segment(s)" if len(call.shape) == 1 else f"totals {totals}"
            raise ValueError(
                f"{self.name}: init has shape {shape}, for {wanted}; give a number, or an array "
                f"that broadcasts to {totals}, and a tuple for columns"
            )

    def _outputs(self, out: Any, call: FoldCall) -> tuple[View, ...]:
        name, segments = self.name, call.segments
        is_placed = "out_offsets" in segments.arrays
        outputs = outputs_of(name, out, None if is_placed else self.result_shape(call))
        require_count(name, "out", len(outputs), call.width)
        if is_placed:
            assert call.axis is not None
            first = outputs[0].shape
            room = first[call.axis] if len(first) == len(call.shape) else 0
            if any(it.shape != replaced_at(call.shape, call.axis, room) for it in outputs):
                like = "1-D" if len(call.shape) == 1 else "like the columns but along the axis"
                raise ValueError(f"{name}: out must be {like}, and of one length")
        in_place = self.keeps_rows and not is_placed
        require_apart(name, outputs, "the input", call.folded, may_be_same=in_place)
        per_segment = [init for init in call.inits or () if isinstance(init, View)]
        others = {"a column that is not folded": call.columns[call.width :], "init": per_segment}
        for what, arrays in (others | {key: [it] for key, it in segments.arrays.items()}).items():
            require_apart(name, outputs, what, arrays, may_be_same=False)
        return outputs

    def receive(self, completion: Completion, env: Env) -> Outcome:
        call = self.bind(completion.values)
        folder = self.folder(call)
        if is_ambiguous(self.op, call.width):
            warn_of_ambiguity(self)
        if known_operator(self.op) is None:  # Built-in operators run in NumPy, which is fast.
            warn_if_slow(self, math.prod(call.shape), completion.place, env)
        while True:
            try:
                with np.errstate(all="ignore"):  # Kernels do not warn either.
                    results = self._run(call, folder)
            except Widened:
                continue  # Starting again is safe: with `out`, the type never widens.
            return Completion(VALUE, self._sent(call, results), completion.place)

    def folder(self, call: FoldCall) -> Folder:
        return Folder(self.name, self.op, call, is_sequential=self.is_sequential)

    def _run(self, call: FoldCall, folder: Folder) -> Sequence[Any]:
        """Compute the results, as NumPy arrays."""
        raise NotImplementedError

    def _sent(self, call: FoldCall, results: Sequence[Any]) -> tuple[Any, ...]:
        others = [it.source for it in call.columns[len(results) :]]
        if call.outputs is not None:
            return (*(it.source for it in call.outputs), *others)
        if not (self.keeps_rows or results[0].shape):
            return tuple(it[()] for it in results)
        return (*at_home(results, call.columns, call.shape), *others)

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        require_accepts(self.name, self.op, [] if known_operator(self.op) else [(Any, Any)])
        return as_columns(self, before)
