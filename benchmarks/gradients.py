"""`as_function` inside torch and JAX, on the GPU. A step is a forward and a backward pass."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any

import cupy as cp
import numpy as np

from examples.transmittance import weights
from senders import just
from senders.algorithms import scan, transform
from senders.schedulers import as_function

from . import _folds
from ._measure import FLOOR, US, Case, floor_seconds, peer, require_close, waited
from ._segments import offsets_for

_FLA = "fla"


@as_function
def _recurrence(g: Any, x: Any, offsets: Any) -> Any:
    return just(g, x) | _folds.recurrence(offsets, x.dtype)


@as_function
def _weights(density: Any, step: Any, rays: Any) -> Any:
    return just(density, step) | weights(rays)


@as_function
def _reversed_recurrence(a: Any, b: Any) -> Any:
    return just(a, b) | scan(_folds.compose, axis=1, reverse=True) | transform(lambda a, h: h)


def _step(
    torch: Any, function: Callable[..., Any], given: Any, cotangent: Any, times: int = 1
) -> Any:
    """A function that runs `times` steps and then waits."""

    def run() -> tuple[Any, ...]:
        for _ in range(times):
            result = gradients = None  # Free the previous step's memory first.
            result = function(*given)
            gradients = torch.autograd.grad(result, given, cotangent)
        torch.cuda.synchronize()
        return result.detach(), *gradients

    return run


def _close_to(expected: Any, tolerance: float) -> Callable[[Any], None]:
    def check(got: Any) -> None:
        for pair in zip(got, expected, strict=True):
            require_close(*(cp.from_dlpack(it.float()) for it in pair), tolerance)

    return check


def _peak_bytes(torch: Any, run: Callable[[], Any]) -> int:
    """The most memory that `run` holds, not counting the arguments and the cotangent."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return int(torch.cuda.max_memory_allocated() - before)


def _recurrence_holds(torch: Any, given: Any, dh: Any, offsets: Any, tolerance: float) -> Any:
    """Return a check of the result and gradients.

    It compares each row with what its neighbour implies. If every row matches, all are right.
    """
    g, x, dh = (it.detach().float() for it in (*given, dh))
    a = g.exp().index_fill(0, offsets[:-1], 0)

    def check(got: Any) -> None:
        h, _, dx = (it.float() for it in got)
        carried = a * h.roll(1, 0)
        _close_to((carried + x, carried * dx, (a * dx).roll(-1, 0) + dh), tolerance)(got)

    return check


def trained_recurrences() -> Iterator[Case]:
    if not (torch := peer("torch")):
        return
    hgrn = peer(_FLA) and importlib.import_module("fla.ops.hgrn").fused_recurrent_hgrn
    shape = 65536, 2048
    for name, limit, tolerance in ("float32", 1.5, 1e-5), ("bfloat16", 2, 2e-2):
        g, x, dh = (torch.randn(shape, device="cuda", dtype=getattr(torch, name)) for _ in "gxh")
        given = (-g.abs() / 8).requires_grad_(), x.requires_grad_()
        floor = floor_seconds(8 * x.nbytes)
        for length, times in ("mean 512", 1), ("mean 8,192", 1), ("mean 512", 10):
            offsets = torch.from_dlpack(cp.unique(offsets_for(length, shape[0], cp))).long()
            functions = {US: lambda g, x: _recurrence(g, x, offsets)}
            work = f"recurrence on {shape}, {name}"
            case = Case(work, length + f", {times} steps in a row" * (times > 1))
            case.limits[FLOOR] = limit
            if hgrn:
                functions[_FLA] = lambda g, x: hgrn(x[None], g[None], cu_seqlens=offsets)[0].view(
                    shape
                )
                case.limits[_FLA] = 1
            check = _recurrence_holds(torch, given, dh, offsets, tolerance)
            for who, function in functions.items():
                case.time(who, run := _step(torch, function, given, dh, times), check)
                case.seconds[who] /= times
                case.peak_bytes[who] = _peak_bytes(torch, run)
            case.seconds[FLOOR] = floor
            yield case


def trained_rays() -> Iterator[Case]:
    if not (torch := peer("torch")):
        return
    rows = 1 << 22
    rays = torch.from_dlpack(cp.unique(offsets_for("mean 32", rows, cp))).long()
    lengths = rays.diff()
    ids = torch.repeat_interleave(lengths)
    begins, longest = rays[ids], int(lengths.max())
    places = ids * longest + torch.arange(rows, device="cuda") - begins

    def by_differences(density: Any, step: Any) -> Any:
        """Take differences of one running sum over all rays. That needs float64 to be accurate."""
        own = density * step
        before = own.double().cumsum(0) - own
        return (before[begins] - before).to(own.dtype).exp() * -(-own).expm1()

    def padded(density: Any, step: Any) -> Any:
        own = density * step
        table = own.new_zeros(len(lengths) * longest).scatter(0, places, own).view(-1, longest)
        return (own - table.cumsum(1).view(-1).gather(0, places)).exp() * -(-own).expm1()

    density, step, cotangent = torch.rand(3, rows, device="cuda")
    given = density.clone().requires_grad_(), (step / 8).requires_grad_()
    doubles = [it.detach().double().requires_grad_() for it in given]
    check = _close_to(_step(torch, by_differences, doubles, cotangent.double())(), 1e-4)
    case = Case("weights along rays, 2^22", "mean 32")
    case.time(US, _step(torch, lambda *it: _weights(*it, rays), given, cotangent), check)
    for form in by_differences, padded:
        who = f"torch.compile, {form.__name__.replace('_', ' ')}"
        case.time(who, _step(torch, torch.compile(form), given, cotangent), check)
        case.limits[who] = 0.5
    yield case


def inside_jax() -> Iterator[Case]:
    if not (jax := peer("jax")):
        return
    a, b = jax.random.uniform(jax.random.key(0), (2, 256, 131072), np.float32)
    theirs = jax.jit(lambda *it: jax.lax.associative_scan(_folds.compose, it, True, 1)[1])
    ours, expected = jax.jit(_reversed_recurrence), cp.from_dlpack(theirs(a, b))
    who = "lax.associative_scan"
    case = Case("reversed recurrence on (256, 131072)", "inside jax.jit", limits={who: 0.5})
    case.time(
        US,
        lambda: ours(a, b).block_until_ready(),
        lambda it: require_close(cp.from_dlpack(it), expected),
    )
    case.time(who, lambda: theirs(a, b).block_until_ready())
    on_cupy = cp.from_dlpack(a), cp.from_dlpack(b)
    case.time(
        "senders, on CuPy's arrays",
        waited(lambda: _reversed_recurrence(*on_cupy)),
        lambda it: require_close(it, expected),
    )
    case.seconds[FLOOR] = floor_seconds(3 * a.nbytes)
    yield case
