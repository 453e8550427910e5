"""Every adaptor, on all three channels: what it sends, where it ran, and its signatures."""

import inspect
import threading
from types import NoneType
from typing import Any

import numpy as np
import pytest

import senders as s
from senders import (
    CompletionSignatures,
    completion_signatures,
    connect,
    continues_on,
    get_completion_scheduler,
    just,
    just_error,
    just_stopped,
    seq,
    sync_wait,
    then,
)
from senders.algorithms import for_each_in_extents, reduce, scan, transform
from senders.schedulers import ThreadPoolScheduler
from senders.testing import CheckingReceiver

from ..support import assert_same, counting, one, run, thread_name

ERROR, OTHER = KeyError("given"), OSError("other")
STOPPED = "stopped"


def inc(x: int) -> int:
    return x + 1


def seven(*ignored) -> int:
    return 7


# Each adaptor, and its outcome when it receives the value 1, the error ERROR, and a stop.
ADAPTORS = [
    (then(inc), (2,), ERROR, STOPPED),
    (s.enqueue(inc), (2,), ERROR, STOPPED),
    (s.upon_error(seven), (1,), (7,), STOPPED),
    (s.upon_stopped(seven), (1,), ERROR, (7,)),
    (s.let_value(lambda x: just(x, x)), (1, 1), ERROR, STOPPED),
    (s.let_error(lambda error: just_error(OTHER)), (1,), OTHER, STOPPED),
    (s.let_stopped(lambda: just(0)), (1,), ERROR, (0,)),
    (s.bulk(2, seven), (1,), ERROR, STOPPED),
    (s.bulk_chunked(2, seven), (1,), ERROR, STOPPED),
    (s.bulk_unchunked(2, seven), (1,), ERROR, STOPPED),
    (s.fork_join(then(inc), then(seven)), (2, 7), ERROR, STOPPED),
    (s.split(), (1,), ERROR, STOPPED),
    (s.conditional(bool, then(inc), then(seven)), (2,), ERROR, STOPPED),
    (s.repeat_n(3, then(inc)), (4,), ERROR, STOPPED),
    (s.repeat_until(lambda x: x > 4, then(inc)), (5,), ERROR, STOPPED),
    (s.finally_(just("dropped")), (1,), ERROR, STOPPED),
    (s.stopped_as_optional(), (1,), ERROR, (None,)),
    (s.stopped_as_error(OTHER), (1,), ERROR, OTHER),
    (s.unstoppable(), (1,), ERROR, STOPPED),
    (s.write_env({"a": 1}), (1,), ERROR, STOPPED),
    (s.adaptor(lambda sender: s.when_all(sender, just(2)))(), (1, 2), ERROR, STOPPED),
    (s.adaptor(lambda sender: s.when_any(sender))(), (1,), ERROR, STOPPED),
    (s.adaptor(lambda sender: s.sequence(just(0), sender))(), (1,), ERROR, STOPPED),
]


def outcome_of(sender):
    connect(sender, receiver := CheckingReceiver()).start()
    receiver.expect_allowed(completion_signatures(sender))
    return {"value": receiver.expect_value, "error": receiver.expect_error}.get(
        receiver.channel, lambda: STOPPED
    )()


@pytest.mark.parametrize("row", ADAPTORS, ids=lambda row: repr(row[0]))
def test_what_each_channel_becomes(scheduler, row):
    adaptor, *expected = row
    sources = just(1), just_error(ERROR), just_stopped()
    assert [outcome_of(it | continues_on(scheduler) | adaptor) for it in sources] == expected


@pytest.mark.parametrize("row", ADAPTORS, ids=lambda row: repr(row[0]))
def test_work_goes_on_where_it_was_on_every_channel(pool, row):
    for source in (just(1), just_error(ERROR), just_stopped()):
        sender = source | continues_on(pool) | row[0]
        (name,) = sync_wait(
            sender | then(thread_name) | s.upon_error(thread_name) | s.upon_stopped(thread_name)
        )
        assert name.startswith("ThreadPoolScheduler")
    assert get_completion_scheduler(just(1) | continues_on(pool) | row[0]) is (
        None if "let_" in repr(row[0]) else pool
    )


def signatures(*values, errors=(), stopped=False):
    return CompletionSignatures(values, errors, stopped)


