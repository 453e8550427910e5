"""A user's array while a plan is traced. Its type is guarded, and its layout is symbols."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from senders._internal import PLAIN_TYPES, Located, View, adapter_for, converted, view_of

from ..compiler._internal import StoredNumber
from ._memory import Buffer, Deferred, PendingArray, PendingNumber, replaced
from ._symbols import Ref, decided, value_of

if TYPE_CHECKING:
    from ._script import Script


class TracedView(View):
    __slots__ = ("example", "owner")

    def __init__(self, source: Ref, owner: Ref, example: View, located: Ref, unit: int) -> None:
        _, address, shape, strides = located.items()
        super().__init__(
            source,
            example.library,
            example.dtype,
            tuple(it.as_size() for it in shape.items()),
            tuple(it.as_size() * unit for it in strides.items()),
            address.as_size(),
            example.device,
            example.readonly,
            None if example.host is None else _UNREAD,
        )
        self.owner = owner  # keeps the memory alive: the array, or its `View`
        self.example = example

    def _decide(self, question: Callable[..., bool], *others: View) -> bool:
        return decided(question, self.layout, *[it.layout for it in others])

    def described(self) -> Ref:
        """Its `View` on each run."""
        if isinstance(self.owner.value, View):
            return self.owner
        return self.owner.script.follow("{}({})", view_of, self.owner)


class _TracedNumber(TracedView, StoredNumber):
    __slots__ = ("kind",)


_UNREAD: Any = "on the host"  # in place of the contents, which tracing never reads


def _locate(view: View) -> Located:
    address = view.address + (view.buffer.address if isinstance(view, PendingArray) else 0)
    home = view.library, view.device, view.host is None
    traits = type(view), getattr(view, "kind", None), view.dtype, view.ndim, view.readonly, home
    return traits, address, view.shape, view.strides


def traced_view(array: Ref, *, converts: bool) -> TracedView | None:
    script = array.script
    kind, adapter = array.guard_type(), adapter_for(array.value)
    locate: Callable[[Any], Located]
    if adapter is not None:
        owner, example = array, adapter.describe(array.value)
        locate, unit = adapter.locate, 1 if adapter.counts_bytes else example.dtype.itemsize
    elif kind in PLAIN_TYPES and not converts:
        return None
    else:
        owner = script.follow("{}({})", converted if converts else view_of, array)
        if owner.is_same(None):
            return None
        example, locate, unit = owner.value, _locate, 1
    located = script.follow("{}({})", locate, owner)
    script.guard("{}[0] == {}", located, _Traits(located.value[0]))
    if not isinstance(example, StoredNumber):
        return TracedView(array, owner, example, located, unit)
    number = _TracedNumber(array, owner, example, located, unit)
    number.kind = example.kind
    return number


class _Traits(tuple[Any, ...]):
    """A tuple that a script takes as one constant."""


def example_of(value: Any) -> Any:
    """`value` as it is on the first run, with no stand-in."""

    def concrete(leaf: Any) -> Any:
        if isinstance(leaf, TracedView):
            return leaf.example
        if isinstance(leaf, Deferred):
            return Deferred(leaf.recipe, example_of(leaf.parts), example_of(leaf.held))
        if isinstance(leaf, slice):
            return slice(*example_of((leaf.start, leaf.stop, leaf.step)))
        if isinstance(leaf, PendingArray):
            return leaf.over(leaf.buffer.example(), example_of(leaf.slices))
        return value_of(leaf)

    return replaced(value, concrete)


def rebuilt(script: Script, value: Any, buffer_of: Callable[[Buffer], Ref]) -> Any:
    """`value`, with a stand-in for each part that must be made anew on each run."""

    def ref(leaf: Any) -> Any:
        if isinstance(leaf, Deferred):
            parts, held = rebuilt(script, (leaf.parts, leaf.held), buffer_of)
            return script.follow("{}({}, {}, {})", Deferred, leaf.recipe, parts, held)
        if isinstance(leaf, PendingNumber):
            kind = functools.partial(PendingNumber, leaf.kind)
            return script.follow("{}({})", kind, buffer_of(leaf.buffer))
        if isinstance(leaf, PendingArray):
            whole = script.follow("{}({})", PendingArray, buffer_of(leaf.buffer))
            return functools.reduce(Ref.item, leaf.slices, whole)
        return leaf

    return replaced(value, ref)


def buffer_ref(script: Script, buffer: Buffer, memory: Any = (None, 0)) -> Ref:
    """A buffer like this one on each run. `memory` is an array and its address."""
    description = buffer.dtype, buffer.shape, buffer.library, buffer.device
    return script.follow("{}(*{}, *{})", Buffer, description, memory)
