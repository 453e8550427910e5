"""A kernel that checks a fold's `ids`, and turns them into offsets if those are wanted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from senders._internal import Step
from senders.algorithms._internal import BoundSegments

from ..compiler._internal import INT, Known, define_method, holds, new_program, number_of
from . import _segment_checks
from ._commands import Launch
from ._kernels import Kernel, kernel_for
from ._map_kernel import APPLY, declare_no_inputs, map_kernel
from ._memory import new_array
from ._rows import INDEX, store_result
from ._script import Script
from ._symbols import greatest


def launch_for_ids(
    script: Script, step: Step, segments: BoundSegments, wants_offsets: bool
) -> Launch:
    ids, count = segments.arrays["ids"], segments.number
    roots = (ids,) if count is None else (ids, count)
    key = "ids", step.name, len(roots), wants_offsets
    found = kernel_for(script, key, roots, lambda it: _build(it, step.name, wants_offsets))
    if count is None or not wants_offsets:
        return Launch((step,), *found, segments.rows)
    offsets = new_array(INT.dtype, (count + 1,), ids)
    return Launch((step,), *found, greatest(segments.rows, count + 1), [offsets])


def _build(roots: Sequence[Any], adaptor: str, wants_offsets: bool) -> Kernel:
    program = new_program(roots)
    ids = program.arguments.resolve(program.captures.root(0, "ids"))
    program.struct.declare("struct Inputs {};")
    with define_method(program, APPLY):
        if len(roots) > 1:
            count = number_of(program, program.captures.root(1, "count"))
            program.call_library(_segment_checks.check_count, Known(adaptor), INDEX, ids, count)
        program.call_library(_segment_checks.check_id, Known(adaptor), INDEX, ids)
        if wants_offsets:
            with program.code.inside(program.code.when(holds("less_equal", INDEX, count))):
                offset = program.call(Known(np.searchsorted), [ids, INDEX], {})
                store_result(program, program.struct.output("offsets"), number_of(program, offset))
    declare_no_inputs(program)
    return map_kernel(program)
