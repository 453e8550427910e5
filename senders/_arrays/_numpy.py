"""NumPy's arrays."""

import ctypes
import sys
from typing import Any, NoReturn

import numpy as np

from ._adapter import Adapter, Locator
from ._view import View, on_host

# The array flags that describe only layout and ownership. The other flags say who may write.
_LAYOUT_FLAGS = 0x107
# NumPy's ABI puts the data pointer right after the object header. It is read from there because
# each of NumPy's own ways to get it is slower than everything else that a plan reads.
_ADDRESS_AT = object.__basicsize__
_word_at = ctypes.c_size_t.from_address


def _address_of(array: Any) -> int:
    return _word_at(id(array) + _ADDRESS_AT).value


def refuse_masked() -> NoReturn:
    raise TypeError("a masked array would lose its mask here; pass array.filled(value) instead")


class _NumPy(Adapter):
    name, class_name = "numpy", "ndarray"

    def describe(self, array: Any) -> View:
        if isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
            refuse_masked()
        return on_host(array, np.asarray(array), self)

    def locator(self, view: View) -> Locator | None:
        if type(view.source) is not np.ndarray:
            return None
        guards = [
            ("{0}.dtype == {1}", view.dtype),
            (f"{{0}}.flags.num | {_LAYOUT_FLAGS} == {{1}}", view.source.flags.num | _LAYOUT_FLAGS),
        ]
        return Locator(guards, _address_of, "{0}.shape", "{0}.strides")


NUMPY = _NumPy()
