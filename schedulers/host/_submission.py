"""What `submit` returns."""

import warnings
from typing import Any

from senders._internal import ERROR, AnySender, Completion

from ._bfloat16 import is_bfloat16_number, starts_from_tensor, with_tensors_for_bfloat16


class SubmittedOutcome:
    """The completion of submitted work. If it is an error that nobody saw, it warns when freed.

    Both the caller and the stream may hold it, so the warning comes when the last of them drops it.
    """

    def __init__(self, completion: Completion) -> None:
        self._completion = completion
        self._was_seen = False

    def unwrap(self) -> tuple[Any, ...]:
        self._was_seen = True
        return self._completion.unwrap()

    def __del__(self) -> None:
        if not self._was_seen and self._completion.channel is ERROR:
            error = self._completion.values[0]
            lines = (
                f"submitted work failed, and nobody waited for it: {error!r}",
                *getattr(error, "__notes__", ()),
            )
            warnings.warn("\n".join(lines), RuntimeWarning, stacklevel=1)


class Submission:
    """The result of `submit`, through which you get the work's values or its error."""

    _is_for_torch = False
    _captured: object = None  # owns the run's state, if the run is in a CUDA graph capture

    def __init__(self, completion: Completion, sender: AnySender) -> None:
        self._outcome = SubmittedOutcome(completion)
        self._note_home(completion.values, sender)

    def _note_home(self, values: tuple[Any, ...], sender: AnySender) -> None:
        if any(map(is_bfloat16_number, values)):
            self._is_for_torch = starts_from_tensor(sender)

    @property
    def values(self) -> tuple[Any, ...]:
        """The values that the work sends, as a tuple.

        On a `StreamScheduler` this does not wait. The arrays can be used at once by work on the
        caller's current stream, and numbers come as 0-d arrays. If the work is already known to
        have failed or stopped, this raises as `wait()` does.
        """
        return with_tensors_for_bfloat16(self.wait()) if self._is_for_torch else self.wait()

    def wait(self) -> tuple[Any, ...]:
        """Wait for the work to end, and return or raise what `sync_wait` would."""
        return self._outcome.unwrap()
