"""Generated functions over all types and operators, on edge values, against CPython with NumPy.

Each function holds many expressions. An argument selects one, and the function raises its value in
an exception. That way one kernel tests them all, and each result keeps its own type.
"""

import cmath
import importlib.util
import math
import random
import warnings

import numpy as np
import pytest

from senders import then

from ...support import run

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
TYPES = [
    bool,
    int,
    float,
    complex,
    np.bool_,
    *INTEGERS,
    np.float16,
    np.float32,
    np.float64,
    np.complex64,
    np.complex128,
]
_shuffled = random.Random(0).sample(TYPES, len(TYPES))
PAIRS = [*zip(TYPES, TYPES, strict=True), *zip(TYPES, _shuffled, strict=True)]
PAIRS += [
    (int, float),
    (np.int8, int),
    (float, np.float32),
    (np.uint64, np.int64),
    (int, np.uint64),
    (np.float16, float),
]

EXACT = [
    f"x {op} y"
    for op in [
        "+",
        "-",
        "*",
        "/",
        "//",
        "%",
        "<<",
        ">>",
        "&",
        "|",
        "^",
        "==",
        "!=",
        "<",
        "<=",
        ">",
        ">=",
    ]
]
EXACT += [
    "-x",
    "+x",
    "~x",
    "not x",
    "divmod(x, y)",
    "int(x)",
    "float(x)",
    "round(x)",
    "x * 0.5",
    "3 - x",
    "x < 300",
    "x % -7",
]
EXACT += [
    f"np.{it}(x)" for it in ["int8", "uint32", "int64", "float16", "float32", "complex64", "bool_"]
]
EXACT += [f"math.{it}(x)" for it in ["floor", "ceil", "trunc", "isnan", "isinf", "sqrt", "fabs"]]
UNARY = "absolute sign square rint floor ceil trunc isnan isinf isfinite signbit invert "
UNARY += "logical_not conjugate modf frexp bitwise_count"
BINARY = "maximum minimum fmax fmin fmod copysign heaviside gcd lcm "
BINARY += "logical_and logical_xor add floor_divide less"
EXACT += [f"np.{it}(x)" for it in UNARY.split()] + [f"np.{it}(x, y)" for it in BINARY.split()]
CLOSE = [
    "x ** y",
    "abs(x)",
    "np.hypot(x, y)",
    "np.arctan2(x, y)",
    "np.logaddexp(x, y)",
    "math.pow(x, y)",
    "math.log(x, y)",
]
TRANSCENDENTAL = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh "
TRANSCENDENTAL += "arcsin arccos arctan arcsinh arccosh arctanh degrees reciprocal"
MATH = "exp log sin acos atanh erf gamma lgamma log1p cosh"
ONE_OPERAND = [f"np.{it}(x)" for it in TRANSCENDENTAL.split()] + [
    f"math.{it}(x)" for it in MATH.split()
]


class Got(Exception):
    pass


def edge_values(kind):
    dtype = np.dtype(kind)
    if dtype.kind == "b":
        return [kind(0), kind(1)]
    if dtype.kind in "iu":
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        return [
            kind(it)
            for it in (low, low + 1, -7, -1, 0, 1, 2, 7, 64, 300, high - 1, high)
            if low <= it <= high
        ]
    if dtype.kind == "c":
        return [kind(it) for it in (0, 1, -2.5, 1j, 0.5 - 0.25j, -3 + 4j)]
    info = np.finfo(dtype)
    return [
        kind(it)
        for it in (
            -np.inf,
            -7.5,
            -1,
            -0.0,
            0,
            info.smallest_subnormal,
            0.1,
            0.5,
            1,
            2.5,
            300,
            info.max,
            np.inf,
            np.nan,
        )
    ]


def function_of(expressions, folder):
    lines = ["import math", "import numpy as np", "def f(k, x, y):"]
    lines += [
        f"    if k == {k}: raise Got({expression})" for k, expression in enumerate(expressions)
    ]
    (folder / "generated.py").write_text("\n".join(lines))
    spec = importlib.util.spec_from_file_location("generated", folder / "generated.py")
    module = importlib.util.module_from_spec(spec)
    module.Got = Got
    spec.loader.exec_module(module)
    return module.f


def outcome(call):
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            call()
    except Got as got:
        return got.args[0]
    except (ArithmeticError, TypeError, ValueError) as error:
        return error
    raise AssertionError("the function returned")


def is_stated_difference(expression, x, y):
    if type(x) not in (bool, int, float) or type(y) not in (bool, int, float):
        return False
    if expression == "x ** y":  # A negative or fractional power raises; a huge one wraps.
        both_whole = float not in (type(x), type(y))
        return (both_whole and not 0 <= y < 400) or (x < 0 and math.isfinite(y) and y != int(y))
    return expression == "x << y" and y > 400


