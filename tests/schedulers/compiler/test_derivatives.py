"""Jacobians from the compiler, against central differences of the plain Python functions."""

import math
import re
from functools import partial

import numpy as np
import pytest

from senders import CompileError, atomic_add
from senders._internal import form_of, function_form
from senders.algorithms import scan, transform
from senders.schedulers import InlineScheduler
from senders.schedulers.compiler import _math, _printer
from senders.schedulers.compiler._derivative_rules import RULES
from senders.schedulers.compiler._internal import (
    Aggregate,
    Macro,
    Number,
    NumberType,
    arguments_read,
    as_tuple,
    cast,
    define_method,
    holds,
    ir,
    linearized,
    literal,
    new_program,
    number_of,
)

from ...support import ROOT, run
from .against_python import module_of
from .random_derivatives import random_function

F64 = NumberType(np.dtype(np.float64))
INF, NAN = math.inf, math.nan


def computing(program, fn):
    def compute(numbers):
        result = program.call(fn, numbers, {})
        items = result.items if isinstance(result, Aggregate) else [result]
        return [number_of(program, it) for it in items]

    return compute


class Gradient(Macro):
    """A function's value and gradient. Each row picks the function, so one kernel tests many."""

    def expand(self, program, args):
        functions, which, *numbers = map(program.arguments.resolve, args)
        code = program.code
        row = [Number(F64, code.variable(F64, "found")) for _ in range(1 + len(numbers))]
        for k, fn in enumerate(functions.items):
            with code.inside(code.when(holds("equal", which, k))):
                found = linearized(program, computing(program, fn), numbers, [True] * len(numbers))
                for target, it in zip(row, [found.results[0], *found.jacobian[0]], strict=True):
                    code.assign(target.node, cast(it or literal(0.0), F64))
        return Aggregate(as_tuple, tuple(row))


GRADIENT = Gradient()


def gradients(scheduler, functions, points, dtype=np.float64):
    """Evaluate function `k` at `points[k]`. Each row has the value, and then the derivatives."""
    which = np.repeat(np.arange(len(functions)), [len(it) for it in points])
    columns = np.concatenate(points).astype(dtype).T.copy()
    found = run(scheduler, transform(partial(GRADIENT, tuple(functions))), which, *columns)
    return [np.stack(found, axis=1)[which == k] for k in range(len(functions))]


def differences(fn, point, step=1e-6):
    point = np.asarray(point, np.float64)
    moves = step * np.eye(len(point))
    slopes = [(fn(*(point + it)) - fn(*(point - it))) / (2 * step) for it in moves]
    return np.array([fn(*point), *slopes], np.float64)


def name_of(fn):
    return f"the function at line {fn.__code__.co_firstlineno}"


def check(scheduler, functions, points, dtype=np.float64, tolerance=1e-6):
    points = np.asarray(points).astype(dtype)
    found = gradients(scheduler, functions, [points] * len(functions), dtype)
    for fn, got in zip(functions, found, strict=True):
        expected = [differences(fn, it) for it in points]
        np.testing.assert_allclose(got, expected, tolerance, tolerance, err_msg=name_of(fn))


def traced(fn, count=2, active=None, kind=F64, arguments=None):
    """Linearize `fn` without running it.

    Returns the linearization, a function that tells which arguments the given numbers depend on,
    and the generated code.
    """
    program = new_program([fn])
    given = arguments or [Number(kind, ir.Variable(f"row.c{k}", kind)) for k in range(count)]
    with define_method(program, None), program.code.inside(block := program.code.open()):
        compute = computing(program, program.captures.root(0, "fn"))
        found = linearized(program, compute, given, active or [True] * len(given))
    return found, lambda wanted: arguments_read(block, filter(None, wanted), given), block


def pattern(fn, *args, **options):
    """The Jacobian, with `None` for a zero entry, the value of a constant one, or else "x"."""
    rows = traced(fn, *args, **options)[0].jacobian
    return [[it and ("x" if it.constant is None else it.constant) for it in row] for row in rows]


