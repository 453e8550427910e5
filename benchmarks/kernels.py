"""Untuned kernels written in Python, against the same algorithms in plain CUDA."""

from collections.abc import Iterator
from typing import Any

import cupy as cp
import numpy as np

from senders import bulk, then
from senders.algorithms import for_each, for_each_in_extents, reduce

from . import _natural
from ._measure import US, Case, on_stream, peer, require_close, waited

PLAIN = "plain CUDA"
_SOURCE = r"""
#define KERNEL extern "C" __global__ void
#define X (blockIdx.x * blockDim.x + threadIdx.x)
KERNEL five(const float* u, float* out, int n) {
    const int x = X + 1, y = blockIdx.y + 1, at = y * n + x;
    if (x < n - 1) out[at] = u[at - n] + u[at + n] + u[at - 1] + u[at + 1] - 4 * u[at];
}
KERNEL seven(const float* u, float* out, int n) {
    const int x = X + 1, at = ((blockIdx.z + 1) * n + blockIdx.y + 1) * n + x;
    if (x < n - 1)
        out[at] = u[at - n * n] + u[at + n * n] + u[at - n] + u[at + n] + u[at - 1] + u[at + 1] - 6 * u[at];
}
KERNEL convolve(const float* image, const float* w, float* out, int n, int side) {
    const int m = n - side + 1, y = X / m, x = X % m;
    if (y >= m) return;
    float total = 0;
    for (int a = 0; a < side; ++a)
        for (int b = 0; b < side; ++b) total += image[(y + a) * n + x + b] * w[a * side + b];
    out[X] = total;
}
KERNEL multiply(const float* a, const float* b, float* out, int n, int inner) {
    const int i = X / n, j = X % n;
    float total = 0;
    for (int k = 0; k < inner; ++k) total += a[i * inner + k] * b[k * n + j];
    out[X] = total;
}
KERNEL median(const float* image, float* out, int n) {
    const int m = n - 2, y = X / m, x = X % m;
    if (y >= m) return;
    float window[9];
    for (int k = 0; k < 9; ++k) {
        const float value = image[(y + k / 3) * n + x + k % 3];
        int at = k;
        for (; at > 0 && window[at - 1] > value; --at) window[at] = window[at - 1];
        window[at] = value;
    }
    out[X] = window[4];
}
KERNEL pull(const float* p, float* out, int n) {
    float total[3] = {};
    for (int j = 0; j < n; ++j) {
        float d[3], square = 0;
        for (int c = 0; c < 3; ++c) d[c] = p[j * 3 + c] - p[X * 3 + c], square += d[c] * d[c];
        square += 0.01f;
        const float scale = 1 / (square * sqrtf(square));
        for (int c = 0; c < 3; ++c) total[c] += d[c] * scale;
    }
    for (int c = 0; c < 3; ++c) out[X * 3 + c] = total[c];
}
template <class T> __device__ void tally(const int* bins, const T* weights, T* out, int n) {
    __shared__ T own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int k = X; k < n; k += gridDim.x * blockDim.x) atomicAdd(own + bins[k], weights ? weights[k] : 1);
    __syncthreads();
    atomicAdd(out + threadIdx.x, own[threadIdx.x]);
}
KERNEL count(const int* bins, int* out, int n) { tally<int>(bins, nullptr, out, n); }
KERNEL weigh(const int* bins, const double* weights, double* out, int n) { tally(bins, weights, out, n); }
"""
_MODULE = cp.RawModule(code=_SOURCE)


def _plain(name: str, grid: tuple[int, ...], *args: Any) -> Any:
    kernel = _MODULE.get_function(name)
    given = tuple(np.int32(it) if isinstance(it, int) else it for it in args)
    return waited(lambda: kernel(grid, (256,), given))


