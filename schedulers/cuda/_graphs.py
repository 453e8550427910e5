"""Commands as the nodes of a CUDA graph."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from ..plan._internal import HEADER, Choose, ForkBranches, JoinBranches, Launch, Repeat
from . import _driver
from ._device import Device
from ._driver import call, with_edges
from ._emitter import Emitter
from ._state import RunState

_DECISION = struct.Struct(HEADER + "QQQ")
_PROGRAMMATIC = 1  # both the port and the type of an edge
_NO_LAUNCH = 2**32 - 1
_DECIDERS = "enter_loop", "repeat_loop", "choose"


def _deciders(device: Device) -> tuple[Any, ...]:
    return device.load('#include "control.cuh"\n', _DECIDERS)


class GraphEmitter(Emitter):
    """Adds nodes one by one. Capturing a stream would be undone by other threads' CUDA calls."""

    def __init__(
        self, device: Device, state: RunState, graph: Any, branch: int, after: list[Any]
    ) -> None:
        super().__init__(device, state)
        self._graph = graph
        self.last = {branch: after}  # the nodes for which each branch's next one waits
        self._last_map: Any = None

    def add_overlapping(self, launch: Launch, parameters: int) -> None:
        """Add a launch to a plain chain. A map that follows a map may be started early."""
        branch = launch.branch.number
        before = self.last[branch]
        is_early = (
            launch.kernel.family.waits_for_turn
            and before is self._last_map
            and self.device.overlaps_launches
        )
        if is_early:
            self.last[branch] = []
        self.launch(launch, parameters)
        if is_early:
            edge = _driver.api.CUgraphEdgeData()
            edge.from_port = edge.type = _PROGRAMMATIC
            name = "cuGraphAddDependencies" + "_v2" * (_driver.api.CUDA_VERSION < 13000)
            call(name, self._graph, before, self.last[branch], [edge], 1)
        self._last_map = self.last[branch] if launch.kernel.family.waits_for_turn else None

    def kernel(self, branch: int, function: Any, grid: tuple[int, int], parameters: int) -> None:
        node = _driver.api.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams = function, parameters
        node.gridDimX, node.blockDimX = grid
        node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1
        after = self.last[branch]
        self.last[branch] = [call("cuGraphAddKernelNode", self._graph, after, len(after), node)]

    def fork(self, fork: ForkBranches) -> None:
        self.last |= dict.fromkeys(fork.children, self.last[fork.parent])

    def join(self, join: JoinBranches) -> None:
        nodes = {int(node): node for child in join.children for node in self.last.pop(child)}
        self.last[join.parent] = list(nodes.values())

    def conditional(self, command: Repeat | Choose, pack: Callable[[Launch], bytes]) -> None:
        api, branch = _driver.api, command.branch.number
        enter_loop, repeat_loop, choose = _deciders(self.device)
        handle = call("cuGraphConditionalHandleCreate", self._graph, self.device.context, 0, 0)
        is_loop = isinstance(command, Repeat)
        self._decide(enter_loop if is_loop else choose, command, handle)

        kinds = api.CUgraphConditionalNodeType
        node = api.CUgraphNodeParams()
        node.type = api.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
        node.conditional.handle, node.conditional.ctx = handle, self.device.context
        node.conditional.type = (
            kinds.CU_GRAPH_COND_TYPE_WHILE if is_loop else kinds.CU_GRAPH_COND_TYPE_IF
        )
        node.conditional.size = len(command.bodies)
        self.last[branch] = [
            call("cuGraphAddNode", self._graph, *with_edges(self.last[branch]), node)
        ]

        for graph, body in zip(node.conditional.phGraph_out, command.bodies, strict=True):
            inner = GraphEmitter(self.device, self.state, graph, branch, [])
            inner.emit(body, pack)
            if is_loop:
                inner._decide(repeat_loop, command, handle)

    def _decide(self, function: Any, command: Repeat | Choose, handle: Any) -> None:
        parameters = self.state.parameters(decision_of(command, self.state, int(handle)))
        self.kernel(command.branch.number, function, (1, 1), parameters)


class Graph:
    """An executable graph of the nodes that `build` adds."""

    handle = None

    def __init__(
        self,
        device: Device,
        state: RunState,
        branch: int,
        build: Callable[[GraphEmitter], object],
    ) -> None:
        graph = call("cuGraphCreate", 0)
        try:
            build(GraphEmitter(device, state, graph, branch, []))
            self.handle = call("cuGraphInstantiate", graph, 0)
        finally:
            _driver.api.cuGraphDestroy(graph)

    def __del__(self) -> None:
        if self.handle is not None and _driver.api is not None:
            _driver.api.cuGraphExecDestroy(self.handle)  # The driver lets a running one finish.


def decision_of(command: Repeat | Choose, state: RunState, handle: int) -> bytes:
    if isinstance(command, Repeat):
        times, flag, counter = command.times, command.until, command.counter.buffer.address
    else:
        times, flag, counter = 0, command.condition, 0
    number, watched = command.branch
    memory = state.status, state.mailbox_on_device, 0, 0  # It has no log and no scratch.
    header = *memory, watched, times, _NO_LAUNCH, number % 64, False, False
    return _DECISION.pack(*header, handle, 0 if flag is None else flag.buffer.address, counter)