POINTS = [(0.31, 0.83), (0.72, 0.17), (-0.43, 0.59), (-0.66, -0.27), (0.57, -0.91)]
_UNARY = (
    "negative positive conjugate absolute fabs square reciprocal cbrt exp exp2 expm1 log1p sin cos "
    "tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh degrees radians rad2deg deg2rad floor "
    "ceil trunc rint sign sinc nan_to_num real fix"
)
_BINARY = (
    "add subtract multiply divide floor_divide remainder fmod hypot arctan2 copysign maximum "
    "minimum fmax fmin logaddexp logaddexp2 heaviside"
)
_OF_MATH = "acos asin atan asinh atanh cos cosh sin sinh tan tanh exp expm1 erf erfc gamma lgamma"
EXPRESSIONS = [
    *(f"np.{it}(x * y)" for it in _UNARY.split()),
    *(f"np.{it}(3 * x, y)" for it in _BINARY.split()),
    *(f"math.{it}(x * y)" for it in _OF_MATH.split()),
    *(f"np.{it}(x * y + 2)" for it in ("sqrt", "log", "log2", "log10", "arccosh")),
    *(f"math.{it}(3 * x, y)" for it in ("atan2", "fmod", "remainder", "hypot", "copysign")),
    *(f"{it}(x + 2, y)" for it in ("np.power", "np.float_power", "math.pow", "pow")),
    *(f"x ** {it} * y" for it in (0, 1, 2, 3, 4.0, -1, -2)),
    *(f"{it}(5 * x * y)[0]" for it in ("np.modf", "np.frexp", "math.modf", "math.frexp")),
    "2 ** x + (y + 1) ** 0.5",
    "math.log(x + 1, y + 3)",
    "math.lgamma(30 * x + y) + math.gamma(y - 3)",
    "np.ldexp(x, 3) + math.ldexp(y, -2)",
    "np.heaviside(np.floor(x), y)",
    "divmod(5 * x, y)[0] + divmod(5 * x, y)[1]",
    "round(x, 1) + np.round(y, 1) + round(x) * y + int(4 * y) * x + math.floor(x)",
    "np.clip(x, -0.5, y) + np.clip(y, 0, 0.7)",
    "np.where(x > y, x * y, x - y) + (x > 0) * y",
    "max(x, 0) * min(x, y, 0.5) + abs(y)",
    "math.fsum((x, y, x * y, 1.0)) + sum((float(x), float(y), 0.1)) * math.prod((x, y, x))",
    "math.dist((x, 1), (y, x))",
]
if hasattr(math, "fma"):
    EXPRESSIONS.append("math.fma(x, y, x)")
if hasattr(math, "sumprod"):
    EXPRESSIONS.append("math.sumprod((float(x), float(y)), (float(y), 2.0))")


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-6), (np.float32, 1e-4)])
def test_every_function(native, tmp_path, dtype, tolerance):
    chosen = [it for it in EXPRESSIONS if dtype is np.float64 or not it.startswith("math")]
    lines = "".join(f"    lambda x, y: {it},\n" for it in chosen)
    module = module_of(f"import math\nimport numpy as np\nALL = [\n{lines}]\n", tmp_path)
    check(native, module.ALL, POINTS, dtype, tolerance)


def early_return(x, y):
    if x < 0:
        return 1.5
    if y < 0:
        return x
    x = x * y
    x = x * x
    return x + y


def horner(x, y):
    total = 0.0
    for k in range(int(3 + 4 * abs(y))):
        total = total * x + k * y
    return total


def newton(x, y):
    root = 1.0
    while abs(root * root - (2 + x * y)) > 1e-14:
        root = (root + (2 + x * y) / root) / 2
    return root


def passed_along(x, y):
    a, b, c = x, 1.0, 2.0
    for _ in range(int(2 + 5 * abs(x))):
        a, b, c = c * y, a, b
    return a + 2 * b + 3 * c


