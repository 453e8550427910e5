"""A forked child has none of its parent's other threads, nor the locks that they held."""

import os
from collections.abc import Callable


def after_fork(reset: Callable[[], object]) -> None:
    """Have `reset` called in each child, where the system can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)
