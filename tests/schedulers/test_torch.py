"""torch's autograd, tracers and compiler cannot see our kernels, and must not be misled by them."""

import warnings

import numpy as np
import pytest

from senders import (
    atomic_add,
    bulk,
    continues_on,
    enqueue,
    just,
    starts_on,
    sync_wait,
    then,
    when_all,
)
from senders.algorithms import for_each, reduce, scan, segmented_reduce, transform
from senders.schedulers import scheduler_for, submit

from ..conftest import opened
from ..support import is_gpu, one, run

GPU = pytest.mark.gpu


@pytest.fixture(
    params=[
        ("inline", "cpu"),
        ("native", "cpu"),
        pytest.param(("stream", "cpu"), marks=GPU),
        pytest.param(("stream", "cuda"), marks=GPU),
    ],
    ids="-".join,
)
def home(request, torch):
    """A scheduler, and the device of the tensors."""
    name, device = request.param
    with opened(name) as scheduler:
        yield scheduler, device


def set_element(i, x):
    x[i] = 7


def set_all(x):
    x[:] = 7


def double_tail(x):
    x[1:] *= 2


def captured_write(x):
    def write(i):
        x[i] = 7

    return just() | bulk(3, write)


WRITES = {
    "bulk": lambda x: just(x) | bulk(3, set_element),
    "captured": captured_write,
    "atomic": lambda x: just(x) | bulk(3, lambda i, x: atomic_add(x, i, 1)),
    "whole": lambda x: just(x) | then(set_all),
    "slice": lambda x: just(x) | then(double_tail),
    "view": lambda x: just(x[1:]) | bulk(2, set_element),
    "for_each": lambda x: just(x.long() - 1) | for_each(lambda i: set_element(i, x)),
    "inplace": lambda x: just(x) | for_each(lambda v: v + 1, inplace=True),
    "transform": lambda x: just(x + 1) | transform(abs, out=x),
    "scan": lambda x: just(x) | scan(out=x),
    "reduce": lambda x: just(x + 1) | segmented_reduce(offsets=[0, 1, 2, 3], out=x),
    "enqueue": lambda x: just(x) | enqueue(set_all),
}
READS = {
    "transform": lambda x: just(x) | transform(abs),
    "element": lambda x: just(x) | then(lambda x: x[0] + 1),
    "enqueue": lambda x: just(x) | enqueue(lambda x: x + 1),
}


def loss_over(torch, device):
    w = torch.ones(3, device=device, requires_grad=True)
    x = torch.tensor([1.0, 2.0, 3.0], device=device)
    return w, x, (w * x).sum()


@pytest.mark.parametrize("way", WRITES)
def test_backward_refuses_a_tensor_that_a_pipeline_has_written(home, torch, way):
    scheduler, device = home
    by_submit = device == "cuda" or not is_gpu(scheduler)
    for call in range(3):  # The later calls use the cached plan.
        _, x, loss = loss_over(torch, device)
        if call == 2 and by_submit:
            submit(scheduler, WRITES[way](x)).wait()
        else:
            sync_wait(starts_on(scheduler, WRITES[way](x)))
        assert x.tolist() != [1, 2, 3]
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@pytest.mark.parametrize("way", READS)
def test_backward_takes_a_tensor_that_was_only_read(home, torch, way):
    scheduler, device = home
    w, x, loss = loss_over(torch, device)
    sync_wait(starts_on(scheduler, READS[way](x)))
    loss.backward()
    assert w.grad.tolist() == [1, 2, 3]


def test_an_inference_tensor_can_be_written(home, torch):
    scheduler, device = home
    with torch.inference_mode():
        x = torch.ones(3, device=device)
        run(scheduler, scan(out=x), x)
    assert x.tolist() == [1, 2, 3]


def test_an_atomic_gives_a_tensors_old_value(home, torch):
    scheduler, device = home
    assert one(scheduler, then(lambda x: atomic_add(x, 0, 5)), torch.ones(1, device=device)) == 1


def fake(torch, device):
    with torch._subclasses.FakeTensorMode():
        return torch.ones(3, device=device)


def masked(torch, device):
    # torch warns that masked tensors are a prototype.
    with warnings.catch_warnings(action="ignore"):
        ones = torch.ones(3, device=device)
        return torch.masked.masked_tensor(ones, ones > 0)


def freed(torch, device):
    tensor = torch.ones(3, device=device)
    tensor.untyped_storage().resize_(0)
    return tensor


def part_of_freed(torch, device):
    tensor = torch.ones(2000, device=device)[1024:1027]
    tensor.untyped_storage().resize_(0)
    return tensor


def jagged(torch, device):
    return torch.nested.nested_tensor([torch.ones(2, device=device)], layout=torch.jagged)


def meta(torch, device):
    return torch.ones(3, device="meta")


