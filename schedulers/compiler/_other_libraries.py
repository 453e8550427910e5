"""Maps functions of Numba, torch, JAX and CuPy to plain Python or NumPy equivalents."""

import sys
from typing import Any

import numpy as np

from . import _library
from ._program import Program
from ._values import Captured, Known, Value

_MODULES = "torch", "jax.numpy", "cupy"
_NOT_UFUNCS = ("clip", "round", "where", "isclose", "nan_to_num", "real", "imag", "angle", "sinc")
_TORCH_NAMES = {"clamp": "clip", "neg": "negative", "mul": "multiply", "sub": "subtract"}
_TORCH_NAMES |= {"div": "divide", "eq": "equal", "ne": "not_equal", "lt": "less", "gt": "greater"}
_TORCH_NAMES |= {"le": "less_equal", "ge": "greater_equal"}
# torch has other meanings for these than NumPy has.
_UNLIKE_IN_TORCH = "equal", "reciprocal", "sign"


def _numpy_equal(function: Any) -> Any:
    name = getattr(function, "__name__", None)
    for module in _MODULES:
        if isinstance(name, str) and vars(sys.modules.get(module, sys)).get(name) is function:
            if module == "torch" and name in _UNLIKE_IN_TORCH:
                return None
            if module == "torch" and name == "sigmoid":
                return _library.sigmoid
            name = _TORCH_NAMES.get(name, name) if module == "torch" else name
            found = vars(np).get(name)
            is_elementwise = isinstance(found, np.ufunc) and not found.signature
            return found if is_elementwise or name in _NOT_UFUNCS else None
    return None


def stand_in_for(program: Program, callee: Value) -> Value:
    """Return the equivalent to compile in place of `callee`, or `callee` itself if it has none."""
    if not isinstance(callee, Captured):
        return callee
    if type(callee.value).__module__.startswith("numba.") and hasattr(callee.value, "py_func"):
        program.captures.guard_type(callee)
        return program.captures.attribute(callee, "py_func", callee.label)
    if (found := _numpy_equal(callee.value)) is None:
        return callee
    program.captures.guard_identity(callee)
    return Known(found) if isinstance(found, np.ufunc) else program.captures.pinned(found)
