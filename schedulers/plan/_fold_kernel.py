"""The program of a scan or a reduction, with the transforms that are fused before and after it.

It supplies the methods that `include/segments.h` calls.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from senders._internal import View, function_form, name_of
from senders.algorithms._internal import (
    SHORT_RUN,
    Accumulator,
    Fold,
    FoldCall,
    Map,
    Reduce,
    Scan,
    SegmentedReduce,
    accumulators_for,
    carried_type,
    identity_of,
    is_ambiguous,
    kind_of_number,
    known_operator,
    must_run_in_order,
    overlapping,
    require_count,
    warn_of_ambiguity,
)

from ..compiler._internal import (
    INT,
    Aggregate,
    Array,
    Known,
    Number,
    NumberType,
    Value,
    apply,
    as_tuple,
    cast,
    checked_cast,
    computed,
    define_method,
    extent_of,
    has_short_code,
    ir,
    literal,
    new_program,
    number_of,
    operation,
    opposite,
    row_of,
    truth,
)
from . import _segment_checks
from ._kernels import Kernel, kernel_for
from ._map_kernel import (
    ColumnDetails,
    array_root,
    as_stored,
    declare_inputs,
    declare_row,
    never_stored,
    numbers_of,
    row_in,
    row_node,
    store_row,
    transformed,
)
from ._readers import Arguments
from ._script import Script
from ._steps import argument_of, origin_of
from ._symbols import value_of
from .families._family import Family
from .families._fold import FOLD
from .families._overlaps import CheckedForOverlaps
from .families._serial import SERIAL


def _parameter(name: str) -> Number:
    return Number(INT, ir.Variable(name, INT))


_K = _parameter("k")
_COMMUTATIVE = {np.add, np.multiply, np.minimum, np.maximum, np.fmin, np.fmax}
_COMMUTATIVE |= {
    getattr(np, f"{it}_{op}") for it in ("logical", "bitwise") for op in ("and", "or", "xor")
}


class Chain(NamedTuple):
    """Steps that one kernel runs, from its input columns to its results."""

    columns: tuple[View, ...]
    before: tuple[Map, ...]
    fold: Fold | None = None
    call: FoldCall | None = None
    after: tuple[Map, ...] = ()
    outputs: tuple[View, ...] | None = None  # None for new columns

    @property
    def steps(self) -> tuple[Map | Fold, ...]:
        return (*self.before, *([self.fold] if self.fold else []), *self.after)


def fold_kernel(
    script: Script, chain: Chain, running_lengths: View | None
) -> tuple[Kernel, Arguments]:
    """`running_lengths` is the scan of the segments' lengths, where they are gathered."""
    step, call = chain.fold, chain.call
    assert step is not None and call is not None
    if is_ambiguous(step.op, len(call.columns)):  # Other lines of the user's may share the plan.
        script.follow("{}({})", warn_of_ambiguity, origin_of(step), is_required=True)
    segments = call.segments
    arrays = (
        segments.arrays
        if running_lengths is None
        else {**segments.arrays, "lengths": running_lengths}
    )
    functions = [argument_of(it, "op" if it is step else "fn") for it in chain.steps]
    sizes = segments.rows, 0 if segments.number is None else segments.number, segments.length
    outputs, inits = chain.outputs or (), call.inits or ()
    roots = [*chain.columns, *outputs, *arrays.values(), *inits, *sizes, *functions]
    options = (step.exclusive, step.reverse, step.policy) if isinstance(step, Scan) else ()
    counts = len(chain.columns), len(outputs), len(inits), len(chain.before)
    form = type(step), segments.spelling, *arrays, *options, *counts, call.dtypes
    key = form, known_operator(step.op), *(function_form(value_of(it)) for it in functions)
    return kernel_for(
        script, key, roots, lambda it: _Builder(chain, step, call, it, list(arrays)).build()
    )


