"""A row of the columns inside a kernel: loading it, taking it through maps, and storing it."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from senders import Values
from senders._internal import DType, function_form
from senders.algorithms._internal import AsType, FunctionMap, Lag, Map, WithIndex, dtypes_for

from ..compiler._internal import (
    BOOL,
    INT,
    Aggregate,
    Array,
    Number,
    NumberType,
    Program,
    Value,
    address_of,
    all_of,
    cast,
    checked_cast,
    describe,
    extent_of,
    holds,
    ir,
    is_supported,
    literal,
    number_of,
    operation,
    opposite,
    row_of,
    select,
    store,
    stride_of,
)
from ._steps import argument_of

FETCH = "Inputs fetch(const i64 index, const bool prefetches = false)"
IS_ON_LINE = ir.Variable("launch.is_on_line()", BOOL)


def parameter(name: str) -> Number:
    return Number(INT, ir.Variable(name, INT))


INDEX = Number(INT, ir.Variable("index", INT), origin="index")


class Item(NamedTuple):
    number: Number
    column: int | None = None  # the input column's number, while the item is still that column


class ColumnDetails(NamedTuple):
    results: tuple[DType | int, ...]  # a new column's type, or the number of an input passed on
    is_pure: bool  # whether its functions neither write nor print


def declare_row(program: Program, name: str, kinds: Sequence[NumberType]) -> None:
    fields = " ".join(f"{kind.cpp} c{k};" for k, kind in enumerate(kinds))
    program.struct.declare(f"struct {name} {{ {fields} }};")


def row_in(variable: str, kinds: Sequence[NumberType]) -> list[Number]:
    fields = [ir.Variable(f"{variable}.c{k}", kind) for k, kind in enumerate(kinds)]
    return [Number(kind, it, origin=it.name) for it, kind in zip(fields, kinds, strict=True)]


def row_node(name: str, row: Sequence[Number]) -> ir.Expression:
    """Return an expression that packs the numbers in the struct `name` (see `declare_row`)."""
    return operation("row", ir.HeaderType(name), *row)


def own_row(
    program: Program, array: Array, address: ir.Expression | None = None, index: Number = INDEX
) -> ir.Expression:
    """Return the address of the array's element at the kernel's index.

    If `address` is given, it replaces the general formula, which works for any layout.
    """
    program.struct.rows[array] = None
    kind = INT if array.slots & program.arguments.counters else ir.ADDRESS
    anywhere = address or operation("row_of", kind, array, index)
    if not program.struct.has_lines:
        return anywhere
    is_strided = program.struct.has_axis or array.slots & program.arguments.loose
    step = stride_of(array, array.ndim - 1) if is_strided else array.element.dtype.itemsize
    on_line = operation("plus", kind, address_of(array), operation("times", INT, index, step))
    return select(IS_ON_LINE, on_line, anywhere)


def element_of(program: Program, operand: Array | Number, index: Number = INDEX) -> Number:
    if isinstance(operand, Number):
        return operand
    if operand.slots & program.arguments.counters:
        found = own_row(program, operand, None, index) if operand.ndim else literal(0).node
        return program.code.temporary(operand.element, found)
    address = own_row(program, operand, None, index) if operand.ndim else row_of(operand, index)
    return program.code.load(operand, address)


class Inputs:
    """The struct of column elements that `fetch` loads. A scalar column needs no load."""

    def __init__(
        self,
        program: Program,
        columns: Sequence[Array | Number],
        stages: Sequence["Stage"],
        extra: Sequence[NumberType] = (),
    ) -> None:
        self._program = program
        self._arrays = {k: it for k, it in enumerate(columns) if isinstance(it, Array)}
        self._lag = next(((it, given) for it, given in stages if isinstance(it, Lag)), None)
        self._lagged = self._lag[0].lagged if self._lag else ()
        self.kinds = [*(NumberType(it.element.dtype) for it in self._arrays.values()), *extra]
        declare_row(program, "Inputs", self.kinds)
        fields = iter(row_in("inputs", self.kinds))
        self.row = [
            Item(it if isinstance(it, Number) else next(fields), None if k in self._lagged else k)
            for k, it in enumerate(columns)
        ]
        self.extra = list(fields)

    def fetch(self, *extra: Number) -> None:
        """Emit the end of the method `FETCH`, which loads the row and returns it."""
        row = [
            self._earlier(it) if k in self._lagged else element_of(self._program, it)
            for k, it in self._arrays.items()
        ]
        self._program.code.emit(ir.Return(row_node("Inputs", [*row, *extra])))

    def _earlier(self, array: Array) -> Number:
        assert self._lag is not None
        program, (step, counter) = self._program, self._lag
        axis = array.ndim - 1 if program.struct.has_axis else (step.axis or 0) % array.ndim
        edge = 0 if step.distance > 0 else operation("minus", INT, extent_of(array, axis), 1)
        back = operation("times", INT, stride_of(array, axis), step.distance)
        back = select(holds("equal", element_of(program, counter), edge), 0, back)
        return program.code.load(
            array, operation("minus", ir.ADDRESS, own_row(program, array), back)
        )


def numbers_of(program: Program, result: Value, what: str) -> list[Number]:
    """Convert a function's result, a number or a tuple of numbers, to a row."""
    result = program.arguments.resolve(result)
    is_row = isinstance(result, Aggregate) and (result.is_sequence or result.make is Values)
    row = (
        [program.arguments.resolve(it) for it in result.items]
        if is_row and isinstance(result, Aggregate)
        else [result]
    )
    for item in row:
        if not isinstance(item, Number) and not (isinstance(item, Array) and not item.ndim):
            raise TypeError(f"{what} must be a number, or a tuple of numbers, not {describe(item)}")
    return [number_of(program, item) for item in row]


