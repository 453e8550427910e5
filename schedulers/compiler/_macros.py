"""Macros: callables that write their own IR, instead of being inlined from Python source."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NoReturn

from senders import CompileError
from senders._internal import HasOwnForm

from ._program import Program
from ._values import Value


class Macro(HasOwnForm, ABC):
    """A callable that writes its own IR when a kernel calls it.

    Kernels are cached by the macro's identity. So reuse each instance, and keep none of the user's
    objects in it. Bind the user's functions to it with `functools.partial`.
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
