"""How launches use host arrays, for a processor that works on copies of them."""

from collections.abc import Sequence
from typing import NamedTuple

from ._commands import Launch
from ._views import TracedView


class HostUse(NamedTuple):
    view: TracedView
    is_written: bool
    overwritten_by: int  # the id of a launch that writes all of it without reading it, or 0


def host_uses(launches: Sequence[Launch]) -> list[HostUse]:
    """List the uses of host arrays in launch order, leaving out any that repeats an earlier one."""
    uses: dict[tuple[int, bool], HostUse] = {}
    for launch in launches:
        for slot, view in enumerate(launch.views):
            is_written = slot in launch.kernel.written
            if not isinstance(view, TracedView) or view.host is None:
                continue
            if (id(view), is_written) not in uses:
                is_overwritten = is_written and launch.overwrites(view)
                is_overwritten = is_overwritten and sum(map(view.overlaps, launch.views)) == 1
                uses[id(view), is_written] = HostUse(view, is_written, launch.id * is_overwritten)
    return list(uses.values())
