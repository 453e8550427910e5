"""The members of the C++ `struct Program` that have been written so far."""

from ._ir import ADDRESS, TRUE, Block, Expression, Method, Return, Variable
from ._names import Names
from ._values import Array


class Struct:
    def __init__(self, names: Names) -> None:
        self._names = names
        self.members: list[str | Method] = []  # A text declares a type or a constant.
        self.outputs: list[Variable] = []
        self.columns: dict[
            Variable, int
        ] = {}  # the outputs with a row for each index, and its size
        self.rows: dict[Array, None] = {}  # the arguments whose row at the kernel's index it uses
        self.has_lines = False  # whether its rows can also be reached along one line
        self.has_axis = False  # whether that line is a fold's, and so may have any stride
        self.is_in_bounds: Expression = TRUE  # what must hold before a call with `is_proven`
        self.sizes: list[Variable] = []  # arguments that are at most the size of the launch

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
