"""Generates the C++ with which a map on the CPU steps from one line to the next.

A map works on a copy of the program whose addresses point at one line. Making that copy anew takes
a division too, which is slow next to a short line. So these functions adjust it in place.
"""

from ..compiler._internal import Program, ir


def line_moves(program: Program) -> str:
    """Return the source of `move_along` and `move_down`.

    `move_along` shifts index 0 within the line. `move_down` goes to the next line along the
    second-to-last axis.
    """
    along, down = [], []
    for array in program.struct.rows:
        assert isinstance(array.node, ir.Variable)
        it, last = f"self.{array.node.name}", array.ndim - 1
        is_loose = array.slots & program.arguments.loose
        stride = f"{it}.strides[{last}]" if is_loose else array.element.dtype.itemsize
        along.append(f"{it}.data += steps * {stride};")
        if last:
            down.append(f"if ({it}.shape[{last - 1}] != 1) {it}.data += {it}.strides[{last - 1}];")
    for pointer, itemsize in program.struct.columns.items():
        it = f"self.{pointer.name}"
        along.append(f"if ({it}) {it} += steps * {itemsize};")
        down.append(f"if ({it}) {it} += length * {itemsize};")
    return "".join(
        f"INLINE void {signature} {{\n" + "".join(f"    {it}\n" for it in lines) + "}\n"
        for signature, lines in (
            ("move_along(Program& self, const i64 steps)", along),
            ("move_down(Program& self, const i64 length)", down),
        )
    )
