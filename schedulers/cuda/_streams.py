"""Launches a plan's instructions on CUDA streams."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from senders._internal import Step, recorders

from ..plan._internal import ForkBranches, JoinBranches, KernelCall, Loop, Plan
from . import _driver
from ._back_end import GRAPH_FROM, Batch, Control
from ._context import Context
from ._driver import call, call_for_all, cuda_error, with_edges
from ._graphs import GraphEmitter
from ._ranges import ranges
from ._state import RunState
from ._stopwatch import Stopwatch

_MOST_SIDE_STREAMS = 32
_REPLACE = 1  # CU_STREAM_SET_CAPTURE_DEPENDENCIES


class StreamEmitter:
    """Gives each branch its own stream, and forks and joins the streams with events."""

    def __init__(self, context: Context, state: RunState, event: Any, root: int = 0) -> None:
        self._context = context
        self._state = state
        self._event = event
        self._root = root  # the branch from which the others fork
        self.streams: dict[int, int] = {}  # the stream of each branch that is not yet joined
        self.priority = 0  # the priority of the streams that it borrows
        self.is_captured = False
        self._stopwatch: Stopwatch | None = None
        self._borrowed: tuple[int, ...] = ()
        self._idle: tuple[int, ...] = ()

    def order(self, earlier: int, *later: int) -> None:
        """Have the `later` streams wait for what is now on `earlier`."""
        call("cuEventRecord", self._event, earlier)
        for stream in later:
            call("cuStreamWaitEvent", stream, self._event, 0)

    def emit(self, plan: Plan, arguments: Sequence[Any], steps: Sequence[Any] | None) -> None:
        """Queue the plan. If `steps` is given, traces and profilers see each launch separately."""
        for item in plan.instructions.items:
            if type(item) is Batch:
                branch, calls, slots = item
                if steps is not None:
                    for it in calls:
                        with self._shown(it.name, steps[it.slot], branch):
                            self.launch((it,), arguments, self.streams[branch])
                elif len(calls) < GRAPH_FROM or not self._launch_as_graph(
                    item, (plan, slots.start, arguments[slots]), arguments
                ):
                    self.launch(calls, arguments, self.streams[branch])
            elif type(item) is Control:
                self._control(plan, item, arguments, steps)
            elif type(item) is ForkBranches:
                self.fork(item)
            else:
                self.join(item)

    def launch(self, calls: Sequence[KernelCall], arguments: Sequence[Any], stream: int) -> None:
        launch, state = _driver.api.cuLaunchKernel, self._state
        for it in calls:
            entries, at = it.kernel.loaded[self._context], state.parameters.address
            state.parameters.program.raw, grids = arguments[it.slot]
            for k, blocks, threads in grids:
                if error := launch(entries[k], blocks, 1, 1, threads, 1, 1, 0, stream, at, 0)[0]:
                    raise cuda_error("cuLaunchKernel", error)
            state.tally.launches += len(grids)

    def _launch_as_graph(self, batch: Batch, key: Hashable, arguments: Sequence[Any]) -> bool:
        """Launch the batch as a graph if its arguments have come before. Returns whether it did.

        Building a graph is likely to pay only for arguments that keep coming.
        """
        graphs = self._context.graphs
        if self.is_captured:
            return False
        if (graph := graphs.get(key)) is None:
            if not graphs.is_worth_building(key):
                return False
            nodes = partial(GraphEmitter, self._context, self._state, arguments)
            graph = graphs.build(
                key, lambda it: nodes(it, batch.branch).emit_overlapping(batch.calls)
            )
        call("cuGraphLaunch", graph.handle, self.streams[batch.branch])
        self._state.tally.launches += 1
        return True

    def _control(
        self, plan: Plan, control: Control, arguments: Sequence[Any], steps: Sequence[Any] | None
    ) -> None:
        instruction, slots = control
        branch = instruction.branch.number
        stream = self.streams[branch]
        nodes = partial(GraphEmitter, self._context, self._state, arguments)
        if self.is_captured:  # A graph with a conditional node cannot be the child of another.
            _, _, capture, after, *_ = call_for_all("cuStreamGetCaptureInfo", stream)
            (added := nodes(capture, branch, after)).emit([instruction])
            last = with_edges(added.last[branch])
            call("cuStreamUpdateCaptureDependencies", stream, *last, _REPLACE)
            return
        is_chain = isinstance(instruction, Loop) and instruction.is_counted_on_host

        def add_nodes(graph: Any) -> None:
            if is_chain:
                nodes(graph, branch).emit_overlapping(instruction.bodies[0])
            else:
                nodes(graph, branch).emit([instruction])

        key, graphs = (plan, slots.start, self._state, arguments[slots]), self._context.graphs
        graph = graphs.get(key) or graphs.build(key, add_nodes)
        times: int = arguments[instruction.slot][0] if is_chain else 1
        with (
            self._shown(instruction.name, steps[instruction.slot], branch) if steps else ExitStack()
        ):
            for _ in range(times):
                call("cuGraphLaunch", graph.handle, stream)
        self._state.tally.launches += times

    def _shown(self, name: str, steps: Sequence[Step], branch: int) -> ExitStack:
        """Return a context that names its launches for a profiler, and times them for a trace."""
        with ExitStack() as stack:
            stack.enter_context(ranges.named(name))
            if recorders:
                self._stopwatch = self._stopwatch or Stopwatch()
                stack.enter_context(self._stopwatch.timing(steps, self.streams[branch]))
            return stack.pop_all()

    def fork(self, fork: ForkBranches) -> None:
        for child in fork.children:
            self.streams[child] = self._side_stream(fork.parent)
        self.order(self.streams[fork.parent], *(self.streams[child] for child in fork.children))

    def _side_stream(self, parent: int) -> int:
        # Only the root reuses idle streams. For another parent, the new branch could end up waiting
        # for the work of an unrelated branch's children.
        if self._idle and parent == self._root:
            stream, self._idle = self._idle[-1], self._idle[:-1]
            return stream
        if len(self._borrowed) == _MOST_SIDE_STREAMS:
            self._borrowed = *self._borrowed[1:], self._borrowed[0]
        else:
            self._borrowed += (self._context.borrow_stream(self.priority),)
        return self._borrowed[-1]

    def join(self, join: JoinBranches) -> None:
        for child in join.children:
            self.order(self.streams[child], self.streams[join.parent])
            del self.streams[child]
        if join.parent == self._root:
            self._idle = self._borrowed

    def join_all(self) -> None:
        self.join(JoinBranches(self._root, tuple(it for it in self.streams if it != self._root)))

    def release(self) -> None:
        """Give back the streams once the work is done. The emitter may then serve another run."""
        if self._stopwatch:
            self._stopwatch.report()
        for stream in self._borrowed:
            self._context.give_back_stream(stream, self.priority)
        self.streams, self._borrowed, self._idle = {}, (), ()
        self._stopwatch, self.is_captured = None, False
