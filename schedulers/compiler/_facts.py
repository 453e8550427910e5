"""What the compiler learns about a kernel. The planner uses it to fuse and launch the kernel."""

from ._ir import Expression


class Facts:
    def __init__(self) -> None:
        # A slot is an array's position among the kernel's array arguments.
        self.written: set[int] = set()  # slots
        self.indexed: set[int] = set()  # slots that are subscripted or looped over
        # An ordered set of the 1-D arrays that are used at the kernel's index.
        self.prefetched: dict[Expression, None] = {}
        self.has_effects = False  # whether it writes an array or prints
        self.has_loops = False
        self.prints = False
        self.has_wide_floats = False  # whether a Python float is out of a NumPy type's range
