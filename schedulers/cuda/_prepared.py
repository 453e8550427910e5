"""Launches kept as bytes, and the driver's calls that queue them."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..plan._internal import Launch
from ._device import Device
from ._driver import launch_call
from ._graphs import Graph, GraphEmitter
from ._state import RunState

APART = 1 << 44  # between the stand-ins for the addresses of a run's memory
_GRAPH_FROM = 3  # launches
_GRAPHS_KEPT = 4  # Results often take turns at a few addresses.


class Prepared:
    """A launch's arguments, in memory of their own, and where they name other memory."""

    def __init__(self, launch: Launch, check: int, device: Device, packed: Sequence[bytes]) -> None:
        self.check = check
        self.memory = ctypes.create_string_buffer(packed[0])
        self._pointers = (ctypes.c_void_p * 1)(ctypes.addressof(self.memory))
        self.parameters = ctypes.addressof(self._pointers)
        first, second = (np.frombuffer(it, np.uint64) for it in packed)
        self.addresses = [
            (8 * int(k), *divmod(int(first[k]), APART)) for k in np.flatnonzero(first != second)
        ]
        self.kernels = [
            (device.functions(launch.kernel)[entry], grid)
            for entry, *grid in launch.kernel.family.cuda_grids(launch)
        ]
        self.launch = launch = launch.twin()
        launch.steps = launch.roots = launch.views = launch.held = launch.overwritten = ()


class Stretch:
    """Launches that follow each other, `times` over."""

    def __init__(self, launches: Sequence[Prepared], times: int, stream: Any) -> None:
        self._launches = launches
        self._times = times
        self._stream = stream
        self._one_by_one = [
            launch_call(function, grid, stream, it.parameters)
            for it in launches
            for function, grid in it.kernels
        ]
        self._graphs: dict[bytes, Graph] = {}  # by the arguments that each has copied

    def calls(self, device: Device, state: RunState, is_steady: bool) -> list[tuple[Any, ...]]:
        """A graph pays if it is launched often: by a loop, or by runs with steady arguments."""
        if self._times == 1 and not (is_steady and len(self._one_by_one) >= _GRAPH_FROM):
            return self._one_by_one
        arguments = b"".join([it.memory.raw for it in self._launches])
        graph = self._graphs.pop(arguments, None) or Graph(device, state, 0, self._add_nodes)
        self._graphs[arguments] = graph
        if len(self._graphs) > _GRAPHS_KEPT:
            del self._graphs[next(iter(self._graphs))]
        return [("cuGraphLaunch", graph.handle, self._stream)] * self._times

    def _add_nodes(self, graph: GraphEmitter) -> None:
        for prepared in self._launches:
            graph.add_overlapping(prepared.launch, prepared.parameters)
