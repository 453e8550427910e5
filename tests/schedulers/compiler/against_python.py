"""Runs a function as plain Python and as a kernel, and checks that the two agree."""

import copy
import importlib.util

import numpy as np
import pytest

from senders import CompileError, bulk, then

from ...support import on_host, run


def assert_alike(got, expected):
    if isinstance(expected, tuple):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
        return
    assert np.asarray(got).dtype == np.asarray(expected).dtype, (got, expected)
    dtype = np.asarray(expected).dtype
    rtol = 16 * float(np.finfo(dtype).eps) if dtype.kind in "fc" else 0
    np.testing.assert_allclose(on_host(got), expected, rtol=rtol, atol=rtol, strict=True)


def agrees(scheduler, fn, *values, rows=None):
    """Assert that `fn` returns, raises and writes the same as a kernel and as plain Python.

    With `rows`, it runs in a `bulk` of that size. Otherwise it runs in a `then`.
    """
    mine, theirs = copy.deepcopy(values), copy.deepcopy(values)
    step = then(fn) if rows is None else bulk(rows, fn)
    try:
        with np.errstate(all="ignore"):
            expected = fn(*theirs) if rows is None else [fn(i, *theirs) for i in range(rows)]
    except Exception as error:
        with pytest.raises(type(error)) as raised:
            run(scheduler, step, *mine)
        assert not isinstance(raised.value, CompileError), raised.value
        return
    sent = run(scheduler, step, *mine)
    if rows is None and expected is not None:
        assert_alike(sent[0], expected)
    assert_alike(mine, theirs)


def refuses(scheduler, fn, *values, match, rows=None):
    with pytest.raises(CompileError, match=match) as refusal:
        run(scheduler, then(fn) if rows is None else bulk(rows, fn), *values)
    assert "Remedy" in str(refusal.value)


def module_of(text, folder):
    (path := folder / "written.py").write_text(text, encoding="utf-8")
    spec = importlib.util.spec_from_file_location("written", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module
