"""One running sum over partitions that are scanned on different workers.

First, the workers sum each partition. Then they scan each partition, starting from the total of all
earlier ones. The workers are Dask's if Dask is installed, and otherwise a pool of processes.
"""

import contextlib
import importlib.util
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from typing import Any

import numpy as np

from senders import just, let_value, sync_wait, when_all
from senders.algorithms import reduce, scan
from senders.schedulers import remote


def running_sum(executor: Executor, partitions: Sequence[Any]) -> Any:
    """A sender of the running sum, as one array for each partition."""

    def scan_each(*totals: Any) -> Any:
        carries = np.cumsum([0, *totals[:-1]])
        scans = (
            just(part) | scan(init=carry) for part, carry in zip(partitions, carries, strict=True)
        )
        return when_all(*(remote(executor, it) for it in scans))

    totals = when_all(*(remote(executor, just(part) | reduce()) for part in partitions))
    return totals | let_value(scan_each)


@contextlib.contextmanager
def workers(count: int) -> Iterator[Executor]:
    if importlib.util.find_spec("distributed"):
        from distributed import Client

        with Client(
            n_workers=count, threads_per_worker=1, dashboard_address="127.0.0.1:0", host="127.0.0.1"
        ) as client:
            yield client.get_executor()
    else:
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
            yield pool


def main() -> None:
    with workers(2) as executor:
        print(*sync_wait(running_sum(executor, np.array_split(np.arange(1, 11), 3))))


if __name__ == "__main__":
    main()
