"""A step sees the context of whoever started its operation, on whichever thread it runs."""

from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from .._arrays import run_in_torch_modes, torch_modes
from ._waiters import Blocked, serving


class SavedContext:
    """This thread's context variables and torch's modes, as they are now."""

    __slots__ = ("_modes", "_variables")

    def __init__(self) -> None:
        self._variables = copy_context()
        self._modes = torch_modes()

    def run(self, job: Callable[..., object], *args: Any) -> None:
        """Run `job` in a copy of the saved context, so several threads may call this at once."""
        self._variables.copy().run(self._run_serving, serving.get(), job, args)

    def _run_serving(
        self, blocked: Blocked | None, job: Callable[..., object], args: tuple[Any, ...]
    ) -> None:
        serving.set(blocked)  # This variable belongs to the thread, so it is not restored.
        run_in_torch_modes(self._modes, job, *args)

    def is_current(self) -> bool:
        def identities(variables: Any) -> dict[Any, int]:
            return {name: id(it) for name, it in variables.items() if name is not serving}

        is_same = identities(copy_context()) == identities(self._variables)
        return is_same and torch_modes() == self._modes
