"""Gravity between every pair of bodies, with each row of an array used as a vector."""

from typing import Any

import numpy as np

from senders import bulk, continues_on, just, repeat_n, sync_wait
from senders.schedulers import default_scheduler

SOFTENING = 0.01  # keeps the force finite where two bodies meet


def advance(steps: int, dt: float) -> Any:
    """An adaptor that takes (positions, velocities, masses) and advances the bodies in place."""

    def kick(i: int, p: Any, v: Any, m: Any) -> None:
        pull = np.zeros_like(p[i])
        for j in range(len(p)):
            d = p[j] - p[i]
            square = d @ d + SOFTENING
            pull += d * (m[j] / (square * np.sqrt(square)))
        v[i] += pull * dt

    def drift(i: int, p: Any, v: Any, m: Any) -> None:
        p[i] += v[i] * dt

    def bodies(p: Any, v: Any, m: Any) -> int:
        return len(p)

    return repeat_n(steps, bulk(bodies, kick) | bulk(bodies, drift))


def energy(p: Any, v: Any, m: Any) -> float:
    distances = np.sqrt(((p[:, None] - p) ** 2).sum(axis=2) + SOFTENING)
    return float(m @ (v**2).sum(axis=1) / 2 - np.triu(np.outer(m, m) / distances, 1).sum())


def main() -> None:
    random = np.random.default_rng(0)
    p, v, m = random.normal(size=(1000, 3)), random.normal(0, 0.3, (1000, 3)), np.full(1000, 0.001)
    print(f"energy before: {energy(p, v, m):.4f}")
    sync_wait(just(p, v, m) | continues_on(default_scheduler()) | advance(100, 0.005))
    print(f"energy after:  {energy(p, v, m):.4f}")


if __name__ == "__main__":
    main()
