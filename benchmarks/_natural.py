"""The functions whose kernels are timed. They are written the obvious way, with no tuning."""

from typing import Any

import numpy as np

from senders import atomic_add


def five_point(u: Any, out: Any) -> None:
    out[1:-1, 1:-1] = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def seven_point(u: Any, out: Any) -> None:
    out[1:-1, 1:-1, 1:-1] = (
        u[:-2, 1:-1, 1:-1]
        + u[2:, 1:-1, 1:-1]
        + u[1:-1, :-2, 1:-1]
        + u[1:-1, 2:, 1:-1]
        + u[1:-1, 1:-1, :-2]
        + u[1:-1, 1:-1, 2:]
        - 6 * u[1:-1, 1:-1, 1:-1]
    )


def seven_point_at(index: int, i: int, j: int, k: int, u: Any, out: Any) -> None:
    z, y, x = i + 1, j + 1, k + 1
    across = u[z - 1, y, x] + u[z + 1, y, x] + u[z, y - 1, x] + u[z, y + 1, x]
    out[z, y, x] = across + u[z, y, x - 1] + u[z, y, x + 1] - 6 * u[z, y, x]


def convolve(index: int, y: int, x: int, image: Any, weights: Any, out: Any) -> None:
    total = 0.0
    for a in range(weights.shape[0]):
        for b in range(weights.shape[1]):
            total += image[y + a, x + b] * weights[a, b]
    out[y, x] = total


def multiply(index: int, i: int, j: int, a: Any, b: Any, out: Any) -> None:
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


def median(index: int, y: int, x: int, image: Any, out: Any) -> None:
    window = np.empty(9, image.dtype)
    for k in range(9):
        value, at = image[y + k // 3, x + k % 3], k
        while at > 0 and window[at - 1] > value:
            window[at] = window[at - 1]
            at -= 1
        window[at] = value
    out[y, x] = window[4]


def pull(i: int, p: Any, out: Any) -> None:
    total = np.zeros(3, p.dtype)
    for j in range(len(p)):
        d = p[j] - p[i]
        square = d @ d + 0.01
        total += d * (1 / (square * np.sqrt(square)))
    out[i] = total


def polynomial(x: Any) -> Any:
    return ((((0.1 * x + 0.2) * x + 0.3) * x + 0.4) * x + 0.5) * x + 0.6


def adding_to(bins: Any) -> Any:
    def add(k: int, weight: float = 1) -> None:
        atomic_add(bins, k, weight)

    return add
