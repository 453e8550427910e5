"""The state of arithmetic on whole arrays, which `_elementwise` compiles."""

import itertools
from collections.abc import Callable

from ._values import Array


class WholeArrayState:
    def __init__(self) -> None:
        # Gives the C++ address of an array's element at the kernel's index. It is `None` in a
        # kernel that does not allow arithmetic on whole arrays.
        self.element_of: Callable[[Array], str] | None = None
        # Sets of slots. The arrays of each set must broadcast to the kernel's shape.
        self.same_shape: list[frozenset[int]] = []
        self.identities = itertools.count(1)  # numbers the computed arrays
        # Whether a computed array may have two names. If so, `+=` would update only one of them.
        self.may_alias = False
