"""Operands: the arrays that a kernel reads or writes at its own index.

Each is broadcast to the joint shape, with a fold's axis moved last.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from senders._internal import View
from senders.algorithms._internal import Constant, Counter, Shape

from ..compiler._internal import Array, Number, Program, StoredNumber, number_of
from ._layouts import Axes


class Operand(NamedTuple):
    view: View
    label: str
    axes: Axes  # the shape and strides with which the kernel sees it
    is_loose: bool = False  # whether it may have any strides, even if the others are contiguous
    is_number: bool = False  # whether it is passed as a scalar, which may be a Python number

    @property
    def root(self) -> Any:
        return self.view.source if isinstance(self.view, Constant) else self.view

    @property
    def form(self) -> Hashable:
        is_counter = isinstance(self.view, Counter)
        return self.label, is_counter, self.is_loose, self.is_number, len(self.axes.shape)

    def declared(self, program: Program, position: int) -> Array | Number:
        root, rank = program.captures.root(position, self.label), len(self.axes.shape)
        if self.is_number:
            return number_of(program, root)
        if isinstance(self.view, Counter):
            return program.arguments.counter(root, rank)
        if self.is_loose:
            return program.arguments.loose_array(root, rank)
        found = program.arguments.resolve(root)
        # If no column has any dimensions, a computed number counts as a 0-d array.
        return found if isinstance(found, Array) else program.arguments.arrays[-1].array


class Space(NamedTuple):
    """The elements that a kernel's index counts, in C order once `axis` is moved to the end."""

    shape: Shape
    axis: int | None = None

    def operand(self, view: View, label: str, at: Sequence[int] | None = None) -> Operand:
        """Make an operand of the view. `at` lists the axes that it has; by default, the last."""
        rank, itemsize = len(self.shape), view.dtype.itemsize
        if not view.ndim and not (isinstance(view, Counter) and rank):
            is_number = isinstance(view, Constant | StoredNumber) and bool(rank)
            return Operand(view, label, Axes((), (), itemsize), is_number=is_number)
        at = range(rank - view.ndim, rank) if at is None else at
        strides, is_loose = [0] * rank, isinstance(view, Counter) or view.ndim != rank
        for axis, extent, stride in zip(at, view.shape, view.strides, strict=True):
            if extent == self.shape[axis]:
                strides[axis] = stride
            else:
                is_loose = True
        order = sorted(range(rank), key=lambda it: it == self.axis)
        shape = tuple(self.shape[it] for it in order)
        axes = Axes(shape, tuple(strides[it] for it in order), itemsize)
        return Operand(view, label, axes, is_loose)


def declared(program: Program, operands: Sequence[Operand]) -> dict[str, list[Any]]:
    """Declare the operands in the program, and return them grouped by label.

    They are the kernel's first roots, so they become its first array arguments.
    """
    found = defaultdict(list)
    for position, operand in enumerate(operands):
        found[operand.label].append(operand.declared(program, position))
    return found


def axes_of(operands: Sequence[Operand]) -> tuple[Axes, ...]:
    """Return the axes of the operands that are array arguments, in the kernel's order."""
    return tuple(it.axes for it in operands if not isinstance(it.view, Constant))
