"""`select`: keep the rows for which a predicate holds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from senders._internal import (
    VALUE,
    Completion,
    Env,
    Form,
    Inferred,
    Outcome,
    TypeChecker,
    form_of,
    frozen_step,
    function_form,
    interruptible,
)

from ._columns import as_columns, at_home, broadcast_array, columns_of, rows_of, split_values
from ._map import FunctionMap, MapCall
from ._mistakes import algorithm
from ._promotion import kind_of_number
from ._slowness import warn_if_slow


@frozen_step
class Select(FunctionMap):
    name = "select"

    def _form(self) -> Form:
        return form_of(type(self), function_form(self.fn))

    def bind(self, values: tuple[Any, ...]) -> MapCall:
        columns, shape = columns_of(self.name, split_values(self, values))
        if len(shape) != 1:
            raise ValueError(
                f"select takes 1-D columns, not columns of shape {shape}; flatten them first"
            )
        return MapCall(columns, shape)

    def receive(self, completion: Completion, env: Env) -> Outcome:
        call = self.bind(completion.values)
        warn_if_slow(self, call.rows, completion.place, env)
        kept = self._kept(call)
        made = [broadcast_array(it, call.shape, self.name)[kept] for it in call.columns]
        return Completion(VALUE, at_home(made, call.columns, call.shape), completion.place)

    @interruptible
    def _kept(self, call: MapCall) -> NDArray[np.bool_]:
        kept = np.empty(call.shape, bool)
        for position, row in enumerate(rows_of(call.columns, call.shape, self.name)):
            answer = self.fn(*row)
            if isinstance(answer, tuple):
                raise self.not_one_answer()
            kind_of_number(answer, self.result_name)
            kept[position] = bool(answer)
        return kept

    def not_one_answer(self) -> TypeError:
        return TypeError(f"{self.result_name} must be true or false, not a tuple")

    def infer(self, before: Inferred, env: Env, checker: TypeChecker) -> Inferred:
        self._require_accepts_rows(before)
        return as_columns(self, before)


@algorithm
def select(predicate: Callable[..., Any]) -> Select:
    """Keep the rows that pass a test, and send them as new columns, in their original order.

    The columns must be 1-D. On a `StreamScheduler`, the host waits once to learn how many rows were
    kept.

    Args:
        predicate: Called as `predicate(*row)`. A true result keeps the row.

    >>> from senders import just, sync_wait
    >>> sync_wait(just([3, 1, 4, 1]) | select(lambda x: x > 1))
    (array([3, 4]),)
    """
    return Select(predicate)
