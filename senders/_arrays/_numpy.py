"""NumPy's arrays."""

import sys
from typing import Any, NoReturn

import numpy as np

from ._adapter import Adapter
from ._view import View, on_host


def refuse_masked() -> NoReturn:
    raise TypeError("a masked array would lose its mask here; pass array.filled(value) instead")


class _NumPy(Adapter):
    name, class_name = "numpy", "ndarray"

    def describe(self, array: Any) -> View:
        if isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
            refuse_masked()
        return on_host(array, np.asarray(array), self)


NUMPY = _NumPy()
