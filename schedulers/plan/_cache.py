"""Caches plans by back end, by the types of the values, and by the forms of the steps.

The cache is a tree with a level for each step, so a lookup reads only as many steps as the tracer
looked at. Plans at the same node differ in their guards. A whole pipeline has a single form, so its
plans are kept in a flat dict.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any

from senders._internal import Env, Form, Route, Step, context_manager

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
        # The key is the next step's form. After the last step of a tuple of steps, it is a bool
        # instead: whether the route ends there, or goes on with an outer tuple.
        self.children: dict[Hashable, _Node] = {}
        self.plans: tuple[Plan, ...] = ()


class PlanCache:
    def __init__(self) -> None:
        self.traced = 0
        self.clear()

    def clear(self) -> None:
        self._root, self._count = _Node(), 0
        self._whole: dict[tuple[Form, BackEnd], _Node] = {}

    @context_manager
    def set_aside(self) -> Iterator[None]:
        """Use an empty cache within the `with` block, so that plans are traced again."""
        kept = self._root, self._whole, self._count
        self.clear()
        try:
            yield
        finally:
            self._root, self._whole, self._count = kept

    def find(
        self,
        back_end: BackEnd,
        scheduler: Any,
        route: Route,
        values: tuple[Any, ...],
        start: Start | None = None,
    ) -> tuple[Plan, Bound]:
        """Return a plan for the first steps of `route`, bound to this run."""
        key = back_end, start, *map(type, values)
        node, answers = self._root.children.get(key), {}  # type: ignore[var-annotated]
        given = route.steps, route.position, route.env, route.outer, values, scheduler, answers
        steps, position, _, outer = given[:4]
        while node is not None:
            for plan in node.plans:
                if (bound := plan.bind(*given)) is not None:
                    return plan, bound
            if position < len(steps):
                node = node.children.get(steps[position].form)
                position += 1
            else:
                node = node.children.get(outer is None)
                if outer is not None:
                    steps, position, outer = outer.steps, outer.position, outer.outer
        region = Region(back_end, scheduler, route, values, start or FIRST, answers)
        return self._trace(region, back_end, partial(self._node_at, key, region.path))

    def find_whole(
        self, back_end: BackEnd, scheduler: Any, form: Form, steps: tuple[Step, ...], env: Env
    ) -> tuple[Plan, Bound]:
        """Like `find`, but for a whole pipeline of this form, from its first step."""
        node, answers = self._whole.get((form, back_end)), {}  # type: ignore[var-annotated]
        if node is not None:
            for plan in node.plans:
                if (bound := plan.bind(steps, 0, env, None, (), scheduler, answers)) is not None:
                    return plan, bound
        region = Region(back_end, scheduler, Route(steps, 0, env, None), (), FIRST, answers)
        region.is_whole = True
        return self._trace(region, back_end, partial(self._whole_node, form, back_end))

    def _trace(
        self, region: Region, back_end: BackEnd, find_node: Callable[[], _Node]
    ) -> tuple[Plan, Bound]:
        self.traced += 1
        with region:
            plan, bound = plan_of(region.trace(), back_end)
        if _may_be_kept(region, back_end):
            plan.obstacle = None
            if self._count >= _MOST_PLANS:
                self.clear()
            node = find_node()
            self._count += len(node.plans) < _MOST_VARIANTS
            node.plans = (plan, *node.plans)[:_MOST_VARIANTS]
        return plan, bound

    def _node_at(self, key: Hashable, path: Sequence[Hashable]) -> _Node:
        node = self._root
        for part in (key, *path):
            node = node.children.setdefault(part, _Node())
        return node

    def _whole_node(self, form: Form, back_end: BackEnd) -> _Node:
        return self._whole.setdefault((form, back_end), _Node())


def _may_be_kept(region: Region, back_end: BackEnd) -> bool:
    """Whether the region's plan may be cached.

    A plan that ended at an error may not: the cause may be gone on the next run, and no guard would
    notice.
    """
    obstacle, start = region.obstacle, region.start
    if obstacle is None or isinstance(obstacle, CallsHost):
        return True
    may_end_early = back_end.waits and not start.is_inner
    if isinstance(obstacle, NeedsContents):
        return may_end_early or obstacle.cause is None
    return may_end_early and isinstance(obstacle, EndOfRegion) and obstacle.cause is None


plans = PlanCache()
