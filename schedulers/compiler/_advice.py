"""The advice in compile errors, chosen by the name of what the user tried in a kernel."""

import builtins
import sys
from typing import Any

import numpy as np

from ._diagnostics import ON_THE_HOST
from ._values import ComputedArray, Value

_RANDOM = "use random_uniform(seed, index), random_normal or random_bits, from senders"
OWN_STEP = "call the array library in a step of its own, with enqueue"
_BY_PACKAGE = {
    "itertools": "write for loops",
    "logging": "use print",
    "random": _RANDOM,
    "secrets": _RANDOM,
    "time": "call it in a step before or after, on a host scheduler",
    "warnings": "use print, or raise",
}
_ARRAY_PACKAGES = ("cupy", "cupyx", "numpy", "scipy", "statistics", "torch")
_IN_NUMPY = "sum prod min max mean any all argmin argmax dot cross zeros ones empty full reshape"
_TYPES = {"float": "float32", "double": "float64", "half": "float16", "long": "int64"}
_TYPES |= {"int": "int32", "short": "int16", "char": "int8", "byte": "uint8", "bool": "bool_"}
_RENAMED = {
    "clamp": "clip",
    "neg": "negative",
    "mul": "multiply",
    "sub": "subtract",
    "div": "divide",
}
_GROUPS = {
    "rand randn randint rand_like randn_like randperm bernoulli normal": _RANDOM,
    "arange linspace eye identity tensor as_tensor list": (
        "make the array before the function and pass it in, or use np.array or np.zeros"
    ),
    "view flatten": "use .reshape or .ravel",
    "squeeze unsqueeze transpose permute contiguous": "index it, or use .T, as NumPy would",
    "average fmean": "use np.mean",
    "vdot inner": "use np.dot",
    "cumsum": "add the step scan()",
    "cumprod": "add the step scan(np.multiply)",
    "append extend insert": "write each item into an array that was made before, as in out[i] = x",
    "fill fill_ zero_ copy_ copyto": "write a[...] = x",
    "to type": "write x.astype(np.float32), or another of NumPy's types",
    "numel": "write a.size",
    "dim": "write a.ndim",
    "clone": "write a.copy()",
    "relu": "write np.maximum(x, 0)",
    "expit": "write 1 / (1 + np.exp(-x))",
    "rsqrt": "write 1 / np.sqrt(x)",
    "map filter": "write a comprehension or a for loop",
    "sorted": f"use min and max for a few numbers, or {OWN_STEP}",
}
_BY_NAME = {name: remedy for names, remedy in _GROUPS.items() for name in names.split()}
_BY_NAME |= {name: f"write x.astype(np.{kind})" for name, kind in _TYPES.items()}
_BY_NAME |= {name: f"use np.{name}" for name in _IN_NUMPY.split()}


_BY_SYNTAX = {
    "@=": "write a[...] = a @ b",
    "a class": "define a NamedTuple before the function",
    "a dict": "use a NamedTuple for named numbers, or an array for a table",
    "a set": "use a tuple, as in x in (1, 2)",
    "del": "leave it out",
    "match": "write if and elif",
    "try": "test for the case with if, or handle the error in a later step, with upon_error(fn)",
}


def remedy_for_syntax(name: str) -> str:
    return _BY_SYNTAX.get(name, ON_THE_HOST)


def remedy_for_value(value: Value, otherwise: str = ON_THE_HOST) -> str:
    """Return advice for a value that cannot be indexed, passed to `len` or looped over."""
    if isinstance(value, ComputedArray):
        return "return it, and go on in another step, such as a then or reduce()"
    return otherwise


def remedy_for_attribute(owner: Value, name: str) -> str:
    if isinstance(owner, ComputedArray) and name in ("shape", "size", "ndim"):
        return "ask an array that the function was given"
    return remedy_for_name(name) or OWN_STEP


def remedy_for_call(function: Any) -> str | None:
    """Return advice for a function that is known not to work in kernels, and otherwise `None`."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    module = getattr(function, "__globals__", {}).get("__name__") or getattr(
        function, "__module__", None
    )
    packages = str(module or type(owner).__module__).split(".")
    if packages[0] in _ARRAY_PACKAGES:
        if "random" in packages:
            return _RANDOM
        example = f", as in enqueue(lambda a: np.{name}(a))" * (vars(np).get(name) is function)
        return remedy_for_name(name) or OWN_STEP + example
    if isinstance(owner, dict):
        return "look it up before the function, or keep the table in an array"
    if vars(builtins).get(name) is function:
        return _BY_NAME.get(name)
    if isinstance(function, type) and packages[0] not in sys.stdlib_module_names:
        return "make it a NamedTuple"
    return _BY_PACKAGE.get(packages[0])


def remedy_for_name(name: str) -> str | None:
    """Return any advice for an unsupported method or array library function of this name."""
    if name in _BY_NAME:
        return _BY_NAME[name]
    name = _RENAMED.get(name, name)
    found = vars(np).get(name)
    if (isinstance(found, np.ufunc) and not found.signature) or name in ("clip", "round", "where"):
        return f"use np.{name}(...)"
    if name in ("erf", "erfc", "gamma", "lgamma"):
        return f"use math.{name} on each element, as in transform(math.{name})"
    return None
