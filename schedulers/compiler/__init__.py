"""Compiles Python functions to C++ text. It does not depend on any sender or device.

The compiler walks a function's syntax tree with symbolic values (`_values`), and writes C++ as it
goes. A `Program` (`_program`) holds its state, in parts. To build a kernel, call `new_program`,
compile calls inside `define_method`, and then call `assemble`.
"""