def _blocks(threads: int) -> int:
    return -(-threads // 256)


def _random(*shape: int) -> Any:
    return cp.random.default_rng(0).random(shape, np.float32)


def _ours(adaptor: Any, *values: Any) -> Any:
    return on_stream(lambda: adaptor, *values)


def _against_plain(work: str, name: str, limit: float, out: Any, plain: Any, ours: Any) -> Case:
    """Time `plain` and `ours`, which both write `out`. The result of `plain` is the reference."""
    case = Case(work, name, limits={PLAIN: limit})
    out.fill(0)
    case.time(PLAIN, plain)
    expected = out.copy()
    out.fill(0)
    case.time(US, ours, lambda _: require_close(out, expected))
    return case


def stencils() -> Iterator[Case]:
    u = _random(n := 8192, n)
    out = cp.empty_like(u)
    plain = _plain("five", (_blocks(n - 2), n - 2), u, out, n)
    ours = _ours(then(_natural.five_point), u, out)
    yield _against_plain("5-point stencil, 8192^2", "on slices", 1.25, out, plain, ours)

    u = _random(n := 512, n, n)
    out = cp.empty_like(u)
    plain = _plain("seven", (_blocks(n - 2), n - 2, n - 2), u, out, n)
    for name, adaptor in (
        ("on slices", then(_natural.seven_point)),
        ("for_each_in_extents", for_each_in_extents((n - 2,) * 3, _natural.seven_point_at)),
    ):
        yield _against_plain(
            "7-point stencil, 512^3", name, 1.3, out, plain, _ours(adaptor, u, out)
        )


def loops() -> Iterator[Case]:
    image, weights = _random(n := 8192, n), _random(7, 7)
    out = cp.empty((n - 6, n - 6), np.float32)
    plain = _plain("convolve", (_blocks(out.size),), image, weights, out, n, 7)
    ours = _ours(for_each_in_extents(out.shape, _natural.convolve), image, weights, out)
    yield _against_plain("7x7 convolution, 8192^2", "for_each_in_extents", 1.5, out, plain, ours)

    out = cp.empty((n - 2, n - 2), np.float32)
    plain = _plain("median", (_blocks(out.size),), image, out, n)
    ours = _ours(for_each_in_extents(out.shape, _natural.median), image, out)
    yield _against_plain("3x3 median, 8192^2", "a local array", 1.4, out, plain, ours)

    a, b, out = _random(2048, 2049), _random(2049, 2048), cp.empty((2048, 2048), np.float32)
    plain = _plain("multiply", (_blocks(out.size),), a, b, out, 2048, 2049)
    ours = _ours(for_each_in_extents(out.shape, _natural.multiply), a, b, out)
    yield _against_plain("naive matmul, 2048 x 2049", "for_each_in_extents", 1.2, out, plain, ours)

    p = _random(n := 1 << 16, 3)
    out = cp.empty_like(p)
    plain, ours = _plain("pull", (_blocks(n),), p, out, n), _ours(bulk(n, _natural.pull), p, out)
    yield _against_plain("n-body, 2^16", "rows as vectors", 1.4, out, plain, ours)


def transposed() -> Iterator[Case]:
    x, torch = _random(16384, 16384).T, peer("torch")
    expected, total = 1 - x, np.float64(float(x.sum(dtype=float)))
    summed = Case("transposed 16384^2", "reduce")
    summed.time(US, _ours(reduce(), x), lambda it: require_close(np.float64(it[0]), total))
    flipped = Case("transposed 16384^2", "for_each in place")
    ours = _ours(for_each(lambda it: 1 - it, inplace=True), x)
    flipped.time(US, ours, lambda _: require_close(x, expected))
    if torch:
        tensor = torch.from_dlpack(x)
        expected, total = 1 - x, np.float64(float(x.sum(dtype=float)))  # Our runs have changed x.
        summed.time(
            "torch", lambda: tensor.sum().item(), lambda it: require_close(np.float64(it), total)
        )
        theirs = waited(lambda: torch.sub(1, tensor, out=tensor))
        flipped.time("torch", theirs, lambda _: require_close(x, expected))
        summed.limits["torch"] = flipped.limits["torch"] = 1.15
    yield from (flipped, summed)


def histograms() -> Iterator[Case]:
    random, n, torch = cp.random.default_rng(0), 1 << 26, peer("torch")
    bins, weights = random.integers(0, 256, n, dtype=np.int32), random.random(n)
    for name, columns, out in (
        ("count", (bins,), cp.zeros(256, np.int32)),
        ("weigh", (bins, weights), cp.zeros(256)),
    ):
        case = Case("histogram of 2^26, 256 bins", "weighted, float64" if columns[1:] else "counts")
        expected = cp.bincount(*columns)
        ours = _ours(for_each(_natural.adding_to(out)), *columns)
        for who, run in ((US, ours), ("shared memory", _plain(name, (1024,), *columns, out, n))):
            out.fill(0)
            case.time(who, run, lambda _: require_close(out, expected, 1e-9))
        if torch:
            tensors = list(map(torch.from_dlpack, columns))
            theirs = waited(lambda: torch.bincount(*tensors, minlength=256))
            case.time("torch", theirs, lambda it: require_close(cp.from_dlpack(it), expected, 1e-9))
            case.limits["torch"] = 1.0
        yield case
