"""Turns a plan's instructions into the nodes of a CUDA graph."""

import struct
from collections.abc import Iterable, Sequence
from typing import Any

from ..plan._internal import (
    HEADER,
    Choice,
    ForkBranches,
    Instruction,
    JoinBranches,
    KernelCall,
    Loop,
    Tiling,
)
from . import _driver
from ._context import Context
from ._driver import call, with_edges
from ._state import RunState

_DECISION = struct.Struct(HEADER + "QQQ")
_PROGRAMMATIC = 1  # both the port and the type of an edge
_NO_LAUNCH = 2**32 - 1


class GraphEmitter:
    """Adds nodes one by one, since other threads' CUDA calls could invalidate a stream capture."""

    def __init__(
        self,
        context: Context,
        state: RunState,
        arguments: Sequence[Any],
        graph: Any,
        branch: int,
        after: Sequence[Any] = (),
    ) -> None:
        self._context = context
        self._state = state
        self._arguments = arguments
        self._graph = graph
        self.last = {branch: list(after)}  # the nodes that each branch's next node waits for

    def emit(self, instructions: Iterable[Instruction]) -> None:
        for it in instructions:
            if isinstance(it, KernelCall):
                self._call(it)
            elif isinstance(it, ForkBranches):
                self.last |= dict.fromkeys(it.children, self.last[it.parent])
            elif isinstance(it, JoinBranches):
                nodes = {int(node): node for child in it.children for node in self.last.pop(child)}
                self.last[it.parent] = list(nodes.values())
            else:
                self._conditional(it)

    def emit_overlapping(self, calls: Iterable[Any]) -> None:
        """Add kernels one after another. A map that follows a map may start before that ends."""
        follows_map = False
        for kernel_call in calls:
            branch, is_map = kernel_call.branch.number, kernel_call.kernel.family.waits_for_turn
            before = self.last[branch]
            if is_early := follows_map and is_map and self._context.overlaps_launches:
                self.last[branch] = []
            self._call(kernel_call)
            if is_early:
                edge = _driver.api.CUgraphEdgeData()
                edge.from_port = edge.type = _PROGRAMMATIC
                name = "cuGraphAddDependencies" + "_v2" * (_driver.api.CUDA_VERSION < 13000)
                call(name, self._graph, before, self.last[branch], [edge], 1)
            follows_map = is_map

    def _call(self, kernel_call: KernelCall) -> None:
        program, grids = self._arguments[kernel_call.slot]
        functions = kernel_call.kernel.loaded[self._context]
        for entry, blocks, threads in grids:
            self._kernel(kernel_call.branch.number, functions[entry], blocks, threads, program)

    def _kernel(
        self, branch: int, function: Any, blocks: int, threads: int, program: bytes
    ) -> None:
        parameters = self._state.parameters
        parameters.program.raw = program
        node = _driver.api.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams = function, parameters.address
        node.gridDimX, node.blockDimX = blocks, threads
        node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1
        after = self.last[branch]
        self.last[branch] = [call("cuGraphAddKernelNode", self._graph, after, len(after), node)]

    def _conditional(self, control: Loop | Choice) -> None:
        api, branch, context = _driver.api, control.branch.number, self._context
        enter_loop, repeat_loop, choose = context.deciders
        handle = call("cuGraphConditionalHandleCreate", self._graph, context.handle, 0, 0)
        is_loop = isinstance(control, Loop)
        self._decide(enter_loop if is_loop else choose, control, handle)
        kinds = api.CUgraphConditionalNodeType
        node = api.CUgraphNodeParams()
        node.type = api.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
        node.conditional.handle, node.conditional.ctx = handle, context.handle
        node.conditional.type = (
            kinds.CU_GRAPH_COND_TYPE_WHILE if is_loop else kinds.CU_GRAPH_COND_TYPE_IF
        )
        node.conditional.size = len(control.bodies)
        self.last[branch] = [
            call("cuGraphAddNode", self._graph, *with_edges(self.last[branch]), node)
        ]
        for graph, body in zip(node.conditional.phGraph_out, control.bodies, strict=True):
            inner = GraphEmitter(context, self._state, self._arguments, graph, branch)
            inner.emit(body)
            if is_loop:
                inner._decide(repeat_loop, control, handle)

    def _decide(self, function: Any, control: Loop | Choice, handle: Any) -> None:
        times, flag, counter = self._arguments[control.slot]
        number, watched = control.branch
        memory = self._state.status, self._state.mailbox_address, 0, 0  # no log and no scratch
        header = *memory, watched, times, *Tiling(), _NO_LAUNCH, number % 64, False, False, 0
        self._kernel(number, function, 1, 1, _DECISION.pack(*header, int(handle), flag, counter))
