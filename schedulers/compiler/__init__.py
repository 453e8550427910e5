"""Compiles Python functions to C++ text. It does not depend on any sender or device.

The compiler walks a function's syntax tree with symbolic values (`_values`), and writes an
intermediate representation (`_ir`) as it goes. A `Program` (`_program`) holds its state. To build a
kernel, call `new_program`, compile calls inside `define_method`, and then call `assemble`.

These terms are used throughout the package:

- The *kernel language* is the part of Python and NumPy that can be compiled.
- The *host* is the Python process, as opposed to the kernel, even a kernel on the CPU.
- A *launch* runs a kernel once for each index in a range. The *kernel's index* is the index that
  the code is running for.
- A *captured* value comes from outside the function, such as a global or a closure's variable.
- The *reader* is generated Python that finds a kernel's arguments on each run. Its *guards* check
  that the run still fits the compiled kernel (`_captures`).
- A *slot* is an array's position among the kernel's array arguments.
- An *extent* is an array's length along one axis.
- A *local array* is a small array that one thread makes. Its memory is called a *storage*.
- A *site* is a place where the kernel raises or prints (`_sites`).
- A *weak* number is a Python number, which adopts the type of a NumPy operand. A *narrow* type has
  fewer bits than Python's number of its category, as int32 and float32 do.
"""
