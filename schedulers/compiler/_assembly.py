"""Puts compiled calls together as one C++ `struct Program`, whose fields are its arguments."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from senders._internal import context_manager

from ._captures import Reader
from ._code import Block
from ._compiler import Compiler
from ._hoisting import Gates, gated
from ._program import Site, Unreachable

_SHORT_STATEMENTS = 80


class Compiled(NamedTuple):
    """It refers to none of the functions or arrays from which it was made."""

    source: str
    reader: Reader
    number_layout: str  # of the fields after `launch`, for `struct.pack`
    array_layout: str
    written: frozenset[int]  # of the arrays that the reader finds
    sites: tuple[Site, ...]
    prints: bool


class Assembly(Compiler):
    def __init__(self, roots: Sequence[Any]) -> None:
        super().__init__(roots)
        self._members: list[str] = []
        self._outputs: list[str] = []
        self._is_short: bool | None = None
        self.sizes: list[str] = []  # arguments that are at most the size of the launch
        self.sequential = False
        self.groups_indices = True
        self.can_wait = False  # whether `apply` can wait for the kernel before it

    def declare(self, line: str) -> None:
        self._members.append(line)

    def define(self, **constants: int | bool) -> None:
        for name, value in constants.items():
            self.declare(f"static constexpr {type(value).__name__} {name} = {str(value).lower()};")

    def output(self, name: str) -> str:
        """A pointer to new memory, passed after the arrays. It is null if nobody reads that."""
        self._outputs.append(name := self.names.fresh(name))
        return name

    @context_manager
    def method(
        self, signature: str | None, result: str = "true", gates: Gates | None = None
    ) -> Iterator[None]:
        """Write a method, or with no signature, code that is only tried for its types.

        Where the code cannot go on, the `with` block is left.
        """
        whole, body = Block(f"INLINE {signature} const"), Block()
        self.declarations, self.location, self.may_fail = Block(), None, False
        whole.lines.append(self.declarations)
        with self.inside(body), contextlib.suppress(Unreachable):
            yield
            if result:
                self.emit(f"return {result};")
        whole.lines += gated(body, gates) if gates else [body]
        if signature:
            self._members += ["", *whole.render()]

    def judge_length(self) -> bool:
        """Whether the methods so far are short. The first answer stands.

        Unrolling pays for short code, and multiplies the time to compile long code.
        """
        if self._is_short is None:
            statements = sum(line.endswith(";") for line in self._members)
            self._is_short = not self.has_loops and statements <= _SHORT_STATEMENTS
        return self._is_short

    def _declare_packed(self) -> None:
        """Restate the layouts, so that the C++ compiler can share and narrow the arithmetic."""
        first_of_rank: dict[int, str] = {}
        with self.method("Program packed()", "self"):
            self.emit("Program self = *this;")
            for array, _ in self.arrays:
                if array.ndim:
                    like = (
                        first_of_rank.setdefault(array.ndim, array.code)
                        if array.ndim > 1
                        else array.code
                    )
                    self.emit(f"pack<{array.element.cpp}>(self.{array.code}, {like});")
            for size in self.sizes:
                self.emit(f"self.{size} = u32({size});")

    def finish(self) -> Compiled:
        self._declare_packed()
        fields = ["Launch launch;", *(declaration for declaration, _, _ in self.numbers)]
        fields += [f"Array<{array.ndim}> {array.code};" for array, _ in self.arrays]
        fields += [f"char* {name};" for name in self._outputs]
        words = max([1, *(sum(kind.words for kind in site.kinds) for site in self.sites)])
        lines = [*fields, "", f"using Fault = FaultOf<{words}>;", *self._members]
        body = "\n".join(it if it[:1] in "#" else f"    {it}" for it in lines)
        # Most programs have no complex number, and compile sooner without that header.
        headers = ["launch.h", "arrays.h", *["complex.h"] * ("c64" in body or "c128" in body)]
        includes = "".join(f'#include "{it}"\n' for it in headers)

        layout = "".join(f"Q{2 * array.ndim}q" for array, _ in self.arrays)
        read = self.captures.reader(
            [text for _, _, texts in self.numbers for text in texts],
            [it for _, it in self.arrays],
            self.held,
            self.shown,
        )
        return Compiled(
            f"{includes}\nstruct Program {{\n{body}\n}};\n",
            read,
            "".join(code for _, code, _ in self.numbers),
            layout + "Q" * len(self._outputs),
            frozenset(self.written),
            tuple(self.sites),
            self.prints,
        )
