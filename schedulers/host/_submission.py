"""What `submit` returns."""

import warnings
from typing import Any

from senders._internal import ERROR, Completion


class SubmittedOutcome:
    """Whoever lets go of it last, the caller or the stream, warns of an error that nobody saw."""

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
    """Work that `submit` has begun."""

    def __init__(self, completion: Completion) -> None:
        self._outcome = SubmittedOutcome(completion)

    @property
    def values(self) -> tuple[Any, ...]:
        """The values. On a stream they are valid in stream order, and numbers are 0-d arrays.

        If the work is already known to have none, this raises as `wait()` does.
        """
        return self.wait()

    def wait(self) -> tuple[Any, ...]:
        """Wait for the work, and return or raise what `sync_wait` would."""
        return self._outcome.unwrap()
