"""The state of arithmetic on whole arrays, which `_elementwise` compiles."""

import itertools
from collections.abc import Callable

from ._diagnostics import Diagnostics
from ._ir import FALSE, Expression
from ._values import Aggregate, Array, ComputedArray, Value


class WholeArrayState:
    def __init__(self) -> None:
        # Whether arithmetic on the arguments is to be spread over the kernel's indices, as in a
        # `then`. Otherwise each thread does all of it.
        self.is_spread = False
        self.is_single = False  # whether the kernel is a `then` that has only one thread
        self.is_empty: Expression = FALSE  # whether the kernel runs although the arrays are empty
        # Gives the address of an array's element at the kernel's index. It is `None` in a
        # kernel that does not allow arithmetic on whole arrays.
        self.element_of: Callable[[Array], Expression] | None = None
        # Sets of slots. The arrays of each set must broadcast to the kernel's shape.
        self.same_shape: list[frozenset[int]] = []
        self.identities = itertools.count(1)  # gives each computed array its `identity`
        # Whether a computed array may have two names. If so, `+=` would update only one of them.
        self.may_alias = False
        self.joins_views = False  # whether an array of unknown identity may be a .real or an .imag
        # Maps a computed array's identity to those of the arrays that would share its memory in
        # NumPy, such as `z` and `z.real`.
        self._sharing: dict[int, set[int]] = {}
        # The arrays that missed an in-place update of an array whose memory they should share.
        self._outdated: set[int] = set()

    def share(self, whole: ComputedArray, part: ComputedArray) -> None:
        group = self._sharing.setdefault(whole.identity, {whole.identity})
        group.add(part.identity)
        self._sharing[part.identity] = group

    def is_shared(self, array: ComputedArray) -> bool:
        return array.memory is not None or array.identity in self._sharing

    def may_have_two_names(self, array: ComputedArray) -> bool:
        return self.may_alias or (self.joins_views and not array.identity)

    def note_update(self, array: ComputedArray) -> None:
        self._outdated |= self._sharing.get(array.identity, set()) - {array.identity}

    def require_current(self, value: Value, diagnostics: Diagnostics) -> None:
        if isinstance(value, ComputedArray) and value.identity in self._outdated:
            raise diagnostics.error(
                "a computed array and its .real or .imag do not share updates in a kernel",
                "write a = a * b, not a *= b",
            )
        for item in value.items if self._outdated and isinstance(value, Aggregate) else ():
            self.require_current(item, diagnostics)
