"""Derived gradients, against finite differences and against plain torch."""

import operator
import os

import numpy as np
import pytest

from senders import bulk, enqueue, just, seq, sync_wait, then, when_all
from senders.algorithms import (
    astype,
    for_each,
    reduce,
    scan,
    segmented_reduce,
    segmented_scan,
    transform,
    with_index,
)
from senders.schedulers import as_function, counters
from tests.schedulers.compiler.against_python import module_of
from tests.schedulers.compiler.random_derivatives import random_function

from .gradient_cases import CASES, SEGMENTS, compose, some_case

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
# Each combination compiles several kernels, so few run by default. Set the variable to try more.
COMBINATIONS = int(os.environ.get("SENDERS_COMBINATIONS", 0))
KINDS = "scan", "reduce", "spread"
ALL = CASES | {
    f"{kind}-{spelling}-{seed}": some_case(kind, spelling, seed)
    for k, spelling in enumerate(SEGMENTS)
    for kind in (KINDS if COMBINATIONS else ("scan", KINDS[1 + k % 2]))
    for seed in range(COMBINATIONS or 1)
}


def arguments_of(case):
    random = np.random.default_rng(1)
    arrays = [np.array(random.uniform(-1, 1, it)) for it in case.shapes]
    if case.zeros:
        arrays[0][[2, 4, 5]] = 0
    return arrays


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_plain_results(case, results):
    expected = sync_wait(case.build(*arguments_of(case)))
    for got, wanted in zip(results, expected, strict=True):
        assert got.dtype == np.asarray(wanted).dtype
        np.testing.assert_allclose(got, wanted, 1e-12, strict=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ALL)
def test_torch(torch, name, device):
    case, function = ALL[name], as_function(ALL[name].build)
    given = [torch.tensor(it, device=device, requires_grad=True) for it in arguments_of(case)]
    assert_plain_results(case, [it.detach().cpu().numpy() for it in as_tuple(function(*given))])

    # Join the results into one, or each set of cotangents would compile a kernel of its own.
    def joined(*arguments):
        return torch.cat([it.reshape(-1) for it in as_tuple(function(*arguments))])

    assert torch.autograd.gradcheck(joined, given, check_undefined_grad=False)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ALL)
def test_jax(name, device):
    jax = pytest.importorskip("jax")
    from jax.test_util import check_grads

    case, function = ALL[name], as_function(ALL[name].build)
    if not case.waits and (COMBINATIONS or name in ("recurrence", "segment_mean")):
        function = jax.jit(function)

    def floating(*arguments):
        results = as_tuple(function(*map(jax.numpy.asarray, arguments)))
        return [it for it in results if it.dtype.kind == "f"]

    with jax.enable_x64(True), jax.default_device(jax.devices(device)[0]):
        given = tuple(map(jax.numpy.asarray, arguments_of(case)))
        assert_plain_results(case, list(map(np.asarray, as_tuple(jax.vjp(function, *given)[0]))))
        check_grads(floating, given, 1, modes=["rev"], eps=1e-6)


@as_function
def recurrence(g, x, offsets):
    return (
        just(g, x)
        | astype(np.float32)
        | transform(lambda g, x: (np.exp(g), x))
        | segmented_scan(compose, offsets=offsets, axis=0)
        | transform(lambda a, h: h)
        | astype(x.dtype)
    )


def recurrence_in_torch(g, x, offsets):
    heads, rows = set(offsets.tolist()), []
    for t, (a, b) in enumerate(zip(g.double().exp(), x.double(), strict=True)):
        rows.append(b if t in heads else a * rows[-1] + b)
    import torch

    return torch.stack(rows).to(x.dtype)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 2**-7)])
def test_a_long_recurrence_matches_plain_torch(torch, device, dtype, tolerance):
    random = np.random.default_rng(0)
    g, x, dh = (
        torch.tensor(it, device=device).to(getattr(torch, dtype))
        for it in random.uniform(-1, 0, (3, 1500, 70)) * [[[0.1]], [[1]], [[1]]]
    )
    given = g.requires_grad_(), x.requires_grad_()
    offsets = torch.tensor([0, 1, 40, 40, 300, 1500], device=device)
    got, expected = (
        torch.autograd.grad(it(*given, offsets), given, dh)
        for it in (recurrence, recurrence_in_torch)
    )
    torch.testing.assert_close(got, expected, rtol=tolerance, atol=0)


