"""Commands as launches on CUDA streams."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from senders._internal import Step, recorders

from ..plan._internal import (
    BATCHED_FROM,
    FEW_TIMES,
    Choose,
    Command,
    ForkBranches,
    JoinBranches,
    Launch,
    Repeat,
    all_commands,
    count,
    launches_in,
)
from ._device import Device
from ._driver import call, call_for_all, launch_call, with_edges
from ._emitter import Emitter
from ._graphs import Graph, GraphEmitter, decision_of
from ._ranges import ranges
from ._state import RunState
from ._stopwatch import Stopwatch

_MOST_SIDE_STREAMS = 32
_GRAPHS_KEPT = 4
_REPLACE = 1  # CU_STREAM_SET_CAPTURE_DEPENDENCIES


class StreamEmitter(Emitter):
    """Each branch has a stream. They are forked and joined by events."""

    def __init__(self, device: Device, state: RunState, stream: int, priority: int) -> None:
        super().__init__(device, state)
        self.streams = {0: stream}  # of the branches that have not been joined
        self._priority = priority
        self._borrowed: list[int] = []
        self._idle: list[int] = []
        self._stopwatch: Stopwatch | None = None
        self._graphs: dict[Hashable, Graph] = {}

    def _timing(self, steps: Sequence[Step], branch: int) -> AbstractContextManager[None]:
        if not recorders:
            return nullcontext()
        self._stopwatch = self._stopwatch or Stopwatch()
        return self._stopwatch.timing(steps, self.streams[branch])

    def order(self, earlier: int, *later: int) -> None:
        """Have the `later` streams wait for what is now on `earlier`."""
        call("cuEventRecord", self.state.event, earlier)
        for stream in later:
            call("cuStreamWaitEvent", stream, self.state.event, 0)

    def launch(self, launch: Launch, parameters: int) -> None:
        with ranges.named(launch.name), self._timing(launch.steps, launch.branch.number):
            super().launch(launch, parameters)

    def kernel(self, branch: int, function: Any, grid: tuple[int, int], parameters: int) -> None:
        call(*launch_call(function, grid, self.streams[branch], parameters))
        count("launches")

    def fork(self, fork: ForkBranches) -> None:
        for child in fork.children:
            self.streams[child] = self._side_stream(fork.parent)
        self.order(self.streams[fork.parent], *(self.streams[child] for child in fork.children))

    def _side_stream(self, parent: int) -> int:
        # A stream that served another branch's children would make this one wait for them.
        if self._idle and parent == 0:
            return self._idle.pop()
        if len(self._borrowed) == _MOST_SIDE_STREAMS:
            self._borrowed.append(self._borrowed.pop(0))
        else:
            self._borrowed.append(self.device.borrow_stream(self._priority))
        return self._borrowed[-1]

    def join(self, join: JoinBranches) -> None:
        for child in join.children:
            self.order(self.streams[child], self.streams[join.parent])
            del self.streams[child]
        if join.parent == 0:
            self._idle = list(self._borrowed)

    def join_all(self) -> None:
        self.join(JoinBranches(0, tuple(branch for branch in self.streams if branch)))

    def conditional(self, command: Repeat | Choose, pack: Callable[[Launch], bytes]) -> None:
        branch = command.branch.number
        is_capturing, _, graph, after, *_ = call_for_all(
            "cuStreamGetCaptureInfo", self.streams[branch]
        )
        if is_capturing:  # A graph with a conditional node cannot be the child of another.
            nodes = GraphEmitter(self.device, self.state, graph, branch, list(after))
            nodes.conditional(command, pack)
            call(
                "cuStreamUpdateCaptureDependencies",
                self.streams[branch],
                *with_edges(nodes.last[branch]),
                _REPLACE,
            )
            return
        times, build = 1, lambda graph: graph.conditional(command, pack)
        if isinstance(command, Repeat) and is_replayed_by_host(command):
            times, build = command.times, partial(self._add_chain, launches_in(command.body), pack)
        key = tuple([self._described(it, pack) for it in all_commands([command])])
        graph = self._graphs.get(key) or self.state.graphs.pop(key, None)
        self._graphs[key] = graph = graph or Graph(self.device, self.state, branch, build)
        with ranges.named(command.step.name), self._timing([command.step], branch):
            for _ in range(times):
                call("cuGraphLaunch", graph.handle, self.streams[branch])
        count("launches", times)

    def _add_chain(
        self, launches: Sequence[Launch], pack: Callable[[Launch], bytes], graph: GraphEmitter
    ) -> None:
        for launch in launches:
            if not launch.is_empty:
                graph.add_overlapping(launch, self.state.parameters(pack(launch)))

    def _described(self, command: Command, pack: Callable[[Launch], bytes]) -> Hashable:
        """All that a command puts into a graph."""
        if isinstance(command, Launch):
            return command.kernel, command.segments, pack(command)
        if isinstance(command, ForkBranches | JoinBranches):
            return isinstance(command, ForkBranches), command
        return decision_of(command, self.state, 0), *map(len, command.bodies)

    def release(self) -> None:
        """Once the work is done."""
        if self._stopwatch:
            self._stopwatch.report()
        kept = self.state.graphs  # Building one costs as much as a hundred launches.
        kept |= self._graphs
        for key in list(kept)[:-_GRAPHS_KEPT]:
            del kept[key]
        for stream in self._borrowed:
            self.device.give_back_stream(stream, self._priority)


def is_replayed_by_host(loop: Repeat) -> bool:
    """Small kernels follow each other sooner in a plain graph, where their launches can overlap.

    The replays must be few enough to be queued without waiting, and to be skipped quickly.
    """
    return (
        loop.until is None
        and loop.times <= FEW_TIMES
        and all(isinstance(it, Launch) and it.size < BATCHED_FROM for it in loop.body)
    )