def jumps(x, y):
    total = x
    for i in range(6):
        if i == 1:
            continue
        for j in range(i):
            total += np.sin(total * y)
            if total > 1.2:
                return total * j
            if total < -0.9:
                break
        else:
            total = 0.3 if i == 2 else total * x
    return total


def by_position(x, y):
    return (x, 2.0, x * y, y)[int(4 * abs(x))] * y


TABLE = np.array([0.5, -1.5, 2.0])
WEIGHTS = np.linspace(-1, 1, 20)


def matrices(x, y):
    m = np.array([[x, y], [1.0, x * y]])
    for _ in range(int(1 + 3 * abs(y))):
        m = m @ m.T + 0.1
    return m[0, 1] + np.linalg.norm(m[:, 0]) + m.max() + np.mean(m.reshape(4)[::2])


def overwritten(x, y):
    a = np.zeros(5)
    a[:] = x
    a[1:] = a[:-1] * y
    a[int(4 * abs(x))] = 2.0
    a[::-1][1] += y
    return np.prod(a) + np.sum(np.cross(a[:3], TABLE) ** 2)


def either_array(x, y):
    a, b = np.full(3, x), np.array([y, x * y, 1.0])
    mine = a if x > 0 else b
    mine[1] *= y
    any_array = TABLE if y > 0.7 else mine
    return any_array @ b + a[1]


def long_arrays(x, y):
    hidden = np.tanh(WEIGHTS * x + y)
    totals = [0.0] * 2
    for k, it in enumerate(hidden):
        totals[k % 2] += it * WEIGHTS[k]
    return totals[0] * totals[1] + np.where(hidden > 0, hidden, 0.1 * hidden).min()


def read_before_it_is_written(x, y):
    a, total = np.ones(2), 0.0
    for k in range(int(3 + 2 * abs(x))):
        total += a[k % 2]
        a[k % 2] = total * x + y
    return total


def at_fixed_places(x, y):
    m = np.array(matrix_product(x, y, 1.0, x, y, 2.0, x * y, 0.5)).reshape(2, 2)
    row = m.T[1]
    for _ in range(int(3 * abs(x))):
        row[0] = np.sin(row[1] * m[0, 0])
        m[::-1][0, 1] += row[0]
    return m[0, 1] * m[1, 1]


def interpolated(x, y):
    k = int(2 * abs(x))
    return TABLE[k] + (2 * abs(x) - k) * (TABLE[k + 1] - TABLE[k]) * y


def test_branches_and_loops(native):
    check(native, [early_return, horner, newton, passed_along, jumps, by_position], POINTS)


def test_local_arrays(native):
    functions = [matrices, overwritten, either_array, long_arrays, read_before_it_is_written]
    check(native, [*functions, at_fixed_places, interpolated], POINTS)


def half_array(x, y):
    a = np.zeros(3, np.float16)
    a[int(x > 0)] = x * 1.0001
    return a[1] * 3


def test_narrow_floats_and_python_numbers(native):
    functions = [
        lambda x, y: max(x, 0) * y + (0.0 if y > 0 else x),
        lambda x, y: (1e300 if y < -0.9 else x) * 1e-300 * 0 + min(1e300, x) * y,
        lambda x, y: (1e300 if y < -0.9 else float(x) if y > 0.5 else y) ** 0.0 * x,
        horner,
    ]
    check(native, functions, POINTS[:4], np.float32, 1e-5)
    functions = [lambda x, y: np.float16(x * 1.0001) * 3, half_array]
    for found in gradients(native, functions, [[(0.3, 0)]] * 2, np.float32):
        assert found[0, 1] == pytest.approx(3.0003, rel=1e-6)
    found, *_ = traced(lambda x, y: (x * y, x * 0.5), kind=NumberType(np.dtype(np.float16)))
    assert [row[0].kind.dtype for row in found.jacobian] == [np.float32] * 2


