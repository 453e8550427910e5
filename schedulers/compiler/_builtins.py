"""Built-in functions, which the compiler recognises by identity rather than by source."""

import builtins
import cmath
import inspect
import math
import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from senders import Values, atomic_add, atomic_max, atomic_min, on_device
from senders._internal import TORCH, as_dtype, is_named_tuple

from . import _cmath, _library
from . import _ir as ir
from ._advice import OWN_STEP
from ._arithmetic import UFUNCS, apply_ufunc
from ._array_functions import ARRAY_FUNCTIONS
from ._build import (
    address_of,
    computed,
    holds,
    operation,
)
from ._conversions import cast, checked_cast, evaluate_now, python_float, python_int, sample
from ._elementwise import elementwise
from ._indexing import integer, locate, number_of, prepare_store, subscript
from ._iteration import unpacked
from ._math import MATH
from ._number_types import BOOL, COMPLEX, FLOAT, NumberType, is_supported, promotion
from ._operators import apply, length, negation, truth_of
from ._parts import part_of
from ._program import Program
from ._reductions import REDUCTIONS
from ._static_values import number_type_named, static_value
from ._values import (
    NONE,
    UNNAMED,
    Aggregate,
    Array,
    Captured,
    ComputedArray,
    Known,
    LazyArray,
    Number,
    Value,
    as_tuple,
    describe,
    host_call,
    literal,
)


def _range(program: Program, *args: Value) -> Aggregate:
    evaluate_now(program, range, *[1] * len(args))
    bounds = [program.code.materialize(integer(program, it)) for it in args]
    start, stop, step = (
        [literal(0), *bounds, literal(1)] if len(args) == 1 else [*bounds, literal(1)][:3]
    )
    if not step.constant:
        program.sites.fail_if(holds("equal", step, 0), range, start, stop, step)
    return Aggregate(range, (start, stop, step))


def _enumerate(program: Program, iterable: Value, start: Value = literal(0)) -> Aggregate:  # noqa: B008
    return Aggregate(enumerate, (iterable, integer(program, start)), UNNAMED)


def _zip(program: Program, *iterables: Value, strict: Value = literal(False)) -> Aggregate:  # noqa: B008
    return Aggregate(zip, (truth_of(program, strict), *iterables), UNNAMED)


def _complex(program: Program, real: Value = literal(0), imag: Value | None = None) -> Value:  # noqa: B008
    if imag is None:
        return cast(number_of(program, real), COMPLEX)
    parts = (python_float(program, number_of(program, it)) for it in (real, imag))
    return computed("complex", COMPLEX, *parts)


def _round(program: Program, number: Value, ndigits: Value = NONE) -> Value:
    x = number_of(program, number)
    evaluate_now(program, round, sample(x))
    if program.arguments.resolve(ndigits) == NONE:
        if x.kind.category == "c":  # Only older NumPy allows this.
            return apply_ufunc(program, np.rint, x)
        whole = apply_ufunc(program, np.rint, x) if x.kind.category == "f" else x
        return python_int(program, number_of(program, whole))
    digits = integer(program, ndigits)
    if not x.kind.weak:
        return program.call_library(_library.numpy_round, x, digits)
    if x.kind == FLOAT:
        return computed("round_to_digits", FLOAT, x, digits)
    return program.call_library(_library.round_integer, python_int(program, x), digits)


def _ord(program: Program, c: Value, /) -> Number:
    text = program.arguments.resolve(c)
    if not isinstance(text, Known):
        raise program.diagnostics.error(
            f"ord cannot take {describe(text)}",
            "give it a constant, or compare the bytes as numbers",
        )
    return literal(evaluate_now(program, ord, text.value))


def _print(program: Program, *args: Value, **options: Value) -> Value:
    stream = options.pop("file", NONE)
    if isinstance(stream, Captured) and stream.value in (sys.stdout, sys.stderr):
        options["file"] = stream
    elif program.arguments.resolve(stream) != NONE:
        raise program.diagnostics.error("a kernel prints only to sys.stdout or sys.stderr")
    program.facts.has_effects = program.facts.prints = True
    program.sites.print(host_call(Known(print), list(args), options))
    return NONE


def _atomic(name: str, program: Program, array: Value, index: Value, value: Value) -> Number:
    target = program.arguments.resolve(array)
    if not isinstance(target, Array):
        raise program.diagnostics.error(
            f"{name} needs an array, not {describe(target)}", "make it an np.array"
        )
    if target.locals:
        raise program.diagnostics.error(
            f"{name} is for arrays that threads share, and a thread has made this one", "use +="
        )
    element = locate(program, target, index)
    if element.ndim or not element.aligned or element.element.category == "c":
        raise program.diagnostics.error(
            f"{name} updates one real, aligned element",
            "index every axis, and keep the parts of complex numbers in arrays of their own",
        )
    operand = prepare_store(program, element, number_of(program, value))
    kind = element.element
    return program.code.temporary(kind, operation(name, kind, address_of(element), operand))


def _type(program: Program, value: Value, /) -> Known:
    match value := program.arguments.resolve(value):
        case Number(kind):
            return Known(kind.python_type)
        case Known(held) | Captured(_, held):
            return Known(type(held))
        case Aggregate(make) if value.is_sequence:
            return Known(make if is_named_tuple(make) else type(make()))
    if isinstance(value, Array | LazyArray | ComputedArray):
        return Known(list if isinstance(value, Array) and value.is_list else np.ndarray)
    raise program.diagnostics.error(f"a kernel cannot ask for the type of {describe(value)}")


def _isinstance(program: Program, value: Value, classes: Value, /) -> Number:
    return literal(issubclass(_type(program, value).value, static_value(program, classes)))


