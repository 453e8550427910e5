"""Helpers for broadcasting and axes. They also accept the symbolic sizes of a traced plan."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from senders._internal import View, spell

Shape: TypeAlias = tuple[int, ...]


def joint_shape(shapes: Sequence[Shape]) -> Shape | None:
    """`np.broadcast_shapes`, or `None` if they do not broadcast."""
    shape: list[int] = []
    for axis in range(-max(map(len, shapes)), 0):
        joint, *others = (it[axis] for it in shapes if len(it) >= -axis)
        for extent in others:
            if extent != joint and extent != 1:
                if joint != 1:
                    return None
                joint = extent
        shape.append(joint)
    return tuple(shape)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(it == wanted or it == 1 for it, wanted in pairs)


def home_among(columns: Sequence[View], shape: Shape) -> View:
    """The first column that has the full shape. Results use its library and its device."""
    whole = (it for it in columns if len(it.shape) == len(shape) and it.shape == shape)
    return next(itertools.chain(whole, (it for it in columns if it.shape)))


def replaced_at(shape: Shape, axis: int, *extents: int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def as_axis(candidate: Any, adaptor: str) -> int:
    if isinstance(candidate, bool) or not hasattr(candidate, "__index__"):
        raise TypeError(f"{adaptor}: axis must be one integer, not {spell(candidate)}")
    return operator.index(candidate)


def axis_in(shape: Shape, axis: int, adaptor: str) -> int:
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"{adaptor}: axis {axis} is out of range for columns of shape {shape}")
    return axis % len(shape)