def sigmoid(x, y):
    return 1 / (1 + np.exp(-x))


def root_of_positive(x, y):
    z = 0.0
    if x > 0:
        z = x
    return np.sqrt(z) + y


EDGES = [
    (lambda x, y: np.maximum(x, y), {(1, 1): (0.5, 0.5), (NAN, 1): (1, 0), (1, NAN): (0, 1)}),
    (lambda x, y: np.minimum(x, y), {(1, 1): (0.5, 0.5), (INF, 1): (0, 1)}),
    (lambda x, y: np.fmax(x, y), {(1, 1): (0.5, 0.5), (NAN, 1): (0, 1), (1, NAN): (1, 0)}),
    (lambda x, y: np.fmin(np.sqrt(x), y), {(1, 1): (0.25, 0.5), (-1, 1): (0, 1)}),
    (lambda x, y: max(x, y), {(1, 1): (1, 0)}),
    (lambda x, y: abs(x) + np.copysign(y, -1), {(0, 0): (0, 0)}),
    (lambda x, y: x**3 + y**0, {(0, 0): (0, 0), (-2, -2): (12, 0)}),
    (lambda x, y: x**1 + y**0.5, {(0, 0): (1, INF)}),
    (lambda x, y: (x * x + y * y) ** 0.5, {(0, 0): (0, 0)}),
    (lambda x, y: x**y, {(0, 2): (0, 0), (0, 0): (0, 0), (0, 1): (1, 0)}),
    (
        lambda x, y: np.logaddexp(x, y),
        {(-INF, 1): (0, 1), (-INF, -INF): (0.5, 0.5), (INF, 1): (1, 0), (1e30, -1e30): (1, 0)},
    ),
    (lambda x, y: np.logaddexp(x * y, 0), {(-INF, 1): (0, 0)}),
    (lambda x, y: np.hypot(x, y) + np.arctan2(x, y), {(0, 0): (0, 0)}),
    (lambda x, y: np.linalg.norm(np.array([x, y])), {(0, 0): (0, 0)}),
    (lambda x, y: np.where(x > 0, np.log(x), y), {(0, 1): (0, 1), (-1, 1): (0, 1)}),
    (lambda x, y: np.sqrt(np.maximum(x, 0)) * y, {(-1, 1): (0, 0)}),
    (lambda x, y: np.maximum(np.log(x), y), {(0, 1): (0, 1)}),
    (lambda x, y: np.log(np.exp(x)), {(-100, 0): (1, 0)}),
    (lambda x, y: np.prod(np.array([x, y, 3])), {(0, 2): (6, 0), (0, 0): (0, 0)}),
    (root_of_positive, {(-1, 1): (0, 1)}),
    (sigmoid, {(-1000, 0): (0, 0), (1000, 0): (0, 0), (-60, 0): (math.exp(-60), 0)}),
]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_kinks_and_infinities(native, dtype):
    functions, cases = zip(*EDGES, strict=True)
    found = gradients(native, functions, [list(it) for it in cases], dtype)
    for fn, expected, got in zip(functions, cases, found, strict=True):
        np.testing.assert_allclose(got[:, 1:], list(expected.values()), 1e-5, err_msg=name_of(fn))


def test_functions_of_torch(native, torch):
    functions = [
        lambda x, y: torch.sigmoid(200 * x) * y,
        lambda x, y: torch.clamp(torch.mul(x, y), -0.2, 0.2) + torch.logaddexp(x, y),
    ]
    found = gradients(native, functions, [POINTS] * 2, np.float32)
    for fn, got in zip(functions, found, strict=True):
        point = torch.tensor(POINTS, dtype=torch.float64, requires_grad=True)
        fn(*point.T).sum().backward()
        np.testing.assert_allclose(got[:, 1:], point.grad, 1e-4, 1e-12)


