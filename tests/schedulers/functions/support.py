"""One small pipeline, and the same computation in plain array arithmetic."""

import dataclasses
import types

import numpy as np
import pytest

from senders import just
from senders.algorithms import segmented_scan, transform
from senders.schedulers import as_function

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def product(x, w):
    return x * w


def weighted_sums(x, w, offsets, init=None):
    return just(x, w) | transform(product) | segmented_scan(offsets=offsets, init=init)


@dataclasses.dataclass(slots=True)
class Slotted:
    k: object


def holders(k):
    """A module, a class and several kinds of instance, each with the attribute `k`."""
    module, kind = types.ModuleType("settings"), type("Settings", (), {"k": k})
    module.k, instance = k, type("Plain", (), {})()
    instance.k = k
    return module, kind, kind(), instance, Slotted(k), types.SimpleNamespace(k=k)


def scaled_in_a_loop(x):
    """Return `6 * x`, using closures whose captured variables all change before this returns."""
    table, array = [0.0], np.zeros(1, np.float32)
    for k in (2.0, 3.0):
        table[0] = array[0] = k
        scaled = transform(lambda x, a: x * (k + table[0] + a) / 3)
        x = as_function(lambda x: just(x, array) | scaled)(x)
    k = table[0] = array[0] = 0.0
    return x


def sums_matrix(offsets):
    """The matrix that turns a column into the running sums of each segment."""
    offsets = np.array(offsets.tolist() if hasattr(offsets, "tolist") else offsets)
    ids = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    return np.tril(ids[:, None] == ids).astype(np.float32)


def sample(n=7, count=3):
    """Two columns, and the offsets of `count` segments."""
    random = np.random.default_rng(n)
    x, w = random.uniform(0.5, 2, (2, n)).astype(np.float32)
    return x, w, np.array([0, *np.sort(random.integers(0, n, count - 1)), n], np.int32)
