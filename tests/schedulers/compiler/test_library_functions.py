"""Searches, gathers, `cmath`, enums, and the functions of other libraries."""

import cmath
import enum

import numpy as np
import pytest

from senders import then
from senders.algorithms import transform

from ...support import assert_same, counting, one, run
from .against_python import agrees, assert_alike, module_of, refuses

X = np.array([0.5, 1.0, 1.0, 2.5, np.nan])
EDGES = [0, 10, 20]


def test_searchsorted(compiled):
    wanted = np.array([-1, 0.5, 1, 2, 9, np.nan])
    for side in ("left", "right"):
        found = one(compiled, transform(lambda v: np.searchsorted(X, v, side=side)), wanted)
        assert_same(found, np.searchsorted(X, wanted, side))
    agrees(compiled, lambda a, v: np.searchsorted(a, v * 1), X, wanted)
    agrees(compiled, lambda v: (np.searchsorted(EDGES, v), np.searchsorted((1, 2.5), v)), 10)
    agrees(compiled, lambda a: np.searchsorted(a, 0.1), np.array([0.1, 0.2], np.float32))
    agrees(compiled, lambda a: np.searchsorted(a[:0], 1), X)


@pytest.mark.parametrize("index", [[3, -1, 0, 0], [[1], [2]], [5], []])
def test_a_gather_of_whole_arrays(compiled, index):
    agrees(compiled, lambda x, k: x[k] * 2, X, np.array(index, int))


def test_other_gathers(compiled):
    k = np.array([1, 0, 1])
    agrees(compiled, lambda x, k: x[k], X[:0], k[:0])
    agrees(compiled, lambda m, k: m[k, 1 - k] + m[0, k], np.arange(4).reshape(2, 2), k)
    agrees(compiled, lambda x, k: x[k[1:] + 1].sum(), X, k)

    def permute(x, k):
        x[:] = x[k]

    refuses(compiled, permute, X[:3].copy(), k, match="index an array that it writes|reads other")


def test_a_slices_bounds_may_be_worked_out(compiled):
    def smooth(w):
        return lambda x: x[2 * w :] + x[w:-w] + x[: len(x) - 2 * w]

    agrees(compiled, smooth(1), np.arange(9.0))
    with counting() as used:
        agrees(compiled, smooth(3), np.arange(20.0))
    assert used.compiles == 0


def test_a_reshape_of_an_argument_is_a_view(compiled):
    x = np.arange(6.0)
    agrees(compiled, lambda x: x.reshape(-1, 2) * x.reshape(len(x) // 2, 2), x)
    agrees(compiled, lambda m: np.ravel(m) + 1, x.reshape(2, 3))
    assert np.shares_memory(one(compiled, then(lambda x: x.reshape(2, 3)), x), x)
    doubled = then(lambda x: x * 2) | then(lambda x: x.reshape(3, 2)[:, 0] + 1)
    assert_same(one(compiled, doubled, x), [1.0, 5.0, 9.0])
    with pytest.raises(Exception, match="Remedy"):
        run(compiled, then(lambda m: m.ravel() + 1), x.reshape(2, 3).T)


class Colour(enum.Enum):
    RED = 1.5
    BLUE = (2, 3)


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 200


def test_ord_and_an_enums_value(compiled):
    agrees(compiled, lambda byte: byte == ord("\n"), np.uint8(10))
    agrees(compiled, lambda x: x * Colour.RED.value + Colour.BLUE.value[1], 2)
    for level in Level:
        assert one(compiled, then(lambda it: np.uint8(3) + it.value), level) == 3 + level.value


NAMES = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh phase polar"


@pytest.mark.parametrize("name", [*NAMES.split(), "isfinite", "isnan"])
def test_cmath(compiled, name):
    function = getattr(cmath, name)
    for z in (0.3 + 0.4j, -2 + 0j, -1.5 - 3j, 0j, 1 + 0j, 1j, 800 + 0j):
        agrees(compiled, lambda z: function(z), z)


def test_cmath_of_several_arguments(compiled):
    agrees(compiled, lambda x: (cmath.rect(2, x), cmath.log(-x, 2), cmath.isclose(x, 1j)), 0.5)


def test_torchs_elementwise_functions(compiled, torch):
    def activate(x):
        soft = torch.sigmoid(x) + torch.tanh(x) * torch.exp(-torch.abs(x))
        return torch.where(x > 0, soft, torch.clamp(x, min=-1)) + torch.maximum(x, -x)

    x = torch.linspace(-3, 3, 7)
    for step in (transform(activate), then(activate)):
        torch.testing.assert_close(one(compiled, step, x), activate(x))
    refuses(compiled, lambda x: torch.equal(x, x), x, match="cannot call")


def test_jaxs_elementwise_functions(native):
    jnp = pytest.importorskip("jax.numpy")
    got = one(native, transform(lambda x: jnp.where(x > 1, jnp.exp(x), jnp.sin(x))), X[:4])
    assert_alike(got, np.where(X[:4] > 1, np.exp(X[:4]), np.sin(X[:4])))


def test_a_helper_that_numba_has_decorated(compiled, tmp_path):
    pytest.importorskip("numba")
    square = module_of("import numba\n@numba.njit\ndef f(x):\n    return x * x\n", tmp_path).f
    assert_same(one(compiled, transform(lambda x: square(x) + 1), np.arange(3)), [1, 2, 5])


def test_deep_loops_are_not_compiled_over_and_over(native, tmp_path, monkeypatch):
    from senders.schedulers.compiler._loops import Loops

    depth, passes, iteration = 14, [], Loops._iteration
    monkeypatch.setattr(Loops, "_iteration", lambda *args: passes.append(1) or iteration(*args))
    text = "def f(n):\n"
    for k in range(depth):
        text += f"{' ' * (k + 1)}s{k} = 0\n{' ' * (k + 1)}for i{k} in range(n):\n"
    text += " " * (depth + 1) + f"s{depth} = 0.5\n"
    for k in reversed(range(depth)):
        text += f"{' ' * (k + 2)}s{k} += s{k + 1}\n"
    agrees(native, module_of(text + " return s0\n", tmp_path).f, 2)
    assert len(passes) < 4 * depth**2
