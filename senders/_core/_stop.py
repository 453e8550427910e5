"""Stop tokens: how a consumer asks running work to end early."""

from collections.abc import Callable

from ._errors import report_undeliverable


class StopToken:
    """The side of a stop request that work observes. `StopToken()` is never stopped."""

    __slots__ = ("_callbacks", "_possible", "_requested")

    def __init__(self) -> None:
        self._possible = False
        self._requested = False
        # Whoever removes an entry owns it, so each callback runs at most once without a lock.
        self._callbacks: dict[object, Callable[[], object]] = {}

    def stop_requested(self) -> bool:
        """Whether a stop has been requested."""
        return self._requested

    def stop_possible(self) -> bool:
        """Whether a `StopSource` stands behind this token."""
        return self._possible

    def on_stop(self, callback: Callable[[], object]) -> Callable[[], object]:
        """Call `callback` when a stop is requested, or now if one has been.

        It runs on the requesting thread. Returns a function that withdraws it.
        """
        key = object()
        if self._possible:
            self._callbacks[key] = callback
        if self._requested:
            self._fire(key)
        return lambda: self._callbacks.pop(key, None)

    def _fire(self, key: object) -> None:
        callback = self._callbacks.pop(key, None)
        if callback is not None:
            try:
                callback()
            except Exception as error:
                report_undeliverable(error, "a stop callback")


class StopSource:
    """The side of a stop request that asks.

    >>> source = StopSource()
    >>> source.request_stop()
    >>> source.get_token().stop_requested()
    True
    """

    __slots__ = ("_token",)

    def __init__(self) -> None:
        self._token = StopToken()
        self._token._possible = True

    def get_token(self) -> StopToken:
        """The token to hand to work."""
        return self._token

    def stop_requested(self) -> bool:
        """Whether a stop has been requested."""
        return self._token._requested

    def request_stop(self) -> None:
        """Ask the work to stop, from any thread. Asking again does nothing."""
        self._token._requested = True
        for key in list(self._token._callbacks):
            self._token._fire(key)
