"""The steps that a completion has yet to go through."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from ._env import Env

if TYPE_CHECKING:
    from ._sender import Step


class Route(Sequence["Step"]):
    """The remaining steps, as an immutable stack of tuples, so a detour takes constant time."""

    __slots__ = ("env", "outer", "position", "steps")

    def __init__(self, steps: tuple[Step, ...], position: int, env: Env, outer: Route | None):
        self.steps = steps
        self.position = position  # of the next step
        self.env = env
        self.outer = outer  # what follows `steps`

    @staticmethod
    def through(steps: tuple[Step, ...], env: Env, outer: Route | None) -> Route | None:
        return Route(steps, 0, env, outer) if steps else outer

    @staticmethod
    def of(pairs: Sequence[tuple[Step, Env]]) -> Route | None:
        """A route through steps that each have their own environment."""
        route = None
        for _, alike in itertools.groupby(reversed(pairs), lambda pair: id(pair[1])):
            steps, envs = zip(*alike, strict=True)
            route = Route(steps[::-1], 0, envs[0], route)
        return route

    def after(self, count: int) -> Route | None:
        route: Route | None = self
        while route is not None:
            left = len(route.steps) - route.position
            if count < left:
                return Route(route.steps, route.position + count, route.env, route.outer)
            count -= left
            route = route.outer
        if count:
            raise ValueError("lower(steps, values, env) took more steps than it was offered")
        return None

    def __iter__(self) -> Iterator[Step]:
        route: Route | None = self
        while route is not None:
            for position in range(route.position, len(route.steps)):
                yield route.steps[position]
            route = route.outer

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int) and index >= 0:
            return tuple(islice(self, index + 1))[index]
        return tuple(self)[index]
