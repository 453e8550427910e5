"""`as_function` as an operation of torch."""

import copy
import functools
import gc
import pickle
import types
import warnings
import weakref
from unittest import mock

import pytest

from senders import bulk, enqueue, fork_join, just, let_value, then, when_all
from senders.algorithms import (
    for_each,
    reduce,
    scan,
    segmented_reduce,
    segmented_scan,
    select,
    transform,
    with_index,
)
from senders.schedulers import as_function

from .support import DEVICES, holders, product, sample, scaled_in_a_loop, sums_matrix, weighted_sums

torch = pytest.importorskip("torch")

from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

ours = as_function(weighted_sums)
compiled = functools.partial(torch.compile, fullgraph=True, backend="aot_eager")
SCALE = 2.0


@pytest.fixture(params=DEVICES)
def device(request):
    torch.compiler.reset()
    return request.param


def twin(x, w, offsets, init=0):
    return torch.tensor(sums_matrix(offsets), device=x.device) @ (x * w) + init


def tensors(device, *sizes, requires_grad=True):
    x, w, offsets = (torch.tensor(it, device=device) for it in sample(*sizes))
    return x.requires_grad_(requires_grad), w.requires_grad_(requires_grad), offsets


def with_gradients(result, *inputs):
    return result, torch.autograd.grad((result * result).sum(), inputs)


def assert_like_twin(function, x, w, offsets):
    found, expected = (with_gradients(it(x, w, offsets), x, w) for it in (function, twin))
    assert_close(found, expected)


class Options:
    def __init__(self, w, offsets):
        self.w, self.offsets = w, offsets


class Layer(torch.nn.Module):
    def __init__(self, n=7):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.linspace(1, 2, n))
        self.first = torch.nn.Parameter(torch.tensor(0.5))
        self.register_buffer("gain", torch.tensor(3.0))
        self.factor = 2.0

    @as_function
    def forward(self, x, offsets):
        return weighted_sums(x, self.weight * self.gain * self.factor, offsets, self.first)

    def assert_like_twin(self, function, x, offsets):
        expected = twin(x, self.weight * self.gain * self.factor, offsets, self.first)
        both = function(x, offsets), expected
        assert_close(*(with_gradients(it, *self.parameters()) for it in both))


# Eager


