"""Generalised advantage estimation (Schulman et al., 2016) as a reversed scan."""

from typing import Any

import numpy as np

from senders import continues_on, just, sync_wait
from senders.algorithms import segmented_scan, transform
from senders.schedulers import default_scheduler, explain


def compose(p: Any, q: Any) -> Any:
    """Compose two affine maps, `p` first. A pair (a, b) stands for the map h -> a*h + b."""
    return p[0] * q[0], p[1] * q[0] + q[1]


def of_rollout(done: Any, gamma: float, lam: float) -> Any:
    """An adaptor from (reward, value, next value) to the advantage, in one kernel.

    All arrays have the shape [time, environments]. `done` is true at the last step of an episode.
    At that step, the next value should be 0 if the episode ended, or an estimate if it was cut off.
    """
    return _discounted(segmented_scan(compose, tails=done, axis=0, reverse=True), gamma, lam)


def advantages(episodes: Any, gamma: float, lam: float) -> Any:
    """Like `of_rollout`, for episodes that are packed end to end. `episodes` has their offsets."""
    return _discounted(segmented_scan(compose, offsets=episodes, reverse=True), gamma, lam)


def _discounted(backwards: Any, gamma: float, lam: float) -> Any:
    def surprise(reward: Any, value: Any, next_value: Any) -> Any:
        return np.float32(gamma * lam), reward + gamma * next_value - value

    return transform(surprise) | backwards | transform(lambda discount, advantage: advantage)


def main() -> None:
    rewards = np.float32([[0, 0], [0, -1], [1, 0], [0, 1]])  # four steps of two environments
    values = np.float32([[0.5, 0.1], [0.6, -0.4], [0.9, 0.3], [0.2, 0.8], [0.4, 0.1]])
    done = rewards != 0
    values, next_values = values[:-1], values[1:] * ~done
    rollout = just(rewards, values, next_values) | continues_on(default_scheduler())
    pipeline = rollout | of_rollout(done, gamma=0.99, lam=0.95)
    print(explain(pipeline))
    print(*sync_wait(pipeline))


if __name__ == "__main__":
    main()
