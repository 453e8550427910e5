"""What the compiler learns about a kernel. The planner uses it to fuse and launch the kernel."""

from ._ir import Expression


class Facts:
    def __init__(self) -> None:
        # A slot is an array's position among the kernel's array arguments.
        self.written: set[int] = set()  # slots
        self.indexed: set[int] = set()  # slots that are subscripted or looped over
        # An ordered set of the 1-D arrays that are used at the kernel's index, and can be
        # prefetched.
        self.prefetched: dict[Expression, None] = {}
        self.has_effects = False  # whether it writes an array or prints
        self.has_loops = False
        self.prints = False
        # Whether a Python float may be out of the range of a narrow NumPy type that it joins.
        self.has_wide_floats = False
