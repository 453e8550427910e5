"""`NativeScheduler`: compiled kernels on CPU threads."""

import warnings
from collections.abc import Sequence
from typing import Any

from senders import CompileError, get_scheduler
from senders._internal import AnySender, Env, Inferred, Step, checked, recorders

from ..compiler._internal import NoSource
from ..host._internal import Submission, ThreadPoolScheduler
from ..plan._internal import as_route, infer_kernel, is_never_taken, plans
from ._back_end import NATIVE
from ._run import NativeRun
from ._toolchain import compiler, has_working_compiler, why_no_compiler


class NativeScheduler(ThreadPoolScheduler):
    """Runs functions as compiled kernels on up to `threads` threads, without the GIL.

    Where it finds no C++ compiler that works, or no source for a function, it warns once and
    runs that work as plain Python.
    """

    _name = "NativeScheduler"

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(threads)
        self._warned: set[str] = set()

    def lower(
        self, steps: Sequence[Step], values: tuple[Any, ...], env: Env
    ) -> tuple[int, AnySender] | None:
        """Take every coming step that can be a kernel."""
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

    def _submit_pipeline(self, sender: AnySender) -> Submission | None:
        """Kernels cannot tell which thread runs them, so a blocked caller may be one of ours."""
        kind = type(self)  # A subclass's own methods must be called.
        is_ours = kind.lower is NativeScheduler.lower and kind.schedule is NativeScheduler.schedule
        if recorders or not is_ours or compiler() is None or not self._workers.admit_guest():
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
        except Exception:  # The ordinary way sends it.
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
