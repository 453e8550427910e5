"""Pickling senders together with the text of their functions, which a compiler will need."""

import io
import linecache
import pickle
import sys
import tokenize
from collections.abc import Iterator
from types import FunctionType
from typing import Any

# Source text that came with functions from other processes, oldest first. It is not keyed by file
# name, because cloudpickle may change that.
_carried: dict[str, None] = {}
_MOST_CARRIED = 256


def texts_of(function: FunctionType) -> Iterator[str]:
    """Whole files or cells that may hold the function's source, the likeliest first."""
    file = function.__code__.co_filename
    yield "".join(linecache.getlines(file, function.__globals__))
    if by_code := getattr(linecache, "_getlines_from_code", None):  # the prompt of Python 3.13
        yield "".join(by_code(function.__code__))
    if file == "<string>":  # `python -c TEXT`, or `python -cTEXT`
        for word in sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]:
            yield word.removeprefix("-c")
    try:
        with tokenize.open(file) as fresh:  # The cache may hold lines from before a reload.
            yield fresh.read()
    except (OSError, SyntaxError, ValueError):
        pass
    yield from (
        text for text in reversed(list(_carried)) if function.__code__.co_name.strip("<>") in text
    )


def dump_with_source(value: Any) -> bytes:
    """Pickle `value` with its functions' source.

    Uses `cloudpickle`, if installed, which lambdas and local functions need.
    """
    try:
        from cloudpickle import Pickler
    except ImportError:
        Pickler = pickle.Pickler
    texts: dict[str, None] = {}

    class WithSource(Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            if hasattr(type(item), "_reduce_plainly"):
                return item._reduce_plainly()
            reduced = getattr(super(), "reducer_override", lambda _: NotImplemented)(item)
            if isinstance(item, FunctionType) and reduced is not NotImplemented:  # by value
                texts.update(dict.fromkeys(filter(None, texts_of(item))))
            return reduced

    WithSource(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    pickle.dump(texts, stream)
    return stream.getvalue()


def load_with_source(pickled: bytes) -> Any:
    value = pickle.load(stream := io.BytesIO(pickled))
    for text in pickle.load(stream):
        _carried[text] = _carried.pop(text, None)
    for text in list(_carried)[:-_MOST_CARRIED]:
        _carried.pop(text, None)
    return value
