"""How time and memory grow when the input is ten times as large."""

import contextlib
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from senders import connect, continues_on, just, sync_wait, then
from senders.algorithms import (
    for_each,
    reduce,
    scan,
    segmented_reduce,
    segmented_scan,
    select,
    transform,
)
from senders.schedulers import StreamScheduler, default_scheduler
from senders.testing import CheckingReceiver

from ._measure import US, Case, require_close

_TENTH = "a tenth of the size"


def _peak_bytes(run: Callable[[], Any], arrays: Any) -> int:
    if arrays is np:
        tracemalloc.start()
        with contextlib.ExitStack() as stack:
            stack.callback(tracemalloc.stop)
            run()
            return tracemalloc.get_traced_memory()[1]
    pool = arrays.cuda.MemoryPool()
    with arrays.cuda.using_allocator(pool.malloc):
        run()
    return int(pool.total_bytes())


def algorithms() -> Iterator[Case]:
    scheduler, arrays, rows = default_scheduler(), np, 2 * 10**7
    if isinstance(scheduler, StreamScheduler):
        import cupy

        arrays, rows = cupy, 4 * 10**8
    data = arrays.random.default_rng(0).integers(-99, 100, rows).astype(np.int32)
    for name, adaptor, reference in (
        ("for_each", for_each(lambda it: it | 1, inplace=True), lambda x: x | 1),
        ("transform", transform(lambda it: it + 1), lambda x: x + 1),
        ("reduce", reduce(), lambda x: arrays.asarray(x.sum())),
        ("scan", scan(), lambda x: x.cumsum()),
        (
            "segmented_scan",
            segmented_scan(length=100),
            lambda x: x.reshape(-1, 100).cumsum(1).ravel(),
        ),
        ("segmented_reduce", segmented_reduce(length=100), lambda x: x.reshape(-1, 100).sum(1)),
        ("select", select(lambda it: it > 0), lambda x: x[x > 0]),
        ("scan along axis 0", scan(axis=0), lambda x: x.cumsum(0)),
        ("reduce along axis 0", reduce(axis=0), lambda x: x.sum(0)),
    ):
        case = Case(f"{rows // 10**6} million int32", name, limits={_TENTH: 11})
        for who, x in ((US, data), (_TENTH, data[: rows // 10])):
            x = x.reshape(-1, 100) if "axis" in name else x
            expected, work = reference(x), just(x) | continues_on(scheduler) | adaptor
            case.time(who, lambda: sync_wait(work)[0], lambda it: require_close(it, expected, 0))
            case.peak_bytes[who] = _peak_bytes(lambda: sync_wait(work), arrays)
        yield case


def chains() -> Iterator[Case]:
    def connected(length: int) -> Any:
        chain = just(0)
        for _ in range(length):
            chain = chain | then(lambda x: x + 1)
        return connect(chain, receiver := CheckingReceiver()), receiver

    case = Case("a chain of 10,000 steps", "build and connect", limits={_TENTH: 12})
    for who, length in ((US, 10_000), (_TENTH, 1_000)):

        def check(pair: Any) -> None:
            pair[0].start()
            require_close(np.array(pair[1].expect_value()), np.array([length]), 0)

        case.time(who, lambda: connected(length), check)
        case.peak_bytes[who] = _peak_bytes(lambda: connected(length), np)
    yield case
