"""Derives a pipeline's gradient, as further pipelines. It knows no framework.

`_walk` cuts a pipeline into stages, each of which becomes one node of the framework's graph.
`_sparsity` learns once what depends on what in a stage, and a rule (`_map_rule`, `_scan_rule`)
builds its backward pipeline from that. The functions in those pipelines write IR.
"""
