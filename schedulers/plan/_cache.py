"""Plans, kept by back end, by the types of the values, and by the forms of the steps.

The forms make a tree, so a lookup reads only as many steps as a plan has looked at. Several plans
at one node differ in their guards.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from senders._internal import Route, context_manager

from ._binding import plan_of
from ._commands import FIRST, Start
from ._endings import CallsHost, EndOfRegion, NeedsContents
from ._plan import Bound, Plan
from ._region import Region
from ._target import BackEnd

_MOST_PLANS = 4096
_MOST_VARIANTS = 64


class _Node:
    __slots__ = ("children", "plans")

    def __init__(self) -> None:
        # By the next step's form. Where a run of steps ends, by whether the route ends too.
        self.children: dict[Hashable, _Node] = {}
        self.plans: tuple[Plan, ...] = ()


class PlanCache:
    def __init__(self) -> None:
        self.traced = 0
        self.clear()

    def clear(self) -> None:
        self._root, self._count = _Node(), 0

    @context_manager
    def set_aside(self) -> Iterator[None]:
        """Within it, every plan is fresh."""
        kept = self._root, self._count
        self.clear()
        try:
            yield
        finally:
            self._root, self._count = kept

    def find(
        self,
        back_end: BackEnd,
        scheduler: Any,
        route: Route,
        values: tuple[Any, ...],
        start: Start | None = None,
    ) -> tuple[Plan, Bound]:
        """A plan for the first steps of `route`, bound to this run."""
        key = back_end, start, *map(type, values)
        node, answers = self._root.children.get(key), {}  # type: ignore[var-annotated]
        steps, position, outer = route.steps, route.position, route.outer
        while node is not None:
            for plan in node.plans:
                if (bound := plan.bind(route, values, scheduler, answers)) is not None:
                    return plan, bound
            if position < len(steps):
                node = node.children.get(steps[position].form)
                position += 1
            else:
                node = node.children.get(outer is None)
                if outer is not None:
                    steps, position, outer = outer.steps, outer.position, outer.outer
        with Region(back_end, scheduler, route, values, start or FIRST, answers) as region:
            self.traced += 1
            plan, bound = plan_of(region.trace(), back_end)
            if _may_be_kept(region, back_end):
                plan.obstacle = None
                self._keep(plan, [key, *region.path])
        return plan, bound

    def _keep(self, plan: Plan, path: Sequence[Hashable]) -> None:
        if self._count >= _MOST_PLANS:
            self.clear()
        node = self._root
        for part in path:
            node = node.children.setdefault(part, _Node())
        self._count += len(node.plans) < _MOST_VARIANTS
        node.plans = (plan, *node.plans)[:_MOST_VARIANTS]


def _may_be_kept(region: Region, back_end: BackEnd) -> bool:
    """An error's cause may be gone on the next run, and no guard would tell."""
    obstacle, start = region.obstacle, region.start
    if obstacle is None or isinstance(obstacle, CallsHost):
        return True
    may_end_early = back_end.waits and not start.is_inner
    if isinstance(obstacle, NeedsContents):
        return may_end_early or start.follows_work or bool(region.tracer.commands)
    return may_end_early and isinstance(obstacle, EndOfRegion) and obstacle.cause is None


plans = PlanCache()