def _result_type(program: Program, *args: Value) -> Known:
    values = [program.arguments.resolve(it) for it in args]
    kinds = [it.kind if isinstance(it, Number) else number_type_named(program, it) for it in values]
    return Known(promotion(*kinds).dtype)


def _on_the_host(function: Any, program: Program, /, *args: Value, **keywords: Value) -> Value:
    return host_call(Known(function), list(args), keywords)


def _of_a_type(function: Any, program: Program, kind: Value, /) -> Known:
    return Known(evaluate_now(program, function, static_value(program, kind)))


def _as_dtype(program: Program, kind: Value, /) -> Known:
    if isinstance(kind, Captured) and TORCH.is_dtype(kind.value):
        program.captures.guard_identity(kind)
        kind = Known(kind.value)
    return _of_a_type(as_dtype, program, kind)


def _in_library(function: Any, program: Program, /, *args: Value, **keywords: Value) -> Value:
    return program.call_library(function, *args, **keywords)


def _numpy_in_library(function: Any, program: Program, /, *args: Value, **keywords: Value) -> Value:
    try:
        inspect.signature(function).bind(*args, **keywords)
    except TypeError as error:
        problem = f"a kernel cannot make this call of {function.__name__.replace('numpy_', 'np.')}"
        refusal = program.diagnostics.error(f"{problem}: {error}", OWN_STEP)
        program.sites.fail_like(refusal)

    def on_numbers(*numbers: Value) -> Value:
        named = dict(zip(keywords, numbers[len(args) :], strict=True))
        return program.call_library(function, *numbers[: len(args)], **named)

    return elementwise(program, on_numbers, [*args, *keywords.values()])


def _ufunc(ufunc: np.ufunc, program: Program, /, *args: Value, **keywords: Value) -> Value:
    if keywords or len(args) != ufunc.nin:
        raise program.diagnostics.error(
            f"in a kernel, np.{ufunc.__name__} takes its {ufunc.nin} operand(s) and nothing else",
            "write out[...] = result for out=, .astype for dtype=, and np.where for where=",
        )
    return elementwise(
        program, lambda *it: apply_ufunc(program, ufunc, *(number_of(program, x) for x in it)), args
    )


def _scalar_type(kind: NumberType, program: Program, value: Value = literal(0), /) -> Value:  # noqa: B008
    return elementwise(
        program, lambda it: checked_cast(program, number_of(program, it), kind), [value]
    )


def _operator(op: Any, program: Program, /, *args: Value) -> Value:
    evaluate_now(program, op, *[1] * len(args))
    return apply(program, op, *args)


_BY_IDENTITY: dict[Any, Callable[..., Value]] = {
    abs: lambda program, x: apply(program, operator.abs, x),
    bool: truth_of,
    complex: _complex,
    enumerate: _enumerate,
    float: lambda program, x: python_float(program, number_of(program, x)),
    int: lambda program, x: python_int(program, number_of(program, x)),
    isinstance: _isinstance,
    len: length,
    print: _print,
    range: _range,
    reversed: lambda program, sequence: Aggregate(reversed, (sequence,), UNNAMED),
    round: _round,
    tuple: lambda program, iterable: Aggregate(as_tuple, tuple(unpacked(program, iterable))),
    type: _type,
    zip: _zip,
    operator.getitem: subscript,
    operator.index: integer,
    operator.not_: lambda program, x: negation(truth_of(program, x)),
    operator.truth: truth_of,
    np.imag: lambda program, val: part_of("imag", program, val),
    np.real: lambda program, val: part_of("real", program, val),
    np.result_type: _result_type,
    Values: lambda program, *values: Aggregate(Values, values),
    on_device: lambda program: Number(BOOL, ir.Variable("ON_DEVICE", BOOL)),
    ord: _ord,
    **MATH,
    **REDUCTIONS,
    **ARRAY_FUNCTIONS,
    **{it: partial(_atomic, it.__name__) for it in (atomic_add, atomic_min, atomic_max)},
    **{it: partial(_on_the_host, it) for it in (str, repr, format, ascii, hex, bin, oct, chr)},
    **{it: partial(_of_a_type, it) for it in (np.iinfo, np.finfo, np.dtype)},
    as_dtype: _as_dtype,
}
for _op in UFUNCS:
    _BY_IDENTITY[_op] = partial(_operator, _op)
    if _in_place := getattr(operator, f"i{_op.__name__.rstrip('_')}", None):
        _BY_IDENTITY[_in_place] = _BY_IDENTITY[_op]
for _name, _function in (vars(_library) | vars(_cmath)).items():
    _prefix, _, _stem = _name.partition("_")
    _module = {"builtin": builtins, "cmath": cmath, "math": math, "numpy": np}.get(_prefix)
    if _module and hasattr(_module, _stem):
        _caller = _numpy_in_library if _module is np else _in_library
        _BY_IDENTITY[getattr(_module, _stem)] = partial(_caller, _function)
_BY_IDENTITY[np.around] = _BY_IDENTITY[np.round]


def builtin(function: Any) -> Callable[..., Value] | None:
    """Return `compile_call(program, *args, **keywords)` for a built-in, and otherwise `None`."""
    if isinstance(function, np.ufunc):
        return partial(_ufunc, function)
    if isinstance(function, type) and issubclass(function, BaseException):
        return partial(_on_the_host, function)
    if isinstance(function, type) and function in np.sctypeDict.values():
        dtype = np.dtype(function)
        return partial(_scalar_type, NumberType(dtype)) if is_supported(dtype) else None
    if isinstance(getattr(function, "__self__", None), str):
        return partial(_on_the_host, function)
    return _BY_IDENTITY.get(function)
