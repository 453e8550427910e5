"""Values that the host reads before a launch: a `bulk`'s shape, a segment length, an attribute.

`bind` reads them before any kernel of its plan has run. So if such a value may depend on what an
earlier kernel writes, the region ends there, and the value is read once that kernel is done.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from senders._internal import PLAIN_TYPES, Step, View, as_count, view_of

from ..compiler._internal import GetterMustWait, ask_follows_writes
from ._commands import Launch
from ._endings import NeedsContents
from ._memory import PendingArray, pending_in, replaced
from ._script import Script
from ._symbols import Ref, value_of
from ._then_kernel import arrays_read_by
from ._views import buffer_ref, example_of, rebuilt

_LAYOUT_NAMES = frozenset(
    {"shape", "size", "ndim", "dtype", "itemsize", "nbytes", "strides", "device", "flags"}
    | {"numel", "nelement", "dim", "ndimension", "stride", "element_size", "is_contiguous"}
)
_VIEW_NAMES = frozenset(
    {"T", "mT", "real", "imag", "ravel", "flatten", "reshape", "view", "transpose", "squeeze", "t"}
)


class _Sealed:
    """An array that a kernel has yet to write. It shows its shape, and not its contents."""

    def __init__(self, array: Any) -> None:
        self.__array = array

    def __len__(self) -> int:
        return len(self.__array)

    def __getitem__(self, key: Any) -> Any:
        return _Sealed(self.__array[key])

    def __getattr__(self, name: str) -> Any:
        if name in _LAYOUT_NAMES:
            return getattr(self.__array, name)
        if name not in _VIEW_NAMES:
            raise AttributeError(f"{name}: the elements of this array are not computed yet")
        found = getattr(self.__array, name)
        return (lambda *args: _Sealed(found(*args))) if callable(found) else _Sealed(found)

    def __bool__(self, *others: object) -> bool:
        raise TypeError("the elements of this array are not computed yet")

    __eq__ = __ne__ = __array__ = __bool__


def _asked(
    answers: dict[Hashable, Any], turn: int, ask: Callable[[Any, Any], Any], step: Step, given: Any
) -> Any:
    """Memoize `ask`, so that a run that tries several plans calls a user's function only once."""
    key = id(step), turn
    if key not in answers:
        answers[key] = ask(step, given)
    return answers[key]


class HostReads:
    def __init__(self, script: Script, *, follows_work: bool) -> None:
        self._script = script
        # Whether this run has earlier plans, whose kernels may have written any array.
        self._follows_work = follows_work
        self._written: list[View] = []
        # One counter serves all steps, since two steps that are distinct on this run may be the
        # same object on a later one.
        self._turns = itertools.count()
        self.count = 0  # the number of reads so far that a later write could make stale

    @property
    def has_written(self) -> bool:
        return self._follows_work or bool(self._written)

    def note_writes(self, launch: Launch) -> None:
        for view in map(launch.views.__getitem__, launch.kernel.written):
            if not any(view is it for it in self._written):
                self._written.append(view)

    @contextlib.contextmanager
    def of_getters(self, step: Step) -> Iterator[None]:
        """Plan `step` within this block, since that may call getters such as `cached_property`.

        If a getter must wait for an earlier kernel, the region ends.
        """

        def follows_writes() -> bool:
            self.count += 1
            return self.has_written

        token = ask_follows_writes.set(follows_writes)
        try:
            yield
        except GetterMustWait as wait:
            raise NeedsContents(
                step, need=f"{step!r} reads .{wait.name}, which may depend on an earlier kernel"
            ) from None
        finally:
            ask_follows_writes.reset(token)

    def _may_be_stale(self, candidate: Any) -> bool:
        if not self.has_written or type(value_of(candidate)) in PLAIN_TYPES:
            if isinstance(candidate, Ref) and self.has_written:
                candidate.guard_type()
            return False
        try:
            view = view_of(candidate)
        except TypeError:  # No kernel can use it.
            return False
        return view is not None and (self._follows_work or any(map(view.overlaps, self._written)))

    def answer(self, ask: Callable[[Any, Any], Any], step: Ref, given: Any) -> Ref:
        """Return a stand-in for `ask(step, given)`, which calls one of the user's functions."""
        inputs = _asked, self._script.parameter("answers"), next(self._turns), ask, step, given
        return self._script.follow("{}({}, {}, {}, {}, {})", *inputs, is_required=True)

    def count_of(self, step: Step, argument: Any, what: str) -> int:
        if isinstance(value_of(argument), PendingArray | tuple):
            try:
                as_count(example_of(argument), what)
            except TypeError as error:
                raise NeedsContents(step, error) from None
        ref = self._script.ref(argument)
        if ref.guard_type() is int and 0 <= (count := ref.as_size()) < 2**63:
            return count  # type: ignore[no-any-return]
        self.count += 1
        if self._may_be_stale(ref):
            raise NeedsContents(step)
        return self._script.follow("{}({}, {})", as_count, ref, what).as_size()  # type: ignore[no-any-return]

    def shape_of(self, step: Ref, values: tuple[Any, ...]) -> int:
        """Return the number of indices that a `bulk` has."""
        script, shape, bulk = self._script, step.attribute("shape"), step.value
        if not callable(shape.value):
            return self.count_of(bulk, shape, f"{bulk.name}: shape")
        if shape.value is len and len(values) == 1:
            if isinstance(values[0], Ref):
                return script.follow("len({})", values[0]).as_size()  # type: ignore[no-any-return]
            if isinstance(values[0], PendingArray) and values[0].shape:
                return values[0].shape[0]
        self.count += 1
        if self.has_written and any(map(self._may_be_stale, arrays_read_by(shape, values))):
            raise NeedsContents(bulk)

        def sealed(value: Any) -> Any:
            is_stale = isinstance(value, Ref) and self._may_be_stale(value)
            return script.follow("{}({})", _Sealed, value) if is_stale else value

        given = rebuilt(script, replaced(values, sealed), functools.partial(buffer_ref, script))
        try:
            return self.answer(type(bulk).size, step, given).as_size()  # type: ignore[no-any-return]
        except Exception as error:
            has_pending = bool(pending_in(example_of(values)))
            if given is values and not has_pending:
                raise
            raise NeedsContents(bulk, error if has_pending else None) from None
