"""Volume rendering: how much light reaches each sample along a ray, and each ray's colour."""

import operator
from typing import Any

import numpy as np

from senders import continues_on, just, sync_wait
from senders.algorithms import segmented_reduce, segmented_scan, transform
from senders.schedulers import default_scheduler


def transmittance(rays: Any) -> Any:
    """An adaptor from (density, step length) to the light that is left before each sample."""
    passed = transform(lambda density, step: np.exp(-density * step))
    return passed | segmented_scan(operator.mul, offsets=rays, exclusive=True)


def weights(rays: Any) -> Any:
    """An adaptor from (density, step length) to each sample's share in its ray's colour."""

    def layer(density: Any, step: Any) -> Any:
        passed = np.exp(-density * step)
        return passed, 1 - passed

    return (
        transform(layer)
        | segmented_scan(operator.mul, offsets=rays, exclusive=True, columns=1)
        | transform(lambda light, opacity: light * opacity)
    )


def behind(front: Any, back: Any) -> Any:
    """Put one layer behind another. Each is (fraction of light let through, colour given off)."""
    return front[0] * back[0], front[1] + front[0] * back[1]


def colours(rays: Any, background: float) -> Any:
    """An adaptor from (density, step length, colour) to a colour for each ray, in one kernel."""

    def layer(density: Any, step: Any, colour: Any) -> Any:
        passed = np.exp(-density * step)
        return passed, (1 - passed) * colour

    return (
        transform(layer)
        | segmented_reduce(behind, offsets=rays, init=(1, 0))
        | transform(lambda passed, colour: colour + passed * background)
    )


def main() -> None:
    rays = [0, 3, 3, 5]  # Offsets into the samples. The second ray has no samples.
    density, step, colour = np.float32([[0.1, 2, 9, 0.5, 0.5], [1] * 5, [0.2, 0.9, 0.4, 0.1, 0.3]])
    there = continues_on(default_scheduler())
    print("light:  ", *sync_wait(just(density, step) | there | transmittance(rays)))
    print("weights:", *sync_wait(just(density, step) | there | weights(rays)))
    print("colours:", *sync_wait(just(density, step, colour) | there | colours(rays, background=1)))


if __name__ == "__main__":
    main()
