"""How the host rebuilds a Python object, such as a result or an error, from a kernel's numbers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ._arguments import KernelArguments, fits_in_i64
from ._diagnostics import Diagnostics, WholeArrays
from ._values import Aggregate, Array, Captured, ComputedArray, Known, Number, Value, describe

# A recipe takes the numbers that the kernel sent and the captured objects that the reader found,
# and returns the Python object.
Recipe: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], Any]


class Recipes:
    def __init__(self, arguments: KernelArguments, diagnostics: Diagnostics) -> None:
        self._arguments = arguments
        self._diagnostics = diagnostics
        # The reader's variables for the captured objects that are part of:
        self.held: list[str] = []  # results
        self.shown: list[str] = []  # messages

    def build(
        self,
        value: Value,
        send_number: Callable[[Number | ComputedArray], int],
        *,
        in_message: bool = False,
    ) -> Recipe:
        """Return the recipe for `value`.

        `send_number` makes the kernel send a number, and returns its position among those sent.
        """
        if in_message and isinstance(value, Captured):
            # The kernel sends a captured number, as it may be on the device or change later.
            value = self._arguments.resolve(value)
        match value:
            case Number(constant=fixed) if fixed is not None and (
                in_message or not fits_in_i64(fixed)
            ):
                return lambda numbers, held: fixed
            case Number() | ComputedArray():
                position = send_number(value)
                return lambda numbers, held: numbers[position]
            case Known(known):
                return lambda numbers, held: known
            case Captured(variable):
                variables = self.shown if in_message else self.held
                slot = len(variables)
                variables.append(variable)
                return lambda numbers, held: held[slot]
            case Aggregate(make, items):
                parts = [self.build(item, send_number, in_message=in_message) for item in items]
                return lambda numbers, held: make(*[part(numbers, held) for part in parts])
        if in_message:
            raise self._diagnostics.error(
                f"a message cannot show {describe(value)}", "show its elements"
            )
        if isinstance(value, Array) and value.locals:
            raise self._diagnostics.error(
                "a kernel cannot send an array that it makes",
                "make the array before the function and fill it, or send tuple(array)",
                WholeArrays,
            )
        raise self._diagnostics.error(
            f"a kernel cannot send {describe(value)} that it chooses or makes as it runs",
            "send arrays that it was given, or choose with conditional(...) or let_value(...)",
        )
