"""Plans, pictures, traces and tracebacks."""

import json
import re
import runpy
import shutil
import traceback
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

from senders import (
    CompileError,
    Sender,
    adaptor,
    bulk,
    conditional,
    continues_on,
    enqueue,
    fork_join,
    just,
    let_value,
    repeat_n,
    repeat_until,
    split,
    starts_on,
    sync_wait,
    then,
    trace,
    when_all,
)
from senders.algorithms import reduce, scan, segmented_reduce, transform
from senders.schedulers import explain
from senders.schedulers.cuda import _nvrtc

from ..support import counting, is_gpu, resident

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def bump(i, a):
    a[i] += 1


def test_a_plan_shows_places_fusion_copies_and_waits_and_runs_nothing(compiled, pool):
    x = np.zeros(3)
    work = (
        just(x)
        | continues_on(compiled)
        | bulk(3, bump)
        | transform(abs)
        | scan()
        | continues_on(pool)
        | then(print)
    )
    with counting() as used:
        plan = explain(work)
    expected = f"""\
on the waiting thread:
  just(<float64[3]>)
on {compiled}:
  continues_on({compiled})
  copy to the device: <float64[3]>
  kernel 1:
    bulk(3, bump)
  kernel 2, fused:
    transform(abs)
    scan(add)
  host wait
  copy to the host: <float64[3]> x 2
on {pool}:
  continues_on({pool})
  then(print)""".split("\n")
    assert str(plan).split("\n") == [
        it for it in expected if is_gpu(compiled) or not ("copy" in it or "host wait" in it)
    ]
    assert (vars(used), x.any()) == ({"compiles": 0, "launches": 0, "host_waits": 0}, False)
    assert [f'"{__file__}"' in it.source for it in plan.kernels] == [True, False]


def test_a_plan_says_what_is_decided_at_run_time(compiled):
    work = (
        just(1)
        | then(lambda x: x)
        | continues_on(compiled)
        | then(abs)
        | let_value(just)
        | then(abs)
    )
    assert str(explain(work)).count("decided at run time") == 2


def test_a_plan_reaches_into_loops_and_branches(compiled):
    body = conditional(lambda a: a[0] > 1, transform(abs), transform(abs) | scan())
    work = starts_on(
        compiled,
        just(np.ones(3))
        | repeat_until(lambda a: a[0] > 5, repeat_n(50, body))
        | fork_join(reduce(), reduce(max)),
    )
    printed = str(explain(work))
    assert printed.count("host wait\n") == is_gpu(compiled)
    for words in (
        "repeat_until(lambda a: a[0] > 5)",
        "repeat_n(50)",
        "conditional(lambda a: a[0] > 1)",
        "fused",
        "fork_join",
        "reduce(max)",
    ):
        assert words in printed


@pytest.mark.parametrize(
    ("steps", "helper"),
    [
        (segmented_reduce(ids=[0, 0, 1], count=2, spread=True), "kernel 2: prepares for the next"),
        (conditional(lambda a: a[0] > 1, transform(abs), scan()), "above: predicate"),
        (repeat_until(lambda a: a[0] > 5, transform(lambda x: x * 1.5)), "above: transform"),
    ],
)
def test_a_plan_numbers_all_its_kernels_in_the_order_shown(native, steps, helper):
    plan = explain(just(np.ones(3, int)) | continues_on(native) | steps | reduce(max))
    numbers = [int(it) for it in re.findall(r"kernel (\d+)", str(plan))]
    assert list(dict.fromkeys(numbers)) == list(range(1, len(plan.kernels) + 1))
    assert helper in str(plan)
    assert str(plan).endswith(f"kernel {len(plan.kernels)}:\n    reduce(max)")


def test_a_plan_names_lambdas_by_their_text_and_leaves_the_steps_alone():
    one, other = lambda x: x + 1, lambda x: lambda: x - 1
    work = just(1) | then(one) | then(partial(other)) | split() | bulk(1, lambda i, _: other(i)())
    before = repr(work)
    assert str(explain(work | then(one))).split("\n")[1:] == [
        "  just(1) | then(lambda x: x + 1) | then(partial(lambda x: lambda: x - 1)) | split()",
        "  bulk(1, lambda i, _: other(i)())",
        "  then(lambda x: x + 1)",
    ]
    assert (repr(work), before.count("<lambda>")) == (before, 3)


