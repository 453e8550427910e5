"""`explain`: the plan of a pipeline, without running it."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice, takewhile
from typing import Any

from senders import CompileError
from senders._internal import (
    VALUE,
    AnySender,
    Bulk,
    Completion,
    Enqueue,
    Env,
    Inferred,
    Join,
    KernelTypeChecker,
    Node,
    Outliner,
    Route,
    Step,
    StepQueue,
    Then,
    as_text,
    checked_steps,
    for_notebook,
    require_sender,
    spell,
)
from senders.algorithms._internal import Fold, Map

from ._lambda_names import with_named_lambdas
from .compiler._internal import NoSource
from .cuda._internal import StreamScheduler, compiled, require_arch
from .native._internal import NativeScheduler
from .plan._internal import (
    Deferred,
    Launch,
    PendingArray,
    Region,
    Target,
    at_most,
    cpu_source,
    cuda_source,
    example_of,
    has_unknown_length,
    launches_in,
    origin_of,
    pending_in,
    samples_for,
    value_of,
)

_KERNEL_STEPS = Then, Bulk, Map, Fold


@dataclass(frozen=True)
class PlannedKernel:
    """One kernel of a `Plan`.

    Attributes:
        source: The generated C++.
        ptx: The PTX, if `explain` was given an `arch`. Otherwise it is `None`.
    """

    source: str = field(repr=False)
    ptx: str | None = field(repr=False)


class Plan:
    """The result of `explain`. Print it, or display it in a notebook to get a picture.

    Attributes:
        kernels: A list with a `PlannedKernel` for each kernel. The one that is printed as "kernel
            1" is `kernels[0]`.
    """

    def __init__(self, nodes: Sequence[Node], kernels: list[PlannedKernel]) -> None:
        self._nodes = nodes
        self.kernels = kernels

    def __repr__(self) -> str:
        return as_text(self._nodes)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return for_notebook(self._nodes, repr(self))


class _Explainer(Outliner, KernelTypeChecker):
    def __init__(self, arch: str | None) -> None:
        super().__init__(in_detail=True)
        self._arch = arch
        self.kernels: dict[str, PlannedKernel] = {}  # by source
        self._launches: dict[int, deque[Launch]] | None = None  # within a region, by step
        self._earlier: dict[Launch, list[Launch]] = {}  # each launch's preparatory launches
        self._unshown: dict[Launch, None] = {}  # the region's launches not yet shown, in order
        self._written: list[Any] = []  # host arrays that go back when the work leaves the stream
        self._outermost: StepQueue = deque()  # the region's steps that are in no loop or branch

    def label(self, step: Step, is_heading: bool = False) -> str:
        return super().label(with_named_lambdas(step), is_heading)

    def held(self, sender: AnySender, env: Env) -> list[Node]:
        count = len(self.kernels)
        nodes = super().held(sender, env)
        if nodes[0].remark.startswith("not planned"):  # Its kernels are not shown.
            self.kernels, self._launches = dict(islice(self.kernels.items(), count)), None
        return nodes

    def next_nodes(self, steps: StepQueue, before: Inferred, nodes: list[Node]) -> Inferred:
        if self._launches is not None:
            return self._within_region(steps, before, nodes)
        step, place = steps[0][0], before.place
        remark = ""
        try:
            if after := self._region(steps, before, nodes):
                return after
        except NoSource:
            if not isinstance(place, NativeScheduler):
                raise
            remark = "plain Python, since its source is missing"
        after = super().next_nodes(steps, before, nodes)
        if isinstance(place, StreamScheduler | NativeScheduler) and isinstance(step, _KERNEL_STEPS):
            nodes[-1] = nodes[-1]._replace(remark=remark or "kernel decided at run time")
        if isinstance(place, StreamScheduler) and isinstance(step, (*_KERNEL_STEPS, Enqueue)):
            nodes += self._leaving(steps, after)
        return after

    def _region(self, steps: StepQueue, before: Inferred, nodes: list[Node]) -> Inferred | None:
        step, env = steps[0]
        place, samples = before.place, samples_for(before)
        if isinstance(step, Join) and samples is not None:
            step = step.joining(Completion(VALUE, samples, place), env)
            place = step.place if getattr(step.place, "_forks", False) else place
        if (
            samples is None
            or not before.values
            or not isinstance(place, StreamScheduler | NativeScheduler)
        ):
            return None
        target, route = Target(), Route.of([(step, env), *islice(steps, 1, None)])
        target.forks = isinstance(place, StreamScheduler)
        assert route is not None
        with Region(target, place, route, samples) as region:
            try:
                region.trace()
            except CompileError:
                raise
            except Exception:
                if not pending_in(samples):
                    raise
                return None  # It needs a value that an earlier kernel computes.
            if not region.taken:
                return None
            launches, values = launches_in(region.tracer.commands), example_of(region.tracer.values)
            up, written = _copied(launches) if target.forks else ([], [])
            self._launches, self._unshown = {}, dict.fromkeys(launches)
            earlier: list[Launch] = []
            for launch in launches:
                launch.steps = tuple(value_of(origin_of(it)) for it in launch.steps)
                if launch.is_preparation:
                    earlier.append(launch)
                    continue
                self._earlier[launch], earlier = earlier, []
                self._launches.setdefault(id(launch.steps[0]), deque()).append(launch)
        self._outermost = deque(steps.popleft() for _ in range(region.taken))
        inner, after = self.walk(self._outermost, before)
        inner += self._helpers(place)
        self._launches = None
        examples = tuple(map(at_most, values))
        is_known = not region.never_returns and Deferred not in map(type, examples)
        after = after._replace(samples=examples if is_known else None)
        if launches and target.forks:
            self._written += written
            given = {it.buffer for it in pending_in(samples)}
            made = [it for it in pending_in(values) if it.device is None and it.buffer not in given]
            leaving = self._leaving(steps, after, made, learns_length=has_unknown_length(values))
            inner = _copy("device", up, place) + inner + leaving
        nodes += inner
        return after

    def _leaving(
        self,
        steps: StepQueue,
        after: Inferred,
        results: Sequence[Any] = (),
        *,
        learns_length: bool = False,
    ) -> list[Node]:
        """The host wait and the copies back, unless the next step is queued on the stream too."""
        following: Step | None = steps[0][0] if steps else None
        label = "host wait, to learn the length" if learns_length else "host wait"
        wait = [Node("wait", label, after.place)]
        if isinstance(following, Enqueue) or (
            isinstance(following, _KERNEL_STEPS) and after.samples is None
        ):
            return wait if learns_length else []
        written, self._written = self._written, []
        return wait + _copy("host", [*written, *results], after.place)

    def _within_region(self, steps: StepQueue, before: Inferred, nodes: list[Node]) -> Inferred:
        assert self._launches is not None
        step = steps[0][0]
        if not self._launches.get(id(step)):
            after = super().next_nodes(steps, before, nodes)
            if isinstance(step, _KERNEL_STEPS):
                nodes[-1] = nodes[-1]._replace(remark="no launch")
            elif nodes and nodes[-1].parts and nodes[-1].label == self.label(step, True):
                on_stream = isinstance(after.place, StreamScheduler)
                how = "a stream for each" if isinstance(step, Join) else "no host wait"
                nodes[-1] = nodes[-1]._replace(remark=how * on_stream)
            return after
        launch = self._launches[id(step)].popleft()
        earlier = self._earlier.pop(launch)
        if steps is self._outermost and launch in self._unshown:
            nodes += self._helpers(before.place, until=[*earlier, launch][0])
        for it in earlier:
            number = self._kernel_number(it, before.place)
            nodes.append(Node("helper", f"kernel {number}: prepares for the next", before.place))
        fused: list[Node] = []
        for part in launch.steps:
            while steps and steps[0][0] is not part:  # A move to the same scheduler.
                before = super().next_nodes(steps, before, fused)
            before = super().next_nodes(steps, before, fused) if steps else before
        number = self._kernel_number(launch, before.place)
        label = f"kernel {number}{', fused' * (len(launch.steps) > 1)}:"
        nodes.append(Node("kernel", label, before.place, parts=[fused]))
        return before

    def _helpers(self, place: Any, until: Launch | None = None) -> list[Node]:
        """Nodes for the extra kernels of loops and choices: tests, copies, rounds on new types."""
        nodes = []
        for launch in list(takewhile(lambda it: it is not until, self._unshown)):
            count = len(self.kernels)
            if (number := self._kernel_number(launch, place)) > count:
                names = ", ".join(it.name for it in launch.steps)
                label = f"kernel {number}, for the steps above: {names}"
                nodes.append(Node("helper", label, place))
        return nodes

    def _kernel_number(self, launch: Launch, place: Any) -> int:
        """Kernels are numbered as they are shown, so that the numbers have no gaps."""
        self._unshown.pop(launch, None)
        is_cuda = self._arch or isinstance(place, StreamScheduler)
        source = (cuda_source if is_cuda else cpu_source)(launch.kernel)
        if source not in self.kernels:
            ptx = self._arch and compiled(source, self._arch, "PTX").rstrip(b"\0").decode()
            self.kernels[source] = PlannedKernel(source, ptx)
        return list(self.kernels).index(source) + 1


def _copied(launches: Sequence[Launch]) -> tuple[list[Any], list[Any]]:
    """Return the host arrays that are uploaded for these launches, and those that they write."""
    made = {output.buffer.example() for launch in launches for output in launch.outputs}
    up, down = {}, {}
    for launch in launches:
        for slot, traced in enumerate(launch.views):
            view = example_of(traced)
            is_earlier = (
                isinstance(view, PendingArray) and view.buffer not in made and bool(view.shape)
            )
            if view.device is None and (view.host is not None or is_earlier):
                key = view.memory(), view.address, view.shape
                if key not in down and not launch.overwrites(traced):
                    up[key] = view
                if slot in launch.kernel.written:
                    down[key] = view
    return list(up.values()), list(down.values())


def _copy(where: str, views: Sequence[Any], place: Any) -> list[Node]:
    names = (spell(it) if it.shape else "a number" for it in views)
    counted = [
        name + (f" x {n}" if (n := len(list(same))) > 1 else "") for name, same in groupby(names)
    ]
    return [Node("copy", f"copy to the {where}: {', '.join(counted)}", place)] if views else []


def explain(sender: AnySender, *, arch: str | None = None) -> Plan:
    """Return a `Plan` that shows how a sender would run, without running it.

    Print the plan to see where each step runs, which steps are fused into one kernel, which arrays
    are copied, and where the host waits.

    Args:
        sender: The sender to examine.
        arch: A GPU architecture such as `"sm_90"`. Every kernel is then compiled for that GPU,
            which need not be present, so that you can read its PTX.

    Raises:
        CompileError: If a function cannot be compiled. Inside a sender class of your own, the plan
            marks the step instead.

    >>> from senders import just, then
    >>> print(explain(just(1) | then(str)))
    on the waiting thread:
      just(1)
      then(str)
    """
    require_sender(sender, "explain(sender)")
    if arch is not None:
        require_arch(arch)
    checked_steps(sender, {})
    explainer = _Explainer(arch)
    return Plan(explainer.outline(sender), list(explainer.kernels.values()))
