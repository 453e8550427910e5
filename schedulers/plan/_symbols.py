"""The stand-ins on which a plan is traced.

Each has a variable in the plan's script, and that variable's value on the first run. Arithmetic on
a size adds a line to the script. A comparison gives the first run's answer, and adds a guard that
later runs get the same one.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from senders._internal import StandIn, View, is_named_tuple, spell

if TYPE_CHECKING:
    from ._script import Script


class Ref(StandIn):
    """A stand-in for an object that the plan looks up again on each run."""

    __slots__ = ("script", "value", "variable")

    def __init__(self, script: Script, variable: str, value: Any) -> None:
        self.script = script
        self.variable = variable
        self.value = value

    def attribute(self, name: str) -> Ref:
        return self.script.follow(f"{{}}.{name}", self)

    def item(self, key: Any) -> Ref:
        return self.script.follow("{}[{}]", self, key)

    def items(self) -> tuple[Ref, ...]:
        """Return a stand-in for each item. A form or a guard must already fix the length."""
        return tuple(map(self.item, range(len(self.value))))

    def guard_type(self) -> type:
        self.script.guard("type({}) is {}", self, kind := type(self.value))
        return kind

    def integers(self, function: Callable[[Any], tuple[int, ...]]) -> tuple[int, ...]:
        return computed(function, self)

    def through(self, function: Callable[[Any], Any]) -> Ref:
        return self.script.follow("{}({})", function, self)

    def is_same(self, other: Any) -> bool:
        return self is other or self.script.decide("{} is {}", self, other)

    def as_size(self) -> Any:
        """Return this stand-in as a `Size`. The value must be an `int` on every run."""
        return Size(self.script, self.variable, self.value)

    def view(self, *, converts: bool) -> View | None:
        return self.script.view_of(self, converts=converts)

    def __repr__(self) -> str:
        return spell(self.value)


def _arithmetic(sign: str, compute: Callable[[int, int], int], neutral: int | None) -> Any:
    def forwards(self: Size, other: Any) -> Any:
        if type(other) is not Size and other == neutral:
            return self
        return self.script.size(f"{{}} {sign} {{}}", compute, self, other)

    def backwards(self: Size, other: Any) -> Any:
        if other == neutral and sign in "+*|":
            return self
        return self.script.size(f"{{}} {sign} {{}}", compute, other, self)

    return forwards, backwards


def _same_answer(
    compare: Callable[[int, int], bool], value: int, constant: int
) -> tuple[float, float]:
    """Return the range around `value` in which comparing with `constant` gives the same answer."""
    below, at, above = (compare(constant + it, constant) for it in (-1, 0, 1))
    if value < constant:
        return -math.inf, constant - (below != at)
    if value > constant:
        return constant + (above != at), math.inf
    return -math.inf if below == at else constant, math.inf if above == at else constant


def _comparison(sign: str, compare: Callable[[int, int], bool]) -> Any:
    def decide(self: Size, other: Any) -> Any:
        if not isinstance(other, Size | int):
            return NotImplemented
        holds = compare(self.value, value_of(other))
        if type(other) is not Size:
            self.script.confine(self, *_same_answer(compare, self.value, value_of(other)))
        elif other.variable != self.variable:
            self.script.guard(f"{'' if holds else 'not '}{{}} {sign} {{}}", self, other)
        return holds

    return decide


class Size(Ref):
    """A stand-in for an integer, such as an extent or an address. Annotations call it `int`."""

    __slots__ = ()

    __add__, __radd__ = _arithmetic("+", operator.add, 0)
    __sub__, __rsub__ = _arithmetic("-", operator.sub, 0)
    __mul__, __rmul__ = _arithmetic("*", operator.mul, 1)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv, 1)
    __mod__, __rmod__ = _arithmetic("%", operator.mod, None)
    __or__, __ror__ = _arithmetic("|", operator.or_, 0)
    __eq__ = _comparison("==", operator.eq)
    __lt__ = _comparison("<", operator.lt)
    __le__ = _comparison("<=", operator.le)
    __gt__ = _comparison(">", operator.gt)
    __ge__ = _comparison(">=", operator.ge)

    def __neg__(self) -> Any:
        return 0 - self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        """Return the first run's value, and guard that later runs have exactly the same."""
        self.script.confine(self, self.value, self.value)
        return int(self.value)

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __repr__(self) -> str:
        return repr(self.value)


def value_of(symbol: Any) -> Any:
    """Return the value on the first run. A plan must not depend on it without a guard."""
    return symbol.value if isinstance(symbol, Ref) else symbol


def script_in(value: Any) -> Script | None:
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple):
        return next(filter(None, map(script_in, value)), None)
    return value.script if isinstance(value, Ref) else None


def least(one: int, other: int) -> int:
    """`min`, without a guard."""
    return _extreme("<", min, one, other)


def greatest(one: int, other: int) -> int:
    """`max`, without a guard."""
    return _extreme(">", max, one, other)


def _extreme(sign: str, choose: Callable[[int, int], int], one: int, other: int) -> int:
    if one is other or (script := script_in((one, other))) is None:
        return one if one is other else choose(one, other)
    return script.size(f"{{0}} if {{0}} {sign} {{1}} else {{1}}", choose, one, other)


def decided(question: Callable[..., bool], *args: Any) -> bool:
    """Return `question(*args)`, with one guard on the answer and none on its comparisons."""
    script = script_in(args)
    return question(*args) if script is None else script.decide("{}(*{})", question, args)


def computed(function: Callable[..., tuple[int, ...]], *args: Any) -> tuple[int, ...]:
    """Return stand-ins for the integers that `function` returns. Its comparisons add no guards."""
    if (script := script_in(args)) is None:
        return function(*args)
    # The line is required even if its result is unused, so that a run on which it raises misses.
    found = script.follow("{}(*{})", function, args, is_required=True)
    return tuple(it.as_size() for it in found.items())


def opened(value: Any) -> Any:
    """Turn a stand-in for a tuple into a tuple of stand-ins. Return anything else as it is."""
    if type(value) is not Ref or not issubclass(kind := value.guard_type(), tuple):
        return value
    value.script.guard("len({}) == {}", value, len(value.value))
    return kind._make(value.items()) if is_named_tuple(kind) else value.items()  # type: ignore[attr-defined]