@pytest.mark.parametrize("device", DEVICES)
def test_a_small_model_trains_as_its_plain_twin_does(torch, device):
    def losses(layer):
        torch.manual_seed(0)
        gates, readout = torch.nn.Linear(3, 8).to(device), torch.nn.Linear(4, 1).to(device)
        tokens = torch.randn(24, 3).to(device)
        offsets = torch.tensor([0, 5, 14, 24], device=device)
        target = torch.cat([it.cumsum(0) for it in tokens[:, :1].split([5, 9, 10])])
        optimiser = torch.optim.SGD([*gates.parameters(), *readout.parameters()], 0.03)
        for _ in range(40):
            g, x = gates(tokens).chunk(2, 1)
            h = layer(torch.nn.functional.logsigmoid(g), x, offsets)
            loss = ((readout(h) - target) ** 2).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            yield loss.item()

    ours, twin = list(losses(recurrence)), list(losses(recurrence_in_torch))
    np.testing.assert_allclose(ours, twin, 1e-3)
    assert ours[-1] < ours[0] / 2


def test_the_recurrence_saves_only_its_arguments_and_its_result(torch):
    g, x = (torch.rand(6, 4, requires_grad=True) for _ in "gx")
    offsets, saved = torch.tensor([0, 2, 6]), set()
    with torch.autograd.graph.saved_tensors_hooks(lambda it: saved.add(it.data_ptr()), id):
        h = recurrence(g, x, offsets)
    assert saved == {it.data_ptr() for it in (g, x, offsets, h)}


def test_a_new_length_compiles_nothing(torch):
    def step(rows):
        g, x = (torch.rand(rows, 4, requires_grad=True) for _ in "gx")
        recurrence(g, x, torch.tensor([0, 2, rows])).backward(x)

    step(6)
    before = counters().compiles
    step(9)
    assert counters().compiles == before


@pytest.mark.parametrize("rows", [0, 1])
def test_no_rows_and_one_row(torch, rows):
    g, x = (torch.ones(rows, 4, requires_grad=True) for _ in "gx")
    recurrence(g, x, torch.tensor([0, rows])).sum().backward()
    assert torch.equal(g.grad, g * 0)
    assert torch.equal(x.grad, x)


def test_rows_in_no_segment_and_unused_results_give_no_nan(torch):
    x = torch.tensor([np.nan, 4, 0, np.inf], requires_grad=True)
    summed = as_function(
        lambda x: (
            just(x) | transform(lambda x: (x * x, np.sqrt(x))) | segmented_reduce(offsets=[1, 3])
        )
    )
    summed(x)[0].sum().backward()
    assert x.grad.tolist() == [0, 8, 0, 0]


def test_the_last_row_of_an_exclusive_scan_cannot_spoil_the_others(torch):
    x = torch.tensor([2, 3, 4, np.nan], dtype=torch.float64, requires_grad=True)
    as_function(lambda x: just(x) | scan(operator.mul, exclusive=True))(x).sum().backward()
    assert x.grad.tolist() == [16, 10, 6, 0]


def test_an_infinite_cotangent_reaches_only_the_rows_that_were_chosen(torch):
    x = torch.tensor([0.0, -1, -2, 4], requires_grad=True)
    as_function(lambda x: just(x) | scan(max))(x).sqrt().sum().backward()
    assert x.grad.tolist() == [np.inf, 0, 0, 0.25]


def test_a_result_that_jax_does_not_use_gives_no_nan():
    jax = pytest.importorskip("jax")
    both = as_function(lambda x: just(x) | transform(lambda x: (x * x, np.log(x))))
    assert jax.grad(lambda x: both(x)[0].sum())(np.float32([0, 3])).tolist() == [0, 6]


def test_a_python_number_that_is_sent_on_widens_nothing(torch):
    @as_function
    def function(x):
        columns = when_all(just(x), just(0.5, range(3)) | with_index())
        return columns | scan(operator.mul, columns=1) | transform(lambda p, k, i, j: p * k)

    x = torch.tensor([2.0, 3, 4], requires_grad=True)
    torch.testing.assert_close(function(x), torch.tensor([1.0, 3, 12]))


def test_keys_may_need_a_gradient_where_the_columns_do_not(torch):
    counts = as_function(lambda x: when_all(just(1, range(3)) | segmented_scan(keys=x), just(x)))
    assert counts(torch.tensor([5.0, 5, 7], requires_grad=True))[0].tolist() == [1, 2, 1]


