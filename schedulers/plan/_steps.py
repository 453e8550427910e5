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
    """Copy a step, replacing some of its arguments.

    The copy's functions are still the first run's, and are good only for their names. Use
    `argument_of` to get their stand-ins.
    """
    step = object.__new__(type(value_of(origin)))
    vars(step).update(vars(value_of(origin)), _origin=origin, **arguments)
    return step


def origin_of(step: Step) -> Any:
    """Return the stand-in for a user's step.

    A step that the planner made is the same on every run, so it is returned as it is.
    """
    return getattr(step, "_origin", step)


def argument_of(step: Step, name: str) -> Any:
    origin = origin_of(step)
    return origin.attribute(name) if isinstance(origin, Ref) else getattr(step, name)


def traced_algorithm(
    origin: Ref, values: tuple[Any, ...], count_of: Callable[[Any, str], int]
) -> tuple[Map | Fold, tuple[Any, ...]]:
    """Return the step with each `arg(k)` replaced by its value, and the values that are columns."""
    step, script = origin.value, origin.script

    def whole(value: Any) -> Any:
        """Make one stand-in for a tuple of the user's numbers, so NumPy converts it as a whole."""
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
        """Return an optional argument, or `None` if the step was built without it.

        A `None` that comes from `arg(k)` is an error, so it is returned as a stand-in.
        """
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