@pytest.mark.parametrize("make", [fake, masked, freed, part_of_freed, jagged, meta])
def test_a_tensor_with_no_plain_memory_is_refused(home, torch, make):
    scheduler, device = home
    ones = torch.ones(3, device=device)
    # The plan that this run caches must not be reused for the next tensor.
    assert one(scheduler, reduce(), ones) == 3
    with pytest.raises(TypeError, match="no memory|not a dense array"):
        run(scheduler, reduce(), make(torch, device))
    assert one(scheduler, reduce(), ones) == 3


def test_a_distributed_tensor_is_refused(home, torch):
    from torch.distributed.tensor import DeviceMesh, DTensor, Replicate
    from torch.testing._internal.distributed.fake_pg import FakeStore

    scheduler, device = home
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        local = torch.ones(3, device=device)
        tensor = DTensor.from_local(local, DeviceMesh(device, [0]), [Replicate()])
        with pytest.raises(TypeError, match=r"DTensor.*to_local"):
            run(scheduler, reduce(), tensor)
    finally:
        torch.distributed.destroy_process_group()


def under_make_fx(torch, fn, x):
    from torch.fx.experimental.proxy_tensor import make_fx

    make_fx(fn)(x)


def under_jit_trace(torch, fn, x):
    with warnings.catch_warnings(action="ignore"):  # `torch.jit.trace` is deprecated.
        torch.jit.trace(fn, x)


def on_a_dual(torch, fn, x):
    with torch.autograd.forward_ad.dual_level(), warnings.catch_warnings(action="ignore"):
        fn(torch.autograd.forward_ad.make_dual(x, x))


def under_vmap(torch, fn, x):
    torch.func.vmap(fn)(x[None])


@pytest.mark.parametrize(
    ("follow", "cause"),
    [
        (under_make_fx, "make_fx"),
        (under_jit_trace, "jit.trace"),
        (on_a_dual, "tangent"),
        (under_vmap, "torch.func"),
    ],
)
def test_a_pipeline_is_refused_while_torch_follows_its_tensor(home, torch, follow, cause):
    scheduler, device = home
    x = torch.ones(3, device=device)

    def totals(x):
        return one(scheduler, scan(), x)

    assert totals(x).tolist() == [1, 2, 3]
    with pytest.raises(TypeError, match=cause):
        follow(torch, totals, x)
    assert totals(x).tolist() == [1, 2, 3]


def test_an_autograd_function_can_be_traced(home, torch):
    scheduler, device = home

    class Totals(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            if is_gpu(scheduler):
                return one(scheduler, scan(), x)
            return submit(scheduler, just(x) | scan()).values[0]

    for _ in range(2):  # The second run uses the cached plan.
        with warnings.catch_warnings(action="ignore"):
            traced = torch.jit.trace(lambda x: Totals.apply(x), torch.ones(3, device=device))
        assert traced(torch.arange(3.0, device=device)).tolist() == [0, 1, 3]


def test_grad_mode_is_the_starting_threads(scheduler, torch):
    weight = torch.nn.Parameter(torch.ones(3))

    class Totals(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return one(scheduler, scan(), x)

        @staticmethod
        def backward(context, grad):
            return one(scheduler, scan(reverse=True), grad)

    with torch.no_grad():
        assert one(scheduler, scan(), weight).tolist() == [1, 2, 3]
    Totals.apply(weight).sum().backward()
    assert weight.grad.tolist() == [3, 2, 1]
    with pytest.raises(TypeError, match="requires grad"):
        run(scheduler, scan(), weight)


def test_a_pools_threads_keep_no_mode_of_a_callers(pool, torch):
    modes = just() | continues_on(pool) | then(torch.is_grad_enabled)
    with torch.no_grad():
        assert sync_wait(when_all(*[modes] * 6)) == (False,) * 6
    assert sync_wait(when_all(*[modes] * 6)) == (True,) * 6


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
def test_a_pipeline_is_a_graph_break_for_the_compiler(torch, device):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    @torch.compile(backend=backend)
    def model(x):
        x = x * 2
        (totals,) = submit(scheduler_for(x), just(x) | scan()).values
        return totals + 1

    for length in (3, 5):
        x = torch.arange(length, dtype=torch.float32, device=device)
        assert torch.equal(model(x), (x * 2).cumsum(0) + 1)
    assert graphs


def test_a_submitted_bfloat16_number_is_one_that_torch_takes(home, torch):
    scheduler, device = home
    if is_gpu(scheduler) and device == "cpu":
        pytest.skip("submit on a stream takes no host array")
    ones = torch.ones(3, dtype=torch.bfloat16, device=device)
    for _ in range(2):
        (total,) = submit(scheduler, just(ones) | reduce()).values
        torch.testing.assert_close(torch.as_tensor(total), ones.sum())
    assert np.ndim(total) == 0
