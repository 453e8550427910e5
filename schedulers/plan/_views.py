"""A user's array while a plan is traced.

Its type is guarded. Its shape, strides and address are stand-ins.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from senders._internal import PLAIN_TYPES, Locator, View, adapter_for, converted, view_of

from ..compiler._internal import StoredNumber
from ._memory import Buffer, Deferred, PendingArray, PendingNumber, replaced
from ._symbols import Ref, decided, value_of

if TYPE_CHECKING:
    from ._script import Script


@functools.cache
def _remembering(question: Callable[..., bool]) -> Callable[..., bool]:
    """Cache the question's answers. A guard asks on each run, mostly about the same layouts."""
    return functools.lru_cache(maxsize=256)(question)


class TracedView(View):
    __slots__ = ("example", "owner")

    def __init__(self, source: Ref, owner: Ref, example: View, locator: Locator) -> None:
        script = owner.script
        for guard, constant in locator.guards:
            script.guard(guard, owner, constant)
        strides, shape = (script.follow(it, owner) for it in (locator.strides, locator.shape))
        script.guard("len({}) == {}", strides, example.ndim)
        find = locator.address
        address = (find, owner) if isinstance(find, str) else ("{}({})", find, owner)
        super().__init__(
            source,
            example.library,
            example.dtype,
            tuple(it.as_size() for it in shape.items()),
            tuple(it.as_size() * locator.unit for it in strides.items()),
            script.follow(*address, is_required=True).as_size(),
            example.device,
            example.readonly,
            None if example.host is None else _UNREAD,
        )
        if locator.has_memory:
            script.guard(locator.has_memory, owner, self.address)
        self.owner = owner  # keeps the memory alive: the array, or its `View`
        self.example = example

    def _decide(self, question: Callable[..., bool], *others: View) -> bool:
        return decided(_remembering(question), self.layout, *[it.layout for it in others])

    def mark_written(self) -> None:
        """Have `pack` tell the array's library, on each run, that the array is being written."""
        if mark := self.library.write_marker():
            owner = self.owner
            is_described = isinstance(owner.value, View)
            template = "{}({}.source)" if is_described else "{}({})"
            owner.script.follow(template, mark, owner, is_required=True)

    def described(self) -> Ref:
        """Return a stand-in for the array's `View`."""
        if isinstance(self.owner.value, View):
            return self.owner
        return self.owner.script.follow("{}({})", view_of, self.owner)


class _TracedNumber(TracedView, StoredNumber):
    __slots__ = ("kind",)


_UNREAD: Any = "on the host"  # in place of the contents, which tracing never reads


def _locator_of(view: View) -> Locator:
    """Return a locator that reads the layout from a `View`, which each run makes of the array."""
    names = "dtype", "library", "device", "readonly", *["kind"] * isinstance(view, StoredNumber)
    guards = [
        ("type({0}) is {1}", type(view)),
        ("({0}.host is None) is {1}", view.host is None),
        *((f"{{0}}.{name} == {{1}}", getattr(view, name)) for name in names),
    ]
    address = "{0}.address" + " + {0}.buffer.address" * isinstance(view, PendingArray)
    return Locator(guards, address, "{0}.shape", "{0}.strides")


def traced_view(array: Ref, *, converts: bool) -> TracedView | None:
    if array.guard_type() in PLAIN_TYPES and not converts:
        return None
    adapter = adapter_for(array.value)
    example = None if adapter is None else adapter.describe(array.value)
    if example is not None and (locator := example.library.locator(example)):
        return TracedView(array, array, example, locator)
    owner = array.script.follow("{}({})", converted if converts else view_of, array)
    if owner.is_same(None):
        return None
    if not isinstance(owner.value, StoredNumber):
        return TracedView(array, owner, owner.value, _locator_of(owner.value))
    number = _TracedNumber(array, owner, owner.value, _locator_of(owner.value))
    number.kind = owner.value.kind
    return number


def example_of(value: Any) -> Any:
    """Return `value` as it is on the first run, with no stand-ins."""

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
    """Return `value` with each placeholder replaced by a stand-in that makes it on each run."""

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
    """Return a stand-in that makes such a buffer on each run. `memory` is (array, address)."""
    description = buffer.dtype, buffer.shape, buffer.library, buffer.device
    return script.follow("{}(*{}, *{})", Buffer, description, memory)
