"""The Python code that tracing writes, and the two functions that it becomes.

`bind` reads a run's inputs and checks the guards. It changes nothing, and returns `None` if a guard
fails, which is a *miss*. `pack` then allocates memory, and packs the kernels' arguments.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from senders._internal import View, is_named_tuple

from ._memory import Deferred, PendingArray
from ._symbols import Ref, Size, value_of
from ._views import TracedView, traced_view

# Until a line is compiled, its variables are wrapped in NUL characters, so that nothing in a user's
# text can be mistaken for one.
_VARIABLE = re.compile("\0v\\d+\0")
_TYPE_TEST = re.compile(rf"type\(({_VARIABLE.pattern})\) is (not )?k\d+")
_LONGEST_INLINED = 200


def _unmarked(text: str) -> str:
    return text.replace("\0", "")


class _Line(NamedTuple):
    variable: str | None  # None for a guard
    expression: str


class Script:
    def __init__(self, **parameters: Any) -> None:
        """`parameters` maps the names of `bind`'s parameters to their values on the first run."""
        self._parameters = list(parameters)
        self._constants: dict[str, Any] = {"__name__": __name__}
        self._constant_names: dict[int, str] = {}
        self._values = dict(parameters)
        self._refs: dict[str, Ref] = {}  # by expression, so that each is evaluated once
        self._views: dict[tuple[str, bool], View | None] = {}
        self._binding: dict[_Line, None] = {}
        self._packing: dict[_Line, None] | None = None
        self._ranges: dict[str, tuple[float, float]] = {}  # the allowed range of each size
        self._typed: set[str] = set()  # variables whose type is known
        self._required: set[str] = set()  # variables whose lines run even if nothing uses them

    def parameter(self, name: str) -> Ref:
        return Ref(self, name, self._values.get(name))

    def spell(self, value: Any) -> str:
        """Return Python source for `value`, which may contain stand-ins."""
        if isinstance(value, Ref):
            return value.variable
        if value is None or type(value) in (int, bool):
            return repr(value)
        if type(value) is slice:
            return f"slice{self.spell((value.start, value.stop, value.step))}"
        if type(value) is tuple or is_named_tuple(type(value)):
            items = f"({''.join(self.spell(it) + ', ' for it in value)})"
            return items if type(value) is tuple else f"{self.spell(type(value))}._make({items})"
        # A plan must keep no stand-in, since those hold the first run's arrays.
        assert not isinstance(value, PendingArray | TracedView | Deferred), value
        if id(value) not in self._constant_names:
            self._constant_names[id(value)] = name = f"k{len(self._constants)}"
            self._constants[name] = value
        return self._constant_names[id(value)]

    def _filled(self, template: str, inputs: Sequence[Any]) -> str:
        return template.format(*map(self.spell, inputs))

    def _define(self, expression: str, value: Any, kind: type[Ref]) -> Ref:
        self._refs[expression] = ref = kind(self, f"\0v{len(self._refs)}\0", value)
        self._values[_unmarked(ref.variable)] = value
        lines = self._binding if self._packing is None else self._packing
        lines[_Line(ref.variable, expression)] = None
        return ref

    def follow(self, template: str, *inputs: Any, is_required: bool = False) -> Ref:
        """Add a line to the script, and return a stand-in for its value.

        For example, `follow("{}.shape", array)`. A line of `bind` is also evaluated now, and a line
        of `pack` is not. A line whose value is unused is dropped, unless `is_required`.
        """
        expression = self._filled(template, inputs)
        ref = self._refs.get(expression)
        if ref is None:
            is_early = self._packing is None
            value = eval(_unmarked(expression), self._constants, self._values) if is_early else 1
            ref = self._define(expression, value, Ref)
        if is_required:
            self._required.add(ref.variable)
        return ref

    def ref(self, value: Any) -> Ref:
        return value if isinstance(value, Ref) else self.follow("{}", value)

    def size(self, template: str, compute: Callable[[int, int], int], one: Any, other: Any) -> int:
        """Like `follow`, but for arithmetic on sizes. `compute` gives the first run's value."""
        expression = self._filled(template, (one, other))
        size: Any = self._refs.get(expression)
        if size is None:
            size = self._define(expression, compute(value_of(one), value_of(other)), Size)
        return size  # type: ignore[no-any-return]

    def guard(self, template: str, *inputs: Any) -> None:
        """Add a condition that holds now, and that a later run must meet to use the plan."""
        assert self._packing is None, template
        condition = self._filled(template, inputs)
        if test := _TYPE_TEST.fullmatch(condition):
            if test[1] in self._typed:
                return
            self._typed.update(() if test[2] else [test[1]])
        self._binding[_Line(None, condition)] = None

    def typed_by_key(self, refs: tuple[Ref, ...]) -> tuple[Ref, ...]:
        """Note that these need no type guard, since their types are in the plan's cache key."""
        self._typed.update(it.variable for it in refs)
        return refs

    def confine(self, size: Ref, low: float, high: float) -> None:
        """Guard that `low <= size <= high`. All the bounds on one size merge into one guard."""
        assert self._packing is None
        before = self._ranges.get(size.variable, (-math.inf, math.inf))
        self._ranges[size.variable] = max(low, before[0]), min(high, before[1])
        self._binding[_Line(None, f"{size.variable} in range")] = None

    def _condition(self, guard: str) -> str:
        if (variable := guard.removesuffix(" in range")) == guard or variable not in self._ranges:
            return guard
        low, high = self._ranges[variable]
        if low == high:
            return f"{variable} == {low}"
        return f"{low} <= " * (low > -math.inf) + variable + f" <= {high}" * (high < math.inf)

    def decide(self, template: str, *inputs: Any) -> bool:
        """Return whether the condition holds now, and guard that later runs get the same answer."""
        holds = bool(self.follow(template, *inputs).value)
        self.guard(template if holds else f"not ({template})", *inputs)
        return holds

    def view_of(self, array: Ref, *, converts: bool) -> View | None:
        key = array.variable, converts
        if key not in self._views:
            self._views[key] = traced_view(array, converts=converts)
        return self._views[key]

    def begin_packing(self) -> None:
        self._packing = {}

    def finish(self, bound: tuple[Any, ...], packed: tuple[Any, ...]) -> tuple[Any, Any, Any]:
        """Compile the script. Return `bind`, `pack`, and the result of `bind` for the first run.

        `bind` returns the items of `bound`, followed by the inputs of `pack`. `pack` returns
        `packed`.
        """
        assert self._packing is not None
        packing, wanted = self._body(self._packing, self.spell(packed))
        inputs = "".join(f"{it.variable}, " for it in self._binding if it.variable in wanted)
        bound_text = f"{self.spell(bound)[:-1]}({inputs}))"
        binding, _ = self._body(self._binding, bound_text)
        source = "\n".join(
            [
                f"def bind({', '.join(self._parameters)}):",
                "    try:",
                *(f"        {it}" for it in binding),
                # Any exception counts as a miss. Tracing again then reports the cause.
                "    except Exception:",
                "        return None",
                "def pack(run, state, inputs):",
                *(f"    {it}" for it in (f"({inputs}) = inputs", *packing)),
            ]
        )
        exec(compile(_unmarked(source), "<plan>", "exec"), scope := dict(self._constants))
        return (
            scope.pop("bind"),
            scope.pop("pack"),
            eval(_unmarked(bound_text), scope, self._values),
        )

    def _body(self, lines: Iterable[_Line], result: str) -> tuple[list[str], Counter[str]]:
        """Return the lines that the guards and `result` need, and each variable's use count."""
        uses, needed = Counter(_VARIABLE.findall(result)), [_Line(None, f"return {result}")]
        for variable, expression in reversed(list(lines)):
            if variable is None:
                expression = f"if not ({self._condition(expression)}): return None"
            elif variable not in uses and variable not in self._required:
                continue
            needed.append(_Line(variable, expression))
            uses.update(_VARIABLE.findall(expression))
        # A value that is used once needs no variable.
        inlined: dict[str, str] = {}
        body = []
        for variable, expression in reversed(needed):
            text = _VARIABLE.sub(lambda it: inlined.get(it[0], it[0]), expression)
            if variable is None:
                body.append(text)
            elif uses[variable] > 1 or variable in self._required or len(text) > _LONGEST_INLINED:
                body.append(f"{variable} = {text}")
            else:
                inlined[variable] = f"({text})"
        return body, uses

    def close(self) -> None:
        """Break the cycle between the script and its stand-ins, which would keep arrays alive."""
        for ref in self._refs.values():
            ref.value = None
        for collection in (self._values, self._refs, self._views):
            collection.clear()
