"""Queues a run that needs several plans.

What an `enqueue` returns is known only once it has been called. So a plan ends before each
`enqueue`, and before a step that contains one. The run calls the `enqueue`, or *opens* that step to
follow its inner steps, and finds the next plan, all without waiting. The plan before such a step
has checked that everything in it can be planned as far as its first `enqueue`.

Under `submit` or inside an opened step, the run cannot end early and leave the rest to another run.
There it also waits between plans to read a count that an earlier kernel writes, or the length of
what `select` sends. A very long pipeline is cut into several plans too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from senders import get_stop_token
from senders._internal import (
    CUPY,
    TORCH,
    VALUE,
    Completion,
    Enqueue,
    Env,
    Join,
    Joining,
    OnAdaptor,
    OnlyForItsLibrary,
    Route,
    Step,
    View,
    blame,
    interruptible,
    nap_until,
    values_of,
    view_of,
)

from ..plan._internal import (
    EXPANDING_STEPS,
    FIRST,
    Bound,
    Branch,
    EndOfRegion,
    ForkBranches,
    JoinBranches,
    NeedsContents,
    NeedsLength,
    PendingArray,
    Plan,
    Start,
    count,
    in_launch_order,
    is_of_unknown_length,
    leaves,
    plans,
    replaced,
)
from ._back_end import CudaBackEnd, Refused
from ._driver import is_done
from ._ranges import ranges
from ._run import StreamRun

_OPENED = *EXPANDING_STEPS, Join, Joining


class _NeverReturns(Exception):
    """The last kernel always fails, and its error will be sent."""


@interruptible
def _call(step: Enqueue[Any], values: tuple[Any, ...]) -> tuple[Any, ...]:
    return values_of(step.fn(*values))


def refusal_of(obstacle: Exception) -> Exception:
    """Return the exception that `submit` gives for a step that it cannot queue."""
    if not isinstance(obstacle, EndOfRegion):
        return obstacle
    if isinstance(obstacle, NeedsContents):
        # If there is a cause, the step may simply be wrong, so this is no refusal.
        error = (Refused if obstacle.cause is None else TypeError)(
            f"{obstacle.need}, and submit on a stream cannot wait for that here (as in a loop, a "
            "conditional or a graph capture); compute it beforehand, or use sync_wait"
        )
        error.__cause__ = obstacle.cause
        return error
    if obstacle.cause is not None:
        return obstacle.cause
    return Refused(
        f"submit on a stream takes no step that runs on the host, as {obstacle.step!r} does; "
        "use enqueue(fn) for library calls, or wait with sync_wait"
    )


def _view_to_lend(value: Any) -> View | None:
    try:
        return view_of(value)
    except OnlyForItsLibrary:  # The function gets such an array unchanged.
        return None


class Stages:
    def __init__(self, run: StreamRun, back_end: CudaBackEnd) -> None:
        self._run = run
        self._back_end = back_end
        self._scheduler = run.scheduler
        self._outermost: list[Step] = []  # the steps that have been opened
        self._has_enqueued = False
        self.taken = 0
        self.never_returns = False

    def take(self, route: Route, values: tuple[Any, ...], first: tuple[Plan, Bound]) -> Self:
        """Queue as many of the steps as fit one run, and store the values or error in the run."""
        run = self._run
        run.need_extras().must_settle = True
        try:
            with self._scheduler._device.context.current():
                run.values, _ = self._follow(route, values, FIRST, first)
        except _NeverReturns:
            self.never_returns = True
        except BaseException as error:
            run.errors += (blame(error, None),)
            self.taken = max(self.taken, 1)
        return self

    def _follow(
        self, route: Route | None, values: tuple[Any, ...], start: Start, found: Any = None
    ) -> tuple[tuple[Any, ...], Start]:
        run = self._run
        may_stop = self._back_end.waits and not start.is_inner
        while route is not None:
            try:
                if get_stop_token(route.env) is not get_stop_token(run.env):
                    raise EndOfRegion(route[0])
                plan, bound = found or plans.find(
                    self._back_end, self._scheduler, route, values, start
                )
            except Exception as error:
                if may_stop:  # The step is offered again after a wait, and raises then.
                    break
                raise self._explained(error) from None
            if not may_stop and plan.obstacle is not None and not plan.needs_contents:
                self._raise_if_refused(plan.obstacle)
            found, follows_work = None, start.follows_work or plan.has_work
            route = route.after(plan.taken)
            self.taken += 0 if start.is_inner else plan.taken
            values, start = run.queue(plan, bound, start.branch.number), plan.end
            if plan.never_returns:
                raise _NeverReturns
            if plan.learns_lengths and not may_stop:
                values = self._with_lengths(values, start.branch.number)
                if route is not None and plan.needs_length:
                    continue
            if plan.is_cut:
                continue
            if route is None or (may_stop and not plan.calls_host):
                break
            may_catch_up = plan.needs_contents and follows_work and not plan.needs_length
            if may_catch_up and self._catch_up(start.branch.number):
                start = start._replace(follows_work=False)
            elif plan.calls_host or (plan.needs_contents and isinstance(route[0], _OPENED)):
                step, env, route = route[0], route.env, route.after(1)
                self.taken += not start.is_inner
                values, start = self._open(step, env, values, start)
            else:
                lack = NeedsLength if plan.needs_length else NeedsContents
                raise self._explained(plan.obstacle or lack(route[0]))
        return values, start

    def _raise_if_refused(self, obstacle: Exception) -> None:
        """Raise a refusal now, so that the kernels before the refused step are not launched."""
        if type(error := self._explained(obstacle)) is Refused:
            raise error

    def _explained(self, obstacle: Exception) -> Exception:
        if not (self._outermost and self._has_enqueued) or not isinstance(obstacle, EndOfRegion):
            return refusal_of(obstacle)
        name = self._outermost[0].name
        return obstacle.cause or RuntimeError(
            f"{obstacle.step!r} cannot stay on the stream, in a {name} that has called enqueue; "
            f"move one of them out of the {name}"
        )

    def _open(
        self, step: Any, env: Env, values: tuple[Any, ...], start: Start
    ) -> tuple[tuple[Any, ...], Start]:
        if isinstance(step, Enqueue):
            return self._enqueue(step, values, start.branch.number), start
        self._outermost.append(step)
        inner = start._replace(is_inner=True)
        if isinstance(step, EXPANDING_STEPS):
            route = Route.of(step.expansion(self._scheduler, env))
            values, end = self._follow(route, values if isinstance(step, OnAdaptor) else (), inner)
            self._require_here(step, end)
        else:
            values, end = self._fork(step, env, values, inner)
        self._outermost.pop()
        return values, end._replace(is_inner=start.is_inner)

    def _require_here(self, step: Step, end: Start) -> None:
        if not end.is_here:
            raise self._explained(EndOfRegion(step))

    def _fork(
        self, step: Any, env: Env, values: tuple[Any, ...], start: Start
    ) -> tuple[tuple[Any, ...], Start]:
        scheduler, parent = self._scheduler, start.branch
        if isinstance(step, Joining):
            first, children = step.first, step.children
        else:
            first = step.start_of(Completion(VALUE, values, scheduler), env)
            children = step.children(scheduler, env)
        numbers = tuple(range(start.branches, start.branches + len(children)))
        end, watched = start._replace(branches=numbers[-1] + 1, is_straight=False), parent.watched
        sent: list[tuple[Any, ...]] = [()] * len(children)
        self._run.need_emitter().fork(ForkBranches(parent.number, numbers))
        for k in in_launch_order(children, scheduler):
            child = children[k]
            end = end._replace(branch=parent.child(numbers[k]), is_here=first.place is scheduler)
            sent[k], end = self._follow(
                Route.through(child.steps, child.env, None), first.values, end
            )
            if child.decides_place:
                self._require_here(child.steps[-1], end)
            watched |= end.branch.watched
        self._run.need_emitter().join(JoinBranches(parent.number, numbers))
        end = end._replace(branch=Branch(parent.number, watched), is_here=True)
        return tuple(value for values in sent for value in values), end

    def _enqueue(self, step: Enqueue[Any], values: tuple[Any, ...], branch: int) -> tuple[Any, ...]:
        run, gpu = self._run, self._scheduler._device.ordinal
        given: dict[int, tuple[Any, Any]] = {}
        self._has_enqueued = self._scheduler._is_shared = True  # The function gets the stream.

        def lent(value: Any) -> Any:
            array = on_device(value)
            given[id(array)] = array, value
            return array

        try:
            on_device = self._lend(values, step, branch)
            stream = run.need_emitter().streams[branch]
            with CUPY.using_stream(gpu, stream), TORCH.using_stream(gpu, stream):  # noqa: SIM117
                with ranges.named(step.name):
                    sent = _call(step, replaced(values, lent))
        except BaseException as error:
            blame(error, step._built_at)
            raise
        run.need_extras().kept.append(sent)
        # If the function returns an array that it was lent, send the original value, so that it
        # keeps its library and device.
        return replaced(sent, lambda it: given.get(id(it), (None, it))[1])  # type: ignore[no-any-return]

    def _lend(self, values: tuple[Any, ...], step: Step, branch: int) -> Callable[[Any], Any]:
        """Make `values` usable by a library's calls on the stream.

        Returns a function that converts each value to a device array.
        """
        run, extras = self._run, self._run.need_extras()
        views = {
            id(it): view
            for it in leaves(values)
            if not isinstance(it, PendingArray) and (view := _view_to_lend(it)) is not None
        }
        for view in views.values():
            self._back_end.require_reachable(view, step.name)
        emitter = run.need_emitter()
        extras.kept += values, views
        if uses := [(it, not it.readonly, 0, True) for it in views.values() if it.host is not None]:
            run.mirror(uses)
        run.follow_callers()
        extras.wait_for_inputs(emitter, views.values(), branch)

        def on_device(value: Any) -> Any:
            if isinstance(value, PendingArray):
                return value.within(value.buffer.array)
            if extras.mirrors and id(value) in views and views[id(value)].host is not None:
                return extras.mirrors.as_cupy(views[id(value)])
            return value

        return on_device

    def _with_lengths(self, values: tuple[Any, ...], branch: int) -> tuple[Any, ...]:
        """Wait for the branch's work so far, then cut values of unknown length to their length."""
        emitter = self._run.need_emitter()
        if emitter.is_captured:
            raise Refused(
                "a graph cannot hold select, or a reduction by keys or flags, since the host must "
                "learn the result's length; keep every row, with spread=True or a mask, or number "
                "the segments with ids= and count="
            )
        self._wait_for(branch)
        if self._run.has_ended():
            raise _NeverReturns

        def known(value: Any) -> Any:
            if not is_of_unknown_length(value):
                return value
            array, length = value.parts
            return value.recipe((array, int(length.buffer.array.get())), value.held)

        return replaced(values, known)  # type: ignore[no-any-return]

    def _wait_for(self, branch: int) -> None:
        count("host_waits")
        nap_until(partial(is_done, "cuStreamQuery", self._run.need_emitter().streams[branch]))

    def _catch_up(self, branch: int) -> bool:
        """Wait for the branch's work so far, so that the host can read what it has written.

        Returns False without waiting during a capture, or if a host array's copy has been written.
        """
        emitter, mirrors = self._run.need_emitter(), self._run.need_extras().mirrors
        if emitter.is_captured or (mirrors and mirrors.are_written):
            return False
        self._wait_for(branch)
        return True
