"""`as_function` on NumPy's and CuPy's arrays, and its errors on a stream."""

import gc
import inspect
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

from senders import fork_join, just, when_all
from senders.algorithms import reduce, scan, select, transform
from senders.schedulers import as_function

from ...support import ROOT
from .support import sample, sums_matrix, weighted_sums


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def xp(request):
    return pytest.importorskip(request.param)


def test_one_value_comes_back_bare_in_the_arguments_library(xp):
    x, w, offsets = sample()
    found = as_function(weighted_sums)(xp.asarray(x), w=xp.asarray(w), offsets=xp.asarray(offsets))
    assert type(found) is xp.ndarray
    np.testing.assert_allclose(found.tolist(), sums_matrix(offsets) @ (x * w), rtol=1e-6)


def test_several_values_come_back_as_a_tuple_and_a_number_is_the_library_s(xp):
    both = as_function(lambda x: just(x) | fork_join(scan(), reduce()))
    sums, total = both(xp.asarray([3, 1, 4], np.float32))
    assert (sums.tolist(), total.tolist()) == ([3, 4, 8], 8)
    assert type(total) is (np.float32 if xp is np else xp.ndarray)


def test_arrays_are_found_inside_arguments_and_nested_senders(xp):
    each = as_function(lambda arrays: when_all(*[just(it) | scan() for it in arrays]))
    found = each([xp.asarray([1, 2], np.float32), xp.asarray([3, 4, 5], np.float32)])
    assert [it.tolist() for it in found] == [[1, 3], [3, 7, 12]]


def test_a_length_may_depend_on_the_data(xp):
    large = as_function(lambda x: just(x) | select(lambda it: it > 1))
    assert large(xp.asarray([3, 1, 4], np.float32)).tolist() == [3, 4]


def test_it_keeps_its_name_and_signature_and_works_as_a_method():
    class Account:
        factor = 10

        @as_function
        def balances(self, payments, *, reverse=False):
            """After each payment."""
            return just(payments * self.factor) | scan(reverse=reverse)

    method = Account().balances
    assert method(np.float32([1, 2])).tolist() == [10, 30]
    assert (method.__name__, method.__doc__) == ("balances", "After each payment.")
    assert list(inspect.signature(method).parameters) == ["payments", "reverse"]


def test_it_needs_a_function_that_returns_a_sender():
    def forgot_just(x):
        return scan()

    with pytest.raises(TypeError, match="result of .*forgot_just needs a sender, not scan"):
        as_function(forgot_just)(np.ones(2))
    with pytest.raises(TypeError, match=r"as_function\(build\)"):
        as_function(just(1))


def test_an_error_that_the_host_finds_is_raised_at_once_and_only_once(xp):
    function, x = as_function(weighted_sums), xp.ones(3, np.float32)
    with pytest.raises(ValueError, match="one shape"):
        function(x, x[:2], [0, 3])
    assert function(x, x, xp.asarray([0, 3], np.int32)).tolist() == [1, 2, 3]


def run(script, **environment):
    env = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


SCRIPT = """
import sys
import {} as xp
from senders import just
from senders.algorithms import segmented_scan
from senders.schedulers import as_function, scheduler_for, submit

def build(x, offsets):
    return just(x) | segmented_scan(offsets=offsets)

function, x, bad = as_function(build), xp.ones(3), xp.asarray([0, 9])
"""


def test_with_senders_sync_errors_are_raised_at_once_and_no_framework_is_imported(xp):
    ending = """
for start in (lambda: function(x, bad), lambda: submit(scheduler_for(x), build(x, bad))):
    try:
        start()
    except ValueError as error:
        print(error)
print({"torch", "jax"} & set(sys.modules))
"""
    done = run(SCRIPT.format(xp.__name__) + ending, SENDERS_SYNC="1")
    error = "segmented_scan: offsets[1] is 9, out of range for 3 rows"
    assert (done.stdout.splitlines(), done.stderr) == ([error, error, "set()"], "")


def test_a_kernel_s_error_is_raised_by_a_later_call_of_that_function_only(cp):
    function, other, x = as_function(weighted_sums), as_function(weighted_sums), cp.ones(3)
    good, bad = cp.asarray([0, 3]), cp.asarray([0, 9])
    with warnings.catch_warnings(action="error"):
        function(x, x, good)
        function(x, x, bad)
        cp.cuda.Device().synchronize()
        other(x, x, good)
        with pytest.raises(ValueError, match="out of range") as raised:
            function(x, x, good)
        assert any("earlier call" in it for it in raised.value.__notes__)
        assert function(x, x, good).tolist() == [1, 2, 3]


def test_an_error_is_a_warning_if_the_function_is_dropped(cp):
    function, x = as_function(weighted_sums), cp.ones(3)
    with pytest.warns(RuntimeWarning, match="out of range"):
        function(x, x, cp.asarray([0, 9]))
        del function
        cp.cuda.Device().synchronize()
        for _ in range(20):  # Later calls notice that the failed run has ended.
            as_function(lambda x: just(x) | transform(abs))(x).tolist()
        gc.collect()


@pytest.mark.gpu
def test_an_error_is_a_warning_at_exit_if_there_is_no_later_call():
    done = run(SCRIPT.format("cupy") + "function(x, bad); xp.cuda.Device().synchronize()")
    assert done.returncode == 0
    assert "RuntimeWarning" in done.stderr and "out of range" in done.stderr


def test_a_graph_that_cupy_captures_outlives_the_function(cp):
    function, x, offsets = as_function(weighted_sums), cp.ones(3), cp.asarray([0, 3])
    function(x, x, offsets)
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        found = function(x, x, offsets)
        graph = stream.end_capture()
        del function
        gc.collect()
        x.fill(2)
        graph.launch(stream)
        assert found.tolist() == [4, 8, 12]
