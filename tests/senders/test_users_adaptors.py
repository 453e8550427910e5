"""If a user's own adaptor raises, or hides which scheduler it runs on, the user is told."""

import asyncio
import warnings

import numpy as np
import pytest

from senders import (
    Scope,
    Sender,
    adaptor,
    continues_on,
    get_env,
    just,
    just_error,
    just_stopped,
    schedule,
    split,
    sync_wait,
    to_future,
    when_all,
)
from senders.algorithms import reduce, transform
from senders.schedulers import InlineScheduler

ROWS = np.ones(100_000)


class Forwarding:
    def __init__(self, receiver):
        self.receiver = receiver
        self.set_value, self.set_error = receiver.set_value, receiver.set_error
        self.set_stopped = receiver.set_stopped

    def get_env(self):
        return get_env(self.receiver)


class Mistyped:
    def __init__(self, receiver):
        self.receiver = receiver

    def set_value(self, *values):
        self.reciever.set_value(*values)

    set_error = set_stopped = set_value


class Through(Sender):
    def __init__(self, sender, kind):
        self.sender, self.kind = sender, kind

    def connect(self, receiver):
        return self.sender.connect(self.kind(receiver))


through = adaptor(lambda sender, kind: Through(sender, kind))


def awaited(sender):
    async def main():
        return await sender

    return asyncio.run(main())


def spawned(sender):
    scope = Scope()
    scope.spawn(sender)
    return sync_wait(scope.join())


@pytest.mark.parametrize(
    "consume",
    [
        sync_wait,
        awaited,
        spawned,
        lambda it: to_future(it).result(60),
        lambda it: sync_wait(when_all(it, just()) | through(Forwarding)),
        lambda it: sync_wait(it | split()),
    ],
)
def test_a_receivers_typo_is_the_pipelines_error(pool, consume):
    for sender in (just(), schedule(pool), just_error(KeyError()), just_stopped()):
        with pytest.raises(AttributeError, match="reciever"):
            consume(sender | through(Mistyped))


def test_a_receivers_typo_arrives_from_every_scheduler(scheduler):
    with pytest.raises(AttributeError, match="reciever"):
        sync_wait(schedule(scheduler) | through(Mistyped))


def warnings_of(consume, sender):
    with warnings.catch_warnings(record=True, action="always") as caught:
        consume(sender)
    return [it for it in caught if it.category is RuntimeWarning]


@pytest.mark.parametrize("consume", [sync_wait, awaited])
def test_many_rows_with_no_scheduler_get_one_warning(consume):
    work = just(ROWS) | transform(lambda x: x + 1) | reduce(lambda a, b: a + b)
    (warning,) = warnings_of(consume, work)
    assert "plain Python" in str(warning.message)
    assert "continues_on(default_scheduler())" in str(warning.message)
    assert warning.filename == __file__


def test_an_adaptor_that_hides_a_compiled_scheduler_gets_a_warning(compiled):
    work = just(ROWS) | continues_on(compiled) | through(Forwarding) | transform(lambda x: x + 1)
    (warning,) = warnings_of(sync_wait, work)
    assert "completion_scheduler" in str(warning.message)


def test_few_rows_or_a_named_host_scheduler_get_no_warning(pool):
    add_one = transform(lambda x: x + 1)
    for work in (
        just(ROWS[:1000]) | add_one,
        just(ROWS) | reduce(),
        just(ROWS) | continues_on(InlineScheduler()) | add_one,
        just(ROWS) | continues_on(pool) | through(Forwarding) | add_one,
    ):
        assert not warnings_of(sync_wait, work)