def check_random_functions(scheduler, seeds, folder):
    texts = list(map(random_function, seeds))
    module = module_of("\n".join(["import math\nimport numpy as np", *texts, ""]), folder)
    functions = [getattr(module, f"f{it}") for it in seeds]
    points = np.random.default_rng(seeds[0]).uniform(-1, 1, (12, 3))
    found = gradients(scheduler, functions, [points] * len(functions))
    for fn, text, got in zip(functions, texts, found, strict=True):
        expected = [differences(fn, it, 1e-7) for it in points]
        np.testing.assert_allclose(got, expected, 1e-5, 1e-6, err_msg=text)


def test_random_functions(native, tmp_path):
    check_random_functions(native, range(5, 13), tmp_path)


def affine(p0, p1, q0, q1):
    return p0 * q0, p1 * q0 + q1


def test_zeros_and_constants_are_known():
    assert pattern(affine, 4) == [["x", None, "x", None], [None, "x", "x", 1]]
    assert pattern(affine, 4, [True, True, False, False]) == [
        ["x", None, None, None],
        [None, "x", None, None],
    ]
    assert pattern(lambda x, y: (2 * x - y / 4, x, 1.0, x < y, int(x), np.floor(x) + y)) == [
        [2, -0.25],
        [1, None],
        *[[None, None]] * 3,
        [None, 1],
    ]
    assert pattern(lambda x, y: x + y * y if y > 0 else x - 1) == [[1, "x"]]
    assert pattern(lambda x, y: x * y, kind=NumberType(np.dtype(int))) == [[None, None]]


def matrix_product(*entries):
    left, right = np.array(entries[:4]).reshape(2, 2), np.array(entries[4:]).reshape(2, 2)
    return tuple((left @ right).ravel())


def test_the_elements_of_a_small_array_are_told_apart():
    found, read, _ = traced(matrix_product, 8)
    assert [k for k, it in enumerate(found.jacobian[1]) if it] == [0, 1, 5, 7]
    assert read(found.jacobian[1][:4]) == {5, 7}


def test_a_variable_forgets_what_it_held():
    def fn(x, y):
        z = x * x
        z = y
        for _ in range(int(x)):
            z = z + 1
        return z

    assert pattern(fn) == [[None, 1]]


def test_arguments_may_repeat_or_be_literals():
    x = Number(F64, ir.Variable("x", F64))
    assert pattern(lambda a, b: a - 2 * b, arguments=[x, x]) == [[1, -2]]
    assert pattern(lambda a, b: a - 2 * b, active=[False, True], arguments=[x, x]) == [[None, -2]]
    assert pattern(lambda a, b: a + 3 * b, arguments=[literal(0.0), literal(1.0)]) == [[1, 3]]


def test_arguments_read_on_straight_code():
    found, read, _ = traced(affine, 4)
    assert [read(it) for it in found.jacobian] == [{0, 2}, {1, 2}]
    assert [read([it]) for it in found.results] == [{0, 2}, {1, 2, 3}]
    assert read([]) == set()


def checks(a, b, c, d, e, f):
    assert a > 0
    unused = TABLE[int(b)] * f  # noqa: F841
    total = 0.0
    for _ in range(int(c)):
        total, d = total + d, e
    return total


def test_arguments_that_decide_the_path_are_read():
    found, read, _ = traced(checks, 6)
    assert read([]) == read(found.jacobian[0]) == {0, 1, 2}
    assert read(found.results) == {0, 1, 2, 3, 4}
    found, read, _ = traced(lambda x, y, k: np.array([x * x, 1.0])[int(k)], 3)
    assert read([]) == {2}
    assert read(found.results) == read(found.jacobian[0]) == {0, 2}


def identity(x):
    return x


def in_a_loop(x, y):
    for _ in range(int(y)):
        x = np.spacing(identity(x))
    return x


def through_a_complex_array(x, y):
    a = np.zeros(2, complex)
    a.imag[0] = x
    return a.imag[0]