def test_results_and_gradients_are_torch_s(device):
    x, w, offsets = tensors(device)
    assert_like_twin(ours, x, w, offsets)
    assert_close(*(with_gradients(it(x, x, offsets), x) for it in (ours, twin)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_number_is_a_tensor_of_no_dimensions(device, dtype):
    x = torch.tensor([1, 2, 3], dtype=getattr(torch, dtype), device=device)
    assert_close(as_function(lambda x: just(x) | reduce())(x), x.sum())


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_nothing_is_recorded_without_grad_mode(device, mode):
    with mode():
        found = ours(*tensors(device))
        assert_close(found, twin(*tensors(device)))
    assert not found.requires_grad


def test_autocast_changes_no_type(device):
    assert_like_twin(torch.autocast(device, torch.bfloat16)(ours), *tensors(device))


def test_parameters_that_are_no_arguments_get_their_gradients(device):
    x, _, offsets = tensors(device, requires_grad=False)
    layer = Layer().to(device)
    layer.assert_like_twin(layer, x, offsets)


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_holds_no_column(device, reentrant):
    x, w, offsets = tensors(device)
    storages = []

    def block(x, w):
        doubled = x * 2
        storages.append(weakref.ref(doubled.untyped_storage()))
        return ours(doubled, w, offsets).square()

    loss = checkpoint(block, x, w, use_reentrant=reentrant).sum()
    assert storages[0]() is None
    loss.backward()
    assert_close((x.grad, w.grad), with_gradients(twin(x * 2, w, offsets), x, w)[1])


@pytest.mark.parametrize("changed", [1, 2])
def test_a_change_in_place_before_the_backward_pass_is_noticed(device, changed):
    x, w, offsets = tensors(device)
    found = ours(*(arguments := (x, w.detach(), offsets)))
    arguments[changed].mul_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        found.sum().backward()


def test_a_result_is_freed_without_the_cycle_collector(device):
    ours(*tensors(device))
    gc.disable()
    try:
        result = weakref.ref(ours(*tensors(device)))
        assert result() is None
    finally:
        gc.enable()


def test_the_backward_pass_sees_variables_as_they_were_at_the_call(monkeypatch):
    x = torch.ones(2, requires_grad=True)
    assert torch.autograd.grad(scaled_in_a_loop(x).sum(), x)[0].tolist() == [6, 6]
    function = as_function(lambda x, h: just(x) | transform(lambda x: x * SCALE * setting_of(h)))
    for holder in holders(3.0):
        with monkeypatch.context() as patch:
            found = function(x, holder)
            patch.setattr(holder, "k", 5.0)
            patch.setitem(globals(), "SCALE", 5.0)
            assert torch.autograd.grad(found.sum(), x)[0].tolist() == [6, 6]


def setting_of(holder):
    return holder.k


def test_a_result_does_not_hold_the_one_that_its_module_kept_before():
    layer, x = Layer(), torch.ones(2, requires_grad=True)
    function = as_function(lambda x: just(x) | transform(lambda x: x * layer.gain))
    layer.last = function(x)
    first = weakref.ref(layer.last)
    layer.last = function(x)
    assert first() is None


class Bound(Layer):
    def __init__(self):
        super().__init__()
        self.forward = as_function(self.build)

    def build(self, x, offsets):
        return Layer.forward.__wrapped__(self, x, offsets)


@pytest.mark.parametrize("kind", [Layer, Bound])
def test_a_copy_of_a_module_trains_its_own_parameters(kind):
    x, _, offsets = tensors("cpu", requires_grad=False)
    for layer in (copy.deepcopy(kind()), pickle.loads(pickle.dumps(kind()))):
        layer.assert_like_twin(layer, x, offsets)


def test_a_cotangent_may_be_sparse():
    x, w, offsets = tensors("cpu")
    found = torch.autograd.grad(ours(x, w, offsets), x, w.detach().to_sparse())
    assert_close(found, torch.autograd.grad(twin(x, w, offsets), x, w))


def capturing(w):
    holder = types.ModuleType("holder")
    holder.__getattr__ = lambda name: w if name == "w" else getattr(object, name)
    module, layer = types.ModuleType("module"), Layer()
    module.w = w
    layer.gain = w
    return {
        "captures w,": lambda x, _: x * w,
        r"captures layer\.gain,": lambda x, _: x * layer.gain,
        "captures a default of": lambda x, _, w=w: x * w,
        "captures an argument of a partial": functools.partial(lambda w, x, _: x * w, w),
        r"captures module\.w,": lambda x, _: x * module.w,
        "requires grad": lambda x, _: x * holder.w,
    }


@pytest.mark.parametrize("is_column_active", [False, True])
def test_a_captured_tensor_that_needs_a_gradient_is_refused_by_name(device, is_column_active):
    x, _, _ = tensors(device, requires_grad=is_column_active)
    w = torch.tensor(2.0, device=device, requires_grad=True)
    for message, function in capturing(w).items():
        with pytest.raises(TypeError, match=message):
            as_function(lambda x: just(x, x) | transform(function) | scan())(x)


def test_a_second_derivative_is_refused_though_the_cotangent_is_constant(device):
    x, w, offsets = tensors(device)
    (gradient,) = torch.autograd.grad(ours(x, w, offsets).sum(), x, create_graph=True)
    assert_close(gradient, torch.autograd.grad(twin(x, w, offsets).sum(), x)[0])
    with pytest.raises(TypeError, match="second derivative"):
        torch.autograd.grad((gradient + w).sum(), w)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_forward_mode_and_torch_func_are_refused(device, requires_grad):
    x, w, offsets = tensors(device, requires_grad=requires_grad)
    with forward_ad.dual_level(), pytest.raises(TypeError, match="forward-mode"):
        ours(forward_ad.make_dual(x, torch.ones_like(x)), w, offsets)
    for transformed in (torch.func.vmap, torch.func.grad):
        with pytest.raises(TypeError, match="vmap, grad"):
            transformed(lambda x: ours(x, w, offsets).sum())(x.detach())
    with warnings.catch_warnings(action="ignore"), pytest.raises(TypeError, match="jit.trace"):
        torch.jit.trace(ours, (x, w, offsets))


def test_batched_gradients_are_refused(device):
    x, w, offsets = tensors(device)
    with pytest.raises(TypeError, match="vmap"):
        torch.autograd.functional.jacobian(lambda x: ours(x, w, offsets), x, vectorize=True)


# Tracing


def total_and_more(x, w):
    return just(x, w) | fork_join(reduce(), with_index() | transform(max))


def same(x, w):
    return just(x, x, w.t())


SHAPES = {
    "fork_join": total_and_more,
    "passed on": same,
    "broadcast": lambda x, w: just(x, w[0], 2) | scan(axis=1, columns=1),
    "ids": lambda x, w: (
        just(x) | segmented_reduce(ids=w[:, 0].long(), count=len_of(x) + 1, axis=0, init=0)
    ),
    "length": lambda x, w: just(x) | segmented_reduce(length=w.shape[1] - 1, axis=0),
    "captured": lambda x, w: when_all(just(x) | scaled(w[0], len_of(x)), just(w)),
}


def len_of(x):
    return x.shape[0]


def scaled(table, n):
    inverse = 1 / n
    return transform(lambda it: it * table[1] + n + inverse)


def matrices(device, n):
    return torch.rand(n, 3, device=device), torch.rand(n, 3, device=device)


@pytest.mark.parametrize("build", SHAPES.values(), ids=SHAPES)
def test_shapes_are_known_without_running_and_hold_for_any_length(device, build):
    function, counter = as_function(build), CompileCounterWithBackend("aot_eager")
    caller = compiled(lambda x, w: function(x, w), backend=counter, dynamic=True)
    for n in (5, 8):
        arguments = matrices(device, n)
        assert_close(caller(*arguments), expected := function(*arguments))
    assert counter.frame_count == 1
    on_meta = function(*(it.to("meta") for it in arguments))
    assert_close(on_meta, torch.utils._pytree.tree_map(lambda it: it.to("meta"), expected))


def test_a_whole_array_function_is_compiled_for_each_length(device):
    function = as_function(lambda x: just(x) | then(lambda x: x[1:] * 2))
    caller = compiled(lambda x: function(x), dynamic=True)
    for x in (torch.rand(n, device=device) for n in (5, 8)):
        assert_close(caller(x), x[1:] * 2)


def test_fake_tensors_get_results_and_gradients(device):
    real = tensors(device)
    with FakeTensorMode() as mode:
        x, w, offsets = map(mode.from_tensor, real)
        found, gradients = with_gradients(ours(x, w, offsets), x, w)
    for it in (found, *gradients):
        assert (type(it), it.shape, it.dtype, it.device) == (type(x), x.shape, x.dtype, x.device)


@pytest.mark.parametrize("mode", ["real", "symbolic"])
def test_make_fx_records_one_operation_that_passes_opcheck(device, mode):
    arguments = tensors(device, requires_grad=False)
    graph = make_fx(lambda x, w, offsets: ours(x, w, offsets), tracing_mode=mode)(*arguments)
    others = tensors(device, 7 if mode == "real" else 9, requires_grad=False)
    assert_close(graph(*others), twin(*others))
    (node,) = graph.graph.find_nodes(op="call_function", target=torch.ops.senders.run.default)
    if mode == "real":
        torch.library.opcheck(node.target, (node.args[0], list(arguments), *node.args[2:]))


def test_a_recorded_forward_pass_does_not_lose_its_gradient_silently(device):
    x, w, offsets = tensors(device)
    graph = make_fx(lambda x, w, offsets: ours(x, w, offsets) + x)(x, w, offsets)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        graph(x, w, offsets).sum().backward()


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_caller_trains_on_any_length_without_recompiling(device, backend):
    counter = CompileCounterWithBackend(backend)
    caller = compiled(lambda x, w, offsets: ours(x, w, offsets), backend=counter, dynamic=True)
    for sizes in [(7, 3), (12, 5), (30, 2)]:
        assert_like_twin(caller, *tensors(device, *sizes))
    assert counter.frame_count == 1


def test_the_function_itself_may_be_compiled(device):
    assert_like_twin(compiled(ours), *tensors(device))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_compiled_call_takes_arguments_of_any_kind_and_sees_them_change(
    device, dynamic, monkeypatch
):
    @as_function
    def function(columns, *, op, gain, how, init, axis, dtype):
        scaled = transform(lambda x: x * gain * SCALE)
        options = {"reverse": how == "back", "init": init, "axis": axis, "dtype": dtype}
        return just(columns["x"]) | scaled | scan(op, **options)

    def caller(x, **options):
        return function({"x": x}, dtype=torch.float32, **options)

    x, fast = torch.rand(4, device=device), compiled(caller, dynamic=dynamic)
    options = {"op": max, "gain": 0.5, "how": "on", "init": None, "axis": 0}
    for change in [{}, {"gain": 1.5}, {"how": "back", "op": product, "axis": -1, "init": 2}]:
        options |= change
        assert_close(fast(x, **options), caller(x, **options))
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert_close(fast(x, **options), caller(x, **options))


def test_a_compiled_method_reads_its_own_module_anew(device):
    x, _, offsets = tensors(device, requires_grad=False)
    caller = compiled(lambda layer, x, offsets: layer(x, offsets))
    for layer in (Layer().to(device), Layer().to(device)):
        for _ in range(2):
            layer.assert_like_twin(functools.partial(caller, layer), x, offsets)
            layer.weight = torch.nn.Parameter(layer.weight + 1)
            layer.factor += 1
    layer.assert_like_twin(compiled(layer), x, offsets)


def test_a_parameter_in_the_builder_s_closure_gets_its_gradient_when_compiled(device):
    x, w, offsets = tensors(device)
    function = as_function(lambda x: weighted_sums(x, w, offsets))
    assert_like_twin(compiled(lambda x, w, offsets: function(x)), x, w, offsets)


def test_a_compiled_call_sees_settings_and_parameters_wherever_they_are_held():
    x, w = torch.ones(2), torch.ones(2, requires_grad=True)
    numbers, weights = holders(2.0), holders(w)
    function = as_function(
        lambda x: (
            just(sum(map(setting_of, weights)), x * sum(map(setting_of, numbers)))
            | transform(product)
        )
    )
    caller = compiled(lambda x: function(x))
    assert_close(with_gradients(caller(x), w), with_gradients(function(x), w))
    with torch.compiler.set_stance("fail_on_recompile"):
        for holder in numbers:
            with (
                mock.patch.object(holder, "k", 3.0),
                pytest.raises(RuntimeError, match="recompile"),
            ):
                caller(x)
            caller(x)


def test_an_object_made_in_compiled_code_breaks_the_graph(device):
    function = as_function(lambda x, options: weighted_sums(x, options.w, options.offsets))

    def caller(x, w, offsets):
        return function(x, Options(w, offsets))

    assert_like_twin(compiled(caller, fullgraph=False), *tensors(device))
    torch.compiler.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported, match="cannot take this Options"):
        compiled(caller)(*tensors(device))


def test_checkpointing_works_when_compiled(device):
    def caller(x, w, offsets):
        return checkpoint(ours, x, w, offsets, use_reentrant=False)

    assert_like_twin(compiled(caller), *tensors(device))


def set_to_zero(i, x):
    x[i] = 0


UNTRACEABLE = {
    "only the data tell": [
        lambda x: select(lambda it: it > 0),
        lambda x: segmented_reduce(keys=x) | transform(abs),
    ],
    "runs on the host": [lambda x: enqueue(abs), lambda x: let_value(just)],
    "cannot write": [
        lambda x: scan(out=x),
        lambda x: for_each(abs, inplace=True),
        lambda x: bulk(len, set_to_zero),
    ],
}


@pytest.mark.parametrize("message", UNTRACEABLE)
def test_what_cannot_be_traced_is_refused_with_a_remedy(message):
    for adaptor in UNTRACEABLE[message]:
        with pytest.raises(TypeError, match=message):
            as_function(lambda x: just(x) | adaptor(x))(torch.ones(3, device="meta"))


def test_bad_arguments_are_found_while_tracing():
    x = torch.ones(3, device="meta")
    with pytest.raises(TypeError, match="offsets must be integers"):
        as_function(lambda x: just(x) | segmented_scan(offsets=x))(x)


# On a GPU


def test_errors_of_both_passes_are_raised_once_by_a_later_call(gpu, recwarn):
    function, (x, w, offsets) = as_function(weighted_sums), tensors("cuda")
    found = function(x, w, changing := offsets.clone())
    changing.data += 9  # Only the backward pass sees this.
    for failing in (found.sum().backward, lambda: function(x, w, changing).sum().backward()):
        failing()
        torch.cuda.synchronize()
        with pytest.raises(ValueError, match="out of range"):
            function(x, w, offsets)
        assert_like_twin(function, x, w, offsets)
    assert not [it for it in recwarn if "nobody waited" in str(it.message)]


def test_a_captured_training_step_is_replayed_and_its_error_reaches_a_later_call(gpu):
    function, graph = as_function(weighted_sums), torch.cuda.CUDAGraph()
    total = as_function(lambda x: just(x) | reduce())
    with torch.cuda.stream(side := torch.cuda.Stream()):
        x, w, offsets = tensors("cuda")
        with_gradients(function(x, w, offsets), x, w), total(x.detach())
    side.synchronize()
    with torch.cuda.graph(graph, stream=side):
        found = with_gradients(function(x, w, offsets), x, w), total(x.detach())
    gc.collect()
    x.data += 1
    graph.replay()
    assert_close(found, (with_gradients(twin(x, w, offsets), x, w), x.sum()))
    good = offsets.clone()
    offsets += 9
    graph.replay()
    torch.cuda.synchronize()
    with pytest.raises(ValueError, match="out of range"):
        function(x, w, good)


def test_reduce_overhead_replays_both_passes(gpu):
    torch.compiler.reset()
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    caller = torch.compile(lambda *args: ours(*args) * 1, fullgraph=True, mode="reduce-overhead")
    for turn in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        x, w, offsets = tensors("cuda")
        assert_like_twin(caller, (x.detach() + turn).requires_grad_(), w, offsets)
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skips
