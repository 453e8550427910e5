"""Resets state after a fork. The child lacks the other threads, so their locks stay held."""

import os
from collections.abc import Callable


def after_fork(reset: Callable[[], object]) -> None:
    """Have `reset` called in each child, where the system can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)
