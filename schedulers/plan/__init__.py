"""Turns steps into commands: which kernels run, what is fused, and where results are kept.

This package calls no device. Start reading at `_tracer`. These terms are used throughout:

- A *region* is a run of consecutive steps that are planned together. A *plan* is a region's work,
  in a form that later runs with other arrays can reuse.
- A *stand-in* replaces an object or an integer while steps are traced (`_symbols`).
- A *guard* is a condition that a later run must meet to reuse a plan (`_script`).
- A step's *form* is its class, its options, its functions' code and its values' types.
- A *column* is an array that an algorithm works on, and a *row* is one element of each column.
- A *map* is an elementwise step, such as `transform`. A *fold* is a scan or a reduction.
- A *line* is a 1-D slice along a fold's axis or, for a map, along the last axis.
- A *program* is a kernel's generated C++ struct: its arguments, and the user's code as methods.
- A kernel's *roots* are the functions and values from which all its arguments are found.
"""
