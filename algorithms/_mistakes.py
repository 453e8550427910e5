"""Guesses what a mistaken call of an algorithm meant, and shows the right one."""

import difflib
import functools
import inspect
import math
import numbers
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from senders._internal import Policy, Step, name_of, pipeable, spell

from ._columns import Arg

_SPELLINGS = {"offsets", "begins", "length", "ids", "keys", "heads", "tails"}
_OTHER_NAMES = {
    **dict.fromkeys(("initial", "initializer", "start", "identity"), ("init",)),
    **dict.fromkeys(("dim", "dims", "axes"), ("axis",)),
    **dict.fromkeys(("segment_ids", "index"), ("ids",)),
    **dict.fromkeys(("num_segments", "dim_size"), ("count",)),
    **dict.fromkeys(("f", "fn", "func", "function", "op", "operator"), ("op", "fn")),
}
# Functions that take a whole array, each with the call to suggest instead.
# `{0}` is the adaptor, `{1}` its other arguments, and `{2}` the function.
_OF_WHOLE_ARRAYS: dict[int, str] = {
    id(function): call
    for call, *functions in (
        ("{0}(np.add{1})", sum, math.fsum, np.sum, np.cumsum),
        ("{0}(np.multiply{1})", math.prod, np.prod, np.cumprod),
        ("{0}(np.maximum{1})", np.max, np.amax),
        ("{0}(np.minimum{1})", np.min, np.amin),
        ("{0}(np.fmax{1})", np.nanmax),
        ("{0}(np.fmin{1})", np.nanmin),
        ("{0}(np.logical_or{1})", any, np.any),
        ("{0}(np.logical_and{1})", all, np.all),
        ("transform(lambda x: 0 if x != x else x) | {0}(np.add{1})", np.nansum, np.nancumsum),
        ("transform(lambda x: x != 0) | {0}(np.add{1})", np.count_nonzero),
        ("transform(lambda x: 1) | {0}(np.add{1})", len, np.size),
        ("{0}(np.add{1}), and divide by the count", np.mean, np.average),
        ("just(x, range(len(x))) | {0}(lambda a, b: a if a[0] >= b[0] else b{1})", np.argmax),
        ("just(x, range(len(x))) | {0}(lambda a, b: a if a[0] <= b[0] else b{1})", np.argmin),
        ("then({2}) to call it on the whole array", np.median, np.std, np.var, np.ptp, sorted),
    )
    for function in functions
}
_shown: dict[str, Any] = {}  # `warnings` registries by file, so that each line warns once


def _written(function: Any, otherwise: str) -> str:
    """A function's name as a user would type it, such as `np.add`."""
    name = name_of(function)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{_written(owner, otherwise)}.{name}"
    for prefix, module in (("np", np), ("operator", operator), ("math", math)):
        if vars(module).get(name) is function:
            return f"{prefix}.{name}"
    return name if name.isidentifier() else otherwise


def mistaken_operator(adaptor: str, op: Any) -> TypeError | None:
    """The error for a function that is known not to combine two values."""
    if isinstance(op, np.ufunc) and op.nin == 2:
        return None
    owner = getattr(op, "__self__", None)
    if isinstance(owner, np.ndarray) or getattr(op, "__objclass__", None) is np.ndarray:
        op = vars(np).get(op.__name__, op)
    if call := _OF_WHOLE_ARRAYS.get(id(op)):
        takes = "a whole array"
    elif isinstance(owner, np.ufunc) and op.__name__ in ("reduce", "accumulate", "reduceat"):
        takes, call = "a whole array", f"{{0}}({_written(owner, 'op')}{{1}})"
    elif op is abs or (isinstance(op, np.ufunc) and op.nin == 1):
        takes, call = "one", "transform({2}) | {0}(np.add{1})"
    else:
        return None
    name, rest = _written(op, "op"), ", ..." * (adaptor not in ("scan", "reduce"))
    return TypeError(
        f"{adaptor} needs an operator that combines two values, but {name} takes {takes}; "
        f"write {call.format(adaptor, rest, name)}"
    )


def is_ambiguous(op: Any, columns: int) -> bool:
    """Python's `min` and `max` compare whole tuples, but a fold applies them to each column."""
    return columns > 1 and (op is min or op is max)


def warn_of_ambiguity(step: Step) -> None:
    name = name_of(vars(step)["op"])
    file, line, _ = step._built_at or (__file__, 1, "")
    warnings.warn_explicit(
        f"{step.name}({name}) takes the {name} of each column by itself, so its results may come "
        f"from different rows. Write {step.name}(np.{name}imum) if you mean that, or "
        f"{step.name}(lambda a, b: {name}(a, b)) to compare whole rows, as for an arg{name}",
        RuntimeWarning,
        file,
        line,
        registry=_shown.setdefault(file, {}),
    )