def writes(x, y):
    (TABLE if x > 0 else np.zeros(3))[0] = 1
    return x


@pytest.mark.parametrize(
    ("fn", "problem", "line"),
    [
        (lambda x, y: np.nextafter(x, 1) * y, "nextafter has no", "np.nextafter(x, 1) * y"),
        (in_a_loop, "spacing has no", "x = np.spacing(identity(x))"),
        (lambda x, y: abs(x * 1j + y), "complex", "abs(x * 1j + y)"),
        (lambda x, y: complex(x, y), "complex", "complex(x, y)"),
        (through_a_complex_array, "complex", "a.imag[0] = x"),
        (writes, "writes to an array", "[0] = 1"),
        (lambda x, y: atomic_add(TABLE, 0, 1.0) + x, "calls atomic_add", "atomic_add(TABLE, 0"),
    ],
)
def test_refusals(native, fn, problem, line):
    with pytest.raises(TypeError, match=problem) as refusal:
        gradients(native, [fn], [POINTS])
    _, where, text, remedy = str(refusal.value).splitlines()
    assert __file__ in where and line in text and remedy.startswith("Remedy")


def test_no_derivative_is_needed_where_it_reaches_no_result():
    def fn(x, y):
        return x + np.floor(np.spacing(x)) if abs(x * 1j) > 1 else x + np.nextafter(y, 0)

    assert pattern(fn, active=[True, False]) == [[1, None]]


def test_prints_are_dropped(native, capsys):
    def fn(x, y):
        print(x)
        return x * y

    assert gradients(native, [fn], [[(2, 3)]])[0].tolist() == [[6, 3, 2]]
    assert not capsys.readouterr().out


def test_every_operation_on_floats_has_a_rule_or_is_refused():
    names = {
        it.__name__
        for it in vars(np).values()
        if isinstance(it, np.ufunc) and not it.signature and it.nout == 1
        if any(re.fullmatch(r"d\w?->d", loop) for loop in it.types)
    }
    names |= {_math._RENAMED.get(it, it) for it in f"{_math._MAY_FAIL} {_math._NEVER_FAIL}".split()}
    names |= {"fraction", "mantissa", "order"}
    for path in (ROOT / "schedulers" / "compiler").glob("*.py"):
        names.update(re.findall(r'(?:operation|computed)\("(\w+)", FLOAT', path.read_text()))
    assert names - RULES.keys() == {"nextafter", "spacing"}
    assert RULES.keys() - names <= _printer._TEMPLATES.keys()

    program, x = new_program([]), Number(F64, ir.Variable("x", F64))
    with pytest.raises(TypeError, match="new_operation has no known derivative"):
        linearized(
            program,
            lambda it: [Number(F64, ir.Operation("new_operation", F64, (it[0].node,)))],
            [x],
            [True],
        )


class Scaled(Macro):
    def __init__(self, factor):
        self.factor = factor

    def expand(self, program, args):
        return program.call_library(scaled, literal(self.factor), *args)


def scaled(factor, x, y=0):
    return x * factor + y


def test_each_macro_has_a_form_and_a_kernel_of_its_own(native):
    double, triple = Scaled(2), Scaled(3)
    macros = [double, triple, partial(double, 1), partial(triple, 1)]
    forms = [form_of(function_form(it)) for it in macros]
    assert len(set(forms)) == 4 and all(it.is_complete for it in forms)
    assert function_form(partial(double, 5)) is function_form(macros[2])
    for macro in (double, triple, double):
        (found,) = run(native, transform(macro), np.arange(3))
        assert found.tolist() == [0, macro.factor, 2 * macro.factor]
    assert run(native, scan(Scaled(1)), np.arange(4))[0].tolist() == [0, 1, 3, 6]


def test_a_macro_is_no_plain_python():
    with pytest.raises(CompileError, match=r"gradients need a C\+\+ compiler and the source"):
        run(InlineScheduler(), transform(Scaled(2)), np.arange(3))
