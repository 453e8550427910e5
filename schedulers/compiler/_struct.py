"""The members of the C++ `struct Program` that have been written so far."""

from ._code import Names


class Struct:
    def __init__(self, names: Names) -> None:
        self._names = names
        self.members: list[str] = []  # lines of C++
        self.outputs: list[str] = []
        self.sizes: list[str] = []  # arguments that are at most the size of the launch

    def declare(self, line: str) -> None:
        self.members.append(line)

    def define(self, **constants: int | bool) -> None:
        for name, value in constants.items():
            self.declare(f"static constexpr {type(value).__name__} {name} = {str(value).lower()};")

    def output(self, name: str) -> str:
        """Add a field that points to a new result. It is null when that result is unused."""
        self.outputs.append(name := self._names.fresh(name))
        return name