def _is_array(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or bool(getattr(value, "shape", None))


_FITS: dict[str, Callable[[Any], bool]] = {
    "op": callable,
    "fn": callable,
    "predicate": callable,
    "dtype": lambda it: not _is_array(it) or isinstance(it, tuple),
    "axis": lambda it: isinstance(it, numbers.Integral),
    "n": lambda it: isinstance(it, numbers.Integral),
    "extents": lambda it: isinstance(it, list | tuple),
}
_EXAMPLES = {"extents": "(rows, columns)"}


def _misuse(
    make: Callable[..., Any], args: Sequence[Any], options: dict[str, Any], has_sender: bool
) -> TypeError | None:
    """A better error for a call that raised `TypeError`, if its mistake can be guessed."""
    name, parameters = make.__name__, inspect.signature(make).parameters
    for option in options:
        if option not in parameters:
            return _unknown_option(name, option, list(parameters))
    if args and (isinstance(args[0], Step) or hasattr(args[0], "schedule")):
        return None  # It was probably meant as the sender, and `pipeable` has advice for that.

    # Match each argument to a parameter by its type, whatever its position.
    left = [vars(np).get(it, it) if isinstance(it, str) else it for it in args]
    is_right = all(map(operator.is_, left, args))
    positional = [key for key, it in parameters.items() if it.kind is not it.KEYWORD_ONLY]
    written = []
    for key in (it for it in positional if it not in options):
        at = next((k for k, it in enumerate(left) if _FITS[key](it)), None)
        if at is not None:
            is_right &= at == 0
            written.append(_as_argument(key, value := left.pop(at)))
            if key == "op" and (error := mistaken_operator(name, value)):
                return error
        elif parameters[key].default is inspect.Parameter.empty:
            if len(args) == len(positional) and not any(map(_is_array, left)):
                return None  # The adaptor's own error already explains this argument.
            is_right = False
            written.append(_EXAMPLES.get(key, key))
    if is_right and not left:
        return None

    arrays = sum(map(_is_array, left))
    others = [it for it in left if not _is_array(it)]
    guessed = _options_for(others, [it for it in parameters if it not in options], options)
    if "offsets" in parameters and not _SPELLINGS & {*options, *guessed}:
        guessed["offsets"] = []
        arrays -= arrays > (not has_sender)
    named = (f"{key}={_as_argument(key, it)}" for key, it in {**guessed, **options}.items())
    call = f"{name}({', '.join([*written, *named])})"
    if arrays:
        source = f"just({', '.join('xyz'[:arrays])}{', ...' * (arrays > 3)})"
        cause = "takes its arrays from the sender before it, not as arguments"
        return TypeError(f"{name} {cause}; write sync_wait({source} | {call})")
    cause = f"cannot take ({', '.join(map(spell, args))})" if args else "needs more arguments"
    return TypeError(
        f"{name} {cause}{': its options go by name' * bool(left)}; write sender | {call}"
    )


def _options_for(values: Sequence[Any], free: list[str], given: dict[str, Any]) -> dict[str, Any]:
    """Guess which keyword options these positional arguments were meant for."""
    found: dict[str, Any] = {}
    for value in values:
        lacks_segments = not _SPELLINGS & {*given, *found}
        fitting = {
            "policy": isinstance(value, Policy),
            "offsets": lacks_segments and isinstance(value, Arg),
            "length": lacks_segments and type(value) is int and value > 0,
            "inplace": isinstance(value, bool),
            "init": isinstance(value, numbers.Number | Arg),
        }
        if key := next((it for it, fits in fitting.items() if fits and it in free), None):
            found[key] = value
    return found


def _as_argument(key: str, value: Any) -> str:
    if callable(value):
        return _written(value, key)
    return key if _is_array(value) and key != "extents" else spell(value)


def _unknown_option(adaptor: str, option: str, known: list[str]) -> TypeError:
    guesses = [it for it in _OTHER_NAMES.get(option, ()) if it in known]
    guesses += difflib.get_close_matches(option, known, 1, 0.75)
    hint = f"write {adaptor}({guesses[0]}=...)" if guesses else f"it takes {', '.join(known)}"
    return TypeError(f"{adaptor} has no option {option}=; {hint}")


if TYPE_CHECKING:  # Type checkers would lose the signatures through a partial.
    algorithm = pipeable
else:
    algorithm = functools.partial(pipeable, diagnose=_misuse)