@pytest.mark.parametrize("device", DEVICES)
def test_a_backward_pass_may_have_more_columns_than_a_step(torch, device):
    def times(p, q):  # 3x3 matrices
        return tuple(
            [sum([p[k // 3 * 3 + j] * q[j * 3 + k % 3] for j in range(3)]) for k in range(9)]
        )

    products = as_function(lambda x: just(*x.reshape(-1, 9).T) | scan(times))
    squares = as_function(lambda x: just(*x) | transform(lambda *r: tuple([v * v for v in r])))
    x = torch.linspace(-1, 2, 27, dtype=torch.float64, device=device, requires_grad=True)
    a, b, c = x.reshape(3, 3, 3)
    for results, expected in (products(x), a + a @ b + a @ b @ c), (squares(x), x * x):
        got = torch.autograd.grad(torch.stack(results).sum(), x)
        torch.testing.assert_close(got, torch.autograd.grad(expected.sum(), x))


def test_errors_name_the_step_that_was_written(torch):
    x = torch.ones(3, dtype=torch.float64, requires_grad=True)
    with pytest.raises(ValueError, match=r"^reduce: columns must have one shape"):
        as_function(lambda x: just(x, x[1:]) | reduce(compose))(x)
    with pytest.raises(ValueError, match=r"empty segment needs init=.* identity of its operator"):
        as_function(lambda x: just(x, x) | segmented_reduce(compose, offsets=[0, 0, 3]))(x)


def test_an_operator_is_not_called_before_a_segment_in_the_backward_pass_either(torch):
    def checked(left, right):
        assert 0 < left < right
        return left * right

    x = torch.tensor([1.0, 2, 9, 3, 4], requires_grad=True)
    as_function(lambda x: just(x) | segmented_scan(checked, length=3))(x).sum().backward()
    assert x.grad.tolist() == [21, 10, 2, 5, 3]


def test_a_captured_number_is_read_on_each_call(torch):
    scaled = as_function(lambda x, k: just(x) | transform(lambda it: k * it) | reduce())
    x = torch.ones(2, requires_grad=True)
    assert [torch.autograd.grad(scaled(x, k), x)[0][0] for k in (2.0, 3.0, 4)] == [2, 3, 4]


def square_in_place(i, x):
    x[i] *= x[i]


REFUSED = {
    "then": lambda x: just(x) | then(lambda x: x * 2),
    "bulk": lambda x: just(x) | transform(abs) | bulk(len, square_in_place),
    "enqueue": lambda x: just(x) | enqueue(abs),
    "for_each": lambda x: just(x) | for_each(abs),
    "in place": lambda x: just(x) | scan(out=x),
    "out=": lambda x: just(x) | transform(abs, out=x.detach() * 0),
    "nextafter": lambda x: just(x) | transform(lambda x: np.nextafter(x, x + 1)),
    "real numbers": lambda x: just(x * 1j) | scan(),
    r"scan needs \d+ columns": lambda x: just(*[x] * 32) | scan(operator.mul),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_has_no_gradient_is_refused_by_name(torch, words):
    with pytest.raises(TypeError, match=words):
        as_function(REFUSED[words])(torch.ones(3, requires_grad=True))


def test_segments_that_overlap_are_refused_where_the_host_cannot_wait():
    jax = pytest.importorskip("jax")
    windows = as_function(lambda x, at: just(x) | segmented_reduce(begins=at, ends=at + 2))
    slope = jax.jit(jax.value_and_grad(lambda *given: windows(*given).sum()))
    assert slope(np.ones(4), np.array([2, 0]))[1].tolist() == [1, 1, 1, 1]
    with pytest.raises(Exception, match=r"segmented_reduce.*overlap.*with a gradient"):
        jax.block_until_ready(slope(np.ones(4), np.array([1, 0])))


def test_windows_out_of_range_are_named(torch):
    windows = as_function(lambda x: just(x) | segmented_reduce(begins=[0, 1], ends=[2, 9]))
    with pytest.raises(ValueError, match=r"ends\[1\] is 9"):
        windows(torch.ones(3, requires_grad=True))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(20, 22 + 4 * COMBINATIONS))
def test_random_functions_with_branches_and_loops(torch, device, seed, tmp_path):
    text = f"import math\nimport numpy as np\n{random_function(seed)}\n"
    fn = getattr(module_of(text, tmp_path), f"f{seed}")

    @as_function
    def function(x, y, z):
        if seed % 2:
            return just(x, y, z) | transform(fn)
        return just(x) | scan(lambda m, x: np.tanh(fn(m, x, m - x)), policy=seq)

    points = np.random.default_rng(seed).uniform(-1, 1, (3, 5))
    given = [torch.tensor(it, device=device, requires_grad=True) for it in points]
    assert torch.autograd.gradcheck(function, given, eps=1e-7), text
    jax = pytest.importorskip("jax")
    from jax.test_util import check_grads

    with jax.enable_x64(True), jax.default_device(jax.devices(device)[0]):
        on_jax = lambda *it: function(*map(jax.numpy.asarray, it))  # noqa: E731
        check_grads(on_jax, tuple(points), 1, modes=["rev"], eps=1e-7)
