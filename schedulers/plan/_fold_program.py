"""The program of a scan or a reduction, with the maps that are fused before and after it.

It supplies the methods that `include/segments.h` calls.
"""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from senders._internal import DType, function_form
from senders.algorithms._internal import (
    SHORT_RUN,
    Accumulator,
    Map,
    accumulators_for,
    carried_type,
    identity_of,
    known_operator,
    must_run_in_order,
)

from ..compiler._internal import (
    Array,
    Number,
    NumberType,
    all_of,
    cast,
    checked_cast,
    define_method,
    has_short_code,
    ir,
    literal,
    new_program,
    number_of,
    select,
    unrolled_length,
)
from ._commands import FoldSizes
from ._kernels import Kernel
from ._operands import Operand, declared
from ._operator import Operator
from ._rows import (
    FETCH,
    INDEX,
    IS_ON_LINE,
    ColumnDetails,
    Inputs,
    Item,
    as_stored,
    declare_row,
    element_of,
    forms_of,
    functions_of,
    never_stored,
    parameter,
    row_in,
    row_node,
    stages_of,
    store_row,
    transformed,
)
from ._segment_methods import SegmentMethods
from ._symbols import value_of
from .families._across import AxisFamily
from .families._family import Family
from .families._fold import FoldFamily, FoldTraits
from .families._overlaps import CheckedForOverlaps
from .families._serial import SerialFamily

_COMMUTATIVE = {np.add, np.multiply, np.minimum, np.maximum, np.fmin, np.fmax}
_COMMUTATIVE |= {
    getattr(np, f"{it}_{op}") for it in ("logical", "bitwise") for op in ("and", "or", "xor")
}


class FoldOptions(NamedTuple):
    """All that a fold's code depends on, apart from its functions and its arrays' types."""

    adaptor: str
    spelling: str  # how the segments are given, such as "offsets" or "keys"
    dtypes: tuple[DType, ...]  # the types of the folded columns
    others: tuple[DType, ...]  # the types of the columns that are not folded
    chosen: tuple[DType, ...] | None = None  # the types that the caller chose with `dtype=`
    # The types of the arrays in `out=`, if that is given.
    of_out: tuple[DType, ...] | None = None
    row_class: type | None = None
    reduces: bool = False
    # How an error's message describes an empty segment, or "" if such a segment has no result.
    emptiness: str = ""
    exclusive: bool = False
    reverse: bool = False
    is_sequential: bool = False
    is_flat: bool = False  # whether all elements are folded as one line, whatever the rank
    has_axis: bool = False  # whether there can be several lines
    axis_is_last: bool = True
    may_overlap: bool = False
    sends_others: bool = True  # whether the columns that are not folded are sent on
    # For a compaction: whether a line has 2**31 rows or more, so that ranks need 64 bits.
    is_long: bool = False


class FoldJob(NamedTuple):
    options: FoldOptions
    operands: Sequence[Operand]  # told apart by their labels
    positions: dict[str, Any]  # the 1-D arrays that describe the segments, such as offsets
    inits: Sequence[Any]  # numbers; each `None` stands for the next operand labelled "init"
    sizes: FoldSizes[int]
    op: Any
    before: Sequence[Map]
    after: Sequence[Map]

    @property
    def roots(self) -> list[Any]:
        return [
            *(it.root for it in self.operands),
            *self.positions.values(),
            *(it for it in self.inits if it is not None),
            *self.sizes,
            self.op,
            *functions_of((*self.before, *self.after)),
        ]

    @property
    def key(self) -> tuple[Hashable, ...]:
        op = value_of(self.op)
        forms = forms_of(self.before), forms_of(self.after), known_operator(op), function_form(op)
        given = tuple(self.positions), tuple(it is None for it in self.inits)
        return self.options, *forms, *given, *(it.form for it in self.operands)