def functions_of(steps: Sequence[Map]) -> list[Any]:
    return [argument_of(it, "fn") for it in steps if isinstance(it, FunctionMap)]


def forms_of(steps: Sequence[Map]) -> tuple[Hashable, ...]:
    return tuple(function_form(it.fn) if isinstance(it, FunctionMap) else it.form for it in steps)


Stage = tuple[Map, Any]  # a map, with its function or, for `with_index`, its index operand


def stages_of(steps: Sequence[Map], functions: Any, counters: Any) -> list[Stage]:
    """Pair each step with the next item of `functions` or of `counters`, whichever it needs."""
    return [
        (
            it,
            None
            if isinstance(it, AsType)
            else next(counters if isinstance(it, WithIndex) else functions),
        )
        for it in steps
    ]


def transformed(
    program: Program,
    stages: Sequence[Stage],
    row: Sequence[Item],
    first: int = 0,
    index: Number = INDEX,
) -> Sequence[Item]:
    """Take the row through each stage in turn, and return the result.

    Between stages, numbers are cast as if stored in a column, so that fusing changes no result.
    """
    for program.sites.step, (step, given) in enumerate(stages, first):
        row = [it._replace(number=as_given(program, it)) for it in row]
        numbers = [it.number for it in row]
        if isinstance(step, WithIndex):
            row = [*row, Item(element_of(program, given, index))]
        elif isinstance(step, AsType):
            pairs = zip(numbers, dtypes_for(step.name, step.dtype, len(row)), strict=True)
            row = [Item(cast(it, type_in_kernel(program, dtype))) for it, dtype in pairs]
        else:
            assert isinstance(step, FunctionMap)
            results = numbers_of(program, program.call(given, numbers, {}), step.result_name)
            step.require_width(len(results), None)
            row = list(map(Item, results))
    return row


def type_in_kernel(program: Program, dtype: DType) -> NumberType:
    if not is_supported(dtype):
        raise program.diagnostics.error(f"kernels have no type {dtype}", "choose a narrower dtype")
    return NumberType(dtype)


def as_given(program: Program, item: Item) -> Number:
    """Return the item's number as the next step would get it if the steps were not fused."""
    return as_stored(program, item.number) if item.column is None else item.number


def as_stored(program: Program, number: Number) -> Number:
    return checked_cast(program, number, NumberType(number.kind.dtype))


def store_row(
    program: Program,
    row: Sequence[Item],
    outputs: Sequence[Array] = (),
    index: Number = INDEX,
    place: Number | None = None,
) -> tuple[DType | int, ...]:
    """Store the first items into `outputs`, and the others into new columns, at `place`."""
    numbers = [number_of(program, program.code.snapshot(it.number)) for it in row]
    for output, number in zip(outputs, numbers, strict=False):
        store(program, output, number, own_row(program, output, None, index))
    rest = list(zip(numbers, row, strict=True))[len(outputs) :]
    for number in [as_stored(program, number) for number, it in rest if it.column is None]:
        store_result(program, program.struct.output("column"), number, place=place)
    return tuple(number.kind.dtype if it.column is None else it.column for number, it in rest)


def store_result(
    program: Program,
    pointer: ir.Variable,
    number: Number,
    *,
    is_single: bool = False,
    place: Number | None = None,
) -> None:
    """Store the number at `place`, which is by default the kernel's index.

    With `is_single`, there is one result for the whole launch, and only index 0 stores it.
    """
    if not is_single and place is None:
        program.struct.columns[pointer] = number.kind.dtype.itemsize
    wanted = all_of(pointer, opposite(INDEX)) if is_single else pointer
    position = literal(0) if is_single else place or INDEX
    address = ir.Operation("item_at", ir.ADDRESS, (pointer, position.node), number.kind)
    with program.code.inside(program.code.when(wanted)):
        program.code.emit(ir.Store(address, number.node))


def never_stored(program: Program, dtypes: Sequence[DType]) -> ColumnDetails:
    """Declare the outputs of a function that always raises, and so stores nothing.

    Only an empty input gets past such a function, and its columns keep their types.
    """
    for _ in dtypes:
        program.struct.output("column")
    return ColumnDetails(tuple(dtypes), False)
