"""`NativeScheduler`: compiled kernels on CPU threads."""

import warnings
from collections.abc import Sequence
from typing import Any

from senders import (
    CompileError,
    OperationState,
    Receiver,
    connect,
    get_env,
    get_scheduler,
    get_stop_token,
    starts_on,
)
from senders._internal import (
    AnySender,
    Env,
    Form,
    Inferred,
    Step,
    checked,
    recorders,
)

from ..compiler._internal import NoSource
from ..host._internal import Submission, ThreadPoolScheduler
from ..plan._internal import as_route, infer_kernel, is_never_taken, may_be_one_region, plans
from ._back_end import NATIVE
from ._run import NativeRun
from ._toolchain import compiler, has_working_compiler, why_no_compiler


class NativeScheduler(ThreadPoolScheduler):
    """A scheduler that compiles functions into kernels, and runs them on CPU threads.

    Kernels run without the GIL. If there is no working C++ compiler, or a function's source cannot
    be found, it warns once and runs that work as plain Python. Leaving a `with` block closes it.

    Args:
        threads: The most threads to use. The default is one for each core that the process may use.
    """

    _name = "NativeScheduler"

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(threads)
        self._warned: set[str] = set()

    def lower(
        self, steps: Sequence[Step], values: tuple[Any, ...], env: Env
    ) -> tuple[int, AnySender] | None:
        """Take as many of the next steps as can be kernels. See `Scheduler` for this hook.

        Args:
            steps: The remaining steps.
            values: The values that have reached the first of them.
            env: Their environment.
        """
        if compiler() is None:
            self._warn_once(why_no_compiler())
            return super().lower(steps, values, env)
        if is_never_taken(route := as_route(steps, env)):
            return None
        try:
            plan, bound = plans.find(NATIVE, self, route, values)
            if not plan.taken:
                return None
            return plan.taken, NativeRun(self, self._workers, plan, bound, env)
        except NoSource as error:
            self._warn_once(str(error))
        except CompileError:
            if has_working_compiler():
                raise
            self._warn_once(why_no_compiler())
        return super().lower(steps, values, env)

    def _admits_caller(self) -> bool:
        """Try to let the waiting thread act as a worker. Kernels cannot tell the difference."""
        kind = type(self)  # A subclass's own methods must be called.
        is_ours = kind.lower is NativeScheduler.lower and kind.schedule is NativeScheduler.schedule
        return is_ours and not recorders and compiler() is not None and self._workers.admit_guest()

    def _whole_run(self, steps: tuple[Step, ...], form: Form, env: Env) -> NativeRun | None:
        """A run of the whole pipeline, or `None` if its steps do not fit in one plan."""
        if form.may_be_one_native_run is None:
            form.may_be_one_native_run = may_be_one_region(steps, NATIVE, self, env)
        if not form.may_be_one_native_run:
            return None
        plan, bound = plans.find_whole(NATIVE, self, form, steps, env)
        if plan.taken == len(steps):
            return NativeRun(self, self._workers, plan, bound, env)
        if plan.obstacle is None and not get_stop_token(env).stop_requested():
            form.may_be_one_native_run = False
        return None

    def _start_waited(
        self,
        operation: OperationState,
        steps: tuple[Step, ...],
        form: Form,
        receiver: Receiver,
    ) -> None:
        """Start `operation`, or run its steps directly, from a thread that will wait for it."""
        if form.may_be_one_native_run is False or not self._admits_caller():
            operation.start()
            return
        try:  # Being the pool's guest also stops it from closing before a worker has the work.
            try:
                run = self._whole_run(steps, form, get_env(receiver))
                is_brief = run is not None and run.is_brief()
            except Exception:  # The failing step raises this again on the ordinary path.
                run = None
            if run is None:
                operation.start()
            elif is_brief:
                run.deliver_when_ready(receiver)
            else:  # This thread stays free for Ctrl-C.
                connect(starts_on(self, run), receiver).start()
        finally:
            self._workers.dismiss_guest()

    def _submit_pipeline(self, sender: AnySender) -> Submission | None:
        if not self._admits_caller():
            return None
        try:
            env = {get_scheduler: self}
            steps, form = checked(sender, env)
            if not form.may_be_one_run:
                return None
            plan, bound = plans.find_whole(NATIVE, self, form, steps, env)
            if plan.taken < len(steps):
                return None
            run = NativeRun(self, self._workers, plan, bound, env)
            run.begin()
            return Submission(run.finish(), sender)
        except Exception:  # The ordinary path meets this error again, and reports it.
            return None
        finally:
            self._workers.dismiss_guest()

    def _infer(self, step: Step, before: Inferred, after: Inferred, env: Env) -> Inferred:
        return infer_kernel(self, step, before, after, env)

    def _warn_once(self, reason: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            warnings.warn(
                f"NativeScheduler runs this work as plain Python: {reason}",
                RuntimeWarning,
                stacklevel=1,
            )
