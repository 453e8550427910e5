"""Random sender trees, with errors and racing stop requests, against a recursive reference."""

import contextlib
import threading
import time

from hypothesis import given, settings
from hypothesis import strategies as st

import senders as s
from senders.schedulers import InlineScheduler, ThreadPoolScheduler
from senders.testing import CheckingReceiver

# Every tree sends one int, or else ends in one of these ways.
FAILED, STOPPED = "failed", "stopped"
places = st.integers(0, 2)
leaves = (
    st.tuples(st.just("just"), st.integers(0, 9))
    | st.sampled_from([("error",), ("stopped",)])
    | st.tuples(st.just("after"), places)
)


def branches(trees):
    plain = "then fail bulk upon_error upon_stopped split unstoppable repeat until conditional fork"
    return (
        st.tuples(st.sampled_from(plain.split()), trees)
        | st.tuples(st.sampled_from(["continues_on", "starts_on", "on"]), trees, places)
        | st.tuples(
            st.sampled_from(
                [
                    "when_all",
                    "when_any",
                    "sequence",
                    "let_value",
                    "let_error",
                    "let_stopped",
                    "finally",
                ]
            ),
            trees,
            trees,
        )
    )


trees = st.recursive(leaves, branches, max_leaves=10)


def inc(x: int) -> int:
    return x + 1


def fail_if_odd(x: int) -> int:
    if x % 2:
        raise KeyError(x)
    return x


def add(a: int, b: int) -> int:
    return a + b


def zero(*ignored) -> int:
    return 0


def build(tree, schedulers):
    kind, *parts = tree
    if kind in ("just", "error", "stopped", "after"):
        return {
            "just": lambda: s.just(*parts),
            "error": lambda: s.just_error(KeyError()),
            "stopped": s.just_stopped,
            "after": lambda: s.schedule_after(schedulers[parts[0]], 0.0005) | s.then(zero),
        }[kind]()
    first = build(parts[0], schedulers)
    extra = parts[-1]
    second = (
        schedulers[extra]
        if isinstance(extra, int)
        else build(extra, schedulers)
        if len(parts) > 1
        else None
    )
    return {
        "then": lambda: first | s.then(inc),
        "fail": lambda: first | s.then(fail_if_odd),
        "bulk": lambda: first | s.bulk(3, add),
        "upon_error": lambda: first | s.upon_error(zero),
        "upon_stopped": lambda: first | s.upon_stopped(zero),
        "split": lambda: first | s.split(),
        "unstoppable": lambda: first | s.unstoppable(),
        "repeat": lambda: first | s.repeat_n(3, s.then(inc)),
        "until": lambda: first | s.repeat_until(lambda x: x % 4 == 0, s.then(inc)),
        "conditional": lambda: (
            first | s.conditional(lambda x: x > 4, s.then(inc), s.then(fail_if_odd))
        ),
        "fork": lambda: first | s.fork_join(s.then(inc), s.then(inc)) | s.then(add),
        "continues_on": lambda: first | s.continues_on(second),
        "starts_on": lambda: s.starts_on(second, first),
        "on": lambda: first | s.on(second, s.then(inc)),
        "when_all": lambda: s.when_all(first, second) | s.then(add),
        "when_any": lambda: s.when_any(first, second),
        "sequence": lambda: s.sequence(first, second),
        "let_value": lambda: first | s.let_value(lambda x: second),
        "let_error": lambda: first | s.let_error(lambda error: second),
        "let_stopped": lambda: first | s.let_stopped(lambda: second),
        "finally": lambda: first | s.finally_(second),
    }[kind]()


class Raced(Exception):
    pass


def expected(tree):
    kind, *parts = tree
    if kind in ("just", "error", "stopped", "after"):
        return {"error": FAILED, "stopped": STOPPED, "after": 0}.get(kind, parts and parts[0])
    x = expected(parts[0])
    if kind in ("when_all", "when_any"):
        y = expected(parts[1])
        if kind == "when_any" and x == y:
            return x
        if kind == "when_all" and isinstance(x, int) and isinstance(y, int):
            return x + y
        raise Raced  # A child is asked to stop, so the outcome depends on timing.
    if kind == "finally":
        y = expected(parts[1])
        return FAILED if FAILED in (x, y) else STOPPED if y == STOPPED else x
    channel = "value" if isinstance(x, int) else "error" if x == FAILED else "stopped"
    if kind == f"upon_{channel}":
        return 0
    if kind == f"let_{channel}" or (kind, channel) == ("sequence", "value"):
        return expected(parts[1])
    if channel != "value":
        return x
    checked = FAILED if x % 2 else x
    results = {
        "then": x + 1,
        "on": x + 1,
        "fail": checked,
        "repeat": x + 3,
        "until": x + 4 - x % 4,
        "fork": 2 * x + 2,
    }
    return {**results, "conditional": x + 1 if x > 4 else checked}.get(kind, x)


def check(tree, stop_after, schedulers):
    sender, source = build(tree, schedulers), s.StopSource()
    env = {s.get_stop_token: source.get_token()}
    s.connect(sender, receiver := CheckingReceiver(env)).start()
    if stop_after is not None:
        time.sleep(stop_after * 2e-4)
        source.request_stop()
    receiver.expect_allowed(s.completion_signatures(sender, env))
    got = {"value": lambda: receiver.expect_value()[0], "error": lambda: FAILED}.get(
        receiver.channel, lambda: STOPPED
    )()
    with contextlib.suppress(Raced):
        assert stop_after is not None or got == expected(tree)
    return receiver


@settings(max_examples=400)
@given(trees, st.none() | st.integers(0, 5))
def test_a_tree_completes_once_as_declared_and_leaves_no_thread(tree, stop_after):
    before = set(threading.enumerate())
    with ThreadPoolScheduler(1) as one, ThreadPoolScheduler(3) as several:
        receiver = check(tree, stop_after, [InlineScheduler(), one, several])
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    receiver.wait()


def test_a_tree_on_compiled_schedulers(compiled, pool):
    @settings(max_examples=300 if hasattr(compiled, "stream") else 100)
    @given(trees, st.none() | st.integers(0, 5))
    def check_tree(tree, stop_after):
        check(tree, stop_after, [compiled, compiled, pool])

    check_tree()
