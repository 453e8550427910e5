"""Stop tokens: how a consumer asks running work to end early."""

from collections.abc import Callable

from ._errors import report_undeliverable


class StopToken:
    """Lets running work find out whether it has been asked to stop.

    Get one from `StopSource.get_token()`, or with `read_env(get_stop_token)` in a pipeline. A token
    that you make with `StopToken()` is never stopped.
    """

    __slots__ = ("_callbacks", "_possible", "_requested")

    def __init__(self) -> None:
        self._possible = False
        self._requested = False
        # Only the thread that pops a callback runs it, so it runs at most once without a lock.
        self._callbacks: dict[object, Callable[[], object]] = {}

    def stop_requested(self) -> bool:
        """Return whether a stop has been requested."""
        return self._requested

    def stop_possible(self) -> bool:
        """Return whether this token belongs to a `StopSource`, and so can ever be stopped."""
        return self._possible

    def on_stop(self, callback: Callable[[], object]) -> Callable[[], object]:
        """Register a callback for a stop request, and return a function that unregisters it.

        Args:
            callback: Called once, with no arguments, on the thread that requests the stop. If a
                stop has already been requested, it is called now.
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
    """Lets you ask running work to stop.

    Pass its token to the work, as in `sync_wait(sender,
    stop_token=source.get_token())`, and call `request_stop()` later. A function or kernel that is
    already running is not interrupted.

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
        """Return the `StopToken` to pass to the work."""
        return self._token

    def stop_requested(self) -> bool:
        """Return whether a stop has been requested."""
        return self._token._requested

    def request_stop(self) -> None:
        """Ask the work to stop. Any thread may call this, and a second call does nothing."""
        self._token._requested = True
        for key in list(self._token._callbacks):
            self._token._fire(key)