def test_a_lambda_that_is_long_edited_or_without_source_is_named_by_its_line(tmp_path):
    path = tmp_path / "theirs.py"
    path.write_text(f"long = lambda x: {'x + ' * 20}x\nedited = lambda x: x + 1\n")
    loaded = runpy.run_path(str(path))
    path.write_text(path.read_text().replace("x + 1", "x - 1"))
    typed = eval(compile("lambda x: x", "<typed>", "eval"))
    shown = str(explain(just(1) | then(loaded["long"]) | then(loaded["edited"]) | then(typed)))
    assert re.findall("<lambda at (.*)>", shown) == ["theirs.py:1", "theirs.py:2", "<typed>:1"]


class Holder(Sender):
    __slots__ = ("held",)

    def __init__(self, held):
        self.held = held

    def connect(self, receiver):
        raise AssertionError("a plan runs nothing")


def test_a_plan_shows_the_steps_that_a_users_sender_holds(native):
    work = just(np.ones(3)) | continues_on(native) | scan()
    for held in (work, [work, 1], {"work": work}, Holder(work)):
        plan = explain(Holder(held) | then(print))
        assert re.search(r"(?s)Holder  \[holds .*kernel 1:\n +scan\(add\)\n  then", str(plan))
        assert len(plan.kernels) == 1
    assert str(explain(Holder(None))).endswith(":\n  Holder")


def test_a_plan_shows_a_users_adaptor_in_a_loop(native):
    body = scan() | adaptor(lambda sender: Holder(sender))()
    shown = str(explain(just(np.ones(3)) | continues_on(native) | repeat_n(2, body)))
    assert re.search(r"(?s)repeat_n.*Holder.*\(the values so far\)\n +kernel 1:\n +scan", shown)


def test_a_users_sender_may_hold_itself_a_long_chain_or_what_cannot_be_compiled(native):
    circle = chain = Holder(None)
    circle.held = circle
    assert str(explain(circle)).count("Holder") == 2
    for _ in range(2000):
        chain = Holder(chain)
    assert "too deep" in str(explain(chain))
    good = just(1) | continues_on(native) | then(abs)
    plan = explain(Holder([when_all(Holder(good), good | then(lambda _: {})), good]))
    assert "not planned: CompileError" in str(plan)
    assert (re.findall(r"kernel \d", str(plan)), len(plan.kernels)) == (["kernel 1"], 1)


def test_enqueue_is_no_wait_in_a_plan(gpu):
    work = just(np.ones(3)) | continues_on(gpu) | scan() | enqueue(abs) | scan()
    assert str(explain(work)).count("host wait") == 1


def test_a_plan_shows_a_copy_back_only_where_the_work_leaves_the_stream(gpu):
    def ending(adaptor):
        lines = str(explain(just(np.ones(3)) | continues_on(gpu) | adaptor)).split("\n  host wait")
        assert "copy to the host" not in lines[0]
        return lines[1].strip()

    assert ending(transform(abs) | enqueue(np.sort)) == ""
    assert ending(bulk(3, bump) | enqueue(np.sort)) == "copy to the host: <float64[3]>"
    halved = conditional(lambda x: x < 1, then(lambda x: x), then(lambda x: x / 2))
    assert ending(reduce() | halved) == "copy to the host: a number"


def test_a_plan_raises_what_cannot_be_compiled(native):
    with pytest.raises(CompileError, match="a dict"):
        explain(just() | continues_on(native) | then(lambda: {}))
    with pytest.raises(ValueError, match="sm_90"):
        explain(just(), arch="H100")


@pytest.mark.nvrtc
@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_89", "sm_90", "sm_120"])
def test_kernels_compile_for_a_gpu_that_is_not_here(native, arch):
    kernels = explain(
        just(np.ones(3)) | continues_on(native) | bulk(3, bump) | scan(), arch=arch
    ).kernels
    assert [f".target {arch}" in it.ptx for it in kernels] == [True, True]
    assert _nvrtc.compiled('#include "control.cuh"\n', arch).startswith(b"\x7fELF")


