"""When the host reads a count from an array, it sees what the array holds at that step."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest

from senders import (
    Values,
    bulk,
    bulk_chunked,
    conditional,
    continues_on,
    enqueue,
    fork_join,
    just,
    repeat_n,
    repeat_until,
    sequence,
    starts_on,
    sync_wait,
    then,
)
from senders.algorithms import (
    arg,
    for_each_in_extents,
    for_each_n,
    segmented_reduce,
    segmented_scan,
    transform,
)
from senders.schedulers import submit

from ...conftest import HOSTS, opened
from ...support import counting, is_gpu

RUNS = range(4)  # Several runs, since a later one may reuse an earlier one's plan.

# A scheduler, its arrays' library, and a consumer. On a stream, submit takes no host array.
CALLERS = [
    *((name, "numpy", "sync_wait") for name in HOSTS),
    ("inline", "torch", "submit"),
    *(("native", it, way) for it in ("numpy", "torch") for way in ("sync_wait", "submit")),
    ("stream", "numpy", "sync_wait"),
    *(("stream", it, way) for it in ("cupy", "torch") for way in ("sync_wait", "submit")),
]


class Caller:
    def __init__(self, scheduler, library, consumer):
        self.scheduler, self.library, self.consumer = scheduler, library, consumer
        self.module = pytest.importorskip(library)
        self.submits_to_a_stream = is_gpu(scheduler) and consumer == "submit"

    def array(self, items):
        plain = np.array(items, np.int64)
        if self.library == "torch":
            return self.module.from_numpy(plain).to("cuda" if is_gpu(self.scheduler) else "cpu")
        return self.module.asarray(plain)

    def zeros(self, length):
        return self.array([0] * length)

    def consume(self, sender):
        if self.consumer == "submit":
            return submit(self.scheduler, sender).wait()
        return sync_wait(starts_on(self.scheduler, sender))

    def run(self, adaptor, *values):
        if self.consumer == "submit":
            return self.consume(just(*values) | adaptor)
        return sync_wait(just(*values) | continues_on(self.scheduler) | adaptor)

    @contextlib.contextmanager
    def may_refuse_to_wait(self):
        """Allow a refusal from `submit`, which queues all work at once and cannot wait midway."""
        try:
            yield
        except TypeError as error:
            if not (self.submits_to_a_stream and "submit" in str(error)):
                raise

    @contextlib.contextmanager
    def may_refuse_a_count(self):
        """Allow an array with no `__index__`, such as CuPy's, to be refused as a count."""
        try:
            yield
        except TypeError as error:
            if hasattr(self.array(0), "__index__") or "must be an integer" not in str(error):
                raise


@pytest.fixture(
    params=[
        pytest.param(it, id="-".join(it), marks=[pytest.mark.gpu] * (it[0] == "stream"))
        for it in CALLERS
    ]
)
def caller(request):
    name, library, consumer = request.param
    with opened(name) as scheduler:
        yield Caller(scheduler, library, consumer)


def mark(i, rows, *rest):
    rows[i] += 1


def mark_range(begin, end, rows, *rest):
    for i in range(begin, end):
        rows[i] += 1


def marked(count, length=10):
    return [1] * count + [0] * (length - count)


def sums_of_one_to_six(length):
    return [sum(range(k - k % length + 1, k + 2)) for k in range(6)]


# Counts that change between runs

COUNTED = {
    "bulk": lambda n: bulk(n, mark),
    "bulk_chunked": lambda n: bulk_chunked(n, mark_range),
    "for_each_n": lambda n: for_each_n(n, lambda it: it + 1, inplace=True),
    "extents": lambda n: for_each_in_extents((n,), lambda linear, i, rows: mark(i, rows)),
}


@pytest.mark.parametrize("name", COUNTED)
def test_a_count_that_a_library_computed_is_read_for_each_new_pipeline(caller, name):
    rows, places = caller.zeros(10), caller.array(range(10))
    with caller.may_refuse_a_count():
        for count in range(1, 11):
            rows[...] = 0
            caller.run(COUNTED[name]((places < count).sum()), rows)
            assert rows.tolist() == marked(count)


