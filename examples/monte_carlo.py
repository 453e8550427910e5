"""Prices an option by simulating random price paths. Every scheduler draws the same paths."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from senders import continues_on, just, random_normal, sync_wait, then
from senders.algorithms import reduce, transform
from senders.schedulers import default_scheduler


class Call(NamedTuple):
    """A European call option: the right to buy at the price `strike` after `years` years."""

    spot: float = 100.0
    strike: float = 105.0
    rate: float = 0.03
    volatility: float = 0.2
    years: float = 1.0


def price(call: Call, paths: int, steps: int, seed: int) -> Any:
    """An adaptor from an array of path indices to the mean discounted payoff of those paths."""
    dt = call.years / steps
    drift, spread = (call.rate - call.volatility**2 / 2) * dt, call.volatility * math.sqrt(dt)

    def payoff(path: int) -> float:
        growth = sum(drift + spread * random_normal(seed, path, step) for step in range(steps))
        return max(call.spot * math.exp(growth) - call.strike, 0.0)

    discount = math.exp(-call.rate * call.years)
    return transform(payoff) | reduce() | then(lambda total: discount * total / paths)


def black_scholes(call: Call) -> float:
    spot, strike, rate, volatility, years = call
    spread, share = volatility * math.sqrt(years), NormalDist().cdf
    d = (math.log(spot / strike) + rate * years) / spread + spread / 2
    return spot * share(d) - strike * math.exp(-rate * years) * share(d - spread)


def main() -> None:
    call, paths = Call(), 200_000
    work = just(np.arange(paths)) | continues_on(default_scheduler()) | price(call, paths, 50, 1)
    print(f"simulated: {sync_wait(work)[0]:.2f}\nexact:     {black_scholes(call):.2f}")


if __name__ == "__main__":
    main()
