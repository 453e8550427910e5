"""Puts compiled calls together as one C++ `struct Program`, whose fields are its arguments."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from senders._internal import context_manager

from . import _ir as ir
from ._bounds import with_proven_loops
from ._captures import Reader
from ._hoisting import Barriers, with_barriers
from ._printer import expression_text, method_lines
from ._program import Program
from ._sites import Site, Unreachable

_SHORT_STATEMENTS = 80
_MOST_LOCAL_BYTES = 64 * 1024
# Most programs use none of these, and compile sooner without them.
_OPTIONAL_HEADERS = {
    "complex.h": ("c64", "c128"),
    "fsum.h": ("ExactSum",),
    "spans.h": ("span_is_inside",),
    "views.h": ("is_within", "is_evenly_spaced", "would_overwrite"),
}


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
    program: Program,
    signature: str | None,
    result: ir.Expression | None = ir.TRUE,
    barriers: Barriers | None = None,
) -> Iterator[None]:
    """Write a method. With no signature, compile the code only to learn its types.

    If the code always raises, the rest of the `with` block is skipped.
    """
    program.diagnostics.location, program.sites.may_fail = None, False
    declarations, body = program.code.begin_method(), ir.Block()
    with program.code.inside(body), contextlib.suppress(Unreachable):
        yield
        if result is not None:
            program.code.emit(ir.Return(result))
    if signature:
        _drop_unused_labels(body)
        _drop_unused_storage(program, declarations, body)
        body = with_proven_loops(body, program.names)
        body = with_barriers(body, barriers) if barriers else body
        program.struct.members.append(ir.Method(signature, ir.Block([declarations, body])))


def _drop_unused_labels(body: ir.Block) -> None:
    statements = list(ir.statements_in(body))
    used = {it.label for it in statements if isinstance(it, ir.Goto)}
    for block in (block for it in statements for block in ir.blocks_of(it)):
        block.statements[:] = [
            it for it in block.statements if not isinstance(it, ir.Label) or it in used
        ]


def _drop_unused_storage(program: Program, declarations: ir.Block, body: ir.Block) -> None:
    """A loop's body is compiled several times, and makes its local arrays each time."""
    if not (unused := set(program.local_arrays.storages)):
        return
    used = unused & {
        it for statement in ir.statements_in(body) for it in ir.variables_of(statement)
    }
    dropped = set(map(ir.Declare, unused - used))
    declarations.statements[:] = [it for it in declarations.statements if it not in dropped]
    kinds = [it.type for it in used if isinstance(it.type, ir.StorageType)]
    if sum(it.count * it.element.dtype.itemsize for it in kinds) > _MOST_LOCAL_BYTES:
        raise program.diagnostics.error(
            f"the arrays that a kernel makes take at most {_MOST_LOCAL_BYTES} bytes in all",
            "update a few in place, or make them before the function and pass them in",
        )


def _length_of(statement: ir.Statement) -> int:
    if not (blocks := ir.blocks_of(statement)):
        return not isinstance(statement, ir.Line)
    return sum(_length_of(it) for block in blocks if not block.is_rare for it in block.statements)


def has_short_code(program: Program) -> bool:
    """Whether the methods so far are short enough to unroll.

    Unrolling speeds up short code, but makes long code much slower to compile.
    """
    members = program.struct.members
    statements = sum(_length_of(it.body) if isinstance(it, ir.Method) else 1 for it in members)
    return not program.facts.has_loops and statements <= _SHORT_STATEMENTS


def _packed_lines(program: Program) -> Iterator[str]:
    """`packed()` returns a copy whose arrays are known to be contiguous.

    The C++ compiler can then share index arithmetic between arrays, and do it in 32 bits.
    """
    yield from ("", "INLINE Program packed() const {", "    Program self = *this;")
    first_of_rank: dict[int, str] = {}
    for array, _ in program.arguments.arrays:
        if array.ndim:
            name = expression_text(array.node)
            like = first_of_rank.setdefault(array.ndim, name) if array.ndim > 1 else name
            yield f"    pack<{array.element.cpp}>(self.{name}, {like});"
    for size in program.struct.sizes:
        yield f"    self.{size.name} = u32({size.name});"
    yield from ("    return self;", "}")


def assemble(program: Program) -> Compiled:
    numbers, arrays = program.arguments.numbers, program.arguments.arrays
    fields = ["Launch launch;", *(it.declaration for it in numbers)]
    fields += [f"Array<{array.ndim}> {expression_text(array.node)};" for array, _ in arrays]
    fields += [f"char* {it.name};" for it in program.struct.outputs]
    words = max([1, *(sum(kind.words for kind in site.kinds) for site in program.sites.entries)])
    lines = [*fields, "", f"using Fault = FaultOf<{words}>;"]
    for member in program.struct.members:
        lines += ["", *method_lines(member)] if isinstance(member, ir.Method) else [member]
    lines += _packed_lines(program)
    body = "\n".join(it if it[:1] in "#" else f"    {it}" for it in lines)
    headers = ["launch.h", "arrays.h"]
    headers += [
        it for it, names in _OPTIONAL_HEADERS.items() if any(name in body for name in names)
    ]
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