def test_a_loops_count_is_read_for_each_new_pipeline(caller):
    rows, n = caller.zeros(1), caller.array(0)
    with caller.may_refuse_a_count():
        for count in range(1, 11):
            rows[...] = 0
            n += 1
            caller.run(repeat_n(n, bulk(1, mark)), rows)
            assert rows.tolist() == [count]


@pytest.mark.parametrize("is_kept", [True, False], ids=["kept", "built anew"])
def test_a_bulks_count_that_changes_in_place_is_read_on_each_run(caller, is_kept):
    rows, n = caller.zeros(10), caller.array(0)
    with caller.may_refuse_a_count():
        kept = bulk(n, mark)
        for count in range(1, 11):
            rows[...] = 0
            n += 1
            caller.run(kept if is_kept else bulk(n, mark), rows)
            assert rows.tolist() == marked(count)


@pytest.mark.parametrize("given", ["kept", "built anew", "sent"])
def test_a_length_that_changes_in_place_is_read_on_each_run(caller, given):
    x, out, n = caller.array(range(1, 7)), caller.zeros(6), caller.array(0)
    kept = segmented_scan(length=n, out=out)
    with caller.may_refuse_a_count():
        for length in range(1, 8):
            n += 1
            if given == "sent":
                caller.run(segmented_scan(length=arg(1), out=out), x, n)
            else:
                caller.run(kept if given == "kept" else segmented_scan(length=n, out=out), x)
            assert out.tolist() == sums_of_one_to_six(length)


def test_a_count_of_the_users_own_class_is_asked_on_each_run(caller):
    class Count:
        value = 0

        def __index__(self):
            return self.value

    rows, n = caller.zeros(10), Count()
    kept = bulk(n, mark)
    for n.value in range(1, 11):
        rows[...] = 0
        caller.run(kept, rows)
        assert rows.tolist() == marked(n.value)


@pytest.mark.parametrize("reads", ["a value", "a captured array", "a captured number"])
def test_a_shape_function_is_asked_on_each_run(caller, reads):
    rows, n, state = caller.zeros(10), caller.zeros(1), SimpleNamespace(count=0)
    shape = {
        "a value": lambda rows, sent: int(sent[0]),
        "a captured array": lambda *values: int(n[0]),
        "a captured number": lambda *values: state.count,
    }[reads]
    kept = bulk(shape, mark)
    for state.count in (1, 2, 2, 2, 3, 0, 10, 4):
        rows[...], n[...] = 0, state.count
        caller.run(kept, rows, n)
        assert rows.tolist() == marked(state.count)


def test_a_count_that_becomes_negative_is_an_error(caller):
    rows, n = caller.zeros(10), caller.array([1])
    kept = bulk(lambda rows, n: int(n[0]), mark)
    for _ in RUNS:
        caller.run(kept, rows, n)
    n[...] = -1
    with pytest.raises(ValueError, match="must not be negative"):
        caller.run(kept, rows, n)
    assert rows.tolist() == [len(RUNS)] + [0] * 9


# Counts that an earlier step writes


def grow(i, rows, n):
    n[0] += 2


def grow_in_a_library_call(rows, n):
    n += 2
    return Values(rows, n)


def grow_in_one_thread(rows, n):
    n[0] += 2
    return Values(rows, n)


def grow_by_one(i, rows, n):
    n[0] += 1


# Each of these adaptors adds 2 to `n[0]`, and sends `rows` and `n` on.
WRITERS = {
    "bulk": lambda n: bulk(1, grow),
    "then": lambda n: then(grow_in_one_thread),
    "a capture": lambda n: bulk(1, lambda i, *values: grow(i, 0, n)),
    "an out": lambda n: fork_join(
        then(lambda rows, n: rows), then(lambda rows, n: n) | transform(lambda it: it + 2, out=n)
    ),
    "a loop": lambda n: repeat_n(2, bulk(1, grow_by_one)),
    "enqueue": lambda n: enqueue(grow_in_a_library_call),
}


