"""C++ that moves a map's copy for one line in place, which a CPU does between its lines.

Finding a line anew takes a division and a copy of the program, which a short line would feel.
"""

from ..compiler._internal import Program, ir


def line_moves(program: Program) -> str:
    """`move_along` moves index 0 within the line. `move_down` goes on along the axis before."""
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
