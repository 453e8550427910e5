"""The errors that torch and JAX share, so that both use the same words."""

from collections.abc import Callable
from typing import Any

from senders._internal import spell

from ._template import Split

SECOND_DERIVATIVE = (
    "as_function has no second derivative: its gradient cannot be differentiated again"
)
FORWARD_MODE = "as_function has no forward-mode derivative (jvp); use reverse mode"


def require_captures_inactive(split: Split, is_active: Callable[[Any], bool], detach: str) -> None:
    for name, array in split.captures():
        if is_active(array):
            raise TypeError(
                f"as_function: a function of the pipeline captures {name}, which needs a gradient "
                "and would get none. Send it as a column, as in just(x, w) | transform(lambda x, "
                f"w: ...), or pass it through {detach} first"
            ) from None


def require_inactive(split: Split, is_active: Callable[[Any], bool], detach: str) -> None:
    require_captures_inactive(split, is_active, detach)
    for array in filter(is_active, split.leaves):
        raise TypeError(
            f"as_function: {spell(array)} needs a gradient, but only columns and init= can get "
            f"one. Send it as a column, or pass it through {detach} first"
        ) from None
