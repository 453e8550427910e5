"""Solves a sparse system by conjugate gradients. The loop runs to convergence on the device."""

from typing import Any, NamedTuple

import numpy as np

from senders import Values, bulk, continues_on, just, repeat_until, sync_wait, then
from senders.algorithms import reduce, segmented_reduce, transform
from senders.schedulers import counters, default_scheduler


class Matrix(NamedTuple):
    """A symmetric, positive definite matrix in compressed sparse row (CSR) format."""

    offsets: Any
    columns: Any
    entries: Any


def dot(a: Any, b: Any) -> Any:
    """An adaptor that ignores the values it receives, and sends the dot product of `a` and `b`."""
    return then(lambda *_: Values(a, b)) | transform(lambda x, y: x * y) | reduce()


def solve(matrix: Matrix, b: Any, scheduler: Any, tolerance: float = 1e-10) -> tuple[Any, int]:
    """Solve `matrix @ x = b`. Return `x` and the number of iterations."""
    x, r, p, ap = 0 * b, b.copy(), b.copy(), 0 * b
    # `squares` holds |r|^2 and |b|^2. It and `count` are arrays so that kernels can update them.
    squares, count = np.zeros_like(b, shape=2), np.zeros_like(b, int, shape=1)

    def begin(square: Any) -> Any:
        squares[0] = squares[1] = square

    def step_length(curvature: Any) -> Any:
        return squares[0] / curvature if curvature else 0.0

    def move(i: int, alpha: Any) -> None:
        x[i] += alpha * p[i]
        r[i] -= alpha * ap[i]

    def progress(square: Any) -> Any:
        beta = square / squares[0] if square else 0.0
        squares[0] = square
        count[0] += 1
        return beta

    def turn(i: int, beta: Any) -> None:
        p[i] = r[i] + beta * p[i]

    iteration = (
        then(lambda *_: Values(matrix.columns, matrix.entries))
        | transform(lambda column, entry: entry * p[column])
        | segmented_reduce(offsets=matrix.offsets, out=ap)
        | dot(p, ap)
        | then(step_length)
        | bulk(len(b), move)
        | dot(r, r)
        | then(progress)
        | bulk(len(b), turn)
    )

    def has_converged(beta: Any) -> Any:
        return squares[0] <= tolerance**2 * squares[1]

    start = just() | continues_on(scheduler) | dot(b, b) | then(begin)
    sync_wait(start | repeat_until(has_converged, iteration, max_rounds=10 * len(b) + 1))
    return x, int(count[0])


def laplacian(side: int) -> Matrix:
    """The matrix of Poisson's equation on a square grid, with the boundary held at zero."""
    i, j = np.divmod(np.arange(side * side), side)
    near_i, near_j = i[:, None] + [-1, 0, 0, 0, 1], j[:, None] + [0, -1, 0, 1, 0]
    inside = (near_i >= 0) & (near_i < side) & (near_j >= 0) & (near_j < side)
    weights = np.broadcast_to([-1.0, -1, 4, -1, -1], inside.shape)
    offsets = np.cumsum([0, *inside.sum(axis=1)])
    return Matrix(offsets, (near_i * side + near_j)[inside], weights[inside])


def main() -> None:
    side, waits = 128, counters().host_waits
    x, iterations = solve(laplacian(side), np.ones(side * side), default_scheduler())
    print(
        f"on {default_scheduler()}: {iterations} iterations, "
        f"{counters().host_waits - waits} host wait(s)"
    )
    print(f"the solution's peak is {x.max():.4f}")


if __name__ == "__main__":
    main()
