"""Derives a pipeline's gradient, as further pipelines. It depends on neither torch nor JAX.

`_walk` cuts a pipeline into stages, each of which becomes one node of the framework's graph.
`_sparsity` learns once what depends on what in a stage, and a rule (`_map_rule`, `_scan_rule`)
builds its backward pipeline from that. The functions in those pipelines write the compiler's IR.

These terms are used throughout the package:

- A *column* is one of a step's input arrays, and a *row* is one element from each column.
- A *fold* is a scan or a reduction. A *total* is a value that it has accumulated.
- A *stage* is a run of maps, perhaps with a fold, that is differentiated as a unit.
- A value is *active* if it needs a gradient.
- A *cotangent* is the gradient of the loss with respect to a value. A *slope* is an entry of a
  Jacobian.
- A *derived* step or pipeline is one that this package builds, rather than the user.
- A *stretched* column is one that is broadcast to a larger shape.
"""