RAISES = [Exception]


@pytest.mark.parametrize(
    ("sender", "expected"),
    [
        (just(1, "a"), signatures((int, str))),
        (just_error(ERROR), signatures(errors=[KeyError])),
        (just_stopped(), signatures(stopped=True)),
        (s.read_env(s.get_stop_token), signatures((s.StopToken,))),
        (just(1) | then(inc), signatures((int,), errors=RAISES)),
        (just(1) | then(lambda x: x), signatures((Any,), errors=RAISES)),
        (just_stopped() | then(inc), signatures(stopped=True)),
        (just_error(ERROR) | s.upon_error(seven), signatures((int,), errors=RAISES)),
        (just_stopped() | s.upon_stopped(seven), signatures((int,), errors=RAISES)),
        (just(1) | s.let_error(print), signatures((int,))),
        (just(1) | s.let_value(just), signatures((Any,), errors=RAISES, stopped=True)),
        (just(1.5) | s.bulk(2, seven), signatures((float,), errors=RAISES)),
        (s.when_all(just(1), just(), just("a")), signatures((int, str))),
        (
            s.when_all(just(1), just_error(ERROR), just_stopped()),
            signatures(errors=[KeyError], stopped=True),
        ),
        (
            s.when_any(just(1), just("a"), just_error(ERROR)),
            signatures((int,), (str,), errors=[KeyError]),
        ),
        (just(1) | s.fork_join(then(inc), then(str)), signatures((int, str), errors=RAISES)),
        (just(1) | s.split(), signatures((int,))),
        (s.sequence(just(1), just("a")), signatures((str,))),
        (s.sequence(just_error(ERROR), just("a")), signatures(errors=[KeyError])),
        (
            just(1) | s.conditional(bool, then(inc), then(str)),
            signatures((int,), (str,), errors=RAISES),
        ),
        (just(1) | s.repeat_n(0, then(str)), signatures((int,))),
        (just(1) | s.repeat_n(9, then(str)), signatures((str,), errors=RAISES, stopped=True)),
        (
            just(1) | s.repeat_until(bool, then(inc)),
            signatures((int,), errors=RAISES, stopped=True),
        ),
        (just(1) | s.finally_(just("a")), signatures((int,))),
        (just(1) | s.finally_(just_error(ERROR)), signatures(errors=[KeyError])),
        (just_stopped() | s.stopped_as_optional(), signatures((NoneType,))),
        (just_stopped() | s.stopped_as_error(ERROR), signatures(errors=[KeyError])),
        (s.read_env("a") | s.write_env({"a": 1.5}) | s.unstoppable(), signatures((float,))),
    ],
    ids=repr,
)
def test_signatures_are_exact(sender, expected):
    assert completion_signatures(sender) == expected


def test_signatures_print_as_the_calls():
    printed = repr(signatures((int, str), errors=[ValueError], stopped=True))
    assert printed == "set_value(int, str) | set_error(ValueError) | set_stopped()"


def test_a_compiled_scheduler_infers_the_types(compiled):
    there = just(np.ones(3, np.float32)) | continues_on(compiled)
    assert completion_signatures(there | transform(lambda x: (x, x)) | scan()).values == {
        (np.ndarray, np.ndarray)
    }
    halved = there | reduce() | then(lambda total: s.Values(total / 2, int(total)))
    assert completion_signatures(halved).values == {(np.float32, int)}


def test_a_function_that_cannot_take_its_values_is_refused_before_any_work():
    calls = []
    start = just(1) | s.bulk(1, lambda i, x: calls.append(x))
    with pytest.raises(TypeError, match=r"then: <lambda>\(a, b\) cannot be called with \(int\)"):
        sync_wait(start | then(lambda a, b: a))
    with pytest.raises(TypeError, match=r"inc\(x: int\) -> int cannot be called with \(str\)"):
        sync_wait(s.when_all(start, just("a") | then(inc)))
    assert calls == []


def count_calls(i, counts):
    counts[i] += 1


def count_ranges(begin, end, counts):
    assert begin < end
    for i in range(begin, end):
        counts[i] += 1


