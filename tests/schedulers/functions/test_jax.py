"""`as_function` as an operation of JAX."""

import os

import numpy as np
import pytest

from senders import fork_join, just, when_all
from senders.algorithms import astype, reduce, scan, select, transform, with_index
from senders.schedulers import as_function

from .support import DEVICES, holders, product, sample, scaled_in_a_loop, sums_matrix, weighted_sums

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Other tests share the GPU.
jax = pytest.importorskip("jax")
jnp = jax.numpy

ours = as_function(weighted_sums)
with_and_without_jit = pytest.mark.parametrize(
    "jit", [lambda it: it, jax.jit], ids=["eager", "jit"]
)


@pytest.fixture(params=DEVICES, autouse=True)
def device(request):
    try:
        found = jax.devices(request.param)[0]
    except RuntimeError:
        pytest.skip("JAX has no GPU")
    with jax.default_device(found):
        yield found


def arrays():
    return tuple(map(jnp.asarray, sample()))


def twin(x, w, offsets, init=0):
    return (sums_matrix(sample()[2]) * x * w).sum(-1) + init


def loss_of(function):
    return lambda *args: jnp.sin(function(*args)).sum()


def assert_close(found, expected):
    for one, other in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert isinstance(one, jax.Array)
        assert (one.shape, one.dtype, one.devices()) == (other.shape, other.dtype, other.devices())
        np.testing.assert_allclose(np.float64(one), np.float64(other), rtol=1e-5, atol=1e-5)


@with_and_without_jit
def test_results_and_gradients_are_jax_s(jit):
    assert_close(jit(ours)(*arrays()), twin(*arrays()))
    for active in [(0, 1, 3), 1]:
        gradients = (jax.value_and_grad(loss_of(it), active) for it in (ours, twin))
        assert_close(*(jit(it)(*arrays(), jnp.float32(0.5)) for it in gradients))


@pytest.mark.parametrize("inner", [jax.jit, jax.checkpoint])
def test_the_gradient_may_be_taken_outside(inner):
    assert_close(*(jax.grad(loss_of(inner(it)))(*arrays()) for it in (ours, twin)))


def test_it_may_be_the_body_of_a_loop():
    def twice(function):
        def looped(x, w, offsets):
            return jax.lax.scan(lambda x, _: (function(x, w, offsets) / 4, None), x, length=2)[0]

        return jax.grad(loss_of(looped), (0, 1))(*arrays())

    assert_close(twice(ours), twice(twin))


@with_and_without_jit
def test_results_may_differ_in_shape_and_type(jit):
    @as_function
    def several(x, w):
        forked = just(x, w) | transform(product) | fork_join(reduce(), with_index())
        return when_all(forked, just(x, w[:1]) | scan(columns=1), just(w) | astype(jnp.bfloat16))

    x, w, _ = arrays()
    expected = (x * w).sum(), x * w, jnp.arange(7), x.cumsum(), w[:1], w.astype(jnp.bfloat16)
    assert_close(jit(several)(x, w), expected)


@with_and_without_jit
@pytest.mark.parametrize("x64", [False, True])
def test_results_are_as_wide_as_jax_allows(jit, x64):
    with jax.enable_x64(x64):
        x = jnp.array([3, 1, 4], jnp.int32)
        found = jit(as_function(lambda x: just(x) | scan()))(x)
        assert_close(found, jnp.array([3, 4, 8], jnp.int64 if x64 else jnp.int32))


@with_and_without_jit
def test_arrays_may_be_empty_or_bfloat16(jit):
    function = jit(as_function(lambda x: just(x) | scan()))
    for x in (jnp.ones(0), jnp.ones(3, jnp.bfloat16)):
        assert_close(function(x), x.cumsum())


def test_rows_in_no_segment_are_stored_too():
    x, w, _ = arrays()
    expected = (x * w).at[2].add(x[1] * w[1])
    assert_close(jax.jit(ours)(x, w, jnp.array([1, 3])), expected)


def test_a_function_may_capture_a_tracer_that_needs_no_gradient():
    x, w, _ = arrays()

    def scaled(table):
        return as_function(lambda x: just(x) | transform(lambda it: it * table[1]))(x)

    assert_close(jax.jit(scaled)(w), x * w[1])
    with pytest.raises(TypeError, match="captures table, .* Send it as a column"):
        jax.grad(loss_of(scaled))(w)


@with_and_without_jit
def test_functions_see_variables_as_they_were_at_the_call(jit, device):
    if device.platform != "cpu":
        pytest.skip("one column is NumPy's")
    found = jit(jax.value_and_grad(lambda x: scaled_in_a_loop(x).sum()))(jnp.ones(2))
    assert_close(found, (jnp.float32(12), jnp.full(2, 6.0)))


def test_a_captured_tracer_is_found_wherever_it_is_held():
    x, w, _ = arrays()

    def scaled(holder):
        return as_function(lambda x: just(x) | transform(lambda it: it * holder.k[1]))(x)

    assert_close(jax.jit(lambda w: list(map(scaled, holders(w))))(w), [x * w[1]] * 6)


def test_vmap_takes_the_batch_in_turn():
    x, w, offsets = arrays()
    batched = (jax.vmap(jax.value_and_grad(loss_of(it)), (0, None, None)) for it in (ours, twin))
    assert_close(*(jax.jit(it)(jnp.stack([x, w, -x]), w, offsets) for it in batched))


@with_and_without_jit
def test_forward_mode_and_second_derivatives_are_refused(jit):
    x, w, offsets = arrays()
    loss = loss_of(lambda x: ours(x, w, offsets))
    with pytest.raises(TypeError, match="forward-mode"):
        jit(jax.jacfwd(loss))(x)
    for second in (jax.hessian(loss), jax.grad(lambda x: jax.grad(loss)(x).sum())):
        with pytest.raises(TypeError, match="second derivative"):
            jit(second)(x)


def test_a_length_may_depend_on_the_data_only_outside_jit():
    large, x = as_function(lambda x: just(x) | select(lambda it: it > 1)), jnp.array([3, 1, 4])
    assert_close(large(x), x[::2])
    with pytest.raises(TypeError, match="only the data tell"):
        jax.jit(large)(x)


def test_a_kernel_s_error_comes_out_of_jit():
    function, (x, w, offsets) = jax.jit(as_function(weighted_sums)), arrays()
    with pytest.raises(Exception, match="out of range"):
        for _ in range(2):  # On a GPU, the second call raises the first one's error.
            function(x, w, offsets + 9).block_until_ready()
