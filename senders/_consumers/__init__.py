"""The ways to run a sender: `sync_wait`, `await`, futures and scopes."""

from ._asyncio import AsyncioScheduler
from ._bridges import from_async, from_future
from ._future import to_future
from ._run_loop import RunLoop, nap_until
from ._scope import Scope
from ._sync_wait import sync_wait

__all__ = [
    "AsyncioScheduler",
    "RunLoop",
    "Scope",
    "from_async",
    "from_future",
    "nap_until",
    "sync_wait",
    "to_future",
]