class _Builder:
    def __init__(
        self, chain: Chain, step: Fold, call: FoldCall, roots: Sequence[Any], names: list[str]
    ) -> None:
        self._step, self._call = step, call
        self._scan = step if isinstance(step, Scan) else None
        self._program = program = new_program(roots)
        positions = iter(range(len(roots)))

        def root(label: str) -> Any:
            return program.captures.root(next(positions), label)

        self._columns = [array_root(program, next(positions), "column") for _ in chain.columns]
        self._outputs = chain.outputs and [
            array_root(program, next(positions), "out") for _ in chain.outputs
        ]
        self._arrays = {name: array_root(program, next(positions), name) for name in names}
        for init in call.inits or ():
            if not isinstance(init, View):
                kind_of_number(value_of(init), f"{step.name}: init")
        self._inits = [program.arguments.resolve(root("init")) for _ in call.inits or ()]
        self._rows, self._count, self._length = (
            number_of(program, root(it)) for it in ("rows", "count", "length")
        )
        self._before = [(it, root("fn")) for it in chain.before]
        self._op = root("op")
        self._after = [(it, root("fn")) for it in chain.after]

    def build(self) -> Kernel:
        program, scan, spelling = self._program, self._scan, self._call.segments.spelling
        inputs = declare_inputs(program, self._columns)
        self._accumulators = self._find_accumulators()
        self._number_types = kinds = [NumberType(it.gathered) for it in self._accumulators]
        declare_row(program, "Row", kinds)
        has_init = bool(self._inits) or bool(scan and scan.exclusive)

        with define_method(
            program, "bool read(const i64 index, const Inputs& inputs, Row& result, Fault& fault)"
        ):
            row = [as_stored(program, it) for it in transformed(program, self._before, inputs)]
            self._give([cast(number, kind) for number, kind in zip(row, kinds, strict=True)])
        may_fail = program.sites.may_fail
        with define_method(
            program, "bool combine(const Row& left, const Row& right, Row& result, Fault& fault)"
        ):
            self._give(self._combined(kinds))
        may_fail |= program.sites.may_fail
        with define_method(program, "bool initial(const i64 segment, Row& result, Fault& fault)"):
            self._give(self._initial(has_init))
        may_fail |= program.sites.may_fail and has_init
        details = self._write()
        is_short = has_short_code(program)  # The methods that describe segments do not count.
        sequential = self._step.is_sequential or must_run_in_order(
            self._step.op, [kind.dtype for kind in kinds]
        )
        self._describe_totals(sequential)
        program.sites.step = len(self._before)
        self._describe_segments()
        may_overlap = scan is not None and self._call.segments.may_overlap
        target = (self._outputs or self._columns)[0]
        self._describe_target(target, may_overlap)

        program.struct.define(
            counted=self._call.segments.number is not None,
            gathered=spelling == "begins",
            placed="out_offsets" in self._arrays,
            may_overlap=may_overlap,
            reduces=scan is None,
            reverse=bool(scan and scan.reverse),
            exclusive=bool(scan and scan.exclusive),
            has_init=has_init,
            init_varies=any(isinstance(it, Array) and it.ndim for it in self._inits),
            passes_through=scan is not None and self._call.outputs is None,
            may_fail=may_fail,
        )
        row_bytes = np.dtype([("", kind.dtype) for kind in kinds], align=True).itemsize
        family: Family = SERIAL if sequential else FOLD
        if may_overlap:
            family = CheckedForOverlaps(family, *target.slots)
        commutes = isinstance(self._step, Reduce) and known_operator(self._step.op) in _COMMUTATIVE
        return Kernel(
            family,
            program,
            details,
            row_bytes=row_bytes,
            is_short=is_short,
            sequential=sequential,
            is_order_free=commutes and details.is_pure and not may_fail,
        )

    def _give(self, row: Sequence[Number]) -> None:
        pairs = zip(row, self._number_types, strict=True)
        numbers = [checked_cast(self._program, number, kind) for number, kind in pairs]
        self._set_result(row_node("Row", numbers))

    def _set_result(self, row: ir.Expression) -> None:
        self._program.code.assign(ir.Variable("result", row.type), row)

    def _find_accumulators(self) -> Sequence[Accumulator]:
        program, call = self._program, self._call
        init_kinds = [
            it.element.dtype if isinstance(it, Array) else number_of(program, it).kind.promotable
            for it in self._inits
        ]
        accumulators = accumulators_for(
            self._step.op,
            [column.dtype for column in call.columns],
            init_kinds or None,
            [output.dtype for output in call.outputs or ()] or None,
            call.dtypes,
        )
        while True:
            admitted = accumulators
            with define_method(program, None):
                row = self._combined([NumberType(it.gathered) for it in accumulators])
                pairs = zip(accumulators, row, strict=True)
                admitted = tuple(it.admitting(number.kind.promotable) for it, number in pairs)
            if admitted == accumulators:
                return accumulators
            accumulators = admitted

    def _combined(self, kinds: Sequence[NumberType]) -> list[Number]:
        program, step = self._program, self._step
        program.sites.step = len(self._before)
        left, right = row_in("left", kinds), row_in("right", kinds)
        if ufunc := known_operator(step.op):
            pairs = zip(left, right, strict=True)
            return [number_of(program, program.call(Known(ufunc), pair, {})) for pair in pairs]
        operands: list[Value] = [
            Aggregate(as_tuple, tuple(it)) if len(it) > 1 else it[0] for it in (left, right)
        ]
        row = numbers_of(program, program.call(self._op, operands, {}), step.result_name)
        require_count(step.name, f"the result of {name_of(step.op)}", len(row), len(kinds))
        return row

    def _initial(self, has_init: bool) -> list[Number]:
        program, step = self._program, self._step
        if self._inits:
            return [
                self._at(it, _parameter("segment"))
                if isinstance(it, Array)
                else number_of(program, it)
                for it in self._inits
            ]
        if not has_init and not isinstance(step, SegmentedReduce):
            return [literal(kind.python_type(0)) for kind in self._number_types]  # never used
        needed_by = (
            step.emptiness
            if isinstance(step, SegmentedReduce)
            else f"{step.name} with exclusive=True"
        )
        try:
            return [
                literal(identity_of(step.op, kind.dtype, needed_by)) for kind in self._number_types
            ]
        except ValueError as error:
            if has_init:
                raise
            program.sites.fail_like(error)

    def _write(self) -> ColumnDetails:
        program, outputs = self._program, self._outputs or None
        stored = [it.dtype for it in self._call.outputs or ()] or [
            it.stored for it in self._accumulators
        ]
        row = [
            cast(it, NumberType(dtype))
            for it, dtype in zip(row_in("row", self._number_types), stored, strict=True)
        ]
        details = None
        with define_method(program, "bool write(const i64 index, const Row& row, Fault& fault)"):
            results = transformed(program, self._after, row, len(self._before) + 1)
            if self._after:
                self._after[-1][0].require_width(len(results), outputs and len(outputs))
            is_pure = not program.facts.has_effects
            details = ColumnDetails(store_row(program, results, outputs), is_pure)
        return details or never_stored(program, row, outputs)

    def _describe_totals(self, sequential: bool) -> None:
        """How the CPU keeps a long fold accurate. A GPU's order of folding does that by itself."""
        program, op, kinds = self._program, self._step.op, self._number_types
        wide = kinds if sequential else [NumberType(carried_type(op, it.dtype)) for it in kinds]
        is_coarse = any(
            it.is_half or (it.category, it.dtype.itemsize) in (("f", 4), ("c", 8)) for it in wide
        )
        program.struct.define(
            pairwise=is_coarse and not sequential and not known_operator(op), short_run=SHORT_RUN
        )

        def converted(name: str, row: Sequence[Number], to: Sequence[NumberType]) -> ir.Expression:
            return row_node(name, [cast(it, kind) for it, kind in zip(row, to, strict=True)])

        if wide == kinds:
            program.struct.declare("using Total = Row;")
        else:
            declare_row(program, "Total", wide)
            with define_method(
                program,
                "bool combine(const Total& left, const Total& right, Total& result, Fault& fault)",
            ):
                self._set_result(converted("Total", self._combined(wide), wide))
        for signature, result in (
            ("Total total_of(const Row& row)", converted("Total", row_in("row", kinds), wide)),
            ("Row rounded(const Total& total)", converted("Row", row_in("total", wide), kinds)),
        ):
            program.struct.function(signature, result, is_static=True)

    def _at(self, array: Array, position: Number) -> Number:
        return self._program.code.load(array, row_of(array, position))

    def _describe_segments(self) -> None:
        program, arrays, code = self._program, self._arrays, self._program.code
        spelling = self._call.segments.spelling
        program.struct.function("i64 rows()", self._rows.node)
        program.struct.function("i64 count()", self._count.node)

        def position(name: str, k: Number = _K) -> ir.Expression:
            return (cast(self._at(arrays[name], k), INT) if name in arrays else literal(0)).node

        with define_method(program, "i64 offset(const i64 k)", None):
            if spelling == "begins":
                with code.inside(code.when(opposite(_K))):
                    code.emit(ir.Return(literal(0).node))
                code.emit(ir.Return(position("lengths", computed("minus", INT, _K, 1))))
            elif spelling == "offsets":
                code.emit(ir.Return(position("offsets")))
            else:
                begin = operation("times", INT, _K, self._length)
                code.emit(ir.Return(operation("least", INT, begin, self._rows)))
        for method, name in (("begin", "begins"), ("place", "out_offsets")):
            with define_method(program, f"i64 {method}(const i64 k)", None):
                code.emit(ir.Return(position(name)))
        with define_method(program, "bool breaks(const i64 earlier, const i64 later)", None):
            code.emit(ir.Return(self._breaks(spelling).node))
        with define_method(program, "bool check(const i64 k, Fault& fault)"):
            self._check(spelling)

    def _describe_target(self, target: Array, may_overlap: bool) -> None:
        """The methods of `include/overlaps.h`."""
        program = self._program
        room = extent_of(target, 0) if may_overlap else literal(0)
        program.struct.function("i64 room()", room.node)
        with define_method(program, "bool refuse_overlap(i64 k, i64 begin, i64 end, Fault& fault)"):
            if may_overlap:
                where = map(_parameter, ("k", "begin", "end"))
                is_placed = Known("out_offsets" in self._arrays)
                program.sites.fail(overlapping, Known(self._step.name), *where, is_placed)

    def _breaks(self, spelling: str) -> Number:
        if spelling == "keys":
            keys = [self._at(self._arrays["keys"], _parameter(it)) for it in ("earlier", "later")]
            return number_of(self._program, apply(self._program, operator.ne, *keys))
        if spelling in ("heads", "tails"):
            flagged = _parameter("later" if spelling == "heads" else "earlier")
            return truth(self._at(self._arrays[spelling], flagged))
        return literal(False)

    def _check(self, spelling: str) -> None:
        program, arrays = self._program, self._arrays
        common = Known(self._step.name), _K
        end, begin = (operation("offset", INT, it) for it in (operation("plus", INT, _K, 1), _K))
        length: Value = computed("minus", INT, end, begin)
        if spelling == "offsets":
            length = program.call_library(
                _segment_checks.check_offset, *common, self._rows, arrays["offsets"]
            )
        elif spelling == "begins":
            length = program.call_library(
                _segment_checks.check_range, *common, self._rows, arrays["begins"], arrays["ends"]
            )
        if "out_offsets" in arrays and self._outputs:
            room = extent_of(self._outputs[0], 0)
            program.call_library(
                _segment_checks.check_place, *common, length, arrays["out_offsets"], room
            )