def texts_in(drawable):
    picture = ElementTree.fromstring(drawable._repr_mimebundle_()["image/svg+xml"])
    assert {it.tag.rpartition("}")[2] for it in picture.iter()} <= {
        "svg",
        "g",
        "title",
        "text",
        "path",
        "polygon",
        "ellipse",
    }
    return [it.text.strip() for it in picture.iter("{http://www.w3.org/2000/svg}text")]


@needs_graphviz
def test_a_sender_and_a_plan_draw_themselves(native):
    work = (
        when_all(just(np.ones(2)), just([1, 2])) | continues_on(native) | transform(max) | reduce()
    )
    assert {"NativeScheduler(3)", "transform(max)", "set_value(ndarray, list)"} <= set(
        texts_in(work)
    )
    assert {"kernel 1, fused", "set_value(float64)"} <= set(texts_in(explain(work)))


@needs_graphviz
def test_a_users_names_stay_text_in_a_picture():
    def awkward(x):
        return x

    awkward.__name__ = '"] <b>&amp;\\N</b> {x}'
    assert f"then({awkward.__name__})" in texts_in(just(1) | then(awkward))


@needs_graphviz
def test_a_lambdas_text_and_a_senders_name_stay_text_in_a_picture():
    awkward = type('"] <i>&lt;', (Holder,), {})
    texts = texts_in(explain(awkward(just(1) | then(lambda x: '"] <b>&amp;\\N</b>'))))
    assert {awkward.__name__, r"""then(lambda x: '"] <b>&amp;\\N</b>')"""} <= set(texts)


def test_without_graphviz_a_picture_is_text(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert just(1)._repr_mimebundle_() == {"text/plain": "just(1)"}


def test_a_trace_records_each_event_where_it_happened(compiled, pool, tmp_path):
    work = (
        just(resident(compiled, np.ones(3)))
        | continues_on(compiled)
        | bulk(3, bump)
        | repeat_n(99, bulk(3, bump))
        | continues_on(pool)
        | then(len)
    )
    with trace() as t:
        sync_wait(work)
    sync_wait(work)
    kinds = [event.kind for event in t.events]
    assert (kinds[:2], kinds.count("set_value"), kinds[-1]) == (
        ["connect", "start"],
        1,
        "set_value",
    )
    kernel = next(it for it in t.events if it.kind == "kernel")
    assert (kernel.name, kernel.duration > 0) == ("bulk(3, bump)", True)
    assert kernel.where.startswith("stream 0x" if is_gpu(compiled) else "NativeScheduler")
    assert any("ThreadPoolScheduler" in line and "then(len)" in line for line in str(t).split("\n"))

    t.save(tmp_path / "trace.json")
    saved = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {it["tid"]: it["args"]["name"] for it in saved if it["ph"] == "M"}
    first = next(it for it in saved if it.get("cat") == "kernel")
    assert (tracks[first["tid"]], first["ph"], first["dur"]) == (
        kernel.where,
        "X",
        pytest.approx(kernel.duration * 1e6),
    )


def divide(x):
    return 60 // int(x)


def divide_at(i, a):
    divide(a[i])


@pytest.mark.parametrize("name", ["then", "bulk", "transform"])
def test_a_traceback_leads_to_the_step_and_into_the_function(scheduler, name):
    steps = {
        "then": then(lambda a: a[0]) | then(divide),
        "bulk": bulk(2, divide_at),
        "transform": transform(abs) | transform(divide) | scan(),
    }
    work = just(resident(scheduler, np.zeros(2))) | continues_on(scheduler) | steps[name]
    for _ in range(3):
        with pytest.raises(ZeroDivisionError) as caught:
            sync_wait(work)
        frames = traceback.extract_tb(caught.tb)
        mine = [it.line for it in frames if it.filename == __file__]
        assert (mine[1].startswith(f'"{name}": '), mine[-1]) == (True, "return 60 // int(x)")
        assert len(frames) - len(mine) <= 3
