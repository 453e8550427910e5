import logging
import pickle
from typing import Any

import pytest

from senders import (
    CompletionSignatures,
    Sender,
    StopSource,
    Values,
    adaptor,
    bulk,
    completion_signatures,
    conditional,
    connect,
    continues_on,
    finally_,
    fork_join,
    get_completion_scheduler,
    get_env,
    get_stop_token,
    just,
    just_error,
    let_value,
    on,
    on_device,
    repeat_n,
    schedule,
    sequence,
    starts_on,
    sync_wait,
    then,
    to_future,
    when_all,
)
from senders.algorithms import segmented_scan, transform
from senders.schedulers import InlineScheduler
from senders.testing import CheckingReceiver

from ..support import run


def add_one(x):
    return x + 1


def test_building_and_connecting_run_nothing():
    calls = []
    operation = connect(just(1) | then(calls.append), receiver := CheckingReceiver())
    assert calls == []
    operation.start()
    assert (calls, receiver.expect_value()) == ([1], ())


def test_a_sender_runs_many_times_from_many_threads(scheduler, pool):
    sender = just(1) | continues_on(scheduler) | then(add_one)
    futures = [to_future(schedule(pool) | then(lambda: sync_wait(sender)[0])) for _ in range(20)]
    assert [it.result() for it in futures] == [(2,)] * 20


def test_both_forms_of_an_adaptor_and_their_composition():
    twice = then(add_one) | then(add_one)
    assert sync_wait(then(just(1), add_one) | twice | twice) == (6,)


def test_none_sends_nothing_a_tuple_one_value_and_values_several(scheduler):
    assert run(scheduler, then(lambda: None)) == ()
    assert run(scheduler, then(lambda: (1, 2))) == ((1, 2),)
    assert run(scheduler, then(lambda: Values(1, 2.5)) | then(lambda a, b: Values(b, a))) == (
        2.5,
        1,
    )


def test_ten_thousand_steps_cost_no_stack(scheduler):
    chain = just(0) | continues_on(scheduler)
    for _ in range(10_000):
        chain |= then(add_one)
    assert sync_wait(chain) == (10_000,)


def test_depth_costs_no_stack_anywhere():
    def countdown(n):
        return just(n - 1) | let_value(countdown) if n else just("done")

    assert sync_wait(countdown(10_000)) == ("done",)
    assert sync_wait(sequence(*map(just, range(10_000)))) == (9_999,)
    assert sync_wait(just(0) | repeat_n(5_000, fork_join(then(add_one)))) == (5_000,)
    chain = just(0)
    for _ in range(10_000):
        chain |= then(add_one)
    assert repr(chain).count("then") == 10_000
    assert sync_wait(pickle.loads(pickle.dumps(chain))) == (10_000,)


def test_a_second_start_is_refused():
    operation = connect(just(), receiver := CheckingReceiver())
    operation.start()
    with pytest.raises(RuntimeError, match="starts only once"):
        operation.start()
    receiver.expect_value()


def test_a_receiver_that_raises_is_logged_and_not_completed_again(scheduler, caplog):
    class Clumsy(CheckingReceiver):
        def set_value(self, *values):
            super().set_value(*values)
            raise KeyError("clumsy")

    with caplog.at_level(logging.ERROR):
        connect(just(1) | continues_on(scheduler) | then(add_one), receiver := Clumsy()).start()
        assert receiver.expect_value() == (2,)
        assert run(scheduler, then(add_one), 1) == (2,)
    assert receiver.wait() == "value"


def test_the_error_of_a_receiver_is_logged(caplog):
    class Clumsy(CheckingReceiver):
        def set_value(self):
            raise KeyError("clumsy")

    connect(just(), Clumsy()).start()
    assert "Clumsy.set_value raised" in caplog.text


def test_stop_callbacks_run_once_unless_withdrawn():
    source, calls = StopSource(), []
    source.get_token().on_stop(lambda: calls.append("kept"))
    source.get_token().on_stop(lambda: calls.append("withdrawn"))()
    source.request_stop()
    source.request_stop()
    source.get_token().on_stop(lambda: calls.append("late"))
    assert calls == ["kept", "late"]
    assert not get_stop_token(get_env(object())).stop_possible()


