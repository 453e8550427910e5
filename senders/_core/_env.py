"""Environments: what a receiver tells the work that is connected to it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from .._arrays import CurrentStreams
from ._stop import StopToken

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from ._protocol import Scheduler

Env: TypeAlias = Mapping[Any, Any]
Answer = TypeVar("Answer")


class Query(Generic[Answer]):
    """A key of an environment: `get_scheduler`, `get_stop_token` or `get_stream`.

    Call `query(env)` to look it up, or write `read_env(query)` in a pipeline. If the environment
    has no such entry, `get_scheduler` gives `None`, and `get_stop_token` gives a token that is
    never stopped.
    """

    def __init__(self, name: str, default: Answer) -> None:
        self._name = name
        self._default = default

    def __call__(self, env: Env) -> Answer:
        answer: Answer = env.get(self, self._default)
        return answer

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> str:
        return self._name


class _StreamQuery(Query[Any]):
    """Looks up the CUDA stream of an environment, or gives `None` if there is none.

    Call `get_stream(env)`, or write `read_env(get_stream)` in a pipeline.
    """

    def __call__(self, env: Env) -> Any:
        return env[self] if self in env else getattr(get_scheduler(env), "stream", None)


get_stream: Query[Any] = _StreamQuery("get_stream", None)
"""Look up the CUDA stream in an environment.

By default it is the stream of the environment's scheduler, or `None` if that has no stream.
"""
get_scheduler: Query[Scheduler | None] = Query("get_scheduler", None)
"""Look up the scheduler in an environment. The answer is `None` if there is none."""
get_stop_token: Query[StopToken] = Query("get_stop_token", StopToken())
"""Look up the `StopToken` in an environment. The default is a token that is never stopped."""
# The caller's current streams on each GPU. It is filled in when work first leaves its thread.
get_starting_streams: Query[dict[int, CurrentStreams] | None] = Query("get_starting_streams", None)
# The loop of the task that awaits the work.
get_event_loop: Query[AbstractEventLoop | None] = Query("get_event_loop", None)
# A token for each enclosing join whose children have not all started. It fires when they have.
get_starting_joins: Query[tuple[StopToken, ...]] = Query("get_starting_joins", ())


def get_env(receiver: object) -> Env:
    """Return a receiver's environment, which is a mapping from queries to their answers.

    Args:
        receiver: Any receiver. If it has no `get_env()` method, its environment is empty.
    """
    method = getattr(receiver, "get_env", None)
    env = {} if method is None else method()
    if type(env) is not dict and not isinstance(env, Mapping):
        raise TypeError(
            f"{type(receiver).__name__}.get_env() must return a mapping such as "
            f"{{get_stop_token: token}}, not {type(env).__name__}"
        )
    return env


def scheduled_on(place: Scheduler | None, env: Env) -> Env:
    """The environment of work that starts at `place`."""
    return env if place is None else {**env, get_scheduler: place}


def never_stopped(env: Env) -> Env:
    return {**env, get_stop_token: get_stop_token({})}
