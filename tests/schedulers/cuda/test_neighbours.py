"""Running alongside a loop on another stream, an array's producer, or a thread new to CUDA."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from senders import (
    bulk,
    continues_on,
    just,
    repeat_until,
    split,
    sync_wait,
    then,
    to_future,
    when_any,
)
from senders.algorithms import reduce, scan, segmented_scan, transform
from senders.schedulers import scheduler_for, submit

from ...support import assert_same, one, python
from ..test_embedding import OnlyInterface
from .test_stream import add_one, nap

# A kernel's first run, beside a loop

# These tests need a new process, where no kernel is loaded yet. If the process hangs, it prints its
# stacks and exits.
PRELUDE = """
import faulthandler, threading
faulthandler.dump_traceback_later(90, exit=True)

import numpy as np
from senders import *
from senders.algorithms import *
from senders.schedulers import *

busy, other = {kind}(), {kind}()
if {kind} is StreamScheduler:
    import cupy as arrays
else:
    arrays = np
x, counts, flag = arrays.arange(1000), arrays.zeros(1024, int), arrays.zeros(1, int)
assert int(x.sum()) == 499500  # All three are ready before any loop begins.

def bump(i, a):
    a[i] += 1

endless = just(counts) | continues_on(busy) | repeat_n(10**15, bulk(1024, bump))

def outcome_of(work):
    source = StopSource()
    rescue = threading.Timer(30, source.request_stop)
    rescue.start()
    try:
        return sync_wait(work, stop_token=source.get_token())
    finally:
        rescue.cancel()
        assert not source.get_token().stop_requested(), "only a stop from outside ended the loop"
"""

# Each of these pipelines sends 999.
FIRST_RUNS = {
    "one thread": "then(lambda x: x[-1])",
    "a scan": "scan(max) | reduce(max)",
    "a counted loop": "then(lambda x: x[0]) | repeat_n(999, then(lambda k: k + 1))",
    "a loop that ends by itself": (
        "then(lambda x: x[0]) | repeat_until(lambda k: k == 999, then(lambda k: k + 1))"
    ),
    "a choice": "conditional(lambda x: x[1] > 0, reduce(max), reduce(min))",
}


def printed_by(scheduler, program):
    return python("-c", PRELUDE.format(kind=type(scheduler).__name__) + program).stdout


@pytest.mark.parametrize("name", FIRST_RUNS)
def test_a_first_run_wins_against_an_endless_loop(compiled, name):
    program = f"""
first = just(x) | continues_on(other) | {FIRST_RUNS[name]}
print(*outcome_of(when_any(endless, first)))
"""
    assert printed_by(compiled, program) == "999\n"


def test_a_first_run_on_a_host_array_wins_against_an_endless_loop(gpu):
    program = """
first = just(np.arange(1000)) | continues_on(other) | scan()
print(outcome_of(when_any(endless, first))[0][-1])
"""
    assert printed_by(gpu, program) == "499500\n"


@pytest.mark.parametrize(
    "start",
    ["continues_on(other)", "continues_on(busy) | enqueue(lambda x: x)"],
    ids=["on another scheduler", "after enqueue on the same"],
)
def test_an_error_in_a_first_run_stops_its_siblings_loop(gpu, start):
    program = f"""
