"""Puts compiled calls together as one C++ `struct Program`, whose fields are its arguments."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from senders._internal import context_manager

from . import _ir as ir
from ._bounds import with_proven_launch, with_proven_loops
from ._captures import Reader
from ._held_stores import stores_to_hold, with_held_stores
from ._hoisting import Barriers, with_barriers
from ._printer import expression_text, method_lines, type_text
from ._program import Program
from ._sites import Site, Unreachable
from ._tallies import tallied, with_tallies
from ._values import Array
from ._variants import line_lines, packed_lines, private_lines, shaped_like

_SHORT_STATEMENTS = 80
_MOST_LOCAL_BYTES = 64 * 1024
# A header is included only if the code uses one of its names. Most programs use none of them, and
# compile faster without them.
_OPTIONAL_HEADERS = {
    "complex.h": ("c64", "c128"),
    "digamma.h": ("np::digamma",),
    "fsum.h": ("ExactSum",),
    "lines.h": ("extents_of_rows",),
    "tallies.h": ("add_tallies",),
    "spans.h": ("span_is_inside",),
    "views.h": ("is_within", "is_evenly_spaced", "would_overwrite"),
}


class Compiled(NamedTuple):
    """A finished kernel. It is cached, so it holds none of the user's functions or arrays."""

    source: str
    reader: Reader
    number_layout: str  # the `struct.pack` format of the number fields, which follow `launch`
    array_layout: str
    written: frozenset[int]  # the slots of the arrays that the kernel writes
    sites: tuple[Site, ...]
    prints: bool
    # For each array, the slot of the array whose shape `packed()` assumes that it has.
    shaped_like: tuple[int | None, ...]
    rows: tuple[int, ...]  # the slots of the arrays that are used at the kernel's index
    tallied: tuple[int, ...]  # the slots of the arrays that the kernel only adds to
    loose: frozenset[int]  # the slots of the arrays that may have any strides


@context_manager
def define_method(
    program: Program,
    signature: str | None,
    result: ir.Expression | None = ir.TRUE,
    barriers: Barriers | None = None,
    counts: Mapping[ir.Variable, ir.Expression] | None = None,
) -> Iterator[None]:
    """Compile the `with` block into a method. With no signature, only learn the code's types.

    If the code always raises, the rest of the `with` block is skipped.

    `counts` maps the kernel's index and coordinates to their exclusive upper bounds, from which
    `_bounds` proves indices. It is read after the block, so the block may add to it.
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
        if counts:
            body, program.struct.is_in_bounds = with_proven_launch(body, counts)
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
    """Drop the local arrays that no statement uses, and check the total size of the rest.

    A loop's body is compiled several times, and each pass declares new local arrays.
    """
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


def unrolled_length(program: Program) -> int | None:
    """Count the statements in the methods so far. Returns `None` if they have loops."""
    members = program.struct.members
    statements = sum(_length_of(it.body) if isinstance(it, ir.Method) else 1 for it in members)
    return None if program.facts.has_loops else statements


def has_short_code(program: Program) -> bool:
    """Whether the methods so far are short enough to unroll.

    Unrolling speeds up short code, but makes long code much slower to compile.
    """
    length = unrolled_length(program)
    return length is not None and length <= _SHORT_STATEMENTS


def _tallied_arrays(program: Program) -> list[Array]:
    members = program.struct.members
    methods = {k: it for k, it in enumerate(members) if isinstance(it, ir.Method)}
    arrays = [it.array for it in program.arguments.arrays]
    if found := program.facts.written and tallied(
        ir.Block([it.body for it in methods.values()]), arrays
    ):
        for position, method in methods.items():
            members[position] = method._replace(body=with_tallies(method.body, found))
    return found or []


def finish_map(program: Program, signature: str, *, is_batched: bool) -> None:
    """Add the members that `map.h` and `map.cuh` need besides the method with this signature."""
    struct = program.struct
    position, method = next(
        (k, it)
        for k, it in enumerate(struct.members)
        if isinstance(it, ir.Method) and it.signature == signature
    )
    has_own_memory = bool(program.local_arrays.storages)
    stores = stores_to_hold(method.body) if is_batched and not has_own_memory else []
    if stores:
        struct.members[position] = method._replace(body=with_held_stores(method.body))
    fields = "".join(f"Held<{type_text(it.value.type)}> s{k}; " for k, it in enumerate(stores))
    commits = "".join(f"s{k}.commit(); " for k in range(len(stores)))
    struct.members.insert(
        0, f"struct Stores {{ {fields}INLINE void commit() const {{ {commits}}} }};"
    )
    struct.function("bool is_in_bounds()", struct.is_in_bounds)
    struct.define(holds_stores=bool(stores), has_proof=struct.is_in_bounds != ir.TRUE)
    struct.define(has_local_arrays=has_own_memory)


def _slots_of(arrays: Iterable[Array]) -> tuple[int, ...]:
    return tuple(slot for array in arrays for slot in array.slots)


def assemble(program: Program, *, has_lines: bool, may_tally: bool) -> Compiled:
    rows, like = list(program.struct.rows), shaped_like(program)
    private = _tallied_arrays(program) if may_tally else []
    program.struct.define(
        has_lines=has_lines,
        rank_of_rows=max((it.ndim for it in rows), default=0),
        has_tallies=bool(private),
    )
    numbers, arrays = program.arguments.numbers, program.arguments.arrays
    fields = ["Launch launch;", *(it.declaration for it in numbers)]
    counters = program.arguments.counters
    fields += [
        f"Array<{array.ndim}{', i64' * (slot in counters)}> {expression_text(array.node)};"
        for slot, (array, _) in enumerate(arrays)
    ]
    fields += [f"char* {it.name};" for it in program.struct.outputs]
    words = max([1, *(sum(kind.words for kind in site.kinds) for site in program.sites.entries)])
    lines = [*fields, "", f"using Fault = FaultOf<{words}>;"]
    for member in program.struct.members:
        lines += ["", *method_lines(member)] if isinstance(member, ir.Method) else [member]
    lines += packed_lines(program, like)
    lines += line_lines(program, rows) if has_lines else ()
    lines += private_lines(private) if private else ()
    body = "\n".join(it if it[:1] in "#" else f"    {it}" for it in lines)
    headers = ["launch.h", "arrays.h"]
    headers += [
        it for it, names in _OPTIONAL_HEADERS.items() if any(name in body for name in names)
    ]
    includes = "".join(f'#include "{it}"\n' for it in headers)

    layout = "".join(
        f"{'q' if slot in counters else 'Q'}{2 * array.ndim}q"
        for slot, (array, _) in enumerate(arrays)
    )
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
        like,
        _slots_of(rows),
        _slots_of(private),
        frozenset(program.arguments.loose),
    )
