"""The members of the C++ `struct Program` that have been written so far."""

from ._ir import ADDRESS, TRUE, Block, Expression, Method, Return, Variable
from ._names import Names
from ._values import Array


class Struct:
    def __init__(self, names: Names) -> None:
        self._names = names
        self.members: list[str | Method] = []  # A string declares a type or a constant.
        self.outputs: list[Variable] = []
        # The outputs that have an element for each index, with the size of that element in bytes.
        self.columns: dict[Variable, int] = {}
        # An ordered set of the array arguments that are used at the kernel's index.
        self.rows: dict[Array, None] = {}
        # Whether a launch may go through those arrays one line at a time (see `_variants`).
        self.has_lines = False
        # Whether the lines run along a fold's axis, and so may have any stride.
        self.has_axis = False
        self.is_in_bounds: Expression = TRUE  # what must hold before a call with `is_proven`
        # Number arguments that are at most the launch's size, and so have 32 bits in `packed()`.
        self.sizes: list[Variable] = []

    def declare(self, line: str) -> None:
        self.members.append(line)

    def function(self, signature: str, result: Expression, *, is_static: bool = False) -> None:
        """Add a method that only returns `result`."""
        self.members.append(Method(signature, Block([Return(result)]), is_static))

    def define(self, **constants: int | bool) -> None:
        for name, value in constants.items():
            self.declare(f"static constexpr {type(value).__name__} {name} = {str(value).lower()};")

    def output(self, name: str) -> Variable:
        """Add a field that points to a new result. It is null when that result is unused."""
        self.outputs.append(pointer := Variable(self._names.fresh(name), ADDRESS))
        return pointer
