"""Copies of steps whose arguments are stand-ins, so that their own `bind` can check them."""

from collections.abc import Callable
from typing import Any

from senders._internal import Step
from senders.algorithms._internal import (
    COUNTS,
    Arg,
    Fold,
    ForEachN,
    Map,
    Segments,
    Transform,
    argument_form,
    numeric_view,
    split_values,
    substituted,
    with_items,
)

from ._memory import pending_in
from ._symbols import Ref, opened, value_of


def traced_step(origin: Ref | Step, **arguments: Any) -> Any:
    """Its functions are still the first run's, for their names. Read those with `argument_of`."""
    step = object.__new__(type(value_of(origin)))
    vars(step).update(vars(value_of(origin)), _origin=origin, **arguments)
    return step


def origin_of(step: Step) -> Any:
    """The stand-in for a user's step. One of the planner's own is the same on every run."""
    return getattr(step, "_origin", step)


def argument_of(step: Step, name: str) -> Any:
    origin = origin_of(step)
    return origin.attribute(name) if isinstance(origin, Ref) else getattr(step, name)


def traced_algorithm(
    origin: Ref, values: tuple[Any, ...], count_of: Callable[[Any, str], int]
) -> tuple[Map | Fold, tuple[Any, ...]]:
    """The step, with each `arg(k)` replaced by its value, and the values that are columns."""
    step, script = origin.value, origin.script

    def whole(value: Any) -> Any:
        """NumPy is to read a tuple of the user's numbers as one object."""
        return script.ref(value) if isinstance(value, tuple) and not pending_in(value) else value

    def given(argument: Ref) -> Any:
        if type(argument.value) is Arg:
            return substituted(argument.value, values)
        if isinstance(argument.value, tuple) and argument_form(argument.value) is not True:
            pairs = zip(argument.value, opened(argument), strict=True)
            items = [it if type(it) is Arg else ref for it, ref in pairs]
            return substituted(with_items(argument.value, items), values)
        return argument

    def init_of(item: Any) -> Any:
        kind = item.guard_type() if isinstance(item, Ref) else type(item)
        is_row = issubclass(kind, list | range | tuple)
        return numeric_view(whole(item), f"{step.name}: init") if is_row else item

    def optional(name: str) -> Any:
        """A `None` that `arg(k)` brings is an error, so it must not pass for an absent one."""
        if getattr(step, name) is None:
            return None
        found = opened(given(origin.attribute(name)))
        return script.ref(None) if found is None else found

    columns = tuple(map(whole, split_values(step, values)))
    arguments: dict[str, Any] = {}
    if isinstance(step, Transform | Fold):
        arguments["out"] = optional("out")
    if isinstance(step, ForEachN):
        arguments["n"] = origin.attribute("n").as_size()
    if isinstance(step, Fold):
        init = optional("init")
        if init is not None:
            init = (
                with_items(init, map(init_of, init)) if isinstance(init, tuple) else init_of(init)
            )
        spelled, segments = origin.attribute("segments.arguments"), [*step.segments.arguments]
        for name, k in step.segments.choice.positions:
            segments[k] = whole(given(spelled.item(k)))
            if name in COUNTS:
                segments[k] = count_of(segments[k], f"{step.name}: {name}")
        arguments |= {"init": init, "segments": Segments(step.segments.choice, tuple(segments))}
    return traced_step(origin, **arguments), columns
