"""Callables that write their own code, where a function's would be inlined."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NoReturn

from senders import CompileError
from senders._internal import HasOwnForm

from ._program import Program
from ._values import Value


class Macro(HasOwnForm, ABC):
    """Kernels are cached by the instance, so keep each one, and let it hold nothing of the user's.

    Bind the user's functions to it with `functools.partial`.
    """

    @abstractmethod
    def expand(self, program: Program, args: Sequence[Value]) -> Value:
        """Write the code of a call, and return its result."""

    def __call__(self, *args: Any) -> NoReturn:
        raise CompileError(
            "gradients need a C++ compiler and the source of the functions, and cannot be found "
            "in plain Python\nRemedy: install a C++ compiler or name one in CXX, and define the "
            "functions in a file or a notebook."
        )
