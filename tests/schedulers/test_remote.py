import multiprocessing
import os
import pickle
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest

from examples.distributed_scan import running_sum
from senders import (
    Stopped,
    StopSource,
    connect,
    continues_on,
    enqueue,
    get_stop_token,
    just,
    just_stopped,
    let_value,
    repeat_n,
    split,
    sync_wait,
    then,
    to_future,
    unstoppable,
    when_all,
)
from senders.algorithms import for_each, segmented_scan
from senders.schedulers import remote
from senders.testing import CheckingReceiver

from ..support import assert_same, python, raise_frozen

pytest.importorskip("cloudpickle")
SPAWN = multiprocessing.get_context("spawn")


def cluster(**settings):
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        processes=True,
        **settings,
    )


@pytest.fixture(scope="module", params=["processes", "dask"])
def executor(request):
    if request.param == "processes":
        with ProcessPoolExecutor(2, SPAWN) as pool:
            yield pool
    else:
        with cluster(n_workers=2) as workers, workers.get_client() as client:
            yield client.get_executor()


def test_values_errors_and_stops_cross(executor):
    x = np.array([1, 2, 3])
    work = just(x) | for_each(lambda it: 2 * it, inplace=True) | segmented_scan(offsets=[0, 2, 3])
    assert_same(*sync_wait(remote(executor, work)), [2, 6, 6])
    assert_same(x, [1, 2, 3])
    with pytest.raises(ZeroDivisionError) as caught:
        sync_wait(remote(executor, just(0) | then(lambda x: 1 // x)))
    assert "raised in a kernel" in caught.value.__notes__[0]
    with pytest.raises(Stopped):
        sync_wait(remote(executor, just_stopped()))


def test_an_error_that_cannot_be_pickled_is_still_told(executor):
    class Awkward(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def fail():
        raise Awkward(1, 2)

    with pytest.raises(RuntimeError, match="Awkward, which cannot be pickled: 1 and 2"):
        sync_wait(remote(executor, just() | enqueue(fail)))


def test_a_frozen_error_is_still_told(executor):
    with pytest.raises(RuntimeError, match="Frozen, which cannot be pickled: 7"):
        sync_wait(remote(executor, just() | enqueue(raise_frozen)))


def test_shipped_pipelines_run_on_several_workers_at_once(executor, tmp_path):
    def meet(mine, theirs):
        (tmp_path / mine).touch()
        deadline = time.monotonic() + 60
        while not (tmp_path / theirs).exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return os.getpid()

    first, second = sync_wait(
        when_all(*(remote(executor, just(*it) | enqueue(meet)) for it in ("ab", "ba")))
    )
    assert len({first, second, os.getpid()}) == 3


def test_a_stop_cancels_work_that_has_not_begun(executor, tmp_path):
    def hold():
        while not (tmp_path / "go").exists():
            time.sleep(0.01)

    busy = to_future(when_all(*(remote(executor, just() | enqueue(hold)) for _ in range(6))))
    source, mark = StopSource(), tmp_path / "ran"
    receiver = CheckingReceiver({get_stop_token: source.get_token()})
    time.sleep(0.5)  # Dask may start tasks that arrive together in any order.
    connect(remote(executor, just() | enqueue(mark.touch)), receiver).start()
    source.request_stop()
    receiver.expect_stopped()
    time.sleep(0.5)
    (tmp_path / "go").touch()
    busy.result(60)
    assert not mark.exists()


def test_the_prefix_is_carried_across_partitions(executor):
    x = np.random.default_rng(0).integers(0, 99, 1000)
    parts = sync_wait(running_sum(executor, np.split(x, [10, 10, 700])))
    assert_same(np.concatenate(parts), np.cumsum(x))


die = just() | enqueue(lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_a_killed_process_is_an_error():
    with ProcessPoolExecutor(1, SPAWN) as pool, pytest.raises(BrokenProcessPool):
        sync_wait(remote(pool, die))


def test_a_killed_dask_worker_is_an_error():
    with (
        cluster(n_workers=1, scheduler_kwargs={"allowed_failures": 0}) as workers,
        workers.get_client() as client,
    ):
        with pytest.raises(Exception, match="died") as caught:
            sync_wait(remote(client.get_executor(), die))
        assert type(caught.value).__name__ == "KilledWorker"
        assert sync_wait(remote(client.get_executor(), just(1))) == (1,)


def test_a_lambda_from_a_notebook_cell_compiles_in_another_process(tmp_path):
    cell = "from senders import *\nk = 5\ndef helper(x): return x * k\n"
    cell += "work = just(2) | then(lambda x: helper(x) + 1)\n"
    notebook = f"""
import linecache, pickle
linecache.cache["<cell 1>"] = 0, None, {cell!r}.splitlines(True), "<cell 1>"
exec(compile({cell!r}, "<cell 1>", "exec"))
pickle.dump(work, open("work.pickle", "wb"))
"""
    worker = """
import pickle
from pathlib import Path
from senders import *
from senders.schedulers import *
work = pickle.loads(Path("work.pickle").read_bytes())
print(sync_wait(starts_on(NativeScheduler(), work)), counters().launches)
"""
    python("-c", notebook, cwd=tmp_path)
    assert python("-W", "error", "-c", worker, cwd=tmp_path).stdout == "(11,) 1\n"


def test_nested_senders_pickle_but_a_scheduler_does_not(pool):
    work = when_all(
        just(1) | split(), just(2) | repeat_n(2, then(lambda x: x * x)) | unstoppable()
    ) | let_value(just)
    assert sync_wait(pickle.loads(pickle.dumps(work))) == (1, 16)
    with (
        ProcessPoolExecutor(1, SPAWN) as processes,
        pytest.raises(TypeError, match="belongs to this process"),
    ):
        sync_wait(remote(processes, just() | continues_on(pool)))
