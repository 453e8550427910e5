"""One small function, and its twin in plain array arithmetic."""

import numpy as np
import pytest

from senders import just
from senders.algorithms import segmented_scan, transform

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def product(x, w):
    return x * w


def weighted_sums(x, w, offsets, init=None):
    return just(x, w) | transform(product) | segmented_scan(offsets=offsets, init=init)


def sums_matrix(offsets):
    """Multiplying by it gives each segment's running sums."""
    offsets = np.array(offsets.tolist() if hasattr(offsets, "tolist") else offsets)
    ids = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    return np.tril(ids[:, None] == ids).astype(np.float32)


def sample(n=7, count=3):
    """Two columns, and the offsets of `count` segments."""
    random = np.random.default_rng(n)
    x, w = random.uniform(0.5, 2, (2, n)).astype(np.float32)
    return x, w, np.array([0, *np.sort(random.integers(0, n, count - 1)), n], np.int32)
