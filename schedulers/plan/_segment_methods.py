"""Generates the methods that tell `segments.h` and `overlaps.h` where a fold's segments are."""

import operator
from typing import NamedTuple

from senders.algorithms._internal import overlapping

from ..compiler._internal import (
    INT,
    Array,
    Known,
    Number,
    Program,
    Value,
    apply,
    cast,
    computed,
    define_method,
    ir,
    literal,
    number_of,
    operation,
    opposite,
    row_of,
    select,
    truth,
)
from . import _segment_checks
from ._commands import FoldSizes
from ._rows import IS_ON_LINE, element_of, parameter

_K = parameter("k")


class SegmentMethods(NamedTuple):
    program: Program
    adaptor: str
    spelling: str
    arrays: dict[str, Array]  # the 1-D arrays that describe the segments, such as offsets
    marks: Array | None  # keys or flags
    sizes: FoldSizes[Number]

    def define(self, *, may_overlap: bool, is_whole: bool) -> None:
        """Define the methods.

        With `is_whole`, the headers see each line as one segment, and the program handles any keys
        or flags itself.
        """
        program, code, sizes = self.program, self.program.code, self.sizes
        spelling = "whole" if is_whole else self.spelling
        program.struct.function("i64 rows()", sizes.rows.node)
        program.struct.function("i64 count()", (literal(1) if is_whole else sizes.segments).node)
        program.struct.function("i64 lines()", select(IS_ON_LINE, literal(1), sizes.lines))
        program.struct.function("i64 room()", sizes.room.node)
        with define_method(program, "i64 offset(const i64 k)", None):
            if spelling == "begins":
                with code.inside(code.when(opposite(_K))):
                    code.emit(ir.Return(literal(0).node))
                code.emit(ir.Return(self._position("lengths", computed("minus", INT, _K, 1))))
            elif spelling == "offsets":
                code.emit(ir.Return(self._position("offsets")))
            else:
                begin = operation("times", INT, _K, sizes.rows if is_whole else sizes.length)
                code.emit(ir.Return(operation("least", INT, begin, sizes.rows)))
        for method, name in (("begin", "begins"), ("place", "out_offsets")):
            with define_method(program, f"i64 {method}(const i64 k)", None):
                code.emit(ir.Return(self._position(name)))
        with define_method(program, "bool breaks(const i64 earlier, const i64 later)", None):
            code.emit(ir.Return(self.breaks(parameter("earlier"), parameter("later")).node))
        with define_method(program, "bool check(const i64 k, Fault& fault)"):
            self._check(spelling)
        is_placed = "out_offsets" in self.arrays
        with define_method(program, "bool refuse_overlap(i64 k, i64 begin, i64 end, Fault& fault)"):
            if may_overlap:
                where = map(parameter, ("k", "begin", "end"))
                program.sites.fail(overlapping, Known(self.adaptor), *where, Known(is_placed))
        program.struct.define(
            has_axis=program.struct.has_axis,
            counted=is_whole or self.marks is None,
            is_whole=is_whole,
            gathered=spelling == "begins",
            placed=is_placed,
            may_overlap=may_overlap,
        )

    def _position(self, name: str, k: Number = _K) -> ir.Expression:
        if (array := self.arrays.get(name)) is None:
            return literal(0).node
        return cast(self.program.code.load(array, row_of(array, k)), INT).node

    def breaks(self, earlier: Number, later: Number) -> Number:
        """Whether the keys or flags put two neighbouring rows in different segments."""
        program = self.program
        if self.marks is None:
            return literal(False)
        if self.spelling == "keys":
            keys = [element_of(program, self.marks, it) for it in (earlier, later)]
            return number_of(program, apply(program, operator.ne, *keys))
        return truth(
            element_of(program, self.marks, later if self.spelling == "heads" else earlier)
        )

    def _check(self, spelling: str) -> None:
        program, arrays, rows = self.program, self.arrays, self.sizes.rows
        common = Known(self.adaptor), _K
        end, begin = (operation("offset", INT, it) for it in (operation("plus", INT, _K, 1), _K))
        length: Value = computed("minus", INT, end, begin)
        if spelling == "offsets":
            length = program.call_library(
                _segment_checks.check_offset, *common, rows, arrays["offsets"]
            )
        elif spelling == "begins":
            length = program.call_library(
                _segment_checks.check_range, *common, rows, arrays["begins"], arrays["ends"]
            )
        if "out_offsets" in arrays:
            program.call_library(
                _segment_checks.check_place, *common, length, arrays["out_offsets"], self.sizes.room
            )