@pytest.mark.parametrize("reads", ["a value", "a capture"])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_shape_function_sees_what_an_earlier_step_wrote(caller, writer, reads):
    rows, n = caller.zeros(10), caller.array([1])
    shape = (lambda rows, sent: int(sent[0])) if reads == "a value" else (lambda *_: int(n[0]))
    kept = WRITERS[writer](n) | bulk(shape, mark)
    for run in RUNS:
        rows[...] = 0
        caller.run(kept, rows, n)
        assert rows.tolist() == marked(3 + 2 * run)


def first_of(array):
    return int(array[0])


@pytest.mark.parametrize("way", ["item", "tolist", "sum", "truth", "helper", "attribute", "view"])
def test_a_shape_function_may_read_in_any_way(caller, way):
    rows, both = caller.zeros(10), caller.array([1, 0])
    n, state = both[:1], SimpleNamespace(arrays=[both])
    shape = {
        "item": lambda rows, n: n.item(),
        "tolist": lambda rows, n: n.tolist()[0],
        "sum": lambda rows, n: int(n.sum()),
        "truth": lambda rows, n: 3 if n[0] > 1 else 1,
        "helper": lambda rows, n: first_of(n),
        "attribute": lambda *values: int(state.arrays[0][0]),
        "view": lambda *values: int(both[0]),
    }[way]
    for _ in RUNS:
        rows[...], n[...] = 0, 1
        caller.run(bulk(1, grow) | bulk(shape, mark), rows, n)
        assert rows.tolist() == marked(3)


def test_a_shape_function_sees_a_new_array_and_a_computed_number(caller):
    doubled = then(lambda rows, n: Values(rows, n * 2)) | bulk(lambda rows, n: int(n[0]), mark)
    counted = then(lambda rows, n: Values(rows, n[0] * 2)) | bulk(lambda rows, n: int(n), mark)
    for adaptor in (doubled, counted):
        for half in RUNS:
            rows = caller.zeros(10)
            with caller.may_refuse_to_wait():
                caller.run(adaptor, rows, caller.array([half]))
                assert rows.tolist() == marked(2 * half)


def test_a_shape_function_does_not_see_what_a_later_step_writes(caller):
    rows, n = caller.zeros(10), caller.array([1])
    kept = bulk(lambda rows, n: int(n[0]), mark) | bulk(1, grow)
    for run in RUNS:
        rows[...] = 0
        caller.run(kept, rows, n)
        assert rows.tolist() == marked(1 + 2 * run)


@pytest.mark.parametrize("inside", ["fork_join", "conditional", "sequence"])
def test_a_shape_function_inside_another_step_sees_what_was_written_before(caller, inside):
    rows, n = caller.zeros(10), caller.array([1])
    write, read = bulk(1, grow), bulk(lambda rows, n: int(n[0]), mark)
    work = {
        "fork_join": just(rows, n) | write | fork_join(read, then(lambda rows, n: n)),
        "conditional": just(rows, n) | write | conditional(lambda rows, n: n[0] > 0, read, write),
        "sequence": sequence(just(rows, n) | write, just(rows, n) | read),
    }[inside]
    # Like a loop's body, a branch is queued before the device has chosen it.
    with caller.may_refuse_to_wait() if inside == "conditional" else contextlib.nullcontext():
        for run in RUNS:
            rows[...] = 0
            caller.consume(work)
            assert rows.tolist() == marked(3 + 2 * run)


def grow_a_scalar(i, rows, n):
    n[()] += 1


def grow_a_scalar_in_a_library_call(rows, n):
    n += 1
    return Values(rows, n)


SCALAR_WRITERS = {
    "bulk": bulk(1, grow_a_scalar),
    "enqueue": enqueue(grow_a_scalar_in_a_library_call),
}


@pytest.mark.parametrize("given", ["sent", "captured"])
@pytest.mark.parametrize("writer", SCALAR_WRITERS)
def test_a_length_is_what_an_earlier_step_wrote(caller, writer, given):
    x, n = caller.array(range(1, 7)), caller.array(2)
    if given == "sent":
        scanned = segmented_scan(length=arg(1))
    else:
        scanned = then(lambda x, n: x) | segmented_scan(length=n)
    with caller.may_refuse_a_count():
        for run in RUNS:
            (sums,) = caller.run(SCALAR_WRITERS[writer] | scanned, x, n)
            assert sums.tolist() == sums_of_one_to_six(3 + run)