@pytest.mark.parametrize(
    "adaptor",
    [
        s.bulk(len, count_calls),
        s.bulk_unchunked(len, count_calls),
        s.bulk_chunked(len, count_ranges),
        s.bulk_chunked(len, count_ranges, policy=seq),
    ],
    ids=repr,
)
def test_each_index_is_visited_once(scheduler, adaptor):
    counts = np.zeros(1001, int)
    assert one(scheduler, adaptor, counts) is counts
    assert_same(counts, [1] * 1001)


def test_a_sequential_bulk_runs_in_order(scheduler):
    def accumulate(i, a):
        a[i + 1] += a[i]

    assert_same(
        one(scheduler, s.bulk(4999, accumulate, policy=seq), np.ones(5000, int)), range(1, 5001)
    )


def test_a_shape_of_zero_means_no_call_and_no_launch(scheduler):
    def never(*arguments):
        raise AssertionError

    with counting() as used:
        for adaptor in (
            s.bulk(0, never),
            s.bulk_chunked(0, never),
            for_each_in_extents((3, 0), never),
        ):
            assert run(scheduler, adaptor, 7) == (7,)
    assert used.launches == 0
    with pytest.raises(ValueError, match="shape must not be negative"):
        run(scheduler, s.bulk(lambda n: n, never), -1)


def test_unchunked_indices_run_at_the_same_time(pool):
    meeting = threading.Barrier(3, timeout=30)
    assert run(pool, s.bulk_unchunked(3, lambda i: meeting.wait())) == ()


def test_a_cleanup_runs_on_every_channel_and_sees_no_stop(scheduler):
    seen, stop = [], s.StopSource()
    cleanup = s.read_env(s.get_stop_token) | then(
        lambda token: seen.append((token.stop_requested(), thread_name()))
    )
    stop.request_stop()
    with pytest.raises(s.Stopped):
        sync_wait(s.schedule(scheduler) | s.finally_(cleanup), stop_token=stop.get_token())
    with pytest.raises(ZeroDivisionError):
        run(scheduler, then(lambda x: 1 // x) | s.finally_(cleanup), 0)
    assert seen == [(False, thread_name())] * 2


def test_a_failing_cleanup_does_not_lose_the_earlier_error():
    with pytest.raises(OSError, match="cleanup") as caught:
        sync_wait(just_error(KeyError("work")) | s.finally_(just_error(OSError("cleanup"))))
    assert "KeyError('work')" in caught.value.__notes__[0]


def test_split_runs_once_for_all_consumers_and_late_ones(pool):
    calls = []
    shared = s.schedule(pool) | then(lambda: calls.append(1) or 5) | s.split()
    assert sync_wait(s.when_all(shared, shared | then(inc))) == (5, 6)
    pool.close()
    assert (sync_wait(shared), calls) == ((5,), [1])


def test_the_environment_reaches_only_earlier_steps():
    assert sync_wait(s.read_env("a") | s.write_env({"a": 1}) | s.write_env({"a": 2})) == (1,)
    with pytest.raises(KeyError, match="no answer to 'a'"):
        sync_wait(just() | s.write_env({"a": 1}) | s.let_value(lambda: s.read_env("a")))
    assert sync_wait(s.read_env(s.get_stream)) == (None,)


def test_a_later_sender_of_a_sequence_cannot_handle_an_earlier_ones_error(scheduler):
    failing, handling = just_error(ERROR) | continues_on(scheduler), just(1) | s.upon_error(seven)
    assert outcome_of(s.sequence(failing, handling)) is ERROR


def test_wrappers_that_share_their_code_are_each_checked_by_their_own_signature():
    def wrapped(fn):
        def wrapper(*args):
            return fn(*args)

        wrapper.__signature__ = inspect.signature(fn)
        return wrapper

    assert sync_wait(just(1) | then(wrapped(lambda a: a))) == (1,)
    with pytest.raises(TypeError, match=r"wrapper\(a, b\) cannot be called with \(int\)"):
        sync_wait(just(1) | then(wrapped(lambda a, b: a)))


def test_threads_that_share_a_bulk_call_each_index_once():
    seen = []
    with ThreadPoolScheduler(4) as pool:
        sync_wait(s.schedule(pool) | s.bulk_unchunked(200_000, seen.append))
    assert sorted(seen) == list(range(200_000))
