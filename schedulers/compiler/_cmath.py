"""The `cmath` module, written in the kernel language."""

import math
from typing import Any

import numpy as np


def cmath_isfinite(z: Any, /) -> bool:
    return bool(np.isfinite(complex(z)))


def cmath_isinf(z: Any, /) -> bool:
    return bool(np.isinf(complex(z)))


def cmath_isnan(z: Any, /) -> bool:
    return bool(np.isnan(complex(z)))


def _checked(ufunc: Any, z: Any, has_poles: bool = False) -> complex:
    """Apply the ufunc, but raise as `cmath` does if a finite `z` has no finite result."""
    result = complex(ufunc(complex(z)))
    if cmath_isfinite(z) and not cmath_isfinite(result):
        if has_poles:
            raise ValueError("math domain error")
        raise OverflowError("math range error")
    return result


def cmath_log(z: Any, base: Any = None, /) -> complex:
    if base is None:
        return _checked(np.log, z, True)
    if base == 1:
        raise ValueError("math domain error")
    return _checked(np.log, z, True) / _checked(np.log, base, True)


def cmath_phase(z: Any, /) -> float:
    return math.atan2(complex(z).imag, complex(z).real)


def cmath_polar(z: Any, /) -> tuple[float, float]:
    return abs(complex(z)), cmath_phase(z)


def cmath_rect(r: Any, phi: Any, /) -> complex:
    return complex(float(r) * math.cos(phi), float(r) * math.sin(phi))


def cmath_isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = complex(a), complex(b)
    if a == b or cmath_isinf(a) or cmath_isinf(b):
        return bool(a == b)
    return bool(abs(a - b) <= max(float(rel_tol) * max(abs(a), abs(b)), float(abs_tol)))


def _of_ufunc(ufunc: np.ufunc, has_poles: bool) -> Any:
    def function(z: Any, /) -> complex:
        return _checked(ufunc, z, True) if has_poles else _checked(ufunc, z)

    return function


for _name in ("sqrt", "exp", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    vars()[f"cmath_{_name}"] = _of_ufunc(getattr(np, _name), _name == "log10")
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    vars()[f"cmath_a{_name}"] = _of_ufunc(getattr(np, f"arc{_name}"), _name.startswith("tan"))
