"""An algorithm's arguments at run time: its columns, `arg(k)` and `out`."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from senders._internal import (
    ANY_VALUES,
    Inferred,
    Step,
    View,
    as_count,
    category_of,
    converted,
    spell,
    view_of,
)

from ._foreign import remedy_for_ragged
from ._shapes import Shape, home_among, joint_shape
from ._virtual import Constant, Virtual, virtual_column

MAX_COLUMNS = 32
MAX_DIMENSIONS = 8


@dataclass(frozen=True, repr=False)
class Arg:
    position: int

    def __repr__(self) -> str:
        return f"arg({self.position})"


def arg(k: int) -> Arg:
    """Use one of the previous step's values as an option of an algorithm.

    An algorithm normally treats every value that it receives as a column. With `offsets=arg(1)`, it
    takes the second value as its offsets, and only the other values as columns. This works for
    `init`, `out` and the options that give segments.

    Args:
        k: The value's position, counting from 0.

    >>> from senders import just, sync_wait
    >>> from senders.algorithms import segmented_scan
    >>> sync_wait(just([1, 2, 3], [0, 2, 3]) | segmented_scan(offsets=arg(1)))
    (array([1, 3, 3]),)
    """
    return Arg(as_count(k, "arg(k): k"))


def arg_positions(arguments: Iterable[Any]) -> set[int]:
    """The positions of the values that `arg(k)` refers to in these arguments."""
    positions = set()
    for argument in arguments:
        for part in argument if isinstance(argument, tuple) else (argument,):
            if isinstance(part, Arg):
                positions.add(part.position)
    return positions


def argument_form(argument: Any) -> Hashable:
    """An argument's part of its step's form: whether it is given, and any `arg(k)` in it."""
    if argument is None or type(argument) is Arg:
        return argument
    if isinstance(argument, tuple) and Arg in map(type, argument):
        return type(argument), *[it if type(it) is Arg else None for it in argument]
    return True


class TakesColumns(Step):
    """A step that works on columns: a map, a scan or a reduction."""

    most_columns = MAX_COLUMNS  # The steps that are derived for a gradient may have more.

    @property
    def arguments(self) -> tuple[Any, ...]:
        """The step's arguments that may be `arg(k)`."""
        return ()


def split_values(step: TakesColumns, values: Sequence[Any]) -> Sequence[Any]:
    """The values that are columns, which are those that no `arg(k)` refers to."""
    adaptor, taken = step.name, arg_positions(step.arguments)
    if taken:
        if max(taken) >= len(values):
            raise TypeError(f"{adaptor}: arg({max(taken)}) is past the {len(values)} value(s) sent")
        values = [value for position, value in enumerate(values) if position not in taken]
    if not values:
        raise TypeError(
            f"{adaptor} got no columns; write just(array) | {adaptor}(...), "
            "or add a return to the function before it"
        )
    if len(values) > step.most_columns:
        raise ValueError(f"{adaptor} takes at most {step.most_columns} columns, not {len(values)}")
    return values


def as_columns(step: TakesColumns, before: Inferred, added: int = 0) -> Inferred:
    """Infer the result of a step that sends one value for each column, plus `added` more."""
    values = ANY_VALUES
    if before.counted:
        widths = (len(split_values(step, it)) for it in before.values)
        values = frozenset((Any,) * (width + added) for width in widths)
    return before._replace(values=values, samples=None).may_raise()