class FoldProgram:
    """Builds a fold's kernel. Subclasses change what is folded, and how totals are stored."""

    compacts = spreads = False

    def __init__(self, job: FoldJob, roots: Sequence[Any]) -> None:
        self.options = options = job.options
        self.program = program = new_program(roots)
        program.struct.has_lines = program.struct.has_axis = options.has_axis
        self.operands = declared(program, job.operands)
        positions = itertools.count(len(job.operands))

        def root(label: str) -> Any:
            return program.captures.root(next(positions), label)

        arrays: dict[str, Any] = {it: program.arguments.resolve(root(it)) for it in job.positions}
        of_arrays = iter(self.operands["init"])
        self.inits: list[Array | Number] = [
            next(of_arrays) if it is None else number_of(program, root("init")) for it in job.inits
        ]
        given = {it: root(it) for it in FoldSizes._fields}
        if not options.has_axis:
            given["lines"] = literal(1)
        if not options.may_overlap:
            given["room"] = literal(0)
        sizes = FoldSizes(**{name: number_of(program, it) for name, it in given.items()})
        marks = next(iter(self.operands["marks"]), None)
        self.segments = SegmentMethods(
            program, options.adaptor, options.spelling, arrays, marks, sizes
        )
        self.op, self.function = root("op"), value_of(job.op)
        self.operator = Operator(
            program, self.op, options.adaptor, options.row_class, len(job.before)
        )
        functions, counters = map(root, itertools.repeat("fn")), iter(self.operands["index"])
        self.before = stages_of(job.before, functions, counters)
        self.after = stages_of(job.after, functions, counters)
        self.outputs: list[Array] = self.operands["out"]
        self._is_pure = False
        self.width = len(options.dtypes)

    def build(self) -> Kernel:
        program, options = self.program, self.options
        self.inputs = self.define_fetch()
        self.accumulators = self.find_accumulators()
        self.folded = [NumberType(it.gathered) for it in self.accumulators]
        self.kinds = kinds = self.kinds_of_row()
        declare_row(program, "Row", kinds)
        has_init = self.has_init()

        with define_method(
            program, "bool read(const i64 index, const Inputs& inputs, Row& result, Fault& fault)"
        ):
            self._give(self.read())
        may_fail = program.sites.may_fail
        with define_method(
            program, "bool combine(const Row& left, const Row& right, Row& result, Fault& fault)"
        ):
            self._give(self.combined(row_in("left", kinds), row_in("right", kinds)))
        may_fail |= program.sites.may_fail
        with define_method(program, "bool initial(const i64 segment, Row& result, Fault& fault)"):
            self._give(self._initial(has_init))
        may_fail |= program.sites.may_fail and has_init
        details, rereads = self._define_write()
        # Measure the code now, so that the methods that describe segments do not count.
        is_short, length = has_short_code(program), unrolled_length(program)
        program.struct.function("bool stores_all()", all_of(*program.struct.outputs))
        sequential = self.is_sequential()
        pairwise = self._define_totals(sequential)
        program.sites.step = len(self.before)
        self.segments.define(may_overlap=options.may_overlap, is_whole=self.is_whole())
        commutes = options.is_flat and options.reduces and self._ufunc in _COMMUTATIVE
        program.struct.define(
            commutes=commutes,
            compacts=self.compacts,
            spreads=self.spreads,
            reduces=options.reduces,
            fills_empty=bool(options.emptiness),
            reverse=options.reverse,
            exclusive=options.exclusive,
            has_init=has_init,
            init_varies=has_init and any(isinstance(it, Array) and it.ndim for it in self.inits),
            passes_through=not options.reduces and options.of_out is None,
            rereads=rereads,
            may_fail=may_fail,
        )
        traits = FoldTraits(
            _bytes_of(kinds),
            _bytes_of(self.inputs.kinds),
            rereads,
            self.spreads,
            length,
            options.reduces,
            bool(self.outputs),
            options.spelling == "begins" or "out_offsets" in self.segments.arrays,
            self.is_whole() or self.segments.marks is not None,
            pairwise,
        )
        kind = SerialFamily if sequential else AxisFamily if options.has_axis else FoldFamily
        family: Family = CheckedForOverlaps(kind(traits)) if options.may_overlap else kind(traits)
        return Kernel(
            family,
            program,
            details,
            is_short=is_short,
            sequential=sequential,
            goes_by_lines=options.has_axis,
            is_order_free=commutes and details.is_pure and not may_fail,
        )

    @property
    def _ufunc(self) -> np.ufunc | None:
        return known_operator(self.function)

    def define_fetch(self) -> Inputs:
        inputs = Inputs(self.program, self.operands["column"], self.before)
        with define_method(self.program, FETCH, None):
            inputs.fetch()
        return inputs

    def kinds_of_row(self) -> list[NumberType]:
        return self.folded

    def has_init(self) -> bool:
        return bool(self.inits) or self.options.exclusive

    def is_whole(self) -> bool:
        return self.options.spelling == "whole"

    def is_sequential(self) -> bool:
        dtypes = [it.dtype for it in self.folded]
        return self.options.is_sequential or must_run_in_order(self.function, dtypes)

    def given_row(self) -> Sequence[Item]:
        """Return the row that the fold receives, after the maps before it."""
        return transformed(self.program, self.before, self.inputs.row)

    def read(self) -> Sequence[Number]:
        return self.gathered(self.given_row())

    def gathered(self, row: Sequence[Item]) -> list[Number]:
        pairs = zip(row, self.folded, strict=False)
        return [cast(as_stored(self.program, it.number), kind) for it, kind in pairs]

    def _give(self, row: Sequence[Number], name: str = "Row") -> None:
        if name == "Row":
            row = self.in_types(row, self.kinds)
        node = row_node(name, row)
        self.program.code.assign(ir.Variable("result", node.type), node)

    def in_types(self, row: Sequence[Number], kinds: Sequence[NumberType]) -> list[Number]:
        return [checked_cast(self.program, it, kind) for it, kind in zip(row, kinds, strict=True)]

    def find_accumulators(self) -> Sequence[Accumulator]:
        options = self.options
        init_kinds = [
            it.element.dtype if isinstance(it, Array) else it.kind.promotable for it in self.inits
        ]
        accumulators = accumulators_for(
            self.function, options.dtypes, init_kinds or None, options.of_out, options.chosen
        )
        return self.operator.settled(accumulators)

    def combined(self, left: Sequence[Number], right: Sequence[Number]) -> Sequence[Number]:
        return self.operator.applied(left, right)

    def _initial(self, has_init: bool) -> list[Number]:
        program, options = self.program, self.options
        if has_init and self.inits:
            return [element_of(program, it, parameter("segment")) for it in self.inits]
        if not has_init and not options.emptiness:
            return [literal(kind.python_type(0)) for kind in self.kinds]  # never used
        needed_by = options.emptiness or f"{options.adaptor} with exclusive=True"
        try:
            return [literal(identity_of(self.function, it.dtype, needed_by)) for it in self.kinds]
        except ValueError as error:
            if has_init:
                raise
            program.sites.fail_like(error)

    def _define_write(self) -> tuple[ColumnDetails, bool]:
        """Define `write`. Return the columns' details, and whether `write` reads its inputs."""
        program, details = self.program, None
        with define_method(
            program,
            "bool write(const i64 index, const Inputs& inputs, const Row& row, Fault& fault)",
        ):
            results = self.write(row_in("row", self.kinds))
            details = ColumnDetails(results, self._is_pure)
        method = program.struct.members[-1]
        assert isinstance(method, ir.Method)
        used = (it for part in ir.statements_in(method.body) for it in ir.variables_of(part))
        rereads = any(it.name.startswith("inputs.") for it in used)
        return details or never_stored(
            program, () if self.outputs else self.stored_types()
        ), rereads

    def stored_types(self) -> Sequence[DType]:
        return self.options.of_out or [it.stored for it in self.accumulators]

    def stored(self, totals: Sequence[Number]) -> list[Item]:
        pairs = zip(totals, self.stored_types(), strict=True)
        return [Item(cast(it, NumberType(dtype))) for it, dtype in pairs]

    def write(self, row: Sequence[Number]) -> tuple[DType | int, ...]:
        # The columns that are not folded are computed again here, which costs less than carrying
        # them through the fold.
        sends_others = self.options.sends_others and self.options.others
        others = self.given_row()[self.width :] if sends_others else ()
        return self.send([*self.stored(row), *others], INDEX)

    def send(self, row: Sequence[Item], index: Number) -> tuple[DType | int, ...]:
        """Take a row of results through the later maps, and store it at `index`."""
        program, place = self.program, index
        row = transformed(program, self.after, row, len(self.before) + 1, index)
        if self.after and self.outputs:
            self.after[-1][0].require_width(len(row), len(self.outputs))  # type: ignore[attr-defined]
        for places in self.operands["place"]:
            place = element_of(program, places, index)
            if self.options.axis_is_last:
                place = Number(place.kind, select(IS_ON_LINE, place, index))
        # Read this before the stores to `out`, which do not count as effects.
        self._is_pure = not program.facts.has_effects
        return store_row(program, row, self.outputs, index, place)

    def kinds_of_total(self, sequential: bool) -> list[NumberType]:
        if sequential:
            return self.folded
        return [NumberType(carried_type(self.function, it.dtype)) for it in self.folded]

    def _define_totals(self, sequential: bool) -> bool:
        """Define `Total`, the CPU's accumulator. Return whether the CPU must fold pairwise.

        Both keep a long fold of floats accurate. A GPU needs neither, since it folds in a tree.
        """
        program, kinds = self.program, self.kinds
        wide = self.kinds_of_total(sequential)
        is_coarse = any(
            it.is_half or (it.category, it.dtype.itemsize) in (("f", 4), ("c", 8))
            for it in self.folded
        )
        pairwise = is_coarse and not sequential and not self._ufunc
        program.struct.define(pairwise=pairwise, short_run=SHORT_RUN)

        def converted(row: Sequence[Number], to: Sequence[NumberType]) -> list[Number]:
            return [cast(it, kind) for it, kind in zip(row, to, strict=True)]

        if wide == kinds:
            program.struct.declare("using Total = Row;")
        else:
            declare_row(program, "Total", wide)
            with define_method(
                program,
                "bool combine(const Total& left, const Total& right, Total& result, Fault& fault)",
            ):
                total = self.combined(row_in("left", wide), row_in("right", wide))
                self._give(converted(total, wide), "Total")
        for signature, name, row in (
            ("Total total_of(const Row& row)", "Total", converted(row_in("row", kinds), wide)),
            ("Row rounded(const Total& total)", "Row", converted(row_in("total", wide), kinds)),
        ):
            program.struct.function(signature, row_node(name, row), is_static=True)
        return pairwise


class SpreadProgram(FoldProgram):
    """Gives each element its segment's total, which an earlier kernel passes in as the `init`."""

    spreads = True

    def combined(self, left: Sequence[Number], right: Sequence[Number]) -> Sequence[Number]:
        return left

    def find_accumulators(self) -> Sequence[Accumulator]:
        assert self.options.chosen is not None
        return [Accumulator(it, it, True) for it in self.options.chosen]

    def is_sequential(self) -> bool:
        return False

    def kinds_of_total(self, sequential: bool) -> list[NumberType]:
        return self.folded


def _bytes_of(kinds: Sequence[NumberType]) -> int:
    return np.dtype([("", kind.dtype) for kind in kinds], align=True).itemsize
