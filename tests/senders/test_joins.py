import numpy as np
import pytest

from senders import (
    Stopped,
    bulk,
    connect,
    continues_on,
    fork_join,
    just,
    just_error,
    just_stopped,
    repeat_until,
    schedule,
    schedule_after,
    starts_on,
    sync_wait,
    then,
    upon_stopped,
    when_all,
    when_any,
)
from senders.algorithms import reduce, scan, transform
from senders.testing import CheckingReceiver, SteppingScheduler

from ..support import assert_same, counting, is_gpu, resident, run


def test_values_are_in_argument_order_whatever_the_order_of_arrival():
    slow, receiver = SteppingScheduler(), CheckingReceiver()
    connect(when_all(starts_on(slow, just(1, 2)), just(), just(3)), receiver).start()
    slow.run()
    assert receiver.expect_value() == (1, 2, 3)
    assert sync_wait(when_all()) == ()


@pytest.mark.parametrize(
    ("ending", "raised"), [(just_error(KeyError()), KeyError), (just_stopped(), Stopped)]
)
def test_one_childs_end_stops_the_others_and_all_are_waited_for(scheduler, ending, raised):
    seen = []
    waiting = schedule_after(scheduler, 600) | upon_stopped(lambda: seen.append("stopped"))
    with pytest.raises(raised):
        sync_wait(when_all(waiting, ending))
    assert seen == ["stopped"]


def test_an_error_outranks_a_stop_and_later_errors_become_notes():
    children = just_stopped(), just_error(KeyError("first")), just_error(OSError("second"))
    for _ in range(2):
        with pytest.raises(KeyError) as caught:
            sync_wait(when_all(*children))
        assert caught.value.__notes__ == [
            "another child of when_all also failed: OSError('second')"
        ]


def test_when_any_sends_the_first_completion_on_any_channel(scheduler):
    never = schedule_after(scheduler, 600)
    assert sync_wait(when_any(never, schedule_after(scheduler, 0.001) | then(lambda: 1))) == (1,)
    with pytest.raises(KeyError):
        sync_wait(when_any(never, just_error(KeyError())))
    with pytest.raises(Stopped):
        sync_wait(when_any(just_stopped(), just(1)))


def test_branches_on_a_stream_cost_one_wait(compiled):
    x = resident(compiled, np.arange(100_000))
    spread = fork_join(
        reduce(max), transform(lambda it: it % 7) | fork_join(reduce(), scan() | reduce(max))
    )
    with counting() as used:
        result = run(
            compiled, transform(lambda it: it + 1) | spread | then(lambda a, b, c: a + b + c), x
        )
    assert result == (100_000 + 2 * (np.arange(1, 100_001) % 7).sum(),)
    assert used.host_waits == is_gpu(compiled)


def test_a_hundred_branches(compiled):
    branches = (just(k) | continues_on(compiled) | then(lambda k: k * k) for k in range(100))
    assert sync_wait(when_all(*branches)) == tuple(k * k for k in range(100))


def test_a_failed_branch_skips_what_follows_the_join(compiled):
    marks = np.zeros(1, int)

    def mark(i, *values):
        marks[i] = 1

    with pytest.raises(ZeroDivisionError):
        run(compiled, fork_join(then(lambda x: x + 1), then(lambda x: 1 // x)) | bulk(1, mark), 0)
    assert_same(marks, [0])


def test_each_branch_on_a_stream_reports_its_own_error(gpu):
    with pytest.raises((ZeroDivisionError, IndexError)) as caught:
        run(gpu, fork_join(then(lambda x: 1 // x), then(lambda x: (1, 2)[x + 5])), 0)
    told = repr(caught.value) + "".join(caught.value.__notes__)
    assert "ZeroDivisionError" in told
    assert "IndexError" in told


def test_a_branchs_error_ends_its_siblings_endless_loop(compiled):
    endless = (
        schedule(compiled) | then(lambda: 0) | repeat_until(lambda x: x < 0, then(lambda x: x + 1))
    )
    with pytest.raises(ZeroDivisionError):
        sync_wait(when_all(endless, just(0) | continues_on(compiled) | then(lambda x: 1 // x)))
