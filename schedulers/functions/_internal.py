"""What the other packages may use of this one. None of it is public."""

from ._function import as_function

__all__ = ["as_function"]