def test_a_written_length_decides_how_many_rows_a_reduction_has(caller):
    x, n = caller.array(range(1, 7)), caller.array(1)
    kept = bulk(1, grow_a_scalar) | segmented_reduce(length=arg(1))
    with caller.may_refuse_a_count():
        for expected in ([3, 7, 11], [6, 15], [10, 11], [15, 6], [21]):
            assert caller.run(kept, x, n)[0].tolist() == expected


@pytest.mark.parametrize("writer", SCALAR_WRITERS)
def test_a_bulks_count_is_what_an_earlier_step_wrote(caller, writer):
    rows, n = caller.zeros(10), caller.array(2)
    with caller.may_refuse_a_count():
        kept = SCALAR_WRITERS[writer] | bulk(n, mark)
        for run in RUNS:
            rows[...] = 0
            caller.run(kept, rows, n)
            assert rows.tolist() == marked(3 + run)


# Counts that a step in a loop writes


@pytest.mark.parametrize("reads", ["a value", "a capture"])
@pytest.mark.parametrize("writer", ["bulk", "a capture", "enqueue"])
@pytest.mark.parametrize("rounds", [3, 40])  # A short loop may be unrolled.
def test_a_shape_function_in_a_loop_sees_each_rounds_writes(caller, rounds, writer, reads):
    rows, n = caller.zeros(2 * rounds), caller.zeros(1)
    shape = (lambda rows, sent: int(sent[0])) if reads == "a value" else (lambda *_: int(n[0]))
    write, read = WRITERS[writer](n), bulk(shape, mark)
    # In the second body, the shape function must see the previous round's write.
    for body, most in ((write | read, rounds), (read | write, rounds - 1)):
        with caller.may_refuse_to_wait():
            for _ in range(2):
                rows[...], n[...] = 0, 0
                caller.run(repeat_n(rounds, body), rows, n)
                assert rows.tolist() == [most - k // 2 for k in range(2 * rounds)]


def test_a_shape_function_in_a_loop_that_ends_by_itself_sees_each_rounds_writes(caller):
    body = bulk(1, grow) | bulk(lambda rows, n: int(n[0]), mark)
    loop = repeat_until(lambda rows, n: n[0] >= 6, body, max_rounds=10)
    with caller.may_refuse_to_wait():
        for _ in RUNS:
            rows, _ = caller.run(loop, caller.zeros(7), caller.zeros(1))
            assert rows.tolist() == [3, 3, 2, 2, 1, 1, 0]


@pytest.mark.parametrize("rounds", [3, 40])
def test_a_length_in_a_loop_is_each_rounds_own(caller, rounds):
    x, out, n = caller.array([1] * 50), caller.zeros(50), caller.array(1)
    scanned = segmented_scan(length=arg(1), out=out) | then(lambda sums: Values(x, n))
    with caller.may_refuse_a_count(), caller.may_refuse_to_wait():
        for _ in range(2):
            n[...] = 1
            caller.run(repeat_n(rounds, bulk(1, grow_a_scalar) | scanned), x, n)
            assert out.tolist() == [k % (rounds + 1) + 1 for k in range(50)]


# Shapes alone need no wait


@pytest.mark.parametrize("rounds", [None, 3, 40])
@pytest.mark.parametrize("way", ["len", "shape", "size", "arithmetic", "a capture"])
def test_a_shape_function_that_reads_only_shapes_costs_no_wait(caller, way, rounds):
    rows = caller.zeros(10)
    shape = {
        "len": len,
        "shape": lambda a: a.shape[0],
        "size": (lambda a: a.numel()) if caller.library == "torch" else (lambda a: a.size),
        "arithmetic": lambda a: min(len(a) * a.ndim, 99),
        "a capture": lambda a: len(rows),
    }[way]
    body = bulk(10, mark) | bulk(shape, mark)
    for run in RUNS:
        with counting() as used:
            caller.run(repeat_n(rounds, body) if rounds else body, rows)
        assert used.host_waits <= is_gpu(caller.scheduler)  # A GPU waits once, at the end.
        assert rows.tolist() == [2 * (rounds or 1) * (run + 1)] * 10