def is_undefined(expression, x):
    """Whether there is no reliable reference result.

    For example, NumPy's cast of a float that does not fit the integer type depends on the CPU.
    """
    to_integer = expression.startswith(("np.int", "np.uint")) and isinstance(x, np.inexact)
    if expression == "math.lgamma(x)" and x == -2.5:  # Near this zero, CPython is off by 70 ulp.
        return True
    fits = cmath.isfinite(x) and 0 <= x.real < 100
    return (to_integer and not fits) or (
        expression == "np.reciprocal(x)" and x == 0 and not isinstance(x, float | np.floating)
    )


def is_same(got, expected, *, exactly):
    if isinstance(expected, Exception):
        return isinstance(got, Exception) and (
            isinstance(expected, type(got))
            and (isinstance(got, TypeError) or got.args == expected.args)
        )
    if type(got) is not type(expected) and not (
        isinstance(got, np.generic)
        and isinstance(expected, np.generic)
        and got.dtype == expected.dtype
    ):
        return False
    if isinstance(expected, tuple):
        return all(is_same(a, b, exactly=exactly) for a, b in zip(got, expected, strict=True))
    if type(expected) is int:
        return (got - expected) % 2**64 == 0
    if np.dtype(type(expected)).kind not in "fc":
        return got == expected
    if not cmath.isfinite(expected):
        return not cmath.isfinite(got) if np.iscomplexobj(expected) else repr(got) == repr(expected)
    if exactly and not np.iscomplexobj(expected):
        return got == expected
    info = np.finfo(type(expected))
    ulps = 64 if np.iscomplexobj(expected) else 8
    return abs(complex(got) - complex(expected)) <= ulps * (
        float(info.eps) * max(abs(complex(expected)), np.iscomplexobj(expected))
        + float(info.smallest_subnormal)
    )


def compare(scheduler, folder, expressions, calls):
    function = function_of(expressions, folder)
    wrong = []
    for k, expression in enumerate(expressions):
        for x, y in calls(expression):
            if is_stated_difference(expression, x, y) or is_undefined(expression, x):
                continue
            expected = outcome(lambda: function(k, x, y))
            got = outcome(lambda: run(scheduler, then(function), k, x, y))
            # Python divides huge ints exactly and rounds afterwards, so the last bit may differ.
            exactly = expression in EXACT and not (expression == "x / y" and type(x) is int)
            if not is_same(got, expected, exactly=exactly):
                wrong.append(f"{expression} of {x!r}, {y!r} gave {got!r}, not {expected!r}")
    assert not wrong, "\n".join([f"{len(wrong)} differ:", *wrong[:: len(wrong) // 15 + 1]])


@pytest.mark.parametrize(
    ("left", "right"), dict.fromkeys(PAIRS), ids=lambda it: f"{it.__module__}.{it.__name__}"
)
def test_operators(compiled, tmp_path, left, right):
    chance = random.Random(f"{left} {right}")
    pairs = [(x, y) for x in edge_values(left) for y in edge_values(right)]
    expressions = [it for it in EXACT + CLOSE if left is right or "y" in it.replace("copysign", "")]

    def calls(expression):
        if "y" not in expression:
            return [(x, pairs[0][1]) for x in edge_values(left)]
        return chance.sample(pairs, min(len(pairs), 20))

    compare(compiled, tmp_path, expressions, calls)


@pytest.mark.parametrize(
    "kind", [float, np.int16, np.float16, np.float32, np.complex64, np.complex128]
)
def test_transcendental_functions(compiled, tmp_path, kind):
    compare(compiled, tmp_path, ONE_OPERAND, lambda expression: [(x, 0) for x in edge_values(kind)])


def random_expression(chance, depth):
    if depth == 0:
        return chance.choice(["x", "y", "x", "y", "3", "-2", "0.5", "True", "np.int16(5)"])
    left, right = (random_expression(chance, depth - 1) for _ in range(2))
    op = chance.choice(["+", "-", "*"] * 2 + ["//", "%", "/", "<", "=="])
    return f"({left} {op} {right})"


@pytest.mark.parametrize("seed", range(4))
def test_nested_expressions(compiled, tmp_path, seed):
    chance = random.Random(seed)
    left, right = chance.choices([*INTEGERS, np.float16, np.float32, np.float64], k=2)
    expressions = [random_expression(chance, 3) for _ in range(40)]
    pairs = [(x, y) for x in edge_values(left) for y in edge_values(right)]
    compare(compiled, tmp_path, expressions, lambda expression: chance.sample(pairs, 12))
