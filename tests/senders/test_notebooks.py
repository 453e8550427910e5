"""Errors, interrupts and `await` in a real Jupyter kernel, and in tools that show tracebacks."""

import io
import pdb
import traceback

import pytest

from senders import just, sync_wait, then

from ..support import environment

SECONDS = 120


class Notebook:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, cell, interrupt_on=None):
        """The reply to the cell, and what it printed."""
        printed = []

        def on_output(message):
            if message["msg_type"] == "stream":
                printed.append(message["content"]["text"])
                if interrupt_on and interrupt_on in printed[-1]:
                    self.manager.interrupt_kernel()

        reply = self.client.execute_interactive(
            cell, timeout=SECONDS, output_hook=on_output, stop_on_error=False
        )
        return reply["content"], "".join(printed)


@pytest.fixture(scope="module")
def notebook():
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(SECONDS, env=environment())
    try:
        notebook = Notebook(manager, client)
        reply, _ = notebook.run(
            "%colors nocolor\nimport asyncio, numpy as np\nfrom senders import *\n"
            "from senders.algorithms import *\nfrom senders.schedulers import *\n"
            "pool = ThreadPoolScheduler(2)"
        )
        assert reply["status"] == "ok", reply
        yield notebook
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("work = just(3) | then(lambda n: n / 0)", "ZeroDivisionError"),
        ("work = starts_on(pool, just() | bulk(4, lambda i: [][i]))", "IndexError"),
        ("work = from_async(asyncio.sleep, 'long')", "TypeError"),
        (
            "work = starts_on(default_scheduler(), just(np.ones(3)) | bulk(4, lambda i, x: x[i]))",
            "IndexError",
        ),
    ],
)
@pytest.mark.parametrize("consumer", ["sync_wait(work)", "await work"])
def test_an_uncaught_error_shows_the_line_that_built_its_step(notebook, line, error, consumer):
    assert notebook.run(line)[0]["status"] == "ok"
    reply, printed = notebook.run(consumer)
    assert reply["ename"] == error
    assert line in "".join(reply["traceback"])
    assert "Unexpected exception" not in printed


def test_await_and_sync_wait_both_work_in_a_cell(notebook):
    cell = "work = from_async(asyncio.sleep, 0, 7)\nprint(await work, sync_wait(work))"
    assert notebook.run(cell)[1] == "(7,) (7,)\n"


@pytest.mark.parametrize("consumer", ["sync_wait(work)", "await work"])
def test_an_interrupt_stops_the_work_and_the_kernel_goes_on(notebook, consumer):
    cell = (
        # ipykernel 7 interrupts an `await`, even of `asyncio.sleep`, only when its loop next wakes.
        "for second in range(1, 30): asyncio.get_running_loop().call_later(second, int)\n"
        "begun = schedule_after(pool, 0.2) | then(lambda: print('begun', flush=True))\n"
        f"work = when_all(schedule_after(pool, 1e4), begun)\n{consumer}"
    )
    reply, _ = notebook.run(cell, interrupt_on="begun")
    assert reply["ename"] in ("KeyboardInterrupt", "CancelledError")
    assert notebook.run("pool.close(); pool = ThreadPoolScheduler(2); print(1)")[1] == "1\n"


@pytest.fixture
def error():
    failing = just(3) | then(lambda n: n / 0)
    with pytest.raises(ZeroDivisionError) as caught:
        sync_wait(failing)
    return caught


def test_tools_show_the_line_that_built_the_step(error):
    shown = "".join(traceback.format_exception(error.value))
    assert "in error\n    failing = just(3) | then(lambda n: n / 0)\n  File" in shown
    assert "failing = just(3)" in str(error.getrepr())

    said = io.StringIO()
    debugger = pdb.Pdb(stdin=io.StringIO("up\nquit\n"), stdout=said, nosigint=True, readrc=False)
    debugger.reset()
    debugger.interaction(None, error.tb)
    assert "error()\n-> failing = just(3)" in said.getvalue()


def test_rich_shows_it_too(error):
    pytest.importorskip("rich")
    from rich.console import Console
    from rich.traceback import Traceback

    console = Console(file=io.StringIO(), width=200)
    console.print(Traceback.from_exception(error.type, error.value, error.tb))
    assert " in error" in console.file.getvalue()