try:
    outcome_of(when_all(endless, just(x) | {start} | then(lambda x: 1 // int(x[0]))))
except ZeroDivisionError:
    print("failed")
"""
    assert printed_by(gpu, program) == "failed\n"


def test_a_first_run_ends_while_another_threads_loop_goes_on(compiled):
    program = """
begun, source, ends = threading.Event(), StopSource(), []

def loop():
    announced = when_all(endless, just() | then(begun.set))
    try:
        sync_wait(announced, stop_token=source.get_token(), timeout=30)
    except (Stopped, TimeoutError) as error:
        ends.append(type(error).__name__)

thread = threading.Thread(target=loop)
thread.start()
begun.wait()
print(*sync_wait(just(x) | continues_on(other) | scan(max) | reduce(max)), ends)
source.request_stop()
thread.join()
print(ends)
"""
    assert printed_by(compiled, program) == "999 []\n['Stopped']\n"


@pytest.mark.parametrize("consumer", ["sync_wait", "submit"])
@pytest.mark.parametrize("name", ["a scan", "a counted loop"])
def test_a_first_run_can_end_a_submitted_loop(gpu, name, consumer):
    """The loop gives up after about a minute's worth of rounds."""
    program = f"""
def raise_flag(k):
    flag[0] = 1
    return k

loop = repeat_until(lambda a: flag[0] != 0, bulk(1024, bump), max_rounds=10**7)
with arrays.cuda.Stream(non_blocking=True) as callers:  # It is made to wait for the loop.
    running = submit(busy, just(counts) | loop)
first = just(x) | continues_on(other) | {FIRST_RUNS[name]} | then(raise_flag)
print(*{"sync_wait(first)" if consumer == "sync_wait" else "submit(other, first).wait()"})
print(running.wait()[0] is counts)
"""
    assert printed_by(gpu, program) == "999\nTrue\n"


def test_a_first_run_ends_beside_a_submitted_loop_that_only_the_exit_stops(gpu):
    program = """
with arrays.cuda.Stream(non_blocking=True) as callers:
    running = submit(busy, endless)
print(*sync_wait(just(x) | continues_on(other) | reduce(max)), callers.done)
"""
    assert printed_by(gpu, program) == "999 False\n"


# The stream that an array's `__cuda_array_interface__` names


def copy_from(source):
    def copy(i, target):
        target[i] = source[i]

    return copy


# Each pipeline reads `theirs` in a different way. If it holds 0, 1, 2..., the result equals `own`.
READERS = {
    "a column": lambda theirs, own: just(theirs) | transform(abs),
    "a capture": lambda theirs, own: just(own * 0) | bulk(len, copy_from(theirs)),
    "offsets": lambda theirs, own: just(own) | segmented_scan(offsets=theirs),
}


@pytest.fixture(params=["a stream of its own", "the legacy stream"])
def producer(request, cp):
    """A stream, and the number that stands for it in `__cuda_array_interface__`."""
    if request.param == "the legacy stream":
        return cp.cuda.Stream.null, 1
    stream = cp.cuda.Stream(non_blocking=True)
    return stream, stream.ptr


def busy_schedulers(gpu, cp):
    """Yield functions that submit work to a scheduler whose stream is busy.

    Each scheduler comes twice, because a kernel's first run may wait for the GPU and so hide a
    race.
    """
    callers = cp.cuda.Stream(non_blocking=True)
    with callers:
        borrowing = scheduler_for(cp.zeros(1))
    for scheduler in (gpu, borrowing) * 2:

        def submit_late(work):
            cp.cuda.Device().synchronize()
            with cp.cuda.Stream.from_external(scheduler.stream):
                nap(0.1)
            with callers:
                return submit(scheduler, work)

        yield submit_late


@pytest.mark.parametrize("role", READERS)
def test_a_submitted_read_comes_before_the_producers_next_write(gpu, cp, producer, role):
    stream, name = producer
    for submit_late in busy_schedulers(gpu, cp):
        theirs, own = cp.arange(1000), cp.arange(1000)
        expected = np.arange(1000)
        submitted = submit_late(READERS[role](OnlyInterface(theirs, stream=name), own))
        with stream:
            theirs.fill(-7)
        assert_same(submitted.wait()[0], expected)
        stream.synchronize()


def test_a_submitted_write_comes_before_the_producers_next_read(gpu, cp, producer):
    stream, name = producer
    for submit_late in busy_schedulers(gpu, cp):
        theirs, seen = cp.zeros(1000), cp.zeros(1000)
        submitted = submit_late(just(OnlyInterface(theirs, stream=name)) | bulk(1000, add_one))
        with stream:
            cp.add(theirs, 1, out=seen)
        stream.synchronize()
        submitted.wait()
        assert_same(seen, np.full(1000, 2.0))


# A thread with no context


def on_a_new_thread(work):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


def empty(typestr="<f8", shape=(0,), **changes):
    interface = {"version": 3, "shape": shape, "typestr": typestr, "data": (0, False)}
    return SimpleNamespace(__cuda_array_interface__=interface | changes)


@pytest.mark.parametrize(
    "changes",
    [{}, {"version": 2}, {"stream": 1}, {"shape": (3, 0)}],
    ids=["plain", "older", "naming a stream", "two-dimensional"],
)
def test_an_empty_interface_sums_to_zero_on_a_thread_with_no_context(gpu, changes):
    from cuda.bindings import driver

    def work():
        return one(gpu, reduce(), empty(**changes)), int(driver.cuCtxGetCurrent()[1])

    assert on_a_new_thread(work) == (0, 0)


def test_an_empty_interface_fits_wherever_an_array_does(gpu, cp):
    x = cp.arange(3.0)
    for work, expected in [
        (lambda: one(gpu, transform(abs), empty()), []),
        (lambda: one(gpu, segmented_scan(offsets=empty("<i8")), x), [0, 1, 2]),
        (lambda: submit(gpu, just(empty()) | scan()).wait()[0], []),
        (lambda: submit(scheduler_for(empty()), just(empty()) | scan()).wait()[0], []),
    ]:
        assert_same(on_a_new_thread(work), expected, np.float64)


def test_an_interface_with_rows_is_read_on_a_thread_with_no_context(gpu, cp):
    theirs = OnlyInterface(cp.arange(4.0))
    cp.cuda.Device().synchronize()
    work = just(theirs) | reduce()
    assert on_a_new_thread(lambda: one(gpu, reduce(), theirs)) == 6
    assert on_a_new_thread(lambda: submit(scheduler_for(theirs), work).wait()) == (6,)


# Work that several consumers share


def test_the_first_consumer_of_a_split_can_leave_while_the_stream_works(gpu, cp):
    flag, others = cp.zeros(1, int), []
    rounds = repeat_until(lambda n: flag[0] != 0 or n == 2_000_000, then(lambda n: n + 1))
    shared = just(0) | continues_on(gpu) | rounds | split()
    join = then(lambda: others.append(to_future(shared)))
    beside = cp.cuda.Stream(non_blocking=True)
    assert sync_wait(when_any(shared, just() | join | then(lambda: "left"))) == ("left",)
    assert not others[0].done()
    # Set the flag by a copy, since loading a new kernel would wait for the running loop.
    flag.set(np.ones(1, int), stream=beside)
    assert others[0].result(60)[0] < 2_000_000
