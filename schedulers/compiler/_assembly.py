"""Puts compiled calls together as one C++ `struct Program`, whose fields are its arguments."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from senders._internal import context_manager

from ._captures import Reader
from ._code import Block
from ._hoisting import Barriers, with_barriers
from ._program import Program
from ._sites import Site, Unreachable

_SHORT_STATEMENTS = 80


class Compiled(NamedTuple):
    """A finished kernel. It is cached, so it holds none of the user's functions or arrays."""

    source: str
    reader: Reader
    number_layout: str  # of the fields after `launch`, for `struct.pack`
    array_layout: str
    written: frozenset[int]  # positions in `reader.arrays`
    sites: tuple[Site, ...]
    prints: bool


@context_manager
def define_method(
    program: Program, signature: str | None, result: str = "true", barriers: Barriers | None = None
) -> Iterator[None]:
    """Write a method. With no signature, compile the code only to learn its types.

    If the code always raises, the rest of the `with` block is skipped.
    """
    whole, body = Block(f"INLINE {signature} const"), Block()
    program.diagnostics.location, program.sites.may_fail = None, False
    whole.lines.append(program.code.begin_method())
    with program.code.inside(body), contextlib.suppress(Unreachable):
        yield
        if result:
            program.code.emit(f"return {result};")
    whole.lines += with_barriers(body, barriers) if barriers else [body]
    if signature:
        program.struct.members += ["", *whole.render()]


def has_short_code(program: Program) -> bool:
    """Whether the methods so far are short enough to unroll.

    Unrolling speeds up short code, but makes long code much slower to compile.
    """
    statements = sum(line.endswith(";") for line in program.struct.members)
    return not program.facts.has_loops and statements <= _SHORT_STATEMENTS


def _declare_packed(program: Program) -> None:
    """Write `packed()`, which returns a copy whose arrays are known to be contiguous.

    The C++ compiler can then share index arithmetic between arrays, and do it in 32 bits.
    """
    first_of_rank: dict[int, str] = {}
    with define_method(program, "Program packed()", "self"):
        program.code.emit("Program self = *this;")
        for array, _ in program.arguments.arrays:
            if array.ndim:
                like = (
                    first_of_rank.setdefault(array.ndim, array.code)
                    if array.ndim > 1
                    else array.code
                )
                program.code.emit(f"pack<{array.element.cpp}>(self.{array.code}, {like});")
        for size in program.struct.sizes:
            program.code.emit(f"self.{size} = u32({size});")


def assemble(program: Program) -> Compiled:
    _declare_packed(program)
    numbers, arrays = program.arguments.numbers, program.arguments.arrays
    fields = ["Launch launch;", *(it.declaration for it in numbers)]
    fields += [f"Array<{array.ndim}> {array.code};" for array, _ in arrays]
    fields += [f"char* {name};" for name in program.struct.outputs]
    words = max([1, *(sum(kind.words for kind in site.kinds) for site in program.sites.entries)])
    lines = [*fields, "", f"using Fault = FaultOf<{words}>;", *program.struct.members]
    body = "\n".join(it if it[:1] in "#" else f"    {it}" for it in lines)
    # Most programs have no complex number, and compile sooner without that header.
    headers = ["launch.h", "arrays.h", *["complex.h"] * ("c64" in body or "c128" in body)]
    headers += ["fsum.h"] * ("ExactSum" in body)
    includes = "".join(f'#include "{it}"\n' for it in headers)

    layout = "".join(f"Q{2 * array.ndim}q" for array, _ in arrays)
    read = program.captures.reader(
        [text for it in numbers for text in it.expressions],
        [it.variable for it in arrays],
        program.recipes.held,
        program.recipes.shown,
    )
    return Compiled(
        f"{includes}\nstruct Program {{\n{body}\n}};\n",
        read,
        "".join(it.layout for it in numbers),
        layout + "Q" * len(program.struct.outputs),
        frozenset(program.facts.written),
        tuple(program.sites.entries),
        program.facts.prints,
    )
