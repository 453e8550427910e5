"""Learns a discount from returns, by the gradient of a reversed scan inside `jax.jit`.

returns[t] = rewards[t] + discount * returns[t+1],   until an episode is done
"""

from typing import Any

import jax
import jax.numpy as jnp

from senders import just
from senders.algorithms import segmented_scan, transform
from senders.schedulers import as_function


def compose(p: Any, q: Any) -> Any:
    """Compose two affine maps, `p` first. A pair (a, b) stands for the map h -> a*h + b."""
    return p[0] * q[0], p[1] * q[0] + q[1]


@as_function
def returns(discount: Any, rewards: jax.Array, done: jax.Array) -> Any:
    """The discounted return of each step. `rewards` and `done` are [time, environments].

    `discount` is passed to `just`, and so it gets a gradient.
    """
    backwards = segmented_scan(compose, tails=done, axis=0, reverse=True)
    return just(discount, rewards) | backwards | transform(lambda product, total: total)


def main() -> None:
    rewards, chance = jax.random.uniform(jax.random.key(0), (2, 50, 8))
    done = chance < 0.2
    target = returns(jnp.float32(0.8), rewards, done)

    @jax.jit
    def improved(discount: jax.Array) -> jax.Array:
        slope = jax.grad(lambda it: jnp.mean((returns(it, rewards, done) - target) ** 2))(discount)
        return discount - 0.02 * slope

    discount = jnp.float32(0.5)
    for _ in range(100):
        discount = improved(discount)
    print(f"discount: {discount:.3f}")


if __name__ == "__main__":
    main()
