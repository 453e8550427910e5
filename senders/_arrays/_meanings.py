"""Finds the operations for which a subclass or a container behaves unlike a NumPy array.

Such an operation is called a "use", and has its Python name, such as `__add__` or `shape`. The
different kinds of indexing have the names below.
"""

import inspect
import sys
from typing import Any, NamedTuple

import numpy as np

ELEMENT, ROW, SLICE = "an element", "a row", "a slice"
ELEMENT_OF_SLICE = "an element of a slice"
_INDEXING = frozenset({ELEMENT, ROW, SLICE, ELEMENT_OF_SLICE})
_READS = _INDEXING | {"__iter__", "__contains__"}

# These libraries' classes index and compute as NumPy does, except as `meaning_of` says.
_TRUSTED = frozenset({"builtins", "numpy", "torch", "cupy", "jax", "jaxlib", "numba", "ml_dtypes"})
_TRUSTED |= {"pandas", "polars", "pyarrow", "xarray", "dask", "h5py", "zarr"}
_POSITIONAL_IN_PANDAS_2 = ("string", "datetime64", "timedelta64", "period", "date", "boolean")


class Meaning(NamedTuple):
    refused: frozenset[str] = frozenset()  # the uses that differ from NumPy's
    reason: str = ""
    python_numbers: frozenset[str] = frozenset()  # the uses that give Python numbers, not NumPy's
    is_by_label: bool = False  # whether an index is a label, so that -1 is a `KeyError`
    aligns: bool = False  # whether arithmetic pairs the operands' elements by label


def _library_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def overrides(kind: type, name: str) -> bool:
    """Whether `kind` takes this attribute from a class that is not known to follow NumPy."""
    for base in kind.__mro__:
        if name in vars(base):
            found = vars(base)[name]
            # `enum` copies its methods into each class. Only `~` differs from an int's.
            if _library_of(base) == "enum" or (
                inspect.isfunction(found) and found.__module__ == "enum"
            ):
                return name == "__invert__"
            return _library_of(base) not in _TRUSTED
    return False


def overridden_for(kind: type, use: str) -> str | None:
    """The method by which an array of this class gives `use` a meaning of its own, if any."""
    if use in _INDEXING or use == "__iter__":
        methods = ["__getitem__", "__iter__", "__reversed__"][: 1 if use in _INDEXING else 3]
    else:
        methods = [use]
    return next((it for it in (*methods, "__torch_function__") if overrides(kind, it)), None)


class _PlainTypes(dict[type, bool]):
    """Whether a class's arrays behave exactly like NumPy's. It is a dict so guards are fast."""

    def __missing__(self, kind: type) -> bool:
        libraries = set(map(_library_of, kind.__mro__))
        is_plain = libraries <= {"builtins", "numpy", "torch", "cupy", "senders"}
        return self.setdefault(kind, is_plain and not issubclass(kind, np.matrix))


is_plain_type = _PlainTypes()


def meaning_of(container: Any) -> Meaning:
    libraries = set(map(_library_of, type(container).__mro__))
    if "pandas" in libraries:
        meaning = _of_pandas(container)
    elif "polars" in libraries:
        meaning = Meaning(python_numbers=frozenset({ELEMENT, "__iter__"}))
    else:
        meaning = Meaning(aligns="xarray" in libraries)
    if not libraries & {"pandas", "polars", "pyarrow"}:
        return meaning
    if hasattr(type(container), "columns"):
        by_position = {SLICE, ELEMENT} if "polars" in libraries else {SLICE}
        if "polars" in libraries and not _has_one_type_and_no_nulls(container):
            by_position = set()
        return meaning._replace(
            refused=_READS - by_position, reason="is indexed and looped over by its columns"
        )
    if _has_nulls(container):
        return meaning._replace(refused=_READS, reason="has nulls, which a kernel would see as NaN")
    return meaning


def _has_one_type_and_no_nulls(frame: Any) -> bool:
    return len(set(frame.dtypes)) == 1 and not any(map(_has_nulls, frame.get_columns()))


def _has_nulls(column: Any) -> bool:
    if hasattr(column, "isna"):  # With a NumPy dtype, NaN is a number and not a null.
        return not isinstance(column.dtype, np.dtype) and bool(column.isna().any())
    count = getattr(column, "null_count", 0)
    return bool(count() if callable(count) else count)


def _of_pandas(container: Any) -> Meaning:
    pd = sys.modules["pandas"]

    is_numpys = isinstance(getattr(container, "dtype", None), np.dtype)
    meaning = Meaning(
        python_numbers=frozenset({"__iter__"} if is_numpys else ()),
        aligns=isinstance(container, pd.Series | pd.DataFrame),
    )
    if not isinstance(container, pd.Series):
        return meaning
    index, refused = container.index, {"__contains__"}
    if pd.__version__.startswith("2.") and index.inferred_type in _POSITIONAL_IN_PANDAS_2:
        return meaning._replace(refused=frozenset(refused), reason="is searched by label")
    refused.add(ELEMENT_OF_SLICE)
    if index.dtype.kind not in "iu" or not index.equals(pd.RangeIndex(len(index))):
        refused |= {ELEMENT, SLICE} if index.dtype.kind == "f" else {ELEMENT}
    return meaning._replace(
        refused=frozenset(refused), reason="is indexed and searched by label", is_by_label=True
    )


def are_aligned(left: Any, right: Any) -> bool:
    """Whether arithmetic by label gives the same pairs and layout as NumPy's broadcasting."""
    if hasattr(type(left), "axes") and hasattr(type(right), "axes"):
        pairs = zip(left.axes[::-1], right.axes[::-1], strict=False)
        return all(one.equals(other) for one, other in pairs)
    if not (hasattr(type(left), "dims") and hasattr(type(right), "dims")):
        return False
    if not left.ndim or not right.ndim:
        return True
    if (left.dims[-right.ndim :], left.shape[-right.ndim :]) != (right.dims, right.shape):
        return False
    shared = set(left.indexes) & set(right.indexes)
    return all(left.indexes[it].equals(right.indexes[it]) for it in shared)
