"""How runs end: during a graph capture, on an interrupt, on `close`, and at exit."""

import numpy as np
import pytest

from senders import CudaError, bulk, continues_on, enqueue, just, let_value, sync_wait, then
from senders.schedulers import submit
from senders.schedulers.cuda import _loader

from ...support import assert_same, python
from .test_stream import add_one, nap

# A test program that hangs prints its stacks and exits.
PRELUDE = """
import faulthandler
faulthandler.dump_traceback_later(90, exit=True)

from senders import *
from senders.schedulers import *

gpu = StreamScheduler()
"""


def test_waiting_on_a_stream_that_has_joined_a_capture_is_refused(gpu, cp):
    a = cp.zeros(3, int)
    work = just(a) | continues_on(gpu) | bulk(3, add_one)
    sync_wait(work)
    captured, other = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
    with captured:
        captured.begin_capture()
        try:
            result = submit(gpu, work)
            with other, pytest.raises(CudaError, match="use submit"):
                sync_wait(work)
        finally:
            graph = captured.end_capture()
        graph.launch()
        result.wait()
    assert_same(a, [2, 2, 2])


def test_a_submission_with_no_kernel_is_ordered_both_ways(gpu, cp):
    a = cp.zeros(1, np.float32)
    nap(0, a, 0)
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True) as theirs:
        nap(0.2)
        submit(gpu, just(a)).wait()
        assert theirs.done
        with cp.cuda.Stream.from_external(gpu.stream):
            nap(0.2, a, 3)
        submit(gpu, just(a))
        assert a.get().tolist() == [3]


def test_an_interrupt_while_compiling_is_raised_by_submit(gpu, cp, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    def new_kernel(i, a):
        a[i] += 7_654_321

    a = cp.zeros(2, int)
    work = just(a) | bulk(2, new_kernel)
    with monkeypatch.context() as patch:
        patch.setattr(_loader, "compiled", interrupted)
        with pytest.raises(KeyboardInterrupt):
            submit(gpu, work)
    submit(gpu, work).wait()
    assert_same(a, [7_654_321] * 2)


def test_a_wait_first_prints_what_earlier_submissions_have_printed(gpu, cp, capsys):
    def show(i, a):
        print(int(a[i]))

    first, second = (just(cp.full(1, k)) | bulk(1, show) for k in (1, 2))
    submit(gpu, first).wait()
    with cp.cuda.Stream.from_external(gpu.stream):
        nap(0.1)
    submit(gpu, first)
    submit(gpu, second).wait()
    assert capsys.readouterr().out.split() == ["1", "1", "2"]


def test_a_discarded_await_does_not_wait_for_later_work(gpu, cp):
    work = just(cp.ones(1)) | continues_on(gpu) | then(lambda a: a[0] + 1)
    sync_wait(work)
    nap(0)
    waiting = work.__await__()
    next(waiting)  # This queues the work, and suspends the `await`.
    with cp.cuda.Stream.from_external(gpu.stream) as stream:
        nap(1)
    waiting.close()
    assert not stream.done
    stream.synchronize()


def test_an_awaited_enqueue_may_close_its_scheduler(gpu):
    program = """
import asyncio

async def main():
    return await (schedule(gpu) | enqueue(lambda: gpu.close() or 1))

print(*asyncio.run(main()))
"""
    assert python("-c", PRELUDE + program).stdout == "1\n"


def test_submit_works_at_exit(gpu):
    program = """
import atexit, cupy

work = just(cupy.ones(1, int)) | continues_on(gpu) | then(lambda a: a[0] + 1)
sync_wait(work)
atexit.register(lambda: print(*submit(gpu, work).wait()))
"""
    assert python("-c", PRELUDE + program).stdout == "2\n"


def test_a_timeout_of_zero_launches_nothing(gpu, cp):
    a = cp.zeros(2, int)
    work = just(a) | continues_on(gpu) | bulk(2, add_one)
    for _ in range(3):
        sync_wait(work)
    with pytest.raises(TimeoutError):
        sync_wait(work, timeout=0)
    assert_same(a, [3, 3])


def test_a_refusal_after_enqueue_launches_no_more(gpu, cp):
    a = cp.zeros(2, int)
    with pytest.raises(TypeError, match="runs on the host"):
        submit(gpu, just(a) | enqueue(lambda a: a) | bulk(2, add_one) | let_value(just))
    assert_same(a, [0, 0])