class Answer(Sender):
    def __init__(self, place=None):
        self.place = place

    def connect(self, receiver):
        class Operation:
            def start(self):
                receiver.set_value(42)

        return Operation()

    def completion_signatures(self, env):
        return CompletionSignatures(values=[(int,)])

    def completion_scheduler(self, env):
        return self.place


def test_a_users_sender_joins_pipelines_and_says_where_it_completes(compiled):
    assert sync_wait(when_all(Answer(), Answer() | then(add_one))) == (42, 43)
    assert get_completion_scheduler(Answer(compiled) | then(add_one)) is compiled
    assert completion_signatures(Answer(compiled) | then(add_one)).values == {(int,)}
    assert sync_wait(Answer(compiled) | then(lambda x: on_device())) == (
        hasattr(compiled, "stream"),
    )


def test_signatures_whose_values_lack_a_tuple_are_refused_with_an_example():
    with pytest.raises(TypeError, match=r"such as \[\(int,\)\], not \(<class 'int'>,\)"):
        CompletionSignatures(values=(int,))


def test_a_sender_whose_connect_raises_sends_the_error():
    class Broken(Sender):
        def connect(self, receiver):
            raise OSError("no")

    connect(Broken() | then(print), receiver := CheckingReceiver()).start()
    receiver.expect_error(OSError)


@adaptor
def doubled(sender, times=1):
    return when_all(sender) | then(lambda x: x * 2**times)


def test_a_users_adaptor_has_both_forms_and_nests():
    assert sync_wait(doubled(just(1)) | doubled(2)) == (8,)
    assert sync_wait(just(1) | repeat_n(3, doubled())) == (8,)
    assert completion_signatures(just(1) | doubled()).values == {(Any,)}


def test_repr_reads_as_what_was_written():
    pipeline = (
        when_all(just(1, "a"), schedule(InlineScheduler()))
        | bulk(3, print)
        | repeat_n(2, then(add_one) | transform(abs))
        | segmented_scan(max, offsets=[0, 2], reverse=True)
    )
    assert repr(pipeline) == (
        "when_all(just(1, 'a'), schedule(InlineScheduler())) | bulk(3, print) | "
        "repeat_n(2, then(add_one) | transform(abs)) | "
        "segmented_scan(max, offsets=[0, 2], reverse=True)"
    )


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: sync_wait(3), r"just\(value\)"),
        (lambda: sync_wait(then(print)), r"just\(...\) \| then\(print\)"),
        (lambda: sync_wait(InlineScheduler()), r"schedule\(scheduler\)"),
        (lambda: just() | print, r"then\(function\)"),
        (lambda: just() | just(), r"sequence\(first, second\)"),
        (lambda: just() | then, r"then\(...\)"),
        (lambda: [1] | then(print), r"just\(value\)"),
        (lambda: then(3), "without calling it"),
        (lambda: then(3, print), r"just\(value\)"),
        (lambda: continues_on(InlineScheduler), r"InlineScheduler\(\)"),
        (lambda: starts_on(InlineScheduler(), then(print)), "needs a sender before it"),
        (lambda: on(InlineScheduler(), print), r"then\(print\)"),
        (lambda: when_all([just(), just()]), r"\*senders"),
        (lambda: sequence(just(), print), r"then\(print\)"),
        (lambda: finally_(print), r"just\(\) \| then\(print\)"),
        (lambda: repeat_n(2, just()), "needs an adaptor"),
        (lambda: conditional(bool, abs, abs), r"then\(abs\)"),
        (lambda: just_error(ValueError), r"ValueError\('why'\)"),
        (lambda: sync_wait(just() | let_value(lambda: None)), "must return a sender"),
        (lambda: connect(just(), object()), "has no set_value"),
    ],
)
def test_a_mistake_is_shown_the_right_call(mistake, advice):
    with pytest.raises(TypeError, match=advice):
        mistake()


def test_senders_that_are_built_up_in_a_loop(pool):
    joined = ordered = nested = just(0)
    for k in range(1, 1000):
        joined, ordered = when_all(joined, just(k)), sequence(ordered, just(k))
    assert (sync_wait(joined), sync_wait(ordered)) == (tuple(range(1000)), (999,))
    for k in range(150):
        nested = when_all(nested, just(k)) | then(lambda a, b: sync_wait(when_all(just(a + b)))[0])
    assert sync_wait(nested) == sync_wait(starts_on(pool, nested)) == (sum(range(150)),)
