"""Caches executable CUDA graphs by their plan and the exact bytes of their kernels' arguments."""

from collections.abc import Callable, Hashable
from typing import Any

from . import _driver
from ._driver import call

_MOST_GRAPHS = 32
_MOST_SIGHTINGS = 256
_SIGHTINGS_BEFORE_BUILDING = 3  # Building one costs as much as dozens of launches.


class Graph:
    """An executable graph of the nodes that `add_nodes` adds."""

    handle = None

    def __init__(self, add_nodes: Callable[[Any], object]) -> None:
        graph = call("cuGraphCreate", 0)
        try:
            add_nodes(graph)
            self.handle = call("cuGraphInstantiate", graph, 0)
        finally:
            _driver.api.cuGraphDestroy(graph)

    def __del__(self) -> None:
        if self.handle is not None and _driver.api is not None:
            _driver.api.cuGraphExecDestroy(self.handle)  # The driver lets a running one finish.


class GraphCache:
    def __init__(self) -> None:
        self._graphs: dict[Hashable, Graph] = {}
        self._sightings: dict[int, int] = {}  # how often each key was seen, by its hash
        self.get = self._graphs.get

    def clear(self) -> None:
        self._graphs.clear()
        self._sightings.clear()

    def is_worth_building(self, key: Hashable) -> bool:
        """Count a sighting of `key`, and return whether it has now been seen often enough.

        This is for launches that can also run without a graph.
        """
        if len(self._sightings) >= _MOST_SIGHTINGS:
            self._sightings.clear()
        sightings = self._sightings.pop(number := hash(key), 0) + 1
        if sightings < _SIGHTINGS_BEFORE_BUILDING:
            self._sightings[number] = sightings
        return sightings == _SIGHTINGS_BEFORE_BUILDING

    def build(self, key: Hashable, add_nodes: Callable[[Any], object]) -> Graph:
        self._graphs[key] = graph = Graph(add_nodes)
        for oldest in list(self._graphs)[:-_MOST_GRAPHS]:
            self._graphs.pop(oldest, None)
        return graph