def with_items(model: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of `items`. If `model` is a named tuple, the result has the same class."""
    return getattr(type(model), "_make", tuple)(items)


def substituted(argument: Any, values: Sequence[Any]) -> Any:
    """`argument`, with each `arg(k)` replaced by its value."""
    if isinstance(argument, Arg):
        return values[argument.position]
    if isinstance(argument, tuple) and Arg in map(type, argument):
        items = (values[it.position] if isinstance(it, Arg) else it for it in argument)
        return with_items(argument, items)
    return argument


def any_view(candidate: Any, what: str) -> View:
    """A view of `candidate`. Lists and the like are converted by NumPy, and are read-only."""
    try:
        view = view_of(candidate)
        return converted(candidate) if view is None else view
    except ValueError as error:
        raise ValueError(
            f"{what} is not a rectangular array: {error}{remedy_for_ragged(candidate)}"
        ) from None


def numeric_view(candidate: Any, what: str) -> View:
    view = any_view(candidate, what)
    if category_of(view.dtype) not in "biufc":
        names = {"O": "object", "S": "string", "U": "string", "T": "string", "V": "structured"}
        held = names.get(view.dtype.kind, view.dtype.name)
        raise TypeError(
            f"{what} must be an array of numbers, not of {held} type: {spell(candidate)}"
            f"{remedy_for_ragged(candidate)}"
        )
    if not view.dtype.isnative:
        raise TypeError(
            f"{what} has another byte order ({view.dtype.str}); "
            "convert it with array.astype(array.dtype.newbyteorder('='))"
        )
    if view.ndim > MAX_DIMENSIONS:
        raise ValueError(f"{what} has {view.ndim} dimensions; the limit is {MAX_DIMENSIONS}")
    return view


def columns_of(adaptor: str, values: Sequence[Any]) -> tuple[tuple[View, ...], Shape]:
    """The columns, each in its own shape, and the shape that they broadcast to."""

    def in_memory(position: int) -> View:
        return numeric_view(values[position], f"{adaptor}: column {position}")

    columns = [virtual_column(it) or in_memory(k) for k, it in enumerate(values)]
    shape = joint_shape([it.shape for it in columns])
    if shape is None:
        raise unlike_shapes(adaptor, [it.shape for it in columns])
    if not shape:  # With no array beside them, numbers are arrays of no dimensions.
        columns = [in_memory(k) if isinstance(it, Constant) else it for k, it in enumerate(columns)]
    return tuple(columns), shape


def unlike_shapes(adaptor: str, shapes: Sequence[Shape]) -> ValueError:
    listed = ", ".join(f"column {k} has {it}" for k, it in enumerate(shapes) if it)
    return ValueError(f"{adaptor}: columns must have one shape, or broadcast to one: {listed}")


def outputs_of(adaptor: str, out: Any, shape: tuple[int, ...] | None) -> tuple[View, ...]:
    """Views of the arrays in `out`, which must be writable, have `shape`, and not overlap."""
    arrays = out if isinstance(out, tuple) else (out,)
    for array in arrays:
        if view_of(array) is None:
            raise TypeError(
                f"{adaptor}: out must be an array, or a tuple of arrays, not {spell(array)}"
            )
    outputs = tuple([numeric_view(array, f"{adaptor}: out") for array in arrays])
    for output in outputs:
        if shape is not None and output.shape != shape:
            raise ValueError(f"{adaptor}: out has shape {output.shape}, but {shape} is needed")
    require_writable(f"{adaptor}: out", outputs)
    return outputs


def require_writable(what: str, outputs: Sequence[View]) -> None:
    for position, output in enumerate(outputs):
        if output.readonly:
            raise ValueError(f"{what} is read-only; pass an array that can be written")
        if output.overlaps_itself() or any(map(output.overlaps, outputs[:position])):
            raise ValueError(f"{what} has elements that share memory")


def require_apart(
    adaptor: str, outputs: Sequence[View], name: str, inputs: Iterable[View], *, may_be_same: bool
) -> None:
    for given in inputs:
        for output in outputs:
            if not (may_be_same and output.same_elements(given)) and output.overlaps(given):
                allowed = "be the input itself, or apart from it" if may_be_same else "be apart"
                raise ValueError(f"{adaptor}: out overlaps {name}; it must {allowed}")


def require_count(adaptor: str, what: str, given: int, needed: int) -> None:
    if given != needed:
        raise ValueError(f"{adaptor}: {what} has {given} item(s), for {needed} column(s)")


def host_array(view: View, adaptor: str) -> NDArray[Any]:
    if view.host is None:
        raise TypeError(
            f"{adaptor} got a device array, {spell(view.source)}, on a host scheduler. Put "
            "continues_on(StreamScheduler()) before it, or copy the array to the host"
        )
    return view.host


def broadcast_array(column: View, shape: Shape, adaptor: str) -> NDArray[Any]:
    """A column as a NumPy array of `shape`, for plain Python to read."""
    array = column.built() if isinstance(column, Virtual) else host_array(column, adaptor)
    return array if array.shape == shape else np.broadcast_to(array, shape)


def rows_of(columns: Sequence[View], shape: Shape, adaptor: str) -> Iterator[tuple[Any, ...]]:
    """Iterate over the rows in C order. Each row is read only when it is reached."""
    elements = [
        it.elements(shape) if isinstance(it, Virtual) else broadcast_array(it, shape, adaptor).flat
        for it in columns
    ]
    return zip(*elements, strict=True)


def at_home(arrays: Iterable[Any], columns: Sequence[View], shape: Shape) -> tuple[Any, ...]:
    """Convert results from NumPy to the array library that the columns belong to."""
    return tuple(map(home_among(columns, shape).library.from_host, arrays))


def written_array(view: View, adaptor: str) -> NDArray[Any]:
    """Like `host_array`, but also tells the array's library that it will be written."""
    array = host_array(view, adaptor)
    view.mark_written()
    return array
